"""Matrices over max-plus or min-plus. Entry [i, j] weighs the edge from i to j; the semiring's zero is no edge."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.semirings import MAX_PLUS, MIN_PLUS, Semiring
from maslov.core.errors import InputError, require_at_least

PIECE = 1 << 16  # sums held at once


@dataclass(frozen=True, eq=False)
class Product:
    values: np.ndarray
    witnesses: np.ndarray  # for each entry, the lowest inner index that attains it; -1 where it is zero


@dataclass(frozen=True, eq=False)
class Walks:
    """The best walks of one length."""

    values: np.ndarray  # [from, to]
    witnesses: list[np.ndarray]  # for each step, [from, to]: the node before `to`

    def path(self, start: int, end: int) -> list[int] | None:
        if np.isinf(self.values[start, end]):
            return None
        nodes = [end]
        for before in reversed(self.witnesses):
            nodes.append(int(before[start, nodes[-1]]))
        return nodes[::-1]


@dataclass(frozen=True, eq=False)
class BestPaths:
    """The best paths of any length from one node. Where there is a `cycle`, they do not exist."""

    values: np.ndarray  # [nodes]
    previous: np.ndarray  # [nodes]; -1 at the source, and where it does not reach
    cycle: list[int] | None = None  # a reachable cycle that improves every time round, its first node repeated

    def path(self, end: int) -> list[int] | None:
        if self.cycle:
            raise _endless(self.cycle)
        if np.isinf(self.values[end]):
            return None
        nodes = [end]
        while self.previous[nodes[-1]] >= 0:
            nodes.append(int(self.previous[nodes[-1]]))
        return nodes[::-1]


@dataclass(frozen=True, eq=False)
class Closure:
    values: np.ndarray  # [from, to]
    previous: np.ndarray  # [from, to]

    def path(self, start: int, end: int) -> list[int] | None:
        return BestPaths(self.values[start], self.previous[start]).path(end)


def tropical_product(a: ArrayLike, b: ArrayLike, semiring: Semiring[float] = MAX_PLUS) -> Product:
    """The best over k of a[i, k] + b[k, j]. Either may be a vector, as with `@`."""
    sign, left = _as_max_plus(a, semiring)
    right = _as_max_plus(b, semiring)[1]
    if left.shape[-1] != len(right):
        raise InputError(f"shapes {left.shape} and {right.shape} cannot be multiplied; their inner sizes must agree")
    values, witnesses = _product(left.reshape(-1, len(right)), right.reshape(len(right), -1))
    shape = left.shape[:-1] + right.shape[1:]
    return Product((sign * values + 0.0).reshape(shape), witnesses.reshape(shape))


def tropical_power(a: ArrayLike, steps: int, semiring: Semiring[float] = MAX_PLUS) -> Walks:
    """The best walks of exactly `steps` edges. With zeros on the diagonal, of at most so many."""
    require_at_least("steps", steps, 0)
    sign, edges = _square(a, semiring)
    values, witnesses = np.where(np.eye(len(edges), dtype=bool), 0.0, -np.inf), []
    for _ in range(steps):
        values, before = _product(values, edges)
        witnesses.append(before)
    return Walks(sign * values + 0.0, witnesses)


def bellman_ford(a: ArrayLike, source: int, semiring: Semiring[float] = MAX_PLUS) -> BestPaths:
    sign, edges = _square(a, semiring)
    count = len(edges)
    if not 0 <= source < count:
        raise InputError(f"there is no node {source}; use 0 to {count - 1}")
    values, previous = np.where(np.arange(count) == source, 0.0, -np.inf), np.full(count, -1)
    changed = np.array([source])
    for _ in range(count):
        (offered,), (through,) = _product(values[None, changed], edges[changed])
        better = np.flatnonzero(offered > values)
        if not len(better):
            return BestPaths(sign * values + 0.0, previous)
        values[better], previous[better], changed = offered[better], changed[through[better]], better
    nodes = [int(changed[0])]  # it still gains after as many edges as there are nodes, so a cycle feeds it
    while nodes[-1] not in nodes[:-1]:
        nodes.append(int(previous[nodes[-1]]))
    return BestPaths(sign * values + 0.0, previous, nodes[nodes.index(nodes[-1]) :][::-1])


def closure(a: ArrayLike, semiring: Semiring[float] = MAX_PLUS) -> Closure:
    """The sum of all powers: the best path of any length between each two nodes."""
    sign, values = _square(a, semiring)
    nodes = np.arange(len(values))
    previous = np.where(np.isinf(values), -1, nodes[:, None])
    values[nodes, nodes], previous[nodes, nodes] = values.diagonal().clip(min=0), -1
    for through in nodes.tolist():
        if values[through, through] > 0:
            raise _endless(bellman_ford(a, through, semiring).cycle or [through, through])
        offered = values[:, through, None] + values[through]
        np.copyto(previous, previous[through].copy(), where=offered > values)
        np.maximum(values, offered, out=values)
    return Closure(sign * values + 0.0, previous)


def _endless(cycle: list[int]) -> InputError:
    return InputError(f"the cycle {' > '.join(map(str, cycle))} gains without end, so no path is best; use a power")


def _product(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = np.ascontiguousarray(right.T)
    witnesses = np.empty((len(left), len(columns)), np.int32)
    across = max(1, min(len(columns), PIECE // len(right)))
    down = max(1, PIECE // (across * len(right)))
    for j in range(0, len(columns), across):
        for i in range(0, len(left), down):
            witnesses[i : i + down, j : j + across] = (left[i : i + down, None] + columns[j : j + across]).argmax(2)
    values = np.take_along_axis(left, witnesses, 1) + np.take_along_axis(right, witnesses, 0)
    witnesses[np.isinf(values)] = -1
    return values, witnesses


def _as_max_plus(a: ArrayLike, semiring: Semiring[float]) -> tuple[int, np.ndarray]:
    if semiring not in (MAX_PLUS, MIN_PLUS):
        raise InputError(f"{semiring} is not tropical; use MAX_PLUS or MIN_PLUS")
    sign = 1 if semiring is MAX_PLUS else -1
    array = sign * np.asarray(a, np.float64)
    if array.ndim not in (1, 2) or not array.size or not (array < np.inf).all():
        raise InputError(f"a tropical matrix has rows of numbers, with {semiring.zero} for no edge; check its entries")
    return sign, array


def _square(a: ArrayLike, semiring: Semiring[float]) -> tuple[int, np.ndarray]:
    sign, array = _as_max_plus(a, semiring)
    if array.shape != (len(array), len(array)):
        raise InputError(f"a graph's matrix cannot have shape {array.shape}; give a square one")
    return sign, array
