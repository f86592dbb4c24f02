"""A graphics card, imitated on the CPU. It refuses what CUDA refuses, and counts what would cross to or from it."""

from collections import Counter

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from maslov.core import torch_backend

transfers = Counter()  # by "up" and "down"

INDEXING = {"__getitem__", "__setitem__"}
# These wait for the card and read something back, if only a size.
READING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique"}


class OnCard(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the card cannot become a NumPy array")
        if name == "cpu":
            transfers["down"] += 1
            return args[0].as_subclass(torch.Tensor).clone()
        if name in READING:
            transfers["down"] += 1

        if name in INDEXING:
            _count_index(args[1])
            operands = [args[0], *args[2:]]
        else:
            operands = tree_leaves((args, kwargs))
        if any(map(_is_on_host, operands)):
            raise RuntimeError(f"{name} was given arrays on two devices")
        return super().__torch_function__(function, types, args, kwargs)


def _is_on_host(value):
    return isinstance(value, np.ndarray | torch.Tensor) and not isinstance(value, OnCard) and value.ndim > 0


def _count_index(index):
    for part in index if isinstance(index, tuple) else [index]:
        if isinstance(part, list) or _is_on_host(part):
            transfers["up"] += 1
        elif isinstance(part, OnCard) and part.dtype == torch.bool:
            transfers["down"] += 1


class CardBackend(torch_backend.TorchBackend):
    def __init__(self, device):
        super().__init__("torch-cpu")
        self.device = device
        self._piece = torch_backend.LARGEST_PIECE

    def put(self, array):
        transfers["up"] += 1
        return super().put(array).clone().as_subclass(OnCard)

    def arange(self, start, stop):
        return super().arange(start, stop).as_subclass(OnCard)

    def empty(self, *shape):
        return super().empty(*shape).as_subclass(OnCard)


def install(monkeypatch, free_bytes=16 << 30):
    """From now on, the device `cuda` is the stand-in."""
    monkeypatch.setattr(torch_backend, "TorchBackend", CardBackend)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free_bytes, 80 << 30))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 0)
