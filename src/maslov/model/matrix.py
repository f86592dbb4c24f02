"""A weight matrix, whatever form its numbers are kept in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, Backend, is_accelerator, row_slices
from maslov.core.lazy_rows import ALL, parts_of

WEIGHTS_IN_AN_ACCELERATORS_PIECE = 1 << 25  # it wants few calls

Selection = Array | slice | int  # indices on the device, a run, or one index


class Matrix(ABC):
    """[outputs, inputs]. Whatever goes in or comes out is float32, and on the matrix's device.

    A new way of storing weights needs only `shape`, `rows` and `outputs`. The other methods are written in terms
    of those, and may be replaced by faster ones. They ask for a piece at a time, and never for the whole matrix.
    """

    backend: Backend

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """(outputs, inputs)."""

    @abstractmethod
    def rows(self, which: Selection) -> Array:
        """[..., inputs], for indices [...]. A run of rows may be a view, which the caller must not change."""

    @abstractmethod
    def outputs(self, part: slice) -> "Matrix":
        """The matrix that makes only a run of the outputs."""

    def piece(self, rows: slice, inputs: Selection) -> Array:
        """A run of rows, at a run or a vector of inputs: [rows, inputs]. The caller must not change it."""
        return self.rows(rows)[:, inputs]

    def apply(self, x: Array, inputs: slice = ALL) -> Array:
        """[..., inputs] to [..., outputs]. Where `x` holds only a run of the inputs, `inputs` says which."""
        y = self.backend.empty(*x.shape[:-1], self.shape[0])

        def fill(part: slice) -> None:
            self.backend.product_into(y[..., part], x, self.piece(part, inputs).T)

        list(self.backend.map_pieces(fill, self.parts()))
        return y

    def pull_back(self, directions: Array, inputs: slice = ALL) -> Array:
        """[..., outputs] to [..., inputs], so that pull_back(d) . x equals d . apply(x)."""
        terms = self.backend.map_pieces(lambda part: directions[..., part] @ self.piece(part, inputs), self.parts())
        pulled = next(terms)
        for term in terms:
            pulled += term
        return pulled

    def columns(self, which: Selection) -> Array:
        """What each of a run or a vector of inputs writes when it is 1: [columns, outputs]."""
        # A piece may be a view, and the copy lets go of the rest of its rows.
        pieces = self.backend.map_pieces(lambda part: self.backend.copy(self.piece(part, which)), self.parts())
        return self.backend.xp.concatenate(list(pieces)).T

    def parts(self) -> Iterator[slice]:
        """Runs of rows that cover the matrix, each small enough to be held as float32."""
        if not is_accelerator(self.backend.device):
            return parts_of(self.shape)
        outputs, inputs = self.shape
        return row_slices(outputs, WEIGHTS_IN_AN_ACCELERATORS_PIECE // inputs)

    def to_numpy(self) -> np.ndarray:
        """The whole matrix on the host, which the caller must not change: [outputs, inputs]."""
        return self.backend.get(self.rows(ALL))


@dataclass(frozen=True, eq=False)
class DenseMatrix(Matrix):
    """Every weight as a float32."""

    backend: Backend
    on_device: Array  # [outputs, inputs]

    @classmethod
    def of(cls, backend: Backend, array: np.ndarray) -> "DenseMatrix":
        return cls(backend, backend.put(array))

    @property
    def shape(self) -> tuple[int, int]:
        outputs, inputs = self.on_device.shape
        return outputs, inputs

    def rows(self, which: Selection) -> Array:
        return self.on_device[which]

    def outputs(self, part: slice) -> "DenseMatrix":
        return DenseMatrix(self.backend, self.on_device[part])

    def apply(self, x: Array, inputs: slice = ALL) -> Array:
        return self.backend.product(x, self.on_device[:, inputs].T)

    def pull_back(self, directions: Array, inputs: slice = ALL) -> Array:
        return directions @ self.on_device[:, inputs]

    def columns(self, which: Selection) -> Array:
        return self.on_device.T[which]


@dataclass(frozen=True, eq=False)
class ScaledMatrix(Matrix):
    """A saved matrix times a constant of the architecture. The saved one is never changed, and may be shared."""

    backend: Backend
    saved: Matrix
    factor: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.saved.shape

    def rows(self, which: Selection) -> Array:
        return self.saved.rows(which) * self.factor

    def outputs(self, part: slice) -> "ScaledMatrix":
        return ScaledMatrix(self.backend, self.saved.outputs(part), self.factor)

    def piece(self, rows: slice, inputs: Selection) -> Array:
        return self.saved.piece(rows, inputs) * self.factor

    def apply(self, x: Array, inputs: slice = ALL) -> Array:
        return self.saved.apply(x * self.factor, inputs)

    def pull_back(self, directions: Array, inputs: slice = ALL) -> Array:
        return self.saved.pull_back(directions, inputs) * self.factor

    def columns(self, which: Selection) -> Array:
        return self.saved.columns(which) * self.factor


def with_scale(matrix: Matrix, factor: float) -> Matrix:
    return matrix if factor == 1 else ScaledMatrix(matrix.backend, matrix, factor)


def without_scale(matrix: Matrix) -> Matrix:
    """The matrix as the checkpoint has it."""
    return matrix.saved if isinstance(matrix, ScaledMatrix) else matrix


def change_as_saved(matrix: Matrix, change: Callable[[Matrix], Matrix]) -> Matrix:
    """Make a change to the matrix as the checkpoint has it. Any constant that multiplies it stays."""
    if isinstance(matrix, ScaledMatrix):
        return with_scale(change(matrix.saved), matrix.factor)
    return change(matrix)


@dataclass(frozen=True, eq=False)
class Linear:
    """A matrix, and the bias that may follow it."""

    matrix: Matrix
    bias: Array | None  # [outputs]

    def __call__(self, x: Array) -> Array:
        """[..., inputs] to [..., outputs]."""
        # One product over all the rows is far quicker than one for each text.
        y = self.matrix.apply(x.reshape(-1, x.shape[-1]))
        if self.bias is not None:
            y += self.bias
        return y.reshape(*x.shape[:-1], -1)

    def pull_back(self, directions: Array) -> Array:
        """[..., outputs] to [..., inputs]. The bias plays no part."""
        pulled = self.matrix.pull_back(directions.reshape(-1, directions.shape[-1]))
        return pulled.reshape(*directions.shape[:-1], -1)

    def outputs(self, part: slice) -> "Linear":
        bias = None if self.bias is None else self.bias[part]
        return Linear(self.matrix.outputs(part), bias)
