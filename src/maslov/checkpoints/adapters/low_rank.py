"""The arithmetic of LoRA, which adds a product of two thin factors to a matrix, and of DoRA, which then rescales it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.lazy_rows import ALL, Indices

ROWS_AT_ONCE = 1024  # so that no second matrix is made

ReadRows = Callable[[np.ndarray], np.ndarray]  # from indices [rows] to a new float32 array [rows, inputs]


@dataclass(frozen=True, eq=False)
class LowRank:
    """A change to a run of a matrix's rows. In a stack of experts, each expert's rows have their own `right`."""

    left: np.ndarray  # [rows, rank], with the adapter's scale in it
    right: np.ndarray  # [experts, rank, inputs]; a plain matrix counts as one expert
    # With DoRA, the length that each row is given: [rows, 1]. In an embedding it is each column: [1, inputs].
    magnitude: np.ndarray | None = None
    first_row: int = 0
    stretch: np.ndarray | None = None  # [rows, inputs], the magnitude over the length before it, once `measured`

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), self.right.shape[-1]

    def measured(self, base_rows: ReadRows) -> "LowRank":
        """The change, ready to be made to this base. Only DoRA has to read the base for that."""
        if self.magnitude is None:
            return self
        is_by_row = self.magnitude.shape == (len(self.left), 1)
        squares = []
        for which in self.runs():
            rows = base_rows(which)
            self.make(rows, which)
            squares.append(np.square(rows).sum(axis=1 if is_by_row else 0, keepdims=True, dtype=np.float64))
        lengths = np.sqrt(np.concatenate(squares) if is_by_row else np.sum(squares, axis=0))
        stretch = np.divide(self.magnitude, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        return replace(self, stretch=np.broadcast_to(stretch.astype(np.float32), self.shape))

    def runs(self) -> list[np.ndarray]:
        """The indices of its rows in the matrix, a few at a time."""
        which = self.first_row + np.arange(len(self.left))
        return [which[part] for part in row_slices(len(which), ROWS_AT_ONCE)]

    def make(self, piece: np.ndarray, which: np.ndarray, inputs: Indices = ALL) -> None:
        """Change in place a piece [rows, inputs] that was taken from the matrix's rows `which`, at those `inputs`."""
        own_rows = which - self.first_row
        rows_of_an_expert = len(self.left) // len(self.right)
        experts = own_rows // rows_of_an_expert  # [rows]
        is_in_run = (experts >= 0) & (experts < len(self.right))
        for expert in np.unique(experts[is_in_run]):
            places = _as_run(np.flatnonzero(experts == expert))
            its_rows = _as_run(own_rows[places])
            piece[places] += self.left[its_rows] @ self.right[expert][:, inputs]
            if self.stretch is not None:
                piece[places] *= self.stretch[its_rows][:, inputs]


def merge(matrix: np.ndarray, changes: list[LowRank]) -> None:
    """Make the changes to a float32 matrix [outputs, inputs], in place."""
    for change in changes:
        measured = change.measured(matrix.__getitem__)
        for which in change.runs():
            measured.make(matrix[_as_run(which)], which)


def _as_run(indices: np.ndarray) -> Indices:
    """A slice where the indices follow one another, since that copies nothing."""
    is_run = (np.diff(indices) == 1).all()
    return slice(indices[0], indices[-1] + 1) if is_run else indices
