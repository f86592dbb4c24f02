"""What the model makes of the text's own next token, which need not be the one that it picks."""

import numpy as np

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

    capped_logits = unembedding.capped(backend.get(next_logits)[:, 0].astype(np.float64))  # [decisions]
    logprobs = capped_logits - competition.log_partition
    ranks = 1 + _tokens_ahead(backend, competition, next_logits)
    return {
        "next_logprob": np.ma.masked_array(logprobs, is_absent),
        "next_rank": np.ma.masked_array(ranks, is_absent),
    }


def _tokens_ahead(backend: Backend, competition: Competition, logits: Array) -> np.ndarray:
    """How many tokens have a higher logit than `logits`, [decisions, 1]. The result is [decisions]."""
    rival_logits = backend.take(competition.logits, backend.put(competition.rivals))  # [decisions, rivals]
    ahead = backend.get((rival_logits > logits).sum(1)).astype(np.int64)

    # Only a token that trails all the rivals needs a look at the whole vocabulary.
    trailing = np.flatnonzero(ahead == competition.rivals.shape[1])
    for part in backend.pieces(len(trailing), competition.logits.shape[1], scale=2):
        decisions = backend.put(trailing[part])
        ahead[trailing[part]] = backend.get((competition.logits[decisions] > logits[decisions]).sum(1))
    return ahead
