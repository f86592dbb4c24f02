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


class TorchBackend(Backend):
    xp = torch

    def __init__(self, device: str) -> None:
        self.device = device
        try:
            self._device = torch.device(device.removeprefix("torch-"))
            torch.zeros(1, device=self._device)
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"device {device} is not usable ({first_line(error)}); use cpu") from error
        self._piece = 1 << (26 if is_accelerator(device) else 18)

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
        return row_slices(rows, min(scale * self._piece, 1 << 26) // width)

    def top(self, values: Array, k: int) -> Array:
        return values.topk(min(k, values.shape[1]), dim=1).indices

    def softmax(self, scores: Array) -> Array:
        return scores.softmax(-1)

    def activate(self, name: str, x: Array) -> Array:
        return ACTIVATIONS[name](x)

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        return (work(job) for job in jobs)

    @contextmanager
    def computing(self) -> Iterator[None]:
        # TF32 keeps ten bits of mantissa, which moves margins. The caller's choice is put back.
        products = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]
        before = [product.fp32_precision for product in products]
        for product in products:
            product.fp32_precision = "ieee"
        try:
            yield
        except RuntimeError as error:
            if any(phrase in str(error) for phrase in OUT_OF_MEMORY):
                raise MemoryError(first_line(error)) from None
            raise
        finally:
            for product, precision in zip(products, before):
                product.fp32_precision = precision
