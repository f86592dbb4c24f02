"""`Backend` on PyTorch. Imported only when such a device is asked for."""

import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from maslov.core.backend import Array, Backend, Job, Result, is_accelerator, row_slices
from maslov.core.errors import InputError, first_line

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
}
# How each allocator words its failure; only CUDA's has an exception type of its own.
OUT_OF_MEMORY = ("out of memory", "can't allocate memory")

# Elements that are worked on at once. A CPU wants them to stay in cache, and an accelerator wants few calls.
CPU_PIECE = 1 << 18
LARGEST_PIECE = 1 << 26

BATCH_SHARE = 0.5  # of an accelerator's free memory; the rest is for pieces, and for what the allocator wastes


class TorchBackend(Backend):
    """PyTorch on one device. `Backend` says what each method does."""

    xp = torch

    def __init__(self, device: str) -> None:
        self.device = device
        try:
            self._device = torch.device(device.removeprefix("torch-"))
            torch.zeros(1, device=self._device)  # a device that is absent fails only when it is used
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"device {device} is not usable ({first_line(error)}); use cpu") from error
        self._piece = LARGEST_PIECE if is_accelerator(device) else CPU_PIECE

    def put(self, array: np.ndarray) -> Array:
        with warnings.catch_warnings(action="ignore"):  # mapped weights are read-only, and only read
            return torch.from_numpy(np.ascontiguousarray(array)).to(self._device)

    def get(self, array: Array) -> np.ndarray:
        return array.cpu().numpy()

    def put_all(self, *arrays: np.ndarray) -> list[Array]:
        joined = self.put(np.concatenate([array.ravel() for array in arrays]))
        parts = joined.split([array.size for array in arrays])
        return [part.reshape(array.shape) for part, array in zip(parts, arrays)]

    def get_all(self, *arrays: Array) -> list[np.ndarray]:
        flat = [array.flatten().clone(memory_format=torch.contiguous_format) for array in arrays]
        as_bytes = [array.view(torch.uint8) for array in flat]
        parts = torch.cat(as_bytes).cpu().split([len(part) for part in as_bytes])
        # Each part is copied, since a wider type must start at a multiple of its size.
        return [part.clone().view(array.dtype).reshape(array.shape).numpy() for part, array in zip(parts, arrays)]

    def batch_bytes(self) -> int:
        if not is_accelerator(self.device):
            return super().batch_bytes()
        return int(BATCH_SHARE * free_on_accelerator(self.device))

    def arange(self, start: int, stop: int) -> Array:
        return torch.arange(start, stop, device=self._device)

    def empty(self, *shape: int) -> Array:
        return torch.empty(shape, dtype=torch.float32, device=self._device)

    def copy(self, array: Array) -> Array:
        return array.clone()

    def nonzero(self, mask: Array) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = self.get(mask.nonzero()).T
        return rows, columns

    def dots(self, a: Array, b: Array) -> Array:
        return torch.linalg.vecdot(a, b)

    def product(self, a: Array, b: Array) -> Array:
        return a @ b

    def product_into(self, out: Array, a: Array, b: Array) -> None:
        out.copy_(a @ b)

    def take(self, values: Array, columns: Array) -> Array:
        return values.gather(1, columns)

    def pieces(self, rows: int, width: int, *, scale: int = 1) -> Iterator[slice]:
        elements = min(scale * self._piece, LARGEST_PIECE)
        return row_slices(rows, elements // width)

    def top(self, values: Array, k: int) -> Array:
        k = min(k, values.shape[1])
        return values.topk(k, dim=1).indices

    def hide(self, scores: Array, hidden: Array) -> None:
        scores.masked_fill_(hidden, float("-inf"))

    def softmax(self, scores: Array) -> Array:
        return scores.softmax(-1)

    def activate(self, name: str, x: Array) -> Array:
        return ACTIVATIONS[name](x)

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        # One batch at a time, since PyTorch spreads each operation over the device by itself.
        return (work(job) for job in jobs)

    @contextmanager
    def computing(self) -> Iterator[None]:
        try:
            with _full_precision, torch.autocast(self._device.type, enabled=False):
                yield
        except RuntimeError as error:
            if any(phrase in str(error) for phrase in OUT_OF_MEMORY):
                raise MemoryError(first_line(error)) from None
            raise


def free_on_accelerator(device: str) -> int:
    """In bytes. What PyTorch holds in reserve counts as free, so an earlier batch does not shrink the next."""
    if device == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    free, _ = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


class _FullPrecision:
    """Within this, products are not rounded to TF32 or bfloat16, which would move margins.

    PyTorch has these settings once for all threads. So the first caller to enter changes them, and the last to leave
    puts the user's back.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._restore = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._callers == 0:
                self._turn_on()
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._restore.close()

    def _turn_on(self) -> None:
        """Callbacks run last to first. So the older setting, which overwrites the newer ones, is put back first."""
        matmuls = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]
        for matmul in matmuls:
            self._restore.callback(_restore_precision, matmul, matmul.fp32_precision)

        # PyTorch also has an older setting, and raises when it reads that one and the two disagree.
        with suppress(RuntimeError):
            self._restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for matmul in matmuls:
            matmul.fp32_precision = "ieee"


def _restore_precision(matmul: Any, precision: str) -> None:
    """A precision that was inherited from `torch.backends` must go on following it, and not become fixed."""
    matmul.fp32_precision = "none"  # which reads back as the inherited one
    if matmul.fp32_precision != precision:
        matmul.fp32_precision = precision


_full_precision = _FullPrecision()
