"""Multiplicity, the column `mu`: how many of a decision's top heads and neurons would pick its token t on their own.

A circuit's *own argmax* is the token with the largest logit under its write alone, and it *supports* t when that is t:

    mu = the number of top circuits j for which  argmax(U final_norm(d_j)) = t

Here d_j is what j wrote, and U is the unembedding. conventions.py chooses the 12 top circuits.

Done naively, that is twelve more products with the whole vocabulary. Four exact short cuts avoid most of them.

1. One token that beats t refutes a circuit, and the decision's own rivals refute most.
2. The rest meet the vocabulary in growing stretches, and drop out once beaten. Only true supporters meet all of it.
3. A neuron always writes along one line, so its own argmax depends only on its sign. Once found, it is remembered.
4. Where the processor can, the products are taken in bytes, and only close rivals are compared in floats.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maslov.core import fused
from maslov.core.backend import Array, is_accelerator, row_slices
from maslov.model.matrix import DenseMatrix
from maslov.model.unembedding import Unembedding
from maslov.readout.circuit_writes import CircuitWrites

WRITES_AT_ONCE = 256
FIRST_STRETCH = 512  # tokens
LONGEST_STRETCH = 8192
LOGITS_AT_ONCE = 1 << 26
UNKNOWN = -1
TOKEN_LIMIT = 1 << 32  # above every token id


class OwnArgmaxes:
    """Finds circuits' own argmaxes, and remembers those of neurons from batch to batch."""

    def __init__(self, unembedding: Unembedding, circuit_count: int) -> None:
        self._unembedding = unembedding
        self._backend = unembedding.backend
        # [sign, circuit]. Sign 1 is row 1 and sign -1 the last row. Row 0, that of heads, is never filled.
        self._known = np.full((3, circuit_count), UNKNOWN, np.int32)
        self._making_screen = threading.Lock()  # it is large, so the threads share one

    def find(self, top: CircuitWrites, signs: np.ndarray) -> np.ndarray:
        """Every circuit's own argmax: [decisions, k]. This is the plain way, with only the third short cut.

        `signs`, [decisions, k], are those of the circuits' strengths.
        """
        backend = self._backend
        argmaxes = self._known[signs, top.circuits].astype(np.int64)
        is_unknown = argmaxes == UNKNOWN
        questions = _distinct_questions(top.circuits, signs, is_unknown, tokens=0)
        writes = top.writes[tuple(backend.put_all(*questions.places))]  # [questions, width]

        found = np.zeros(len(writes), np.int64)
        for part in row_slices(len(found), WRITES_AT_ONCE):
            found[part] = backend.get(self._unembedding.matrix.apply(writes[part]).argmax(1))

        self._remember(top.circuits[questions.places], signs[questions.places], found)
        argmaxes[is_unknown] = found[questions.which]
        return argmaxes

    def is_unrefuted(self, top: CircuitWrites, rivals: Array) -> Array:
        """The first short cut: [decisions, k]. `rivals` is [decisions, some] tokens, t first."""
        rival_rows = self._unembedding.directions(rivals, centred=False)  # [decisions, some, width]
        rival_logits = top.writes @ rival_rows.swapaxes(1, 2)  # [decisions, k, some]
        return rival_logits[..., 0] >= self._backend.xp.amax(rival_logits, -1)

    def supports(
        self, top: CircuitWrites, signs: np.ndarray, tokens: np.ndarray, is_unrefuted: np.ndarray
    ) -> np.ndarray:
        """Whether each circuit's own argmax is its decision's token: [decisions, k]. `tokens` is [decisions]."""
        known = self._known[signs, top.circuits]
        is_open = is_unrefuted & (known == UNKNOWN)
        questions = _distinct_questions(top.circuits, signs, is_open, tokens[:, None])
        claimed = tokens[questions.decisions]

        standing = np.arange(len(claimed))  # the claims that no token has beaten so far
        for stretch in self._stretches():
            if not len(standing):
                break
            decisions, ranks, their_tokens = self._backend.put_all(
                questions.decisions[standing], questions.ranks[standing], claimed[standing]
            )
            standing = standing[self._is_unbeaten(top.writes[decisions, ranks], their_tokens, stretch)]

        winners = (questions.decisions[standing], questions.ranks[standing])
        self._remember(top.circuits[winners], signs[winners], claimed[standing])
        supports = known == tokens[:, None]
        supports[is_open] = np.isin(questions.which, standing)
        return supports

    def _is_unbeaten(self, writes: Array, tokens: Array, stretch: slice) -> np.ndarray:
        """Under write i, of [claims, width], does tokens[i] beat this whole stretch? A tie goes to the lowest id."""
        with self._making_screen:
            screen = self._screen
        if screen is not None:
            return screen.unbeaten(writes, tokens, stretch)

        backend = self._backend
        rivals = self._unembedding.matrix.outputs(stretch)
        parts = row_slices(len(writes), LOGITS_AT_ONCE // rivals.shape[0])
        best = backend.xp.concatenate([rivals.apply(writes[part]).argmax(1) for part in parts]) + stretch.start
        leads = backend.dots(self._unembedding.differences(tokens, best), writes)  # exactly 0 for the token itself
        return backend.get((leads > 0) | ((leads == 0) & (tokens <= best)))

    def _stretches(self) -> Iterator[slice]:
        """Runs of token ids that double in length, so that a weak claim costs little."""
        vocabulary = self._unembedding.vocabulary
        start = 0
        while start < vocabulary:
            length = int(np.clip(start, FIRST_STRETCH, LONGEST_STRETCH))
            if is_accelerator(self._backend.device):  # each stretch costs two transfers, so it has only two
                length = vocabulary if start else LONGEST_STRETCH
            yield slice(start, start + length)
            start += length

    @cached_property
    def _screen(self) -> fused.Screen | None:
        """The fourth short cut, where it can be had."""
        matrix = self._unembedding.matrix
        if isinstance(matrix, DenseMatrix) and fused.Screen.is_possible(matrix.on_device):
            return fused.Screen(matrix.on_device, self._unembedding.mean)
        return None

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


def _distinct_questions(
    circuits: np.ndarray, signs: np.ndarray, asks: np.ndarray, tokens: np.ndarray | int
) -> _Questions:
    """The first three are [decisions, k]. A question about a neuron is its number, its sign and a token."""
    decisions, ranks = np.nonzero(asks)
    # Each question becomes one integer, so that `np.unique` can find the repeats.
    signed_neurons = 2 * circuits + (signs > 0)
    neuron_keys = (signed_neurons * TOKEN_LIMIT + tokens)[asks]
    head_keys = -1 - np.arange(len(decisions))  # a head writes something new each time
    keys = np.where(signs[asks] == 0, head_keys, neuron_keys)
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return _Questions(decisions[first], ranks[first], which)
