"""Bounds on a graph's treewidth, from its adjacency matrix."""

import numpy as np
from numpy.typing import ArrayLike

from maslov.core.errors import InputError


def treewidth_bounds(adjacency: ArrayLike) -> tuple[int, int]:
    """Bound a graph's treewidth from below by its degeneracy, and from above by a min-fill elimination.

    Args:
        adjacency: Whether each two nodes are joined, [nodes, nodes]. It must be symmetric. The diagonal is ignored.

    Returns:
        The lower bound and the upper bound. Both are 1 for a tree, 2 for a cycle, and n - 1 for a clique of n.

    Example:
        >>> square = [[0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0]]
        >>> treewidth_bounds(square)
        (2, 2)
    """
    joined = np.array(adjacency, bool)
    if joined.ndim != 2 or not np.array_equal(joined, joined.T):
        raise InputError("a graph's adjacency matrix must be square and symmetric; check it")
    np.fill_diagonal(joined, False)
    return _degeneracy(joined), _min_fill_width(joined)


def _degeneracy(joined: np.ndarray) -> int:
    """Remove a node of least degree until none is left. The degeneracy is the highest degree that one then had."""
    degrees = joined.sum(axis=1).astype(np.float64)  # [nodes]; infinite once a node is removed
    degeneracy = 0
    for _ in range(len(joined)):
        node = degrees.argmin()
        degeneracy = max(degeneracy, int(degrees[node]))
        degrees -= joined[node]
        degrees[node] = np.inf
    return degeneracy


def _min_fill_width(joined: np.ndarray) -> int:
    """Eliminate a node of least fill until none is left. The width is the most neighbours that one then had.

    To eliminate a node is to remove it and join all its neighbours to each other. Its fill is the number of edges
    that this adds.
    """
    edges = joined.astype(np.float32)  # [nodes, nodes]; floats, so that counting is a fast matrix product
    degrees = edges.sum(axis=1, dtype=np.float64)
    joined_pairs = ((edges @ edges) * edges).sum(axis=1, dtype=np.float64)  # of each node's neighbours, both ways
    fills = (degrees * (degrees - 1) - joined_pairs) / 2  # [nodes]; infinite once a node is eliminated

    width = 0
    remaining = len(edges)
    while remaining > width + 1:  # fewer nodes cannot raise the width
        node = int(fills.argmin())
        neighbours = np.flatnonzero(edges[node])
        width = max(width, len(neighbours))
        _eliminate(node, neighbours, edges, fills)
        remaining -= 1
    return width


def _eliminate(node: int, neighbours: np.ndarray, edges: np.ndarray, fills: np.ndarray) -> None:
    """Change `edges` and `fills` in place. The fills are updated, since recounting them takes cubic time."""
    fills[node] = np.inf
    edges[node] = 0
    edges[:, node] = 0
    rows = edges[neighbours]  # [neighbours, nodes]
    new_edges = 1 - rows[:, neighbours] - np.eye(len(neighbours), dtype=np.float32)  # [neighbours, neighbours]
    outward = rows.copy()  # the neighbours' edges to nodes that the eliminated one did not touch
    outward[:, neighbours] = 0

    # For a neighbour, the node and each outward neighbour were an unjoined pair, which is gone.
    fills[neighbours] -= outward.sum(axis=1)

    # The rest concerns only the neighbours at an end of some new edge.
    ends = np.flatnonzero(new_edges.any(axis=1))
    if not len(ends):
        return
    end_nodes = neighbours[ends]
    new_edges = new_edges[np.ix_(ends, ends)]  # [ends, ends]
    rows = rows[ends]  # [ends, nodes]
    outward = outward[ends]

    # A new edge joins one pair for every node that touches both its ends.
    fills -= ((new_edges @ rows) * rows).sum(axis=0, dtype=np.float64) / 2

    # Each end gains a neighbour, which makes an unjoined pair with each outward neighbour that they do not share.
    unshared = outward.sum(axis=1)[:, None] - outward @ outward.T  # [ends, ends]
    fills[end_nodes] += (new_edges * unshared).sum(axis=1, dtype=np.float64)
    edges[np.ix_(end_nodes, end_nodes)] += new_edges
