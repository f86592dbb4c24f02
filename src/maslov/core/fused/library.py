"""Finding the compiled library, and calling it. `hatch_build.py` makes it as maslov is installed."""

import ctypes
from functools import cache
from typing import TypeGuard

import numpy as np

from maslov.core.fused.location import library_path

Argument = np.ndarray | int | float | None


@cache
def library() -> ctypes.CDLL | None:
    """None if it was not built, or was built for a system with other libraries."""
    try:
        return ctypes.CDLL(str(library_path()))
    except OSError:
        return None


def takes(array: object) -> bool:
    """Whether the library is there, and this is a contiguous float32 array of NumPy's, as its loops need."""
    return takes_view(array) and array.flags.c_contiguous


def takes_view(array: object) -> TypeGuard[np.ndarray]:
    """The same for a loop that is given strides, and so needs only the last axis to be contiguous."""
    if library() is None or not isinstance(array, np.ndarray):
        return False
    return array.dtype == np.float32 and array.flags.aligned and array.strides[-1] == array.itemsize


def call(function: str, *arguments: Argument) -> int:
    """Other threads run meanwhile. The C code checks nothing, so the caller answers for every type and shape."""
    return getattr(library(), function)(*map(_for_c, arguments))


def _for_c(argument: Argument) -> object:
    if argument is None:
        return None
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    return ctypes.c_int64(argument)


# The C code would read past the end of an array that is too short, so these two check what it is given.


def floats(array: np.ndarray, size: int) -> np.ndarray:
    assert array.size == size
    return np.require(array, np.float32, requirements=["CONTIGUOUS", "ALIGNED"])


def indices(array: np.ndarray, size: int, limit: int) -> np.ndarray:
    assert array.size == size and array.min(initial=0) >= 0 and array.max(initial=0) < limit
    return np.require(array, np.int64, requirements=["CONTIGUOUS", "ALIGNED"])
