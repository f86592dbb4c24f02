"""Whether a circuit's own argmax is the model's token, with few products over the whole vocabulary.

One token that beats t refutes a circuit. The decision's own rivals refute most. The rest meet the
vocabulary in growing stretches and drop out once beaten, so only true supporters meet all of it.
A neuron's own argmax depends only on the sign of its activation, so once found it is remembered.
"""

from collections.abc import Iterator

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.model.kernel import Kernel
from maslov.readout.sources import circuit_count

PRODUCT_ROWS = 256
FIRST_STRETCH, LONGEST_STRETCH = 512, 4096  # tokens


class OwnArgmax:
    """Writes are [decisions, k, width]. `circuits` and `signs` are [decisions, k]; a head's sign is 0."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._backend, self._unembed = kernel, kernel.backend, kernel.weights.unembed
        # By sign of activation: none (never filled), positive, negative.
        self._known = np.full((3, circuit_count(kernel.spec)), -1, np.int32)

    def of(self, writes: Array, circuits: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """The own argmaxes: [decisions, k]."""
        backend, picks = self._backend, self._known[signs, circuits].astype(np.int64)
        unknown = picks < 0
        places, which = _distinct(unknown, circuits, signs, 0)
        asked, found = writes[tuple(map(backend.put, places))], np.zeros(len(places[0]), np.int64)
        for part in row_slices(len(found), PRODUCT_ROWS):
            found[part] = backend.get(self._kernel.unembed(asked[part]).argmax(1))
        picks[unknown] = found[which]
        self._remember(circuits[places], signs[places], found)
        return picks

    def supports(self, writes: Array, circuits: np.ndarray, signs: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """Which own argmaxes are t: [decisions, k]. `rivals` is [decisions, some] tokens, with t first."""
        backend, known, tokens = self._backend, self._known[signs, circuits], rivals[:, :1]
        scores = backend.get(writes @ self._unembed[backend.put(rivals)].swapaxes(1, 2))
        standing = (known < 0) & (scores[..., 0] >= scores.max(-1))
        places, which = _distinct(standing, circuits, signs, tokens)
        claimed = tokens[places[0], 0]
        wins = self._unbeaten(writes[tuple(map(backend.put, places))], claimed, scores[..., 0][places])
        self._remember(circuits[places][wins], signs[places][wins], claimed[wins])
        supports = known == tokens
        supports[standing] = wins[which]
        return supports

    def _unbeaten(self, writes: Array, tokens: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Writes [claims, width] give `tokens` these `scores`. Is each the argmax? Ties go to the lowest id."""
        backend, alive = self._backend, np.arange(len(tokens))
        for stretch in _stretches(len(self._unembed)):
            if not len(alive):
                break
            product = writes[backend.put(alive)] @ self._unembed[stretch].T
            column = product.argmax(1)
            best = backend.get(backend.take(product, column[:, None]))[:, 0]
            winner = backend.get(column) + stretch.start
            own, token = scores[alive], tokens[alive]
            holds_token = (token >= stretch.start) & (token < stretch.stop)
            alive = alive[np.where(holds_token, winner == token, (best < own) | ((best == own) & (token < winner)))]
        return np.isin(np.arange(len(tokens)), alive)

    def _remember(self, circuits: np.ndarray, signs: np.ndarray, picks: np.ndarray) -> None:
        active = signs != 0
        self._known[signs[active], circuits[active]] = picks[active]


def _distinct(
    asked: np.ndarray, circuits: np.ndarray, signs: np.ndarray, tokens: np.ndarray | int
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """One place for each different question among those `asked`, and which of them each one asks."""
    rows, slots = np.nonzero(asked)
    about_neuron = ((2 * circuits + (signs > 0)) << 32 | tokens)[asked]
    question = np.where(signs[asked] == 0, -1 - np.arange(len(rows)), about_neuron)
    _, first, which = np.unique(question, return_index=True, return_inverse=True)
    return (rows[first], slots[first]), which


def _stretches(vocabulary: int) -> Iterator[slice]:
    start = 0
    while start < vocabulary:
        stop = start + int(np.clip(start, FIRST_STRETCH, LONGEST_STRETCH))
        yield slice(start, stop)
        start = stop
