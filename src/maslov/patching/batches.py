"""Pairs of like shape, side by side. Only a batch's activations are ever held, however many pairs there are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maslov.core.backend import Array
from maslov.model.model import Model
from maslov.model.unembedding import require_finite
from maslov.patching.pairs import TokenPair
from maslov.text.contexts import Contexts, padded


@dataclass(frozen=True, eq=False)
class Batch:
    """Use it inside `model.backend.computing()`."""

    model: Model
    numbers: np.ndarray  # [texts], of its pairs among all the pairs
    pairs: list[TokenPair]

    def __len__(self) -> int:
        return len(self.pairs)

    @cached_property
    def clean(self) -> Contexts:
        """Each text decides at its last token."""
        texts = [pair.clean for pair in self.pairs]
        return Contexts.of(texts, [len(text) - 1 for text in texts])

    @property
    def corrupt_tokens(self) -> np.ndarray:
        """[texts, positions]."""
        return padded([pair.corrupt for pair in self.pairs if pair.corrupt is not None])

    @cached_property
    def start(self) -> int:
        """Before this position the clean and the corrupt run are the same, so nothing there is patched or rerun."""
        return min(pair.first_difference for pair in self.pairs)

    @property
    def columns(self) -> np.ndarray:
        """Where each text decides, counted from `start`: [texts]."""
        return self.clean.columns - self.start

    def at_decisions(self, values: Array) -> Array:
        """From [texts, positions from `start`, ...] to [texts, ...]."""
        put = self.model.backend.put
        return values[put(self.clean.rows), put(self.columns)]

    @cached_property
    def directions(self) -> Array:
        """Along which the final residual raises each pair's gap: [texts, width]."""
        rows = self.model.forward.unembed.matrix.rows
        return rows(self._answers) - rows(self._wrongs)

    def gaps(self, finals: Array) -> np.ndarray:
        """The answer's logit less the wrong one's, before any soft-cap: [..., texts, width] to [..., texts]."""
        backend = self.model.backend
        gaps = backend.dots(finals, self.directions)
        bias = self.model.forward.unembed.bias
        if bias is not None:
            gaps += bias[self._answers] - bias[self._wrongs]
        require_finite(backend.get(gaps))
        return backend.get(gaps).astype(np.float64)

    @property
    def _answers(self) -> Array:
        return self.model.backend.put(np.array([pair.answer for pair in self.pairs]))

    @property
    def _wrongs(self) -> Array:
        return self.model.backend.put(np.array([pair.wrong for pair in self.pairs]))


def batches_of(model: Model, pairs: Sequence[TokenPair], batch_tokens: int) -> Iterator[Batch]:
    """Each has about `batch_tokens` tokens, or one pair."""

    def shape_of(number: int) -> tuple[int, int]:
        return -len(pairs[number].clean), pairs[number].first_difference

    # Like lengths waste the least on padding, and like first differences share the longest opening.
    waiting = np.array(sorted(range(len(pairs)), key=shape_of))
    while len(waiting):
        longest = len(pairs[waiting[0]].clean)
        has_own_rope = longest > model.spec.long_after
        count = 1 if has_own_rope else max(1, batch_tokens // longest)
        numbers, waiting = np.split(waiting, [_even_share(len(waiting), count)])
        yield Batch(model, numbers, [pairs[number] for number in numbers])


def _even_share(total: int, most: int) -> int:
    """The size, up to `most`, that leaves no short batch at the end."""
    return int(np.ceil(total / np.ceil(total / most)))
