"""How many terms a matrix needs: its spectrum, and its tropical and linear ranks to within an error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.contest import pieces
from maslov.core.errors import InputError


@dataclass(frozen=True)
class Spectrum:
    eigenvalues: list[float]  # of the Gram matrix, largest first
    effective_rank: float  # the exponential of their entropy
    top_share: float  # the largest one's share of their sum
    decay: float | None  # a in eigenvalue ~ rank^-a, fitted from 1% to half of the ranks

    @classmethod
    def of(cls, moments: np.ndarray) -> "Spectrum":
        """From rows.T @ rows, which has the nonzero eigenvalues of their Gram matrix."""
        values = np.linalg.eigvalsh(moments)[::-1].clip(min=0)
        shares = values[values > 0] / values.sum()
        ranks = np.arange(max(1, len(values) // 100), min(len(shares), len(values) // 2)) + 1
        decay = -float(np.polyfit(np.log(ranks), np.log(values[ranks - 1]), 1)[0]) if len(ranks) > 1 else None
        return cls(values.tolist(), float(np.exp(-shares @ np.log(shares))), float(shares.max(initial=0)), decay)


@dataclass(frozen=True)
class RankBounds:
    """The fewest terms that give every entry of a matrix to within `epsilon`."""

    rows: int
    epsilon: float
    lower: int  # tropical: distinct winners that lead by over 2 epsilon
    upper: int  # tropical: rows of the matrix that suffice
    linear_upper: int  # singular vectors that suffice
    linear_rank: int  # without any error


def centred_moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean row, and the centred rows' `rows.T @ rows`, in float64."""
    if rows.ndim != 2 or not rows.size or not np.isfinite(mean := rows.mean(0, dtype=np.float64)).all():
        raise InputError("the rows must be a matrix of finite numbers; check them for NaN")
    moments = np.zeros((len(mean), len(mean)))
    for part in pieces(*rows.shape):
        centred = rows[part] - mean
        moments += centred.T @ centred
    return mean, moments


def rank_bounds(matrix: ArrayLike, epsilons: Sequence[float]) -> list[RankBounds]:
    """Barvinok and linear ranks of [rows, columns], one result for each of `epsilons`."""
    table = np.asarray(matrix)
    table = table if table.dtype == np.float32 else table.astype(np.float64)
    if table.ndim != 2 or table.shape[1] < 2 or not table.size or not np.isfinite(table).all():
        raise InputError("a rank needs a finite matrix with two columns or more; check it")
    if not len(epsilons) or not all(0 <= epsilon < np.inf for epsilon in epsilons):
        raise InputError("an epsilon must be a number from 0 up; check them")
    second, best = np.partition(table, -2, 1)[:, -2:].T
    winners, margins = table.argmax(1), best - second
    tropical, (linear, rank) = _tropical_errors(table, min(epsilons)), _linear_errors(table)

    def needed(errors: list[float], epsilon: float) -> int:
        return next((terms for terms, error in enumerate(errors, 1) if error <= epsilon), len(errors))

    lower = [max(1, len(set(winners[margins > 2 * epsilon].tolist()))) for epsilon in epsilons]
    upper = [min(needed(tropical, epsilon), table.shape[1]) for epsilon in epsilons]  # a term a column always does
    return [
        RankBounds(len(table), epsilon, least, most, needed(linear, epsilon), rank)
        for epsilon, least, most in zip(epsilons, lower, upper)
    ]


def _tropical_errors(table: np.ndarray, enough: float) -> list[float]:
    """The error with 1, 2, ... rows as terms, each the worst fitted so far.

    A term is lifted until it touches a row from below. Lifting the whole fit by half its error halves that.
    """
    shortfall, worst = np.full_like(table, np.inf), np.full(len(table), np.inf)
    errors: list[float] = []
    while not errors or errors[-1] > enough:
        term = table[worst.argmax()]
        for row in np.flatnonzero(worst > 2 * enough):
            gap = table[row] - term
            gap -= gap.min()
            worst[row] = np.minimum(shortfall[row], gap, out=shortfall[row]).max()
        errors.append(float(worst.max()) / 2)
    return errors


def _linear_errors(table: np.ndarray) -> tuple[list[float], int]:
    """The largest error with 1, 2, ... singular vectors, and the rank."""
    gram = sum((piece := table[:, part].astype(np.float64)) @ piece.T for part in pieces(*table.shape[::-1]))
    squares, vectors = np.linalg.eigh(gram)
    rank = max(1, int((squares > 1e-11 * squares[-1]).sum()))
    left = vectors[:, ::-1][:, :rank].astype(table.dtype)
    right, errors = left.T @ table, np.zeros(rank)
    for row, weights in zip(table, left):
        rest = row.copy()
        for term in range(rank):
            rest -= weights[term] * right[term]
            errors[term] = max(errors[term], rest.max(), -rest.min())
    return errors.tolist(), rank
