"""Interventions: what happens to a decision when the model is edited and run again."""
