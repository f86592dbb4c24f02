"""Bounds on a graph's treewidth, from its adjacency matrix."""

import numpy as np
from numpy.typing import ArrayLike

from maslov.core.errors import InputError


def treewidth_bounds(adjacency: ArrayLike) -> tuple[int, int]:
    """The degeneracy, and the width of the min-fill elimination. The diagonal is ignored."""
    joined = np.array(adjacency, bool)
    if joined.ndim != 2 or joined.shape != joined.T.shape or (joined != joined.T).any():
        raise InputError("a graph's adjacency matrix must be square and symmetric; check it")
    np.fill_diagonal(joined, False)
    return _degeneracy(joined), _min_fill(joined.astype(np.float32))


def _degeneracy(joined: np.ndarray) -> int:
    degrees, most = joined.sum(1).astype(np.float64), 0
    for _ in joined:
        node = degrees.argmin()
        most = max(most, int(degrees[node]))
        degrees -= joined[node]
        degrees[node] = np.inf
    return most


def _min_fill(joined: np.ndarray) -> int:
    """`missing` is each node's count of unjoined pairs of neighbours. It is updated, since recounting is cubic."""
    degrees = joined.sum(1, dtype=np.float64)
    missing = (degrees * (degrees - 1) - ((joined @ joined) * joined).sum(1, dtype=np.float64)) / 2
    width = 0
    for left in range(len(joined), 0, -1):
        if left <= width + 1:
            break
        node = missing.argmin()
        near = np.flatnonzero(joined[node])
        width, missing[node] = max(width, len(near)), np.inf
        joined[node] = joined[:, node] = 0
        rows = joined[near]  # [near, nodes]
        filled = 1 - rows[:, near] - np.eye(len(near), dtype=np.float32)
        outside = rows.copy()
        outside[:, near] = 0
        missing[near] -= outside.sum(1)
        if len(ends := np.flatnonzero(filled.any(1))):
            filled, rows, outside = filled[np.ix_(ends, ends)], rows[ends], outside[ends]
            missing -= ((filled @ rows) * rows).sum(0, dtype=np.float64) / 2
            missing[near[ends]] += (filled * (outside.sum(1)[:, None] - outside @ outside.T)).sum(1, dtype=np.float64)
            joined[np.ix_(near[ends], near[ends])] += filled
    return width
