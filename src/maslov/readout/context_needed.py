"""How much of its context a decision needs: the model is shown only the last few tokens, and then more.

A token that needs four or fewer is an n-gram that the model holds, whether or not any store has it.
"""

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.cancellation import stop_if_cancelled
from maslov.model.model import Model
from maslov.model.taps import Tap
from maslov.text.contexts import Contexts

LENGTHS = (1, 2, 3, 4, 8, 16, 32)  # that are tried, in tokens
TOKENS_PER_POSITION = 4  # nothing is recorded, so a pass may hold this many times the tokens of a usual batch


def context_needed(
    model: Model, contexts: Contexts, tokens: np.ndarray, positions: int, tap: Tap | None = None
) -> np.ndarray:
    """The first of LENGTHS at which the model still picks each of its `tokens`, masked where there is none.

    A length that covers the whole context gives the context's own length. `tokens` and the result are [decisions], and
    `positions` is the size of a usual batch. A `tap` edits the passes over the shortened texts too.
    """
    context_lengths = contexts.lengths()  # [decisions]
    needed = np.zeros(len(contexts), np.int64)
    unsettled = np.arange(len(contexts))  # the decisions that no length has yet sufficed for
    for length in LENGTHS:
        is_whole = context_lengths[unsettled] <= length
        needed[unsettled[is_whole]] = context_lengths[unsettled[is_whole]]
        unsettled = unsettled[~is_whole]
        if not len(unsettled):
            break

        picks = _picks_after(model, _last_tokens(contexts, unsettled, length), positions, tap)
        is_enough = picks == tokens[unsettled]
        needed[unsettled[is_enough]] = length
        unsettled = unsettled[~is_enough]
    return np.ma.masked_equal(needed, 0)


def _last_tokens(contexts: Contexts, decisions: np.ndarray, length: int) -> np.ndarray:
    """The end of each of these decisions' contexts: [decisions, length]."""
    columns = contexts.columns[decisions, None] + np.arange(1 - length, 1)
    return contexts.tokens[contexts.rows[decisions, None], columns]


def _picks_after(model: Model, endings: np.ndarray, positions: int, tap: Tap | None) -> np.ndarray:
    """The model's token after its BOS and each row of `endings`, [decisions, length]. The result is [decisions]."""
    distinct, which = np.unique(endings, axis=0, return_inverse=True)  # short endings repeat a great deal
    bos = np.tile(np.array(model.tokenizer.bos, np.int64), (len(distinct), 1))
    texts = np.concatenate([bos, distinct], axis=1)  # [distinct, BOS and length]
    tokens_at_once = TOKENS_PER_POSITION * positions
    texts_at_once = min(positions, tokens_at_once // texts.shape[1])  # each text gives a row of logits

    picks = []
    for part in row_slices(len(texts), texts_at_once):
        stop_if_cancelled()
        batch = texts[part]
        reading = model.forward.reading(batch=len(batch), capacity=batch.shape[1], tap=tap)
        logits = reading.read(batch)  # [texts, vocabulary]
        picks.append(model.backend.get(logits.argmax(1)))
    return np.concatenate(picks)[which.reshape(-1)]
