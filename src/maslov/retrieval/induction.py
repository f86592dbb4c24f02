"""The induction rule: where the end of a context occurred earlier in it."""

import numpy as np

from maslov.retrieval.keys import last

SPANS = (3, 2, 1)


def earlier_matches(history: np.ndarray, rows: np.ndarray, columns: np.ndarray, depth: int) -> np.ndarray:
    """For the contexts that end at history[rows, columns], the columns where earlier matches end.

    [contexts, spans, depth], latest first, padded with -1.
    """
    matches = np.full((len(rows), len(SPANS), depth), -1)
    for index, span in enumerate(SPANS):
        previous, at = _previous_equal(last(history, span)), columns
        for step in range(depth):
            matches[:, index, step] = at = np.where(at >= 0, previous[rows, at], -1)
    return matches


def _previous_equal(keys: np.ndarray) -> np.ndarray:
    """For each of [batch, positions], the latest earlier column of its row with the same key, or -1."""
    order = np.argsort(keys, 1, kind="stable")
    ordered = np.take_along_axis(keys, order, 1)
    previous = np.full(keys.shape, -1)
    np.put_along_axis(previous, order[:, 1:], np.where(ordered[:, 1:] == ordered[:, :-1], order[:, :-1], -1), 1)
    return previous
