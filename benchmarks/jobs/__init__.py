"""The work that is measured. `worker.py` runs each function here in another process than the suite's.

A job takes and returns JSON values. `seconds` is the time of its work, without loading, and `n` is how much it did.
"""
