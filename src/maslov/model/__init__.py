"""A model and its forward pass: sources, matrices, taps, and the recording that a pass leaves."""
