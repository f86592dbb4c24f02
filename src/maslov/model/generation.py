"""Continuing a text with the key-value cache, greedily or by sampling."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.model.kernel import Kernel, require_finite

POSITIONS_AT_ONCE = 512


class Reading:
    """A batch of texts that the model reads a few tokens at a time."""

    def __init__(self, kernel: Kernel, batch: int, capacity: int) -> None:
        self._kernel, self._cache, self._length = kernel, kernel.cache(batch, capacity), 0

    def read(self, tokens: np.ndarray) -> Array:
        """Take in [batch, positions], and give the logits after them: [batch, vocabulary]."""
        kernel = self._kernel
        for part in row_slices(tokens.shape[1], POSITIONS_AT_ONCE):
            state = kernel.embed(tokens[:, part], cache=self._cache, start=self._length + part.start)
            state = kernel.advance(state, last_only=True)
        self._length += tokens.shape[1]
        return kernel.readout(replace(state, residual=state.residual[:, -1:]))[:, 0]


def continue_greedily(kernel: Kernel, ids: np.ndarray, count: int, stop_at: Collection[int] = ()) -> Iterator[int]:
    """Up to `count` tokens. A token in `stop_at` ends the text and is left out."""
    text, end, switch = ids.tolist(), len(ids) + count, kernel.spec.long_after
    reading, unread = Reading(kernel, 1, min(end, switch) if len(text) <= switch else end), ids[None]
    while len(text) < end:
        token = int(reading.read(unread)[0].argmax())
        if token in stop_at:
            return
        yield token
        text.append(token)
        unread = np.array([[token]])
        if len(text) == switch + 1:  # the rope changes, and with it every key
            reading, unread = Reading(kernel, 1, end), np.array([text])


def sample(kernel: Kernel, openings: np.ndarray, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """At each step, the greedy tokens and the tokens sampled at temperature 1: two of [batch].

    `openings` is [batch, positions]. `draws` is [batch, steps], uniform in [0, 1): the caller owns
    the randomness, so that a text does not depend on which batch it is in.
    """
    backend = kernel.backend
    reading, unread = Reading(kernel, len(openings), openings.shape[1] + draws.shape[1]), openings
    for draw in draws.T:
        logits = reading.read(unread)
        greedy = backend.get(logits.argmax(1))
        mass = backend.softmax(kernel.capped(logits)).cumsum(1)
        require_finite(backend.get(mass[:, -1]))
        threshold = backend.put(draw.astype(np.float32))[:, None] * mass[:, -1:]
        sampled = backend.get((mass < threshold).sum(1))
        yield greedy, sampled
        unread = sampled[:, None]
