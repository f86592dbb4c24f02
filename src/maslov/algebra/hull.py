"""The vertices of a Newton polytope: which rows have the strictly largest product with some vector."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.contest import pieces
from maslov.algebra.ranks import centred_moments

BLOCK = 1024
FIRST_VIOLATORS = 16
INSIDE = 1e-9  # a distance from the others' hull, after whitening, that counts as none


@dataclass(frozen=True)
class Hull:
    rows: int
    inside: list[int]  # equal to another row, or a mean of others: these never win outright
    undecided: list[int]
    self_witnessed: int  # vertices that win at their own whitened row

    @property
    def vertices(self) -> int:
        return self.rows - len(self.inside) - len(self.undecided)


def hull_vertices(
    points: ArrayLike, time_limit: float = math.inf, advance: Callable[[int], object] = lambda rows: None
) -> Hull:
    """Sort the rows of `points`, [rows, width]. `time_limit` is for those that are not their own witness."""
    rows = np.asarray(points)
    mean, moments = centred_moments(rows)
    variances, axes = np.linalg.eigh(moments / len(rows))
    spread = variances > 1e-14 * variances[-1]
    whiten = axes[:, spread] / np.sqrt(variances[spread])  # [width, rank]
    doubtful = _not_own_witness(rows, mean, whiten, advance)
    inside, undecided = _settle(rows, mean, whiten, doubtful.tolist(), time.monotonic() + time_limit)
    return Hull(len(rows), sorted(inside), sorted(undecided), len(rows) - len(doubtful))


def _not_own_witness(
    rows: np.ndarray, mean: np.ndarray, whiten: np.ndarray, advance: Callable[[int], object]
) -> np.ndarray:
    """Only a row at least as long can beat one at its own direction, which halves the products."""
    white = np.concatenate([((rows[part] - mean) @ whiten).astype(np.float32) for part in pieces(*rows.shape)])
    order = np.argsort(-np.vecdot(white, white), kind="stable")
    white = white[order]
    squares, beaten = np.vecdot(white, white), np.zeros(len(rows), bool)
    for start in range(0, len(rows), BLOCK):
        own = slice(start, start + BLOCK)
        floors = squares[own] * 0.999  # float32 cannot tell nearer than this
        longer = int((squares >= floors[-1] * 0.999).sum())
        for first in range(0, longer, 4 * BLOCK):
            products = white[own] @ white[first : min(longer, first + 4 * BLOCK)].T
            if first <= start < first + 4 * BLOCK:
                np.fill_diagonal(products[:, start - first :], -np.inf)
            beaten[own] |= products.max(1) >= floors
        advance(len(floors))
    return order[beaten]


def _settle(
    rows: np.ndarray, mean: np.ndarray, whiten: np.ndarray, doubtful: list[int], deadline: float
) -> tuple[list[int], list[int]]:
    """Each row's nearest point in the hull of its violators is the row itself, or shows a direction to try next."""
    from scipy.optimize import nnls

    rivals = {row: np.zeros(0, np.int64) for row in doubtful}
    directions = {row: (rows[row] - mean) @ whiten for row in doubtful}
    inside: list[int] = []
    stuck: list[int] = []
    while directions and time.monotonic() < deadline:
        some = list(directions)[: BLOCK // 4]
        towards = np.array([directions[row] for row in some]) @ whiten.T
        products = np.concatenate([towards @ (rows[part] - mean).T for part in pieces(*rows.shape)], 1)
        for row, values in zip(some, products):
            if time.monotonic() >= deadline:
                break
            floor = values[row] - INSIDE * np.linalg.norm(directions.pop(row))
            values[row] = -np.inf
            if values.max() < floor:
                continue
            values[rivals[row]] = -np.inf
            if not len(violators := np.flatnonzero((values >= floor) & (values > -np.inf))):
                stuck.append(row)  # rounding hides the answer
                continue
            worst = violators[np.argsort(-values[violators])[: max(FIRST_VIOLATORS, len(rivals[row]))]]
            rivals[row] = np.append(rivals[row], worst)
            offsets = (rows[rivals[row]].astype(np.float64) - rows[row]) @ whiten  # [rivals, rank]
            system = np.vstack([offsets.T, np.ones(len(offsets))])
            weights, _ = nnls(system, np.append(np.zeros(offsets.shape[1]), 1), maxiter=30 * len(offsets))
            nearest = weights @ offsets / weights.sum()
            if np.linalg.norm(nearest) <= INSIDE:
                inside.append(row)
            else:
                directions[row] = -nearest
    return inside, [*stuck, *directions]
