"""A suffix array over a store's corpus, which finds matches of any length.

| To learn about | Read |
|---|---|
| the files, which are infini-gram's | `shard.py`, `writer.py`, and `foreign.py` for an index that others made |
| the text of a store that has no copy of it | `corpus.py` |
| how a text is searched for | `search.py`, which compares through `comparison.py` |
| what is asked of all the shards together | `suffix_index.py`, `successors.py`, `spans.py` |
"""
