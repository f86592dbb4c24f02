"""Large arrays, such as the logits, whose memory serves batch after batch.

The memory of so large an array goes straight back to the system, which must clear every page again for the next one.
"""

import math
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

SMALLEST = 1 << 22  # elements; recycling smaller arrays gains nothing that can be measured


@dataclass
class _Buffer:
    memory: np.ndarray  # [capacity]
    user: weakref.ref[np.ndarray] | None = None

    @property
    def is_free(self) -> bool:
        return self.user is None or self.user() is None

    def lend(self, count: int) -> np.ndarray:
        # Since its base is no array, every view of this one refers to it, and keeps the buffer in use.
        array = np.frombuffer(self.memory.data, np.float32, count)
        self.user = weakref.ref(array)
        return array


class Recycler(threading.local):
    """Each thread has buffers of its own. They are let go with the recycler, or with the thread."""

    def __init__(self) -> None:
        self._buffers: list[_Buffer] = []

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within this, `empty` draws on this recycler."""
        before = _current.set(self)
        try:
            yield
        finally:
            _current.reset(before)

    def lend(self, count: int) -> np.ndarray:
        fitting = [buffer for buffer in self._buffers if buffer.is_free and buffer.memory.size >= count]
        if fitting:
            return min(fitting, key=lambda buffer: buffer.memory.size).lend(count)
        self._buffers = [buffer for buffer in self._buffers if not buffer.is_free]  # the others are too small
        self._buffers.append(_Buffer(np.empty(count, np.float32)))
        return self._buffers[-1].lend(count)


_current: ContextVar[Recycler | None] = ContextVar("recycler", default=None)


def empty(*shape: int) -> np.ndarray:
    """A float32 array whose values are not set. It is an ordinary one, which may be kept for as long as is wanted."""
    recycler = _current.get()
    count = math.prod(shape)
    if recycler is None or count < SMALLEST:
        return np.empty(shape, np.float32)
    return recycler.lend(count).reshape(shape)
