"""GGUF, the file format of llama.cpp: a header of settings, and then tensors that may be quantised.

| File              | Job                                                                |
|-------------------|--------------------------------------------------------------------|
| `names`           | from the name that a user gives, to files on the disk              |
| `header`          | a file's bytes, as settings and tensors                            |
| `packed`          | a tensor's blocks, as float32 rows                                 |
| `settings`        | the settings, each checked for its kind, and none left unread      |
| `architectures`   | what llama.cpp computes for each architecture                      |
| `spec_reading`    | from settings to a `Spec`, and `spec_writing` back                 |
| `placement`       | which rows of which tensors make each of maslov's weights          |
| `vocabulary`      | from settings to a `Tokenizer`, and `vocabulary_writing` back      |
| `pre_tokenizers`  | how each byte-level vocabulary splits a text into words            |
| `reader`          | all of that put together, to load a model; `writer` to save one    |
"""
