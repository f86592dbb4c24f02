"""Loops in C, which pass over memory fewer times than NumPy would.

They only save time. Every use has about this form, so the plain code is there to be read, and runs on PyTorch and
wherever maslov was installed without a compiler:

    if fused.takes(x):
        return fused.something(x)
    ...the same in NumPy...
"""

from maslov.core.fused.library import takes, takes_view
from maslov.core.fused.loops import (
    activate,
    causal_softmax,
    count_above,
    multiply_rows,
    normalise,
    participation_sums,
    rotate,
    softmax_sums,
    top,
    within_reach,
)
from maslov.core.fused.products import product_into, suits_product
from maslov.core.fused.screen import Screen

__all__ = [
    "Screen",
    "activate",
    "causal_softmax",
    "count_above",
    "multiply_rows",
    "normalise",
    "participation_sums",
    "product_into",
    "rotate",
    "softmax_sums",
    "suits_product",
    "takes",
    "takes_view",
    "top",
    "within_reach",
]
