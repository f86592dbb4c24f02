"""`Backend` on PyTorch. Imported only when such a device is asked for."""

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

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

    def empty(self, *shape: int) -> Array:
        return torch.empty(shape, dtype=torch.float32, device=self._device)

    def copy(self, array: Array) -> Array:
        return array.clone()

    def nonzero(self, mask: Array) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = self.get(mask.nonzero()).T
        return rows, columns

    def dots(self, a: Array, b: Array) -> Array:
        return torch.linalg.vecdot(a, b)

    def take(self, values: Array, columns: Array) -> Array:
        return values.gather(1, columns)

    def pieces(self, rows: int, width: int, *, scale: int = 1) -> Iterator[slice]:
        elements = min(scale * self._piece, LARGEST_PIECE)
        return row_slices(rows, elements // width)

    def top(self, values: Array, k: int) -> Array:
        k = min(k, values.shape[1])
        return values.topk(k, dim=1).indices

    def softmax(self, scores: Array) -> Array:
        return scores.softmax(-1)

    def activate(self, name: str, x: Array) -> Array:
        return ACTIVATIONS[name](x)

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        # One batch at a time, since PyTorch spreads each operation over the device by itself.
        return (work(job) for job in jobs)

    @contextmanager
    def computing(self) -> Iterator[None]:
        # TF32 keeps ten bits of mantissa, which moves margins. The caller's choice is put back.
        matmuls = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]
        earlier_precisions = [matmul.fp32_precision for matmul in matmuls]
        for matmul in matmuls:
            matmul.fp32_precision = "ieee"
        try:
            yield
        except RuntimeError as error:
            if any(phrase in str(error) for phrase in OUT_OF_MEMORY):
                raise MemoryError(first_line(error)) from None
            raise
        finally:
            for matmul, precision in zip(matmuls, earlier_precisions):
                matmul.fp32_precision = precision
