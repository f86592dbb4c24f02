"""Weight quantisation: each block's sensitivity, a plan of widths, and what a plan costs."""
