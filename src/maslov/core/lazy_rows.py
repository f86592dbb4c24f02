"""A matrix that is too large to hold as float32, and gives its rows when it is indexed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from maslov.core.backend import row_slices

ALL = slice(None)
WEIGHTS_IN_A_PIECE = 1 << 21  # smaller pieces make products slower

Indices = slice | np.ndarray  # a run, or a vector of indices, none of them negative


class LazyRows(ABC):
    """[rows, inputs], on the host. Indexing it gives rows as float32, and `np.asarray` gives all of them.

    A subclass needs only `shape` and `widen`.
    """

    dtype = np.dtype(np.float32)  # of what it gives
    ndim = 2

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """(rows, inputs)."""

    @abstractmethod
    def widen(self, rows: Indices, inputs: Indices = ALL) -> np.ndarray:
        """Those rows at those inputs, as float32: [rows, inputs]. A run may be a view, which must not be changed."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.shape}>"

    def __getitem__(self, which: Any) -> np.ndarray:
        """As in NumPy. Only the chosen rows are widened."""
        if isinstance(which, tuple):
            rows = self[which[0]]
            return rows[(ALL,) * (rows.ndim - 1) + which[1:]]
        if isinstance(which, slice) and which.step is None:
            return self.widen(which)
        chosen = np.arange(len(self))[which]
        return self.widen(chosen.ravel()).reshape(*chosen.shape, self.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        whole = np.empty(self.shape, dtype or np.float32)
        for part in parts_of(self.shape):
            whole[part] = self.widen(part)
        return whole


Rows = np.ndarray | LazyRows


def as_rows(matrix: ArrayLike) -> Rows:
    """`np.asarray`, but lazy rows stay lazy."""
    return matrix if isinstance(matrix, LazyRows) else np.asarray(matrix)


def parts_of(shape: tuple[int, ...]) -> Iterator[slice]:
    """Runs of rows that cover an array of this shape, each small enough to be held as float32."""
    return row_slices(shape[0], WEIGHTS_IN_A_PIECE // max(1, math.prod(shape[1:])))


def pieces_of(rows: Rows) -> Iterator[np.ndarray]:
    """The rows in order, some at a time, each piece contiguous."""
    return (np.ascontiguousarray(rows[part]) for part in parts_of(rows.shape))
