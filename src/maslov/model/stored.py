"""Weights that stay as their file stores them, and become float32 only a piece at a time.

Widening is exact, so a `StoredWeight` has the very numbers that loading it as float32 would give.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maslov.core.backend import Array, Backend, row_slices
from maslov.model.matrix import ALL, WEIGHTS_IN_A_PIECE, Matrix, Selection

Indices = slice | np.ndarray  # a run, or a vector of indices, none of them negative


class StoredWeight(ABC):
    """A matrix on the host, [outputs, inputs], that stands among a model's `arrays` in place of a float32 array.

    Indexing it gives rows as float32, and `np.asarray` gives all of them. A subclass needs only `shape` and `widen`.
    """

    dtype = np.dtype(np.float32)  # of what it gives
    ndim = 2

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """(outputs, inputs)."""

    @abstractmethod
    def widen(self, rows: Indices, inputs: Indices = ALL) -> np.ndarray:
        """Those rows at those inputs, as float32: [rows, inputs]. A run may be a view, which must not be changed."""

    def on(self, backend: Backend) -> Matrix:
        """The matrix that computes with this weight."""
        return StoredMatrix(backend, self, range(len(self)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<StoredWeight {self.shape}>"

    def __getitem__(self, which: Any) -> np.ndarray:
        """Rows, chosen as in NumPy: by one index, a run, indices of any shape, or a mask."""
        if isinstance(which, slice) and which.step is None:
            return self.widen(which)
        rows = np.arange(len(self))[which]
        return self.widen(rows.ravel()).reshape(*rows.shape, self.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        whole = np.empty(self.shape, dtype or np.float32)
        for part in _parts(self):
            whole[part] = self.widen(part)
        return whole


Weight = np.ndarray | StoredWeight


def pieces_of(weight: Weight) -> Iterator[np.ndarray]:
    """A weight's rows in order, some at a time, each piece float32 and contiguous."""
    return (np.ascontiguousarray(weight[part]) for part in _parts(weight))


def _parts(weight: Weight) -> Iterator[slice]:
    return row_slices(len(weight), WEIGHTS_IN_A_PIECE // math.prod(weight.shape[1:]))


@dataclass(frozen=True, eq=False)
class StoredMatrix(Matrix):
    """A run of a stored weight's rows. Each piece is widened on the host, and then moved to the device."""

    backend: Backend
    weight: StoredWeight
    run: range

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.run), self.weight.shape[1]

    def rows(self, which: Selection) -> Array:
        if isinstance(which, slice):
            return self.piece(which, ALL)
        rows = self.run.start + self._on_host(which)
        widened = self.weight.widen(rows.ravel())
        return self.backend.put(widened.reshape(*rows.shape, self.shape[1]))

    def outputs(self, part: slice) -> "StoredMatrix":
        return replace(self, run=self.run[part])

    def piece(self, rows: slice, inputs: Selection) -> Array:
        run = self.run[rows]
        chosen = inputs if isinstance(inputs, slice) else self._on_host(inputs)
        return self.backend.put(self.weight.widen(slice(run.start, run.stop), chosen))

    def _on_host(self, indices: Selection) -> np.ndarray:
        is_on_host = isinstance(indices, int | np.integer | np.ndarray)
        return np.asarray(indices if is_on_host else self.backend.get(indices), np.int64)
