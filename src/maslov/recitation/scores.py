"""The model's part of an audit: its own token at each position, and what it makes of the text's.

It is a bare forward pass. Nothing is recorded and no logit is split, so it costs less than a survey.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.model.model import Model
from maslov.model.unembedding import require_finite
from maslov.readout.columns import Columns, concatenate_columns
from maslov.readout.competition import softmax_sums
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
            texts, positions = backend.put_all(contexts.rows, contexts.columns)
            for part in row_slices(len(contexts), LOGIT_ROWS):
                deciding = finals[texts[part], positions[part]]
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
        best = backend.take(logits, tokens[:, None])  # [decisions, 1]
        next_logits = backend.take(logits, backend.put(next_ids[:, None]))  # [decisions, 1]
        below_best = (capped(next_logits) - capped(best))[:, 0]
        mass, _ = softmax_sums(self._unembedding, logits, best)

        tokens, below_best, mass = backend.get_all(tokens, below_best, mass)
        logprobs = below_best.astype(np.float64) - np.log(mass.astype(np.float64))
        require_finite(logprobs)
        return {"token_id": tokens, "next_logprob": logprobs}
