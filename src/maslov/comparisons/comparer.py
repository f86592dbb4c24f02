"""The models' part of a comparison: from a batch of contexts to columns. It is the same here and on a worker."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.core.errors import InputError
from maslov.model.model import Model
from maslov.model.recorder import positions_at_once, record
from maslov.model.recording import Recording
from maslov.model.unembedding import require_finite
from maslov.readout.columns import Columns, concatenate_columns
from maslov.text.contexts import Contexts

LOGIT_ROWS_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class ComparedRow:
    """One decision, as the models A and B make it."""

    document: int
    position: int
    context_length: int
    passage: int
    next_id: int | None

    token_id_a: int
    token_a: str
    token_id_b: int
    token_b: str
    agrees: bool  # whether the two tokens are the same
    kl: float  # from A's probabilities to B's, in nats
    loss_a: float | None  # minus the log-probability of the text's own next token
    loss_b: float | None
    loss_change: float | None  # B's less A's
    prob_a: float  # of A's token, under A
    prob_b: float  # of that same token, under B
    margin: float  # A's
    route: str | None  # of A's token
    block_changes: tuple[float, ...] | None  # for each block, as `_write_changes` defines it


def require_comparable(a: Model, b: Model) -> None:
    if a.tokenizer.fingerprint != b.tokenizer.fingerprint:
        raise InputError(
            f"{a.name} and {b.name} have different tokenizers, so their tokens cannot be paired; "
            "give two models that share one"
        )
    if a.device != b.device:
        raise InputError(f"one model is on {a.device} and the other on {b.device}; load both on the same device")


def shared_blocks(a: Model, b: Model) -> list[str]:
    """The names of the blocks whose writes can be compared. There are none unless the models have the same shape."""
    has_same_shape = a.spec.width == b.spec.width and a.sources.blocks == b.sources.blocks
    return [block.name for block in a.sources.blocks] if has_same_shape else []


def batch_positions(a: Model, b: Model, length: int, batch_bytes: int) -> int:
    """How many tokens a batch may hold, where a text has up to `length`."""
    if length > min(a.spec.long_after, b.spec.long_after):  # a text's rope then depends on its own length
        return 1
    return min(positions_at_once(model.spec, batch_bytes) for model in (a, b))


class Comparer:
    def __init__(self, a: Model, b: Model) -> None:
        self._a = a
        self._b = b
        self._backend = a.backend
        self._has_blocks = bool(shared_blocks(a, b))
        # Models of one family may pad their vocabularies differently. The rows that only one has are no tokens.
        self._vocabulary = min(a.spec.vocabulary, b.spec.vocabulary)

    def __call__(self, contexts: Contexts) -> Columns:
        assert contexts.next_ids is not None
        parts = []
        with self._backend.computing():
            for decisions, of_a, of_b in _side_by_side(record(self._a, contexts), record(self._b, contexts)):
                rows_a = _rows_in(of_a, decisions)
                rows_b = _rows_in(of_b, decisions)
                logits_a = self._a.forward.unembed(of_a.final[rows_a])[:, : self._vocabulary]
                logits_b = self._b.forward.unembed(of_b.final[rows_b])[:, : self._vocabulary]
                columns = self._compare(logits_a, logits_b, contexts.next_ids[decisions])
                if self._has_blocks:
                    writes = zip(of_a.writes, of_b.writes)
                    changes = [_write_changes(self._backend, own[rows_a], other[rows_b]) for own, other in writes]
                    columns["block_changes"] = np.stack(changes, axis=1)  # [decisions, blocks]
                parts.append(columns)
        return concatenate_columns(parts)

    def _compare(self, logits_a: Array, logits_b: Array, next_ids: np.ndarray) -> Columns:
        """The logits are [decisions, vocabulary], before any soft-cap. `next_ids` is masked where the text ends."""
        backend = self._backend
        two_best = backend.get(backend.take(logits_a, backend.top(logits_a, 2))).astype(np.float64)
        tokens_a = backend.get(logits_a.argmax(1))
        tokens_b = backend.get(logits_b.argmax(1))
        has_no_next = np.ma.getmaskarray(next_ids)
        scored = backend.put(np.stack([tokens_a, np.where(has_no_next, tokens_a, next_ids)], axis=1))

        kl = backend.empty(len(scored))
        scores_a = backend.empty(len(scored), 2)  # the log-probabilities of A's token, and of the next token
        scores_b = backend.empty(len(scored), 2)
        for rows in backend.pieces(*logits_a.shape, scale=2):
            log_a = _log_probabilities(self._a, logits_a[rows])
            log_b = _log_probabilities(self._b, logits_b[rows])
            kl[rows] = backend.dots(backend.xp.exp(log_a), log_a - log_b)
            scores_a[rows] = backend.take(log_a, scored[rows])
            scores_b[rows] = backend.take(log_b, scored[rows])
        require_finite(backend.get(kl))

        own_a, next_a = backend.get(scores_a).astype(np.float64).T
        own_b, next_b = backend.get(scores_b).astype(np.float64).T
        return {
            "token_id_a": tokens_a,
            "token_id_b": tokens_b,
            "agrees": tokens_a == tokens_b,
            "kl": backend.get(kl).astype(np.float64).clip(min=0),  # rounding can take it just below
            "loss_a": np.ma.masked_array(-next_a, has_no_next),
            "loss_b": np.ma.masked_array(-next_b, has_no_next),
            "loss_change": np.ma.masked_array(next_a - next_b, has_no_next),
            "prob_a": np.exp(own_a),
            "prob_b": np.exp(own_b),
            "margin": two_best[:, 0] - two_best[:, 1],
        }


def _side_by_side(
    recordings_a: Iterator[Recording], recordings_b: Iterator[Recording]
) -> Iterator[tuple[slice, Recording, Recording]]:
    """Short runs of a batch's decisions, each with the two recordings that hold it.

    A long text comes in several recordings, which two models may cut at different places.
    """
    of_b = next(recordings_b)
    for of_a in recordings_a:
        start = of_a.decisions.start
        while start < of_a.decisions.stop:
            if start == of_b.decisions.stop:
                of_b = next(recordings_b)
            stop = min(of_a.decisions.stop, of_b.decisions.stop, start + LOGIT_ROWS_AT_ONCE)
            yield slice(start, stop), of_a, of_b
            start = stop


def _rows_in(recording: Recording, decisions: slice) -> slice:
    return slice(decisions.start - recording.decisions.start, decisions.stop - recording.decisions.start)


def _log_probabilities(model: Model, logits: Array) -> Array:
    xp = model.backend.xp
    capped = model.forward.capped(logits)
    below_best = capped - xp.amax(capped, 1)[:, None]
    below_best -= xp.log(xp.exp(below_best).sum(1))[:, None]
    return below_best


def _write_changes(backend: Backend, write_a: Array, write_b: Array) -> np.ndarray:
    """The distance between the two writes, over the length of the longer: [decisions], from 0 to 2."""

    def lengths(vectors: Array) -> np.ndarray:
        return np.sqrt(backend.get(backend.dots(vectors, vectors)))

    longer = np.maximum(lengths(write_a), lengths(write_b))
    return lengths(write_b - write_a) / np.where(longer > 0, longer, 1)
