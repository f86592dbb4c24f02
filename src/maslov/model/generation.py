"""Continuing a text with the key-value cache, greedily or by sampling."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.model.kernel import Kernel
from maslov.model.unembedding import require_finite

POSITIONS_AT_ONCE = 512


class IncrementalPass:
    """A batch of texts that the model reads a few tokens at a time."""

    def __init__(self, kernel: Kernel, batch: int, capacity: int) -> None:
        self._kernel = kernel
        self._cache = kernel.cache(batch, capacity)
        self._length = 0

    def read(self, tokens: np.ndarray) -> Array:
        """Take in [batch, positions], and give the logits after the last of them: [batch, vocabulary]."""
        kernel = self._kernel
        for part in row_slices(tokens.shape[1], POSITIONS_AT_ONCE):
            state = kernel.embed(tokens[:, part], cache=self._cache, start=self._length + part.start)
            state = kernel.advance(state, last_only=True)
        self._length += tokens.shape[1]
        last = replace(state, residual=state.residual[:, -1:])
        return kernel.readout(last)[:, 0]


def continue_greedily(kernel: Kernel, ids: np.ndarray, count: int, stop_at: Collection[int] = ()) -> Iterator[int]:
    """Up to `count` tokens after `ids`. A token in `stop_at` ends the text, and is left out."""
    text = ids.tolist()
    end = len(text) + count
    # Under longrope, a text that grows past this length gets another rope, and with it other keys throughout.
    longest_short_text = kernel.spec.long_after
    capacity = min(end, longest_short_text) if len(text) <= longest_short_text else end

    reading = IncrementalPass(kernel, 1, capacity)
    unread = ids[None]  # [1, positions]
    while len(text) < end:
        token = int(reading.read(unread)[0].argmax())
        if token in stop_at:
            return
        yield token
        text.append(token)
        if len(text) == longest_short_text + 1:
            reading = IncrementalPass(kernel, 1, end)
            unread = np.array([text])
        else:
            unread = np.array([[token]])


def sample(kernel: Kernel, openings: np.ndarray, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """At each step, the greedy tokens and the tokens sampled at temperature 1, each [batch].

    `openings` is [batch, positions]. `draws` is [batch, steps], uniform in [0, 1). The caller owns the randomness, so
    that a text does not depend on which batch it is in.
    """
    backend = kernel.backend
    batch, opening_length = openings.shape
    reading = IncrementalPass(kernel, batch, opening_length + draws.shape[1])
    unread = openings
    for draw in draws.T:
        logits = reading.read(unread)  # [batch, vocabulary]
        greedy = backend.get(logits.argmax(1))
        cumulative = backend.softmax(kernel.capped(logits)).cumsum(1)
        total = cumulative[:, -1:]
        require_finite(backend.get(total))
        threshold = backend.put(draw.astype(np.float32))[:, None] * total
        sampled = backend.get((cumulative < threshold).sum(1))
        yield greedy, sampled
        unread = sampled[:, None]
