"""Two models on the same decisions. A comparison is sampled, sharded and resumed as a survey is, by the same code.

| To learn                               | Read             |
|----------------------------------------|------------------|
| what happens in which order            | `compare.py`     |
| what is measured of each decision      | `comparer.py`    |
| what is on disk                        | `folder.py`      |
| how the rows are summed up             | `differences.py` |
| which decisions are shown              | `worst.py`       |
"""
