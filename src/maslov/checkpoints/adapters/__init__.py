"""LoRA adapters, as `peft` saves them: small changes to the weights of a base model.

| File                | Job                                                                       |
|---------------------|---------------------------------------------------------------------------|
| `adapter`           | an adapter's files, in a folder or on the hub; `live` has one in memory   |
| `settings`          | adapter_config.json, with every setting heeded or refused                 |
| `tensor_names`      | what each of an adapter's tensors is, by its name                         |
| `changes`           | from tensors and settings, to a change for each of the base's parameters  |
| `low_rank`          | the arithmetic of LoRA and DoRA                                           |
| `adapted_weight`    | a weight that stays as it is stored, with its low-rank changes beside it  |
| `for_kernel`        | the changes, made to maslov's own weights                                 |
| `for_transformers`  | the changes, made to a model that `transformers` runs                     |
| `tokenizer`         | the adapter's own tokenizer, or its base's                                |
| `pairing`           | which base goes with which adapter                                        |
| `apply`             | all of that put together: a base and an adapter in, and a `Model` out     |
"""
