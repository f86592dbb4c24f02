"""A weight whose rows lie in a checkpoint's own tensors, as float16, bfloat16 or any other float."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, Backend, is_accelerator
from maslov.core.halves import widen_into
from maslov.core.lazy_rows import ALL, Indices
from maslov.model.matrix import Matrix, Selection
from maslov.model.stored import StoredWeight


class StackedRows(StoredWeight):
    """Runs of rows, one after another. Each is a view of a tensor, [its rows, inputs], and may be a transposed one.

    Queries, keys and values that were saved apart are three runs. A mixture has one or two for each expert.
    """

    def __init__(self, runs: Sequence[np.ndarray]) -> None:
        self._runs = runs
        self._starts = np.cumsum([0, *map(len, runs)])  # [runs + 1], the first row of each run, and then the end

    @property
    def shape(self) -> tuple[int, int]:
        return int(self._starts[-1]), self._runs[0].shape[1]

    def widen(self, rows: Indices, inputs: Indices = ALL) -> np.ndarray:
        if isinstance(rows, slice):
            return self._widen_run(range(len(self))[rows], inputs)
        widened = np.empty((len(rows), self._count(inputs)), np.float32)
        owners = self._owners(rows)
        for number in np.unique(owners).tolist():
            is_here = owners == number
            stored = self._runs[number][rows[is_here] - self._starts[number]]
            if is_here.all():
                widen_into(widened, _at_inputs(stored, inputs))
            else:
                widened[is_here] = stored[:, inputs]
        return widened

    def _widen_run(self, rows: range, inputs: Indices) -> np.ndarray:
        first, last = self._owners(np.array([rows.start, rows.stop - 1])).tolist()
        pieces = []
        for number in range(first, last + 1):
            start = int(self._starts[number])
            stored = self._runs[number][max(0, rows.start - start) : rows.stop - start]
            pieces.append(_at_inputs(stored, inputs))
        if len(pieces) == 1 and pieces[0].dtype == np.float32 and pieces[0].flags.aligned:
            return pieces[0]

        is_transposed = self._runs[0].strides[0] < self._runs[0].strides[1]
        widened = np.empty((len(rows), self._count(inputs)), np.float32, order="F" if is_transposed else "C")
        filled = 0
        for piece in pieces:
            widen_into(widened[filled : filled + len(piece)], piece)
            filled += len(piece)
        return widened

    def _owners(self, rows: np.ndarray) -> np.ndarray:
        """The number of the run that holds each row."""
        return np.searchsorted(self._starts, rows, side="right") - 1

    def _count(self, inputs: Indices) -> int:
        return len(range(self.shape[1])[inputs] if isinstance(inputs, slice) else inputs)

    def on(self, backend: Backend) -> Matrix:
        types = {run.dtype.name for run in self._runs}
        if not is_accelerator(backend.device) or types not in ({"float16"}, {"bfloat16"}, {"float32"}):
            return super().on(backend)
        # PyTorch takes no bfloat16 from NumPy, so the numbers travel as bytes.
        as_bytes = np.ascontiguousarray(np.concatenate(self._runs)).view(np.uint8)
        return NarrowMatrix(backend, backend.put(as_bytes).view(getattr(backend.xp, types.pop())))


def _at_inputs(rows: np.ndarray, inputs: Indices) -> np.ndarray:
    """`take` gathers along a row several times as fast as indexing does, but would first copy a transposed matrix."""
    if isinstance(inputs, slice) or not rows.flags.c_contiguous:
        return rows[:, inputs]
    return rows.take(inputs, axis=1)


@dataclass(frozen=True, eq=False)
class NarrowMatrix(Matrix):
    """An accelerator cannot read a mapped file. So it holds a copy in the file's type, and widens pieces itself."""

    backend: Backend
    narrow: Array  # [outputs, inputs], a PyTorch tensor

    @property
    def shape(self) -> tuple[int, int]:
        outputs, inputs = self.narrow.shape
        return outputs, inputs

    def rows(self, which: Selection) -> Array:
        return self.narrow[which].float()

    def outputs(self, part: slice) -> "NarrowMatrix":
        return NarrowMatrix(self.backend, self.narrow[part])

    def piece(self, rows: slice, inputs: Selection) -> Array:
        return self.narrow[rows, inputs].float()
