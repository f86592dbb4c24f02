"""What the model makes of the text's own next token, which need not be the one that it picks."""

import numpy as np

from maslov.core import fused
from maslov.core.backend import Array, Backend
from maslov.model.unembedding import Unembedding
from maslov.readout.columns import Columns
from maslov.readout.competition import Competition


def next_token_columns(unembedding: Unembedding, competition: Competition, next_ids: np.ndarray) -> Columns:
    """`next_ids` is [decisions], masked where the text ends. So are the columns."""
    backend = unembedding.backend
    is_absent = np.ma.getmaskarray(next_ids)
    ids = np.where(is_absent, competition.tokens, next_ids)  # any token will do where there is none
    next_logits = backend.take(competition.logits, backend.put(ids[:, None]))  # [decisions, 1]

    next_logits, ahead = backend.get_all(next_logits[:, 0], _tokens_ahead(backend, competition.logits, next_logits))
    logprobs = unembedding.capped(next_logits.astype(np.float64)) - competition.log_partition
    return {
        "next_logprob": np.ma.masked_array(logprobs, is_absent),
        "next_rank": np.ma.masked_array(1 + ahead, is_absent),
    }


def _tokens_ahead(backend: Backend, logits: Array, next_logits: Array) -> Array:
    """How many of each decision's logits are higher than its `next_logits`, [decisions, 1]: [decisions]."""
    if fused.takes(logits):
        return fused.count_above(logits, next_logits)
    parts = backend.pieces(*logits.shape, scale=2)
    return backend.xp.concatenate([(logits[part] > next_logits[part]).sum(1) for part in parts])
