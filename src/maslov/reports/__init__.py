"""The first paper's tables, from survey folders alone."""
