"""Matrices over max-plus or min-plus. Entry [i, j] weighs the edge from i to j; the semiring's zero is no edge.

All the work is done in max-plus. A min-plus matrix is negated on the way in, and its result on the way out.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.paths import NO_NODE, BestPaths, Closure, Walks, endless_cycle_error
from maslov.algebra.semirings import MAX_PLUS, MIN_PLUS, Semiring
from maslov.core.errors import InputError, require_at_least

PIECE = 1 << 16  # sums held at once


@dataclass(frozen=True, eq=False)
class Product:
    """A tropical matrix product, with the choice behind each entry.

    Attributes:
        values: The product, of the shape that `a @ b` has.
        witnesses: For each entry, the lowest inner index that attains it. It is -1 where the entry is the
            semiring's zero.
    """

    values: np.ndarray
    witnesses: np.ndarray


def tropical_product(a: ArrayLike, b: ArrayLike, semiring: Semiring[float] = MAX_PLUS) -> Product:
    """Multiply two matrices tropically: entry [i, j] is the best over k of a[i, k] + b[k, j].

    Args:
        a: The left factor, [rows, inner], or a vector, [inner].
        b: The right factor, [inner, columns], or a vector, [inner].
        semiring: `MAX_PLUS`, where the best is the largest, or `MIN_PLUS`.

    Returns:
        The product, and the best k for each entry. A vector's axis is dropped, as with `@`.

    Example:
        >>> tropical_product([[1, 0], [0, 1]], [0, 5]).values
        array([5., 6.])
    """
    left = _to_max_plus(a, semiring)
    right = _to_max_plus(b, semiring)
    inner = len(right)
    if left.shape[-1] != inner:
        raise InputError(f"shapes {left.shape} and {right.shape} cannot be multiplied; their inner sizes must agree")
    product = _max_plus_product(left.reshape(-1, inner), right.reshape(inner, -1))
    shape = left.shape[:-1] + right.shape[1:]
    values = _from_max_plus(product.values, semiring)
    return Product(values=values.reshape(shape), witnesses=product.witnesses.reshape(shape))


def tropical_power(a: ArrayLike, steps: int, semiring: Semiring[float] = MAX_PLUS) -> Walks:
    """Find the best walks of exactly so many edges. With zeros on the diagonal, that is of at most so many.

    Args:
        a: The edges' weights, [from, to], with the semiring's zero for no edge.
        steps: The number of edges in a walk, from 0 up.
        semiring: `MAX_PLUS`, where the best is the heaviest, or `MIN_PLUS`.

    Returns:
        The best walk's weight between each two nodes, and the means to trace it.

    Example:
        >>> edges = [[0, 4, 5], [-np.inf, 0, 4], [-np.inf, -np.inf, 0]]
        >>> tropical_power(edges, steps=2).values[0]
        array([0., 4., 8.])
    """
    require_at_least("steps", steps, 0)
    edges = _graph_in_max_plus(a, semiring)
    values = np.where(np.eye(len(edges), dtype=bool), 0.0, -np.inf)  # the identity: walks of no edges
    witnesses = []
    for _ in range(steps):
        longer = _max_plus_product(values, edges)
        values = longer.values
        witnesses.append(longer.witnesses)
    return Walks(values=_from_max_plus(values, semiring), witnesses=witnesses)


def bellman_ford(a: ArrayLike, source: int, semiring: Semiring[float] = MAX_PLUS) -> BestPaths:
    """Find the best paths of any length from one node, or a cycle that makes every path improvable.

    Args:
        a: The edges' weights, [from, to], with the semiring's zero for no edge.
        source: The node where the paths start.
        semiring: `MAX_PLUS`, where the best is the heaviest, or `MIN_PLUS`.

    Returns:
        The best path's weight to each node, and the means to trace it. Check its `cycle` first.

    Example:
        >>> lengths = [[0, 1, 5], [np.inf, 0, 1], [np.inf, np.inf, 0]]
        >>> bellman_ford(lengths, source=0, semiring=MIN_PLUS).values
        array([0., 1., 2.])
        >>> bellman_ford([[0, 1], [1, 0]], source=0).cycle
        [0, 1, 0]
    """
    edges = _graph_in_max_plus(a, semiring)
    count = len(edges)
    if not 0 <= source < count:
        raise InputError(f"there is no node {source}; use 0 to {count - 1}")
    values = np.where(np.arange(count) == source, 0.0, -np.inf)  # [nodes]
    previous = np.full(count, NO_NODE)
    changed = np.array([source])  # only a node that has just improved can improve another
    for _ in range(count):
        extended = _max_plus_product(values[None, changed], edges[changed])  # [1, nodes]
        improved = np.flatnonzero(extended.values[0] > values)
        if not len(improved):
            return BestPaths(values=_from_max_plus(values, semiring), previous=previous)
        values[improved] = extended.values[0, improved]
        previous[improved] = changed[extended.witnesses[0, improved]]
        changed = improved

    # A node still gains after as many edges as there are nodes, so a cycle feeds it.
    cycle = _cycle_behind(int(changed[0]), previous)
    return BestPaths(values=_from_max_plus(values, semiring), previous=previous, cycle=cycle)


def _cycle_behind(node: int, previous: np.ndarray) -> list[int]:
    """Walk back from a node until one comes up twice. The cycle is given forwards, its first node repeated."""
    backwards = [node]
    while backwards[-1] not in backwards[:-1]:
        backwards.append(int(previous[backwards[-1]]))
    first_visit = backwards.index(backwards[-1])
    return backwards[first_visit:][::-1]


def closure(a: ArrayLike, semiring: Semiring[float] = MAX_PLUS) -> Closure:
    """Find the best path of any length between each two nodes, by Floyd and Warshall's method.

    This is the tropical sum of all the matrix's powers. A graph with a cycle that improves every time round has no
    such sum, and is refused.

    Args:
        a: The edges' weights, [from, to], with the semiring's zero for no edge.
        semiring: `MAX_PLUS`, where the best is the heaviest, or `MIN_PLUS`.

    Returns:
        The best path's weight between each two nodes, and the means to trace it.

    Example:
        >>> closure([[0, 1, 5], [9, 0, 1], [1, 9, 0]], MIN_PLUS).values
        array([[0., 1., 2.],
               [2., 0., 1.],
               [1., 2., 0.]])
    """
    values = _graph_in_max_plus(a, semiring)  # [from, to]
    nodes = np.arange(len(values))
    previous = np.where(np.isinf(values), NO_NODE, nodes[:, None])

    # The empty path joins each node to itself, with weight 0.
    values[nodes, nodes] = values.diagonal().clip(min=0)
    previous[nodes, nodes] = NO_NODE

    for through in nodes.tolist():
        if values[through, through] > 0:
            cycle = bellman_ford(a, through, semiring).cycle
            if cycle is None:  # summed in another order, the gain is lost in rounding
                cycle = [through, through]
            raise endless_cycle_error(cycle)
        detours = values[:, through, None] + values[through]  # [from, to]
        np.copyto(previous, previous[through].copy(), where=detours > values)
        np.maximum(values, detours, out=values)
    return Closure(values=_from_max_plus(values, semiring), previous=previous)


def _max_plus_product(left: np.ndarray, right: np.ndarray) -> Product:
    """Multiply [rows, inner] by [inner, columns], in tiles of about `PIECE` sums, which fit the processor's cache.

    Only the witnesses are kept from each tile. Adding up the values from them is cheaper than a second pass.
    """
    inner = len(right)
    columns = np.ascontiguousarray(right.T)  # [columns, inner]
    tile_width = max(1, min(len(columns), PIECE // inner))
    tile_height = max(1, PIECE // (tile_width * inner))
    witnesses = np.empty((len(left), len(columns)), np.int32)
    for first_column in range(0, len(columns), tile_width):
        across = slice(first_column, first_column + tile_width)
        for first_row in range(0, len(left), tile_height):
            down = slice(first_row, first_row + tile_height)
            # The sums, [tile height, tile width, inner], get no name, so that each tile reuses the last one's memory.
            witnesses[down, across] = (left[down, None] + columns[across]).argmax(axis=2)
    values = np.take_along_axis(left, witnesses, axis=1) + np.take_along_axis(right, witnesses, axis=0)
    witnesses[np.isinf(values)] = NO_NODE
    return Product(values=values, witnesses=witnesses)


def _sign(semiring: Semiring[float]) -> int:
    """The factor that turns this semiring's weights into max-plus ones, and back."""
    if semiring not in (MAX_PLUS, MIN_PLUS):
        raise InputError(f"{semiring} is not tropical; use MAX_PLUS or MIN_PLUS")
    return 1 if semiring is MAX_PLUS else -1


def _to_max_plus(given: ArrayLike, semiring: Semiring[float]) -> np.ndarray:
    """A checked copy of a matrix or a vector, as max-plus weights."""
    array = _sign(semiring) * np.asarray(given, np.float64)
    if array.ndim not in (1, 2) or not array.size or not (array < np.inf).all():
        raise InputError(f"a tropical matrix has rows of numbers, with {semiring.zero} for no edge; check its entries")
    return array


def _from_max_plus(values: np.ndarray, semiring: Semiring[float]) -> np.ndarray:
    return _sign(semiring) * values + 0.0  # adding 0.0 turns -0.0 into 0.0


def _graph_in_max_plus(given: ArrayLike, semiring: Semiring[float]) -> np.ndarray:
    edges = _to_max_plus(given, semiring)
    if edges.shape != (len(edges), len(edges)):
        raise InputError(f"a graph's matrix cannot have shape {edges.shape}; give a square one")
    return edges
