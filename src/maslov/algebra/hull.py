"""The vertices of a Newton polytope: which rows have the strictly largest product with some vector.

Such a vector is the row's witness. Whitening the rows moves no vertex, and makes most rows their own witness.
For each of the others, a search finds a witness or shows that the row is a mean of other rows.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.contest import pieces
from maslov.algebra.ranks import centred_moments
from maslov.core.lazy_rows import Rows, as_rows

BLOCK = 1024  # rows tried as their own witness at once
FIRST_VIOLATORS = 16  # rivals that a doubtful row takes on at first; after that their number doubles
INSIDE = 1e-9  # a distance from the others' hull, after whitening, that counts as none
FLAT = 1e-14  # an axis with this share of the largest variance, or less, has none
NEAR_TIE = 0.999  # float32 cannot tell two products apart that are nearer than this ratio
STEPS_PER_RIVAL = 30  # of the least-squares solver


@dataclass(frozen=True)
class Hull:
    """Which rows of a matrix are vertices of the rows' convex hull, and so can win outright.

    Attributes:
        rows: How many rows there are.
        inside: The rows that equal another, or a mean of others. These never win outright.
        undecided: The rows that the time limit, or rounding, left open.
        self_witnessed: How many vertices win at their own whitened row.
    """

    rows: int
    inside: list[int]
    undecided: list[int]
    self_witnessed: int

    @property
    def vertices(self) -> int:
        """How many rows are proved to be vertices."""
        return self.rows - len(self.inside) - len(self.undecided)


@dataclass(frozen=True)
class _Whitening:
    """The map `(row - mean) @ matrix`, after which the rows have unit variance in every direction that they span."""

    mean: np.ndarray  # [width]
    matrix: np.ndarray  # [width, rank]

    @classmethod
    def of(cls, rows: Rows) -> "_Whitening":
        mean, moments = centred_moments(rows)
        variances, axes = np.linalg.eigh(moments / len(rows))  # ascending
        spanned = variances > FLAT * variances[-1]
        return cls(mean=mean, matrix=axes[:, spanned] / np.sqrt(variances[spanned]))

    def apply(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.matrix


def hull_vertices(
    points: ArrayLike, time_limit: float = math.inf, advance: Callable[[int], object] = lambda rows: None
) -> Hull:
    """Sort the rows of a matrix into the vertices of their convex hull and the rest.

    Args:
        points: The rows, [rows, width].
        time_limit: The seconds to spend on the rows that are not their own witness. The first pass is not counted.
        advance: Called during the first pass with the number of rows just done, as for a progress bar.

    Returns:
        The rows that are inside the hull, and those left undecided. All others are vertices.

    Example:
        >>> hull = hull_vertices([[0, 0], [4, 0], [0, 4], [1, 1]])
        >>> hull.vertices, hull.inside
        (3, [3])
    """
    rows = as_rows(points)
    whitening = _Whitening.of(rows)
    doubtful = _not_own_witness(rows, whitening, advance)
    deadline = time.monotonic() + time_limit
    search = _WitnessSearch(rows, whitening, doubtful)
    search.run(deadline)
    return Hull(
        rows=len(rows),
        inside=sorted(search.inside),
        undecided=sorted(search.undecided),
        self_witnessed=len(rows) - len(doubtful),
    )


def _not_own_witness(rows: Rows, whitening: _Whitening, advance: Callable[[int], object]) -> list[int]:
    """The rows that another beats, or nearly ties, at their own whitened direction.

    Only a row at least as long can do that, so sorting the rows by length halves the products.
    """
    white = np.concatenate([whitening.apply(rows[part]).astype(np.float32) for part in pieces(*rows.shape)])
    longest_first = np.argsort(-np.vecdot(white, white), kind="stable")
    white = white[longest_first]  # [rows, rank]
    squares = np.vecdot(white, white)  # [rows]: each one's product with itself
    is_beaten = np.zeros(len(rows), bool)
    rivals_at_once = 4 * BLOCK  # a multiple, so that a block lies within one run of rivals
    for start in range(0, len(rows), BLOCK):
        block = slice(start, start + BLOCK)
        floors = squares[block] * NEAR_TIE
        long_enough = int((squares >= floors[-1] * NEAR_TIE).sum())
        for first_rival in range(0, long_enough, rivals_at_once):
            rivals = slice(first_rival, min(long_enough, first_rival + rivals_at_once))
            products = white[block] @ white[rivals].T  # [block, rivals]
            if first_rival <= start < first_rival + rivals_at_once:
                np.fill_diagonal(products[:, start - first_rival :], -np.inf)  # no row is its own rival
            is_beaten[block] |= products.max(axis=1) >= floors
        advance(len(floors))
    return longest_first[is_beaten].tolist()


class _WitnessSearch:
    """Settles the doubtful rows, by trying one direction after another for each.

    The rows that beat it at a direction become its rivals. The nearest point of their hull is either the row itself,
    which is then inside, or the direction from that point to the row is the next to try.
    """

    def __init__(self, rows: Rows, whitening: _Whitening, doubtful: list[int]) -> None:
        self.inside: list[int] = []
        self._rows = rows  # [rows, width]
        self._whitening = whitening
        self._rivals = {row: np.zeros(0, np.int64) for row in doubtful}
        self._queue = {row: whitening.apply(rows[row]) for row in doubtful}  # each open row's next direction, [rank]
        self._stuck: list[int] = []  # rounding hides the answer for these

    @property
    def undecided(self) -> list[int]:
        return [*self._stuck, *self._queue]

    def run(self, deadline: float) -> None:
        while self._queue and time.monotonic() < deadline:
            batch = list(self._queue)[: BLOCK // 4]  # fewer than a block, since each meets all the rows
            for row, products in zip(batch, self._products(batch)):
                if time.monotonic() >= deadline:
                    return
                self._try_direction(row, products)

    def _products(self, batch: list[int]) -> np.ndarray:
        """Every whitened row's product with the next direction of each row in the batch, [batch, rows]."""
        directions = np.array([self._queue[row] for row in batch]) @ self._whitening.matrix.T  # [batch, width]
        parts = pieces(*self._rows.shape)
        return np.concatenate([directions @ (self._rows[part] - self._whitening.mean).T for part in parts], axis=1)

    def _try_direction(self, row: int, products: np.ndarray) -> None:
        """Settle a row, or queue it again with a better direction. It overwrites `products`, [rows]."""
        direction = self._queue.pop(row)
        floor = products[row] - INSIDE * np.linalg.norm(direction)
        products[row] = -np.inf
        if products.max() < floor:
            return  # the direction is a witness

        known = self._rivals[row]
        products[known] = -np.inf
        violators = np.flatnonzero((products >= floor) & (products > -np.inf))
        if not len(violators):
            self._stuck.append(row)
            return
        worst_first = violators[np.argsort(-products[violators])]
        self._rivals[row] = np.append(known, worst_first[: max(FIRST_VIOLATORS, len(known))])

        offset = self._offset_to_rivals_hull(row)
        if np.linalg.norm(offset) <= INSIDE:
            self.inside.append(row)
        else:
            self._queue[row] = -offset

    def _offset_to_rivals_hull(self, row: int) -> np.ndarray:
        """From the row to the nearest point in the hull of its rivals, after whitening, [rank]."""
        from scipy.optimize import nnls

        rivals = self._rows[self._rivals[row]].astype(np.float64)  # [rivals, width]
        offsets = (rivals - self._rows[row]) @ self._whitening.matrix  # [rivals, rank]
        # Look for weights from 0 up that mix the offsets to 0 and, by the last equation, sum to 1.
        system = np.vstack([offsets.T, np.ones(len(offsets))])  # [rank + 1, rivals]
        target = np.append(np.zeros(offsets.shape[1]), 1)
        weights, _ = nnls(system, target, maxiter=STEPS_PER_RIVAL * len(offsets))
        return weights @ offsets / weights.sum()
