"""Loops in C, each of which does in one pass what takes NumPy several. Matrix products stay with BLAS.

They only save time. Every use has this form, so the plain code is there to be read, and runs on PyTorch and wherever
maslov was installed without a compiler:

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
from maslov.core.fused.screen import Screen

__all__ = [
    "Screen",
    "activate",
    "causal_softmax",
    "count_above",
    "multiply_rows",
    "normalise",
    "participation_sums",
    "rotate",
    "softmax_sums",
    "takes",
    "takes_view",
    "top",
    "within_reach",
]
