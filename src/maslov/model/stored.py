"""Weights that stay as their file stores them, and become float32 only a piece at a time.

Widening is exact, so a `StoredWeight` has the very numbers that loading it as float32 would give.
"""

from dataclasses import dataclass, replace

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.core.lazy_rows import ALL, Indices, LazyRows
from maslov.model.matrix import Matrix, Selection


class StoredWeight(LazyRows):
    """A matrix, [outputs, inputs], that stands among a model's `arrays` in the place of a float32 array."""

    def on(self, backend: Backend) -> Matrix:
        """The matrix that computes with this weight."""
        return StoredMatrix(backend, self, range(len(self)))


Weight = np.ndarray | StoredWeight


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


class MatrixRows(StoredWeight):
    """The other way round: any matrix, such as a scaled or a rounded one, as a weight on the host."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.shape

    def widen(self, rows: Indices, inputs: Indices = ALL) -> np.ndarray:
        backend = self._matrix.backend
        chosen = rows if isinstance(rows, slice) else backend.put(rows)
        return backend.get(self._matrix.rows(chosen))[:, inputs]

    def on(self, backend: Backend) -> Matrix:
        return self._matrix if backend is self._matrix.backend else super().on(backend)
