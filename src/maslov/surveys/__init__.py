"""Decisions over a corpus: planned in shards, run here or on a cluster, and kept in a folder.

Start at `survey.py`, which shows what happens in which order. Then:

| To learn                                       | Read                           |
|------------------------------------------------|--------------------------------|
| what can be asked for                          | `arguments.py`, `options.py`   |
| which decisions are made, and in which batches | `passages.py`, `shard_plan.py` |
| what the model measures                        | `measurer.py`                  |
| how a column gets into Parquet                 | `shards.py`                    |
| what is on disk                                | `folder.py`, `run_file.py`     |
| how other processes share the work             | `cluster.py`, `worker.py`      |
"""
