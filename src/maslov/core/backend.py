"""The few operations on which NumPy and PyTorch differ.

All else uses what they share: operators, indexing, `reshape`, `swapaxes`, reductions with `axis=`,
and the functions of `backend.xp`. An `Array` lives on the device; an `np.ndarray` on the host.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from maslov.core.errors import InputError, missing_extra
from maslov.core.threads import map_on_cores

Array = Any
Job = TypeVar("Job")
Result = TypeVar("Result")

PIECE = 1 << 16  # elements that stay in cache through a chain of elementwise steps

# GELU is x (1 + tanh(x P(x^2))) / 2. For the erf form, P is a minimax fit that is within 7e-8
# everywhere, and several times faster than calling erf. Lowest power first.
GELU_POLYNOMIALS = {
    "gelu": (
        *(0.7978844927, 0.03633391133, -3.295474672e-05, -5.527794581e-05),
        *(3.97311378e-06, -1.33646904e-07, 1.809364095e-09),
    ),
    "gelu_tanh": (0.7978845608028654, 0.7978845608028654 * 0.044715),
}


class Backend:
    """NumPy, and the interface that `TorchBackend` follows."""

    device = "cpu"
    xp: Any = np

    def put(self, array: np.ndarray) -> Array:
        return array

    def get(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def empty(self, *shape: int) -> Array:
        return np.empty(shape, np.float32)

    def copy(self, array: Array) -> Array:
        return array.copy()

    def nonzero(self, mask: Array) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns, on the host, where a matrix is true."""
        return np.divmod(np.flatnonzero(mask), mask.shape[1])

    def dots(self, a: Array, b: Array) -> Array:
        """Inner products along the last axis."""
        return np.vecdot(a, b)

    def take(self, values: Array, columns: Array) -> Array:
        """values[i, columns[i, j]]."""
        return np.take_along_axis(values, columns, 1)

    def pieces(self, rows: int, width: int, *, scale: int = 1) -> Iterator[slice]:
        """Runs of rows, each as large as suits elementwise work."""
        return row_slices(rows, scale * PIECE // width)

    def top(self, values: Array, k: int) -> Array:
        """The columns of each row's k largest values, largest first: [rows, k]."""
        rows, width = values.shape
        k = min(k, width)
        depth = int((width / k) ** 0.5)
        if depth < 3:
            return self._top_by_partition(values, k)
        # The k largest lie in the k groups with the largest maxima, and maxima are cheap.
        groups = width // depth
        best = self.top(values[:, : groups * depth].reshape(rows, depth, groups).max(1), k)
        members = (best[:, None, :] + groups * np.arange(depth)[:, None]).reshape(rows, k * depth)
        ungrouped = np.tile(np.arange(groups * depth, width), (rows, 1))
        columns = np.concatenate([members, ungrouped], 1)
        return self.take(columns, self._top_by_partition(self.take(values, columns), k))

    def _top_by_partition(self, values: Array, k: int) -> Array:
        columns = np.argpartition(values, -k, 1)[:, -k:]
        return self.take(columns, np.argsort(-self.take(values, columns), 1))

    def softmax(self, scores: Array) -> Array:
        """Along the last axis; may overwrite `scores`."""
        scores -= scores.max(-1, keepdims=True)
        np.exp(scores, out=scores)
        scores *= 1 / np.einsum("...k->...", scores)[..., None]
        return scores

    def activate(self, name: str, x: Array) -> Array:
        """An MLP's nonlinearity on [rows, neurons]; may overwrite `x`."""
        if name == "relu":
            return np.maximum(x, 0, out=x)
        with np.errstate(over="ignore"):  # an overflow saturates the gate, which is right
            for rows in self.pieces(*x.shape):
                if name == "silu":
                    _silu_in_place(x[rows])
                else:
                    _gelu_in_place(x[rows], GELU_POLYNOMIALS[name])
        return x

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        """Run batches in the way that keeps the device busiest."""
        return map_on_cores(work, jobs)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Wraps work on the device: true float32, and MemoryError for a batch that does not fit."""
        yield


def is_accelerator(device: str) -> bool:
    return device not in ("cpu", "torch-cpu")


def batch_bytes(device: str) -> int:
    """What one batch's activations may take."""
    return 2 << 30 if is_accelerator(device) else 256 << 20


def row_slices(rows: int, step: int) -> Iterator[slice]:
    step = max(1, step)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def _silu_in_place(x: np.ndarray) -> None:
    divisor = np.negative(x)
    np.exp(divisor, out=divisor)
    divisor += 1
    x /= divisor


def _gelu_in_place(x: np.ndarray, polynomial: tuple[float, ...]) -> None:
    square = x * x
    gate = square * polynomial[-1]
    for coefficient in polynomial[-2:0:-1]:
        gate += coefficient
        gate *= square
    gate += polynomial[0]
    gate *= x
    np.tanh(gate, out=gate)
    gate += 1
    x *= 0.5
    x *= gate


def check_device(device: str) -> None:
    if device not in ("cpu", "torch-cpu", "mps") and device.partition(":")[0] != "cuda":
        raise InputError(f"unknown device {device!r}; choose from cpu, cuda, cuda:N, mps, torch-cpu")


def backend_for(device: str) -> Backend:
    check_device(device)
    if device == "cpu":
        return Backend()
    try:
        from maslov.core.torch_backend import TorchBackend
    except ImportError as error:
        raise missing_extra(f"device {device}", "PyTorch", "torch") from error
    return TorchBackend(device)
