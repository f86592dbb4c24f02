"""How many terms a matrix needs: its spectrum, and its tropical and linear ranks to within an error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.contest import pieces
from maslov.core.errors import InputError
from maslov.core.lazy_rows import Rows

NEGLIGIBLE = 1e-11  # a squared singular value of this share of the largest, or less, is rounding


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues of a Gram matrix, and how evenly they are spread. Make one with `of`.

    Attributes:
        eigenvalues: The eigenvalues, largest first.
        effective_rank: The exponential of the entropy of their shares. It is n for n equal eigenvalues.
        top_share: The largest one's share of their sum.
        decay: The exponent a in eigenvalue ~ rank^-a, fitted from 1% to half of the ranks. None if those are too few.
    """

    eigenvalues: list[float]
    effective_rank: float
    top_share: float
    decay: float | None

    @classmethod
    def of(cls, moments: np.ndarray) -> "Spectrum":
        """Find the spectrum of some rows' Gram matrix, without building that matrix.

        Args:
            moments: `rows.T @ rows`, [width, width], which has the same nonzero eigenvalues as `rows @ rows.T`.

        Returns:
            The eigenvalues, and their summaries.

        Example:
            >>> rows = np.array([[1, 0], [1, 0], [1, 0], [0, 1]])
            >>> spectrum = Spectrum.of(rows.T @ rows)
            >>> spectrum.eigenvalues, spectrum.top_share
            ([3.0, 1.0], 0.75)
        """
        eigenvalues = np.linalg.eigvalsh(moments)[::-1].clip(min=0)  # [width]
        shares = eigenvalues[eigenvalues > 0] / eigenvalues.sum()
        entropy = -shares @ np.log(shares)
        return cls(
            eigenvalues=eigenvalues.tolist(),
            effective_rank=float(np.exp(entropy)),
            top_share=float(shares.max(initial=0)),
            decay=_decay(eigenvalues, positive=len(shares)),
        )


def _decay(eigenvalues: np.ndarray, positive: int) -> float | None:
    """How steeply the eigenvalues fall on a log-log plot. Both ends are left out, since they follow no power law."""
    start = max(1, len(eigenvalues) // 100)
    stop = min(positive, len(eigenvalues) // 2)
    ranks = np.arange(start, stop) + 1  # counted from 1
    if len(ranks) < 2:
        return None
    slope, _ = np.polyfit(np.log(ranks), np.log(eigenvalues[ranks - 1]), deg=1)
    return -float(slope)


@dataclass(frozen=True)
class RankBounds:
    """Bounds on the fewest terms that give every entry of a matrix to within an error.

    A tropical term adds a column to a row, and the terms are combined by their maximum: the Barvinok rank counts
    those. A linear term multiplies a column by a row, and the terms are summed.

    Attributes:
        rows: How many rows the matrix has.
        epsilon: The error allowed in each entry.
        lower: No fewer tropical terms suffice. It counts the columns that lead some row by over 2 epsilon.
        upper: So many tropical terms suffice.
        linear_upper: So many singular vectors suffice.
        linear_rank: The ordinary rank, which allows no error.
    """

    rows: int
    epsilon: float
    lower: int
    upper: int
    linear_upper: int
    linear_rank: int


def centred_moments(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Compute the mean of some rows and their second moments about it, in float64 and piece by piece.

    Args:
        rows: A matrix of finite numbers, [rows, width].

    Returns:
        The mean row, [width], and `centred.T @ centred` for the centred rows, [width, width].

    Example:
        >>> from maslov.algebra.ranks import centred_moments
        >>> centred_moments(np.array([[1], [3]]))
        (array([2.]), array([[2.]]))
    """
    refusal = "the rows must be a matrix of finite numbers; check them for NaN"
    if rows.ndim != 2 or not rows.size:
        raise InputError(refusal)
    sums = [rows[part].sum(axis=0, dtype=np.float64) for part in pieces(*rows.shape)]
    mean = np.sum(sums, axis=0) / len(rows)
    if not np.isfinite(mean).all():
        raise InputError(refusal)
    moments = np.zeros((len(mean), len(mean)))
    for part in pieces(*rows.shape):
        centred = rows[part] - mean
        moments += centred.T @ centred
    return mean, moments


def rank_bounds(matrix: ArrayLike, epsilons: Sequence[float]) -> list[RankBounds]:
    """Bound a matrix's tropical and linear ranks, to within each of some errors.

    Args:
        matrix: Finite numbers, such as the logits of many decisions, [rows, columns]. It needs two columns or more.
        epsilons: The errors to allow in an entry, each from 0 up.

    Returns:
        The bounds for each of `epsilons`, in their order.

    Example:
        >>> tight, loose = rank_bounds(5 * np.eye(4), epsilons=[1, 10])
        >>> tight.lower, tight.upper, loose.upper
        (4, 4, 1)
    """
    table = _checked_table(matrix)  # [rows, columns]
    if not len(epsilons) or not all(0 <= epsilon < np.inf for epsilon in epsilons):
        raise InputError("an epsilon must be a number from 0 up; check them")
    second, best = np.partition(table, -2, axis=1)[:, -2:].T
    margins = best - second  # [rows]
    winners = table.argmax(axis=1)
    tropical_errors = _tropical_errors(table, enough=min(epsilons))
    linear_errors = _linear_errors(table)

    bounds = []
    for epsilon in epsilons:
        # No error of epsilon can unseat these winners, and one term has the same winner in every row.
        clear_winners = set(winners[margins > 2 * epsilon].tolist())
        bounds.append(
            RankBounds(
                rows=len(table),
                epsilon=epsilon,
                lower=max(1, len(clear_winners)),
                upper=min(_terms_needed(tropical_errors, epsilon), table.shape[1]),  # a term a column always does
                linear_upper=_terms_needed(linear_errors, epsilon),
                linear_rank=len(linear_errors),
            )
        )
    return bounds


def _checked_table(matrix: ArrayLike) -> np.ndarray:
    table = np.asarray(matrix)
    if table.dtype != np.float32:  # a model's logits are many, and stay as they are
        table = table.astype(np.float64)
    if table.ndim != 2 or table.shape[1] < 2 or not table.size or not np.isfinite(table).all():
        raise InputError("a rank needs a finite matrix with two columns or more; check it")
    return table


def _terms_needed(errors: list[float], epsilon: float) -> int:
    """The fewest terms whose error is within `epsilon`, or else all. `errors` are those of 1, 2, ... terms."""
    for terms, error in enumerate(errors, start=1):
        if error <= epsilon:
            return terms
    return len(errors)


def _tropical_errors(table: np.ndarray, enough: float) -> list[float]:
    """The largest error with 1, 2, ... rows as terms, until it is `enough`. Each is the row worst fitted so far.

    For each row, a term is lifted until it touches that row from below. The fit then only ever falls short, so
    lifting the whole of it by half its shortfall halves the error.
    """
    shortfalls = np.full_like(table, np.inf)  # [rows, columns]: the table less the fit
    worst_shortfalls = np.full(len(table), np.inf)  # [rows]
    errors: list[float] = []
    while not errors or errors[-1] > enough:
        term = table[worst_shortfalls.argmax()]  # [columns]
        for row in np.flatnonzero(worst_shortfalls > 2 * enough):
            gaps = table[row] - term
            gaps -= gaps.min()
            np.minimum(shortfalls[row], gaps, out=shortfalls[row])
            worst_shortfalls[row] = shortfalls[row].max()
        errors.append(float(worst_shortfalls.max()) / 2)
    return errors


def _linear_errors(table: np.ndarray) -> list[float]:
    """The largest error with 1, 2, ... singular vectors, up to the table's rank."""
    left = _left_singular_vectors(table)  # [rows, rank]
    right = left.T @ table  # [rank, columns]
    rank = len(right)
    errors = np.zeros(rank)
    for row, weights in zip(table, left):  # a row at a time, so that what is left of it stays in the cache
        rest = row.copy()
        for term in range(rank):
            rest -= weights[term] * right[term]
            errors[term] = max(errors[term], rest.max(), -rest.min())
    return errors.tolist()


def _left_singular_vectors(table: np.ndarray) -> np.ndarray:
    """[rows, rank], largest first. They come from the rows' Gram matrix, which is small beside a vocabulary."""
    rows, columns = table.shape
    gram = np.zeros((rows, rows))
    for part in pieces(columns, rows):
        piece = table[:, part].astype(np.float64)
        gram += piece @ piece.T
    squares, vectors = np.linalg.eigh(gram)  # ascending
    rank = max(1, int((squares > NEGLIGIBLE * squares[-1]).sum()))
    return vectors[:, ::-1][:, :rank].astype(table.dtype)
