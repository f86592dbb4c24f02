"""The induction rule: find where the end of a context occurred earlier in it, and propose what came next."""

import numpy as np

from maslov.retrieval.keys import suffix

SPANS = (3, 2, 1)  # how many of the last tokens must match, in order of precedence
PREDICTING_SPANS = 2  # how many of SPANS may give the store's prediction: a match of one token is too weak
NO_MATCH = -1


def earlier_matches(history: np.ndarray, rows: np.ndarray, columns: np.ndarray, depth: int) -> np.ndarray:
    """Find up to `depth` earlier occurrences of each context's last tokens, for each span.

    `history` is [batch, positions]. Context i ends at history[rows[i], columns[i]].
    The result is [contexts, spans, depth]: the columns where the matches end, latest first, padded with NO_MATCH.
    """
    matches = np.full((len(rows), len(SPANS), depth), NO_MATCH)
    for span_index, span in enumerate(SPANS):
        previous = _previous_equal(suffix(history, span))
        ends = columns
        for step in range(depth):  # each step follows every context's chain of matches one link further back
            ends = np.where(ends != NO_MATCH, previous[rows, ends], NO_MATCH)
            matches[:, span_index, step] = ends
    return matches


def _previous_equal(keys: np.ndarray) -> np.ndarray:
    """The latest earlier column of the same row with the same key, or NO_MATCH. Both arrays are [batch, positions]."""
    # A stable sort puts equal keys side by side in reading order, so each follows its previous occurrence.
    order = np.argsort(keys, axis=1, kind="stable")
    sorted_keys = np.take_along_axis(keys, order, axis=1)
    is_repeat = sorted_keys[:, 1:] == sorted_keys[:, :-1]  # [batch, positions - 1]
    previous_in_sorted_order = np.where(is_repeat, order[:, :-1], NO_MATCH)

    previous = np.full(keys.shape, NO_MATCH)
    np.put_along_axis(previous, order[:, 1:], previous_in_sorted_order, axis=1)
    return previous
