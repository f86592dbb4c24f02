"""What runs the suites: processes, alternating rounds, the file of results, and the tables.

Neither this package nor `suites` imports maslov or NumPy. A new process's peak memory starts from its parent's, so the
parent must stay small.
"""
