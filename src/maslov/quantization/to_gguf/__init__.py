"""The GGUF file of a given size that changes a model's predictions least.

Start at `quantize_gguf.py`, which shows what happens in which order. Then:

| To learn                                            | Read                                           |
|-----------------------------------------------------|------------------------------------------------|
| which text is used, and which is held back          | `calibration.py`                               |
| what an error in a weight costs                     | `sensitivity.py`                               |
| how that is measured, a layer at a time             | `measurement.py`, `probes.py`, `watching.py`   |
| which weights are rounded together                  | `pieces.py`                                    |
| what values each type can hold, and its bytes       | `grids.py`, `scales.py`, `packing.py`          |
| how one error makes up for another                  | `feedback.py`, `compensation.py`               |
| how each tensor's type is chosen                    | `choices.py`, `knapsack.py`                    |
| what outlasts a run that is killed                  | `work_folder.py`                               |
"""
