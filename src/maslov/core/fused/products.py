"""The product of a batch with a weight matrix, for a thread that has one core.

BLAS first copies the weights into a layout of its own, anew for every product. A batch has only a few hundred rows, so
that copy is a large part of the time. products.c rearranges the batch instead, and reads the weights where they lie.
"""

import numpy as np

from maslov.core.fused.library import call, takes, takes_view
from maslov.core.threads import cores_of, numpys_blas

FEWEST_ROWS = 2  # for one row, BLAS copies nothing
MOST_ROWS = 1024  # beside the products of more, its copy costs little


def suits_product(out: np.ndarray, x: np.ndarray, weights: np.ndarray) -> bool:
    """Whether `product_into` can take these, and should. It cannot use a second core, as BLAS would."""
    if not _takes_product(out, x, weights) or not FEWEST_ROWS <= len(x) <= MOST_ROWS:
        return False
    return cores_of(numpys_blas()) == 1


def product_into(out: np.ndarray, x: np.ndarray, weights: np.ndarray) -> None:
    """Write x @ weights.T into `out`, which may be some columns of a larger array.

    `x` is [rows, inputs], `weights` is [outputs, inputs], and `out` is [rows, outputs].
    """
    assert _takes_product(out, x, weights)
    rows, inputs = x.shape
    room = np.zeros(call("room_for_panels", rows, inputs), np.float32)
    call("multiply", out, out.strides[0] // out.itemsize, x, weights, rows, len(weights), inputs, room)


def _takes_product(out: np.ndarray, x: np.ndarray, weights: np.ndarray) -> bool:
    if not (takes(x) and takes(weights) and takes_view(out) and x.ndim == weights.ndim == 2):
        return False
    shapes_fit = x.size > 0 and x.shape[1] == weights.shape[1] and out.shape == (len(x), len(weights))
    overlaps = np.may_share_memory(out, x) or np.may_share_memory(out, weights)
    return shapes_fit and out.flags.writeable and not overlaps and bool(call("has_avx512"))
