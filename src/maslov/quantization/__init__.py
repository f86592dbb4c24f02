"""Weight quantisation, of two kinds.

The package `to_gguf` writes a real file of a given size. The modules here only simulate rounding: `quantize.py` makes
a plan of widths from each block's sensitivity, and `evaluation.py` measures what a plan costs.
"""
