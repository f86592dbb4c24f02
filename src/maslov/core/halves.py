"""float16 and bfloat16 arrays, read through their bits. NumPy's own routines take these types one number at a time."""

import numpy as np

from maslov.core.backend import PIECE, row_slices

SIGN = 0x8000
# A float16 has a sign, 5 bits of exponent and 10 of fraction. A float32 has a sign, 8 and 23.
FRACTION_SHIFT = 23 - 10
SIGN_EXPONENT_FRACTION = np.uint32(0x8FFFE000)  # where a float16's bits lie after that shift
EXPONENT_CORRECTION = np.float32(2.0 ** (127 - 15))  # the exponents count from 127 and from 15
SUBNORMAL = np.float32(2.0**-140)
# With the sign bit off, these bits are infinity, and any above them are NaN.
INFINITY_BITS = {"float16": 0x7C00, "bfloat16": 0x7F80}


def widen_into(out: np.ndarray, stored: np.ndarray) -> None:
    """Copy finite floats of any type into `out`, a float32 matrix of the same shape."""
    if stored.strides[0] < stored.strides[1]:  # a transposed matrix is read in the order in which it lies
        out, stored = out.T, stored.T
    kind = stored.dtype.name
    for part in row_slices(len(stored), 2 * PIECE // max(1, stored.shape[1])):
        if kind == "bfloat16":
            _widen_bfloat16(out[part], stored[part])
        elif kind == "float16" and _keeps_subnormals():
            _widen_float16(out[part], stored[part])
        else:
            out[part] = stored[part]


def _widen_bfloat16(out: np.ndarray, stored: np.ndarray) -> None:
    """A bfloat16 is the upper half of a float32."""
    bits = out.view(np.uint32)
    bits[...] = stored.view(np.uint16)
    bits <<= 16


def _widen_float16(out: np.ndarray, stored: np.ndarray) -> None:
    """Four times as fast as NumPy's cast, and as exact."""
    out.view(np.int32)[...] = stored.view(np.int16)  # which copies the sign into all the upper bits
    bits = out.view(np.uint32)
    bits <<= FRACTION_SHIFT
    bits &= SIGN_EXPONENT_FRACTION
    out *= EXPONENT_CORRECTION


def _keeps_subnormals() -> bool:
    """A program may tell the processor to take tiny numbers for zero. The smallest float16s pass through those."""
    return bool(SUBNORMAL * EXPONENT_CORRECTION)


def is_finite(stored: np.ndarray) -> bool:
    """For floats of any type. A NaN or an infinity shows in the extremes, and finding those takes no large array."""
    infinity = INFINITY_BITS.get(stored.dtype.name)
    if infinity is None:
        largest = np.finfo(np.float32).max
        return bool(-largest <= stored.min(initial=0) and stored.max(initial=0) <= largest)
    # As signed integers the positive floats come last, and as unsigned ones the negative floats do.
    most_positive = stored.view(np.int16).max(initial=0)
    most_negative = stored.view(np.uint16).max(initial=0)
    return bool(most_positive < infinity and most_negative < SIGN + infinity)
