"""The few operations on which NumPy and PyTorch differ.

All else uses what they share: operators, indexing, `reshape`, `swapaxes`, reductions with `axis=`,
and the functions of `backend.xp`. An `Array` lives on the device; an `np.ndarray` on the host.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from maslov.core import fused, recycling
from maslov.core.activations import GATE_POLYNOMIALS, gelu_in_place, silu_in_place
from maslov.core.errors import InputError, missing_extra
from maslov.core.threads import loaded_blas, map_on_cores, numpys_blas

Array = Any
Job = TypeVar("Job")
Result = TypeVar("Result")

PIECE = 1 << 16  # elements that stay in cache through a chain of elementwise steps
SMALLEST_GROUP = 3  # columns; with smaller groups, `top` gains nothing by taking their maxima first
MOST_BY_INSERTION = 64  # the fused `top` keeps its columns in order as it goes, which suits only a few
CPU_BATCH_BYTES = 350 << 20


class Backend:
    """NumPy, and the interface that `TorchBackend` follows."""

    device = "cpu"
    xp: Any = np

    def put(self, array: np.ndarray) -> Array:
        """Move an array from the host to the device. The two may share memory."""
        return array

    def get(self, array: Array) -> np.ndarray:
        """Move an array from the device to the host. The two may share memory."""
        return np.asarray(array)

    def put_all(self, *arrays: np.ndarray) -> list[Array]:
        """`put` for several arrays of one type. An accelerator waits on each transfer, so they travel as one."""
        return list(arrays)

    def get_all(self, *arrays: Array) -> list[np.ndarray]:
        """The same for `get`, and for arrays of any types."""
        return [self.get(array) for array in arrays]

    def batch_bytes(self) -> int:
        """The memory that one batch's activations may take."""
        return CPU_BATCH_BYTES

    def arange(self, start: int, stop: int) -> Array:
        """These integers, made on the device."""
        return np.arange(start, stop)

    def empty(self, *shape: int) -> Array:
        """A float32 array whose values are not set."""
        return recycling.empty(*shape)

    def copy(self, array: Array) -> Array:
        return array.copy()

    def nonzero(self, mask: Array) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns, on the host, where a matrix is true."""
        # NumPy searches a flat array much faster than a matrix.
        return np.divmod(np.flatnonzero(mask), mask.shape[1])

    def dots(self, a: Array, b: Array) -> Array:
        """Inner products along the last axis."""
        return np.vecdot(a, b)

    def product(self, a: Array, b: Array) -> Array:
        """[..., inputs] @ [inputs, outputs]."""
        if a.dtype != np.float32:
            return a @ b
        out = self.empty(*a.shape[:-1], b.shape[1])
        self.product_into(out, a, b)
        return out

    def product_into(self, out: Array, a: Array, b: Array) -> None:
        """Write a @ b into `out`, which may be some columns of a larger array."""
        if fused.suits_product(out, a, b.T):
            fused.product_into(out, a, b.T)
        else:
            np.matmul(a, b, out=out)

    def take(self, values: Array, columns: Array) -> Array:
        """From each row of `values` [rows, width], that row's own `columns` [rows, k]. The result is [rows, k]."""
        return np.take_along_axis(values, columns, axis=1)

    def pieces(self, rows: int, width: int, *, scale: int = 1) -> Iterator[slice]:
        """Cut the rows of a [rows, width] array into runs that suit elementwise work, or `scale` times as large."""
        return row_slices(rows, scale * PIECE // width)

    def top(self, values: Array, k: int) -> Array:
        """The columns of each row's k largest values, largest first: [rows, width] gives [rows, k].

        Equal values come in any order.

        Maxima are far cheaper than a partition. So the columns are dealt into groups, and only the k groups with
        the largest maxima are searched, since the k largest values must lie in them.
        """
        rows, width = values.shape
        k = min(k, width)
        if fused.takes(values) and 1 <= k <= MOST_BY_INSERTION:
            return fused.top(values, k)
        group_size = int((width / k) ** 0.5)
        if group_size < SMALLEST_GROUP:
            return self._top_by_partition(values, k)

        # Group g has the columns g, g + groups, g + 2 groups, and so on. A few at the end have no group.
        groups = width // group_size
        grouped_width = groups * group_size
        maxima = values[:, :grouped_width].reshape(rows, group_size, groups).max(axis=1)  # [rows, groups]
        best_groups = self.top(maxima, k)  # [rows, k]

        offsets = groups * np.arange(group_size)  # [group_size]
        members = best_groups[:, None, :] + offsets[:, None]  # [rows, group_size, k]
        ungrouped = np.tile(np.arange(grouped_width, width), (rows, 1))  # [rows, width - grouped_width]
        candidates = np.concatenate([members.reshape(rows, k * group_size), ungrouped], axis=1)  # [rows, candidates]
        best_candidates = self._top_by_partition(self.take(values, candidates), k)  # [rows, k]
        return self.take(candidates, best_candidates)

    def _top_by_partition(self, values: Array, k: int) -> Array:
        columns = np.argpartition(values, -k, axis=1)[:, -k:]  # [rows, k], in no order
        largest_first = np.argsort(-self.take(values, columns), axis=1)
        return self.take(columns, largest_first)

    def hide(self, scores: Array, hidden: Array) -> None:
        """Set [..., queries, keys] to -inf where `hidden`, [queries, keys], is true."""
        scores += np.where(hidden, np.float32("-inf"), np.float32(0))  # faster than an assignment under a mask

    def softmax(self, scores: Array) -> Array:
        """The softmax along the last axis. It may overwrite `scores`."""
        scores -= scores.max(-1, keepdims=True)
        np.exp(scores, out=scores)
        totals = np.einsum("...k->...", scores)  # faster than `sum` over short rows
        scores *= 1 / totals[..., None]
        return scores

    def activate(self, name: str, x: Array) -> Array:
        """An MLP's nonlinearity on [rows, neurons]. It may overwrite `x`."""
        if name == "relu":
            return np.maximum(x, 0, out=x)
        if fused.takes(x):
            fused.activate(x, GATE_POLYNOMIALS[name])
            return x
        with np.errstate(over="ignore"):  # an overflow saturates the gate, which is right
            for rows in self.pieces(*x.shape):
                if name == "silu":
                    silu_in_place(x[rows])
                else:
                    gelu_in_place(x[rows], GATE_POLYNOMIALS[name])
        return x

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        """Run batches in the way that keeps the device busiest, and give their results in order."""
        return map_on_cores(work, jobs, loaded_blas())

    def map_pieces(self, work: Callable[[Job], Result], pieces: Iterable[Job]) -> Generator[Result, None, None]:
        """The same for the pieces of one matrix, inside a batch."""
        return (work(piece) for piece in pieces)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Within this, arithmetic is true float32, and a batch that does not fit raises MemoryError."""
        yield


class OneBatchBackend(Backend):
    """NumPy for weights that stay as they are stored, and so for a user who is short of memory.

    Only one batch's activations are held. The cores share the pieces of each matrix instead, which also spreads the
    widening, and for a short prompt that is most of the work.
    """

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        return (work(job) for job in jobs)

    def map_pieces(self, work: Callable[[Job], Result], pieces: Iterable[Job]) -> Generator[Result, None, None]:
        return map_on_cores(work, pieces, numpys_blas())


def is_accelerator(device: str) -> bool:
    return device not in ("cpu", "torch-cpu")


def row_slices(rows: int, step: int) -> Iterator[slice]:
    """Slices that cover `rows` rows, `step` at a time. A step below 1 counts as 1."""
    step = max(1, step)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def check_device(device: str) -> None:
    """Refuse a name that is no device's. Whether the device is present is not checked."""
    is_cuda = device == "cuda" or device.startswith("cuda:")
    if not is_cuda and device not in ("cpu", "torch-cpu", "mps"):
        raise InputError(f"unknown device {device!r}; choose from cpu, cuda, cuda:N, mps, torch-cpu")


def backend_for(device: str) -> Backend:
    """NumPy for "cpu", and PyTorch for every other device."""
    check_device(device)
    if device == "cpu":
        return Backend()
    try:
        from maslov.core.torch_backend import TorchBackend
    except ImportError as error:
        raise missing_extra(f"device {device}", "PyTorch", "torch") from error
    return TorchBackend(device)
