"""Maslov dequantization, and what attention tends to as the inverse temperature beta grows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.tropical import tropical_product
from maslov.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Approach:
    """Each entry of `value` is within `bound` of `limit`, which it tends to as beta grows."""

    value: np.ndarray
    limit: np.ndarray
    bound: np.ndarray


def require_beta(beta: float) -> None:
    if not beta > 0:
        raise InputError(f"beta cannot be {beta:g}; give a number above 0, or inf")


def dequantize(x: ArrayLike, beta: float) -> Approach:
    """log(sum(exp(beta x))) / beta along the last axis. It lies above the maximum, by at most log(n) / beta."""
    require_beta(beta)
    terms = _scores(x)
    top = terms.max(-1)
    excess = np.log(_sharpened(terms, beta).sum(-1)) / beta
    return Approach(top + excess, top, np.log(np.isfinite(terms).sum(-1)) / beta)


def hard_attention(scores: ArrayLike, values: ArrayLike) -> np.ndarray:
    """The mean of the values at each row's highest score. Scores are [queries, keys], and -inf where masked."""
    return soft_attention(scores, values, np.inf).limit


def soft_attention(scores: ArrayLike, values: ArrayLike, beta: float = 1.0) -> Approach:
    """softmax(beta scores) @ values. Its limit is hard attention, which is no tropical product."""
    require_beta(beta)
    table, rows = _scores_and_values(scores, values)
    soft, hard = _sharpened(table, beta), _sharpened(table, np.inf)
    leak = ((np.isfinite(table) - hard).sum(1) / hard.sum(1)) * (soft - hard).max(1)  # (n - 1) exp(-beta gap)
    value, limit = (weights / weights.sum(1, keepdims=True) @ rows for weights in (soft, hard))
    return Approach(value, limit, np.multiply.outer(leak.clip(max=1), np.ptp(rows, axis=0)))


def log_attention(scores: ArrayLike, values: ArrayLike, beta: float = 1.0) -> Approach:
    """log(softmax(beta scores) @ exp(beta values)) / beta. Its limit is the tropical product, less each row's top."""
    table, rows = _scores_and_values(scores, values)
    columns, normaliser = rows.reshape(len(rows), -1), dequantize(table, beta)
    sums = np.column_stack([dequantize(table + column, beta).value for column in columns.T])
    value = sums - normaliser.value[:, None]
    limit = tropical_product(table, columns).values - normaliser.limit[:, None]
    bound = np.broadcast_to(normaliser.bound[:, None], value.shape)
    return Approach(*(part.reshape(len(table), *rows.shape[1:]) for part in (value, limit, bound)))


def _sharpened(terms: np.ndarray, beta: float) -> np.ndarray:
    """exp(beta (x - max x))."""
    below = terms - terms.max(-1, keepdims=True)
    return (below == 0).astype(np.float64) if beta == np.inf else np.exp(beta * below)


def _scores(x: ArrayLike) -> np.ndarray:
    terms = np.asarray(x, np.float64)
    if not terms.ndim or not terms.size or not np.isfinite(terms.max(-1)).all():
        raise InputError("each row needs a finite score, and no NaN or +inf; mask with -inf")
    return terms


def _scores_and_values(scores: ArrayLike, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    table, rows = _scores(scores), np.asarray(values, np.float64)
    if table.ndim != 2 or rows.ndim not in (1, 2) or len(rows) != table.shape[1] or not np.isfinite(rows).all():
        raise InputError(f"scores {table.shape} do not fit values {rows.shape}; give a finite value for each key")
    return table, rows
