"""Continuing a text a token at a time, greedily or by sampling."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from maslov.core.errors import InputError, argument, require_at_least
from maslov.model.engine import Engine
from maslov.model.taps import Tap
from maslov.model.unembedding import require_finite


@dataclass(frozen=True)
class Generation:
    """What `Model.generate` added to a prompt. It prints as its text.

    Attributes:
        text: The new text, without the prompt.
        ids: Its tokens.
    """

    text: str
    ids: list[int]

    def __str__(self) -> str:
        return self.text


def require_room(context: int, prompt_length: int, count: int, name: str) -> None:
    """Refuse a `count` of new tokens that the model has no room for. `name` is the argument that held it."""
    require_at_least(name, count, 0)
    if prompt_length + count > context:
        raise InputError(
            f"{prompt_length:,} tokens of prompt and {count:,} generated exceed the model's context of "
            f"{context:,}; lower {argument(name)}"
        )


def continue_greedily(
    engine: Engine, ids: np.ndarray, count: int, stop_at: Collection[int] = (), tap: Tap | None = None
) -> Iterator[int]:
    """Up to `count` tokens after `ids`. A token in `stop_at` ends the text, and is left out."""
    text = ids.tolist()
    end = len(text) + count
    # Under longrope, a text that grows past this length gets another rope, and with it other keys throughout.
    longest_short_text = engine.spec.long_after
    capacity = min(end, longest_short_text) if len(text) <= longest_short_text else end

    reading = engine.reading(1, capacity, tap)
    unread = ids[None]  # [1, positions]
    while len(text) < end:
        logits = reading.read(unread)[0]  # [vocabulary]
        token = int(logits.argmax())
        require_finite(engine.backend.get(logits[token]))
        if token in stop_at:
            return
        yield token
        text.append(token)
        if len(text) == longest_short_text + 1:
            reading = engine.reading(1, end, tap)
            unread = np.array([text])
        else:
            unread = np.array([[token]])


def sample(engine: Engine, openings: np.ndarray, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """At each step, the greedy tokens and the tokens sampled at temperature 1, each [batch].

    `openings` is [batch, positions]. `draws` is [batch, steps], uniform in [0, 1). The caller owns the randomness, so
    that a text does not depend on which batch it is in.
    """
    backend = engine.backend
    batch, opening_length = openings.shape
    reading = engine.reading(batch, opening_length + draws.shape[1])
    unread = openings
    for draw in draws.T:
        logits = reading.read(unread)  # [batch, vocabulary]
        greedy = backend.get(logits.argmax(1))
        cumulative = backend.softmax(engine.capped(logits)).cumsum(1)
        total = cumulative[:, -1:]
        require_finite(backend.get(total))
        threshold = backend.put(draw.astype(np.float32))[:, None] * total
        sampled = backend.get((cumulative < threshold).sum(1))
        yield greedy, sampled
        unread = sampled[:, None]
