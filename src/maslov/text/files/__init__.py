"""The documents in users' files, whatever form the files have.

`text_files.py` says which files are read, `forms.py` tells what each one is, and `reader.py` hands it to the reader of
that form. Nothing here knows a tokenizer.
"""

from maslov.text.files.text_files import Files, TextFiles, as_text_files

__all__ = ["Files", "TextFiles", "as_text_files"]
