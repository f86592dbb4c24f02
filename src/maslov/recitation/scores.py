"""The model's part of an audit: its own token at each position, and what it makes of the text's.

It is a bare forward pass. Nothing is recorded and no logit is split, so it costs less than a survey.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.model.model import Model
from maslov.model.unembedding import require_finite
from maslov.readout.columns import Columns, concatenate_columns
from maslov.retrieval.copies import copied_lengths
from maslov.text.contexts import Contexts

LOGIT_ROWS = 512  # decisions whose logits are held at once


@dataclass(frozen=True)
class ScoreRow:
    """One row of an audit. Each column means what it does in a survey."""

    document: int
    position: int
    token_id: int
    next_id: int
    next_logprob: float
    copied_length: int


class Scorer:
    """It is the same here and on a worker."""

    def __init__(self, model: Model) -> None:
        self._engine = model.forward
        self._unembedding = model.unembedding
        self._backend = model.backend

    def __call__(self, contexts: Contexts) -> Columns:
        """Every column but `document` and `position`, each [decisions]."""
        assert contexts.next_ids is not None
        backend = self._backend
        parts = []
        with backend.computing():
            finals = self._engine.finals(contexts.tokens)  # [batch, positions, width]
            for part in row_slices(len(contexts), LOGIT_ROWS):
                deciding = finals[backend.put(contexts.rows[part]), backend.put(contexts.columns[part])]
                parts.append(self._read(self._unembedding.logits(deciding), contexts.next_ids[part]))

        columns = concatenate_columns(parts)
        columns["next_id"] = contexts.next_ids
        columns["copied_length"] = copied_lengths(contexts, columns["token_id"])
        return columns

    def _read(self, logits: Array, next_ids: np.ndarray) -> Columns:
        """`logits` is [decisions, vocabulary], before any soft-cap, and `next_ids` is [decisions]."""
        backend = self._backend
        capped = self._unembedding.capped
        tokens = logits.argmax(1)
        best = capped(backend.take(logits, tokens[:, None]))  # [decisions, 1]
        next_logits = capped(backend.take(logits, backend.put(next_ids[:, None])))  # [decisions, 1]

        mass = backend.empty(len(logits))  # the softmax's denominator, with the best logit at 0
        for part in backend.pieces(*logits.shape):
            mass[part] = backend.xp.exp(capped(logits[part]) - best[part]).sum(1)

        below_best = backend.get(next_logits - best)[:, 0].astype(np.float64)
        logprobs = below_best - np.log(backend.get(mass).astype(np.float64))
        require_finite(logprobs)
        return {"token_id": backend.get(tokens), "next_logprob": logprobs}
