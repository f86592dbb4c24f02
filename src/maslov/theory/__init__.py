"""The two papers' mathematics, put to work on real models."""
