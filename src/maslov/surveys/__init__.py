"""Decisions over a corpus: planned in shards, run here or on a cluster, and kept in a folder.

Start at `survey.py`, which shows what happens in which order. Then:

| To learn                                       | Read                           |
|------------------------------------------------|--------------------------------|
| what can be asked for                          | `arguments.py`, `options.py`   |
| which decisions are made                       | `passages.py`, `sampling.py`   |
| in which batches they are made                 | `shard_plan.py`                |
| what the model measures                        | `measurer.py`                  |
| how a column gets into Parquet                 | `shards.py`                    |
| what is on disk                                | `folder.py`, `run_file.py`     |
| how the rows are read back                     | `finished_rows.py`             |
| when a survey may go on in its folder          | `resume.py`                    |
| how other processes share the work             | `cluster.py`, `worker.py`      |
"""
