"""What a model knows by heart: `recite`, and the audit that it gives.

`chunks.py` cuts the text, `scores.py` runs the model on it, and `folder.py` keeps a row for each token. Everything else
is read off those rows, so it can change without running the model again: `runs.py` finds the recitations,
`findings.py` adds their sources and each document's figures, and `audit.py` sums over the documents.
"""
