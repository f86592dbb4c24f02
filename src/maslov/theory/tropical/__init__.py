"""How near a real model is to max-plus algebra: its attention, its paths and its decision surface."""
