"""Figures. Each is a function on matplotlib axes, drawn only when a page or a file asks for it."""
