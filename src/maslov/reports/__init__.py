"""The first paper's tables, from survey folders alone.

Start at `report.py`. `sample.py` holds a survey's rows as arrays, and `catalogue.py` lists every table with the
function that makes it. `illustrations.py`, `watched.py` and `pairs.py` add what a report shows beside those.
"""
