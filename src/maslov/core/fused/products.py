"""The product of a batch with a weight matrix, for a thread that has one core.

BLAS first copies the weights into a layout of its own, anew for every product. A batch has only a few hundred rows, so
that copy is a large part of the time. products.c rearranges the batch instead, and reads the weights where they lie.
"""

import numpy as np

from maslov.core.fused.library import call, takes, takes_view
from maslov.core.threads import cores_of, numpys_blas

# As in products.c.
LANES = 16
PANEL = 64
SLAB = 256
DEPTH = 768

FEWEST_ROWS = 2  # for one row, BLAS copies nothing
MOST_ROWS = 1024  # beside the products of more, its copy costs little


def suits_product(x: np.ndarray, weights: np.ndarray) -> bool:
    """Whether `product` can take these, and should. It needs AVX-512, and cannot use a second core as BLAS would."""
    if not (takes(x) and takes(weights) and x.ndim == 2 and FEWEST_ROWS <= len(x) <= MOST_ROWS):
        return False
    return bool(call("can_multiply")) and cores_of(numpys_blas()) == 1


def product(x: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Write x @ weights.T into `out`, which may be some columns of a larger array.

    `x` is [rows, inputs], `weights` is [outputs, inputs], and `out` is [rows, outputs].
    """
    rows, inputs = x.shape
    outputs = len(weights)
    assert weights.shape == (outputs, inputs) and out.shape == (rows, outputs) and inputs > 0
    assert takes_view(out) and out.flags.writeable
    room = np.zeros((min(rows, SLAB) + PANEL) * min(inputs, DEPTH) + LANES, np.float32)
    call("multiply", out, out.strides[0] // out.itemsize, x, weights, rows, outputs, inputs, room)
