"""Multiplicity, the column `mu`: how many of a decision's top heads and neurons would pick its token t on their own.

A circuit's *own argmax* is the token with the largest logit under its write alone, and it *supports* t when that is t:

    mu = the number of top circuits j for which  argmax(U final_norm(d_j)) = t

Here d_j is what j wrote, and U is the unembedding. conventions.py chooses the 12 top circuits.

Done naively, that is twelve more products with the whole vocabulary. Three exact short cuts avoid most of them.

1. One token that beats t refutes a circuit, and the decision's own rivals refute most.
2. The rest meet the vocabulary in growing stretches, and drop out once beaten. Only true supporters meet all of it.
3. A neuron always writes along one line, so its own argmax depends only on its sign. Once found, it is remembered.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.model.unembedding import Unembedding
from maslov.readout.attribution import CircuitWrites

WRITES_AT_ONCE = 256
FIRST_STRETCH = 512  # tokens
LONGEST_STRETCH = 4096
UNKNOWN = -1
TOKEN_LIMIT = 1 << 32  # above every token id


class OwnArgmaxes:
    """Finds circuits' own argmaxes, and remembers those of neurons from batch to batch."""

    def __init__(self, unembedding: Unembedding, circuit_count: int) -> None:
        self._unembedding = unembedding
        self._backend = unembedding.backend
        # [sign, circuit]. Sign 1 is row 1 and sign -1 the last row. Row 0, that of heads, is never filled.
        self._known = np.full((3, circuit_count), UNKNOWN, np.int32)

    def find(self, top: CircuitWrites) -> np.ndarray:
        """Every circuit's own argmax: [decisions, k]. This is the plain way, with only the third short cut."""
        argmaxes = self._known[top.signs, top.circuits].astype(np.int64)
        is_unknown = argmaxes == UNKNOWN
        questions = _distinct_questions(top, is_unknown, tokens=0)
        writes = self._writes_of(top, questions)

        found = np.zeros(len(writes), np.int64)
        for part in row_slices(len(found), WRITES_AT_ONCE):
            found[part] = self._backend.get(self._unembedding.matrix.apply(writes[part]).argmax(1))

        self._remember(top.circuits[questions.places], top.signs[questions.places], found)
        argmaxes[is_unknown] = found[questions.which]
        return argmaxes

    def supports(self, top: CircuitWrites, rivals: np.ndarray) -> np.ndarray:
        """Whether each circuit's own argmax is t: [decisions, k]. `rivals` is [decisions, some] tokens, t first."""
        backend = self._backend
        tokens = rivals[:, :1]
        known = self._known[top.signs, top.circuits]

        rival_rows = self._unembedding.directions(backend.put(rivals), centred=False)  # [decisions, some, width]
        rival_logits = backend.get(top.writes @ rival_rows.swapaxes(1, 2))  # [decisions, k, some]
        own_logits = rival_logits[..., 0]
        is_unrefuted = (known == UNKNOWN) & (own_logits >= rival_logits.max(-1))

        questions = _distinct_questions(top, is_unrefuted, tokens)
        places = questions.places
        claimed = tokens[questions.decisions, 0]
        wins = self._is_unbeaten(self._writes_of(top, questions), claimed, own_logits[places])
        self._remember(top.circuits[places][wins], top.signs[places][wins], claimed[wins])

        supports = known == tokens
        supports[is_unrefuted] = wins[questions.which]
        return supports

    def _is_unbeaten(self, writes: Array, tokens: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """Write i, of [claims, width], gives tokens[i] the logit logits[i]. Is that the largest of all?

        A tie goes to the lowest id.
        """
        backend = self._backend
        standing = np.arange(len(tokens))  # the claims that no token has beaten so far
        for stretch in _stretches(self._unembedding.vocabulary):
            if not len(standing):
                break
            stretch_logits = self._unembedding.matrix.outputs(stretch).apply(writes[backend.put(standing)])
            best_places = stretch_logits.argmax(1)
            best_logits = backend.get(backend.take(stretch_logits, best_places[:, None]))[:, 0]
            best_tokens = backend.get(best_places) + stretch.start

            claimed = tokens[standing]
            claimed_logits = logits[standing]
            wins_tie = (best_logits == claimed_logits) & (claimed < best_tokens)
            beats_stretch = (best_logits < claimed_logits) | wins_tie
            # In its own stretch a token is judged by this product alone, which rounds unlike the earlier one.
            is_in_stretch = (claimed >= stretch.start) & (claimed < stretch.stop)
            standing = standing[np.where(is_in_stretch, best_tokens == claimed, beats_stretch)]
        return np.isin(np.arange(len(tokens)), standing)

    def _writes_of(self, top: CircuitWrites, questions: "_Questions") -> Array:
        """[questions, width]."""
        return top.writes[self._backend.put(questions.decisions), self._backend.put(questions.ranks)]

    def _remember(self, circuits: np.ndarray, signs: np.ndarray, argmaxes: np.ndarray) -> None:
        is_neuron = signs != 0
        self._known[signs[is_neuron], circuits[is_neuron]] = argmaxes[is_neuron]


@dataclass(frozen=True, eq=False)
class _Questions:
    """Many decisions ask the same of one neuron. Each distinct question is put once, where it first comes."""

    decisions: np.ndarray  # [questions]
    ranks: np.ndarray  # [questions], among that decision's top circuits
    which: np.ndarray  # [places that ask], the question that each one asks

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        return self.decisions, self.ranks


def _distinct_questions(top: CircuitWrites, asks: np.ndarray, tokens: np.ndarray | int) -> _Questions:
    """`asks` is [decisions, k]. A question about a neuron is its number, its sign and a token, [decisions, 1]."""
    decisions, ranks = np.nonzero(asks)
    # Each question becomes one integer, so that `np.unique` can find the repeats.
    signed_neurons = 2 * top.circuits + (top.signs > 0)
    neuron_keys = (signed_neurons * TOKEN_LIMIT + tokens)[asks]
    head_keys = -1 - np.arange(len(decisions))  # a head writes something new each time
    keys = np.where(top.signs[asks] == 0, head_keys, neuron_keys)
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return _Questions(decisions[first], ranks[first], which)


def _stretches(vocabulary: int) -> Iterator[slice]:
    """Runs of token ids that double in length, so that a weak claim costs little."""
    start = 0
    while start < vocabulary:
        stop = start + int(np.clip(start, FIRST_STRETCH, LONGEST_STRETCH))
        yield slice(start, stop)
        start = stop
