"""Interventions: what happens to a decision when the model is edited and run again.

An intervention only describes its edit (edit.py). The one runner (runner.py) reruns the model under it. The
`transformers` engine cannot branch from a saved state, so there `runners.py` gives `whole_passes.py` in its place.
"""
