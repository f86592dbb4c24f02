"""Maslov dequantization, and what attention tends to as the inverse temperature beta grows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from maslov.algebra.tropical import tropical_product
from maslov.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Approach:
    """A quantity at one beta, beside what it tends to as beta grows. The three arrays have the same shape.

    Attributes:
        value: The quantity at the given beta.
        limit: The quantity at infinite beta.
        bound: How far each entry of `value` can be from that of `limit`.
    """

    value: np.ndarray
    limit: np.ndarray
    bound: np.ndarray


def require_beta(beta: float) -> None:
    """Refuse an inverse temperature that is not above 0.

    Args:
        beta: The inverse temperature. It may be infinite.

    Raises:
        InputError: It is 0, negative or NaN.

    Example:
        >>> from maslov.algebra.dequantization import require_beta
        >>> require_beta(np.inf)
    """
    if not beta > 0:
        raise InputError(f"beta cannot be {beta:g}; give a number above 0, or inf")


def dequantize(x: ArrayLike, beta: float) -> Approach:
    """Compute the soft maximum log(sum(exp(beta x))) / beta along the last axis.

    Args:
        x: The terms, [..., terms]. One that is -inf is left out.
        beta: The inverse temperature, above 0. It may be infinite.

    Returns:
        The soft maximum, [...]. Its limit is the maximum, which it exceeds by at most log(n) / beta for n terms.

    Example:
        >>> soft = dequantize([1, 2, 3], beta=2)
        >>> print(soft.value.round(3), soft.limit, soft.bound.round(3))
        3.071 3.0 0.549
    """
    require_beta(beta)
    terms = _checked_scores(x)
    maxima = terms.max(axis=-1)
    excess = np.log(_relative_weights(terms, beta).sum(axis=-1)) / beta
    counts = np.isfinite(terms).sum(axis=-1)
    return Approach(value=maxima + excess, limit=maxima, bound=np.log(counts) / beta)


def hard_attention(scores: ArrayLike, values: ArrayLike) -> np.ndarray:
    """Give each query the value of its highest-scoring key, or the mean value where several tie.

    Args:
        scores: The attention scores, [queries, keys], with -inf where a key is masked.
        values: A value for each key, [keys] or [keys, width].

    Returns:
        The output, [queries] or [queries, width].

    Example:
        >>> hard_attention([[1, 0], [2, 2]], values=[10, 20])
        array([10., 15.])
    """
    return soft_attention(scores, values, np.inf).limit


def soft_attention(scores: ArrayLike, values: ArrayLike, beta: float = 1.0) -> Approach:
    """Compute ordinary attention, softmax(beta scores) @ values.

    Args:
        scores: The attention scores, [queries, keys], with -inf where a key is masked.
        values: A value for each key, [keys] or [keys, width].
        beta: The inverse temperature, above 0. It may be infinite.

    Returns:
        The output, [queries] or [queries, width]. Its limit is hard attention, which is no tropical product.

    Example:
        >>> output = soft_attention(np.eye(2), values=[0, 5], beta=4)
        >>> output.value.round(2), output.limit
        (array([0.09, 4.91]), array([0., 5.]))
    """
    require_beta(beta)
    scores, values = _checked_scores_and_values(scores, values)
    soft = _relative_weights(scores, beta)  # [queries, keys]
    hard = _relative_weights(scores, np.inf)  # 1 at a query's best keys, and 0 elsewhere

    # The weight that leaks from the best keys to the others is at most (others / best) exp(-beta gap).
    others_per_best = (np.isfinite(scores) - hard).sum(axis=1) / hard.sum(axis=1)  # [queries]
    runner_up_weights = (soft - hard).max(axis=1)  # [queries]: exp(-beta gap)
    leaks = (others_per_best * runner_up_weights).clip(max=1)
    return Approach(
        value=_weighted_mean(soft, values),
        limit=_weighted_mean(hard, values),
        bound=np.multiply.outer(leaks, np.ptp(values, axis=0)),
    )


def log_attention(scores: ArrayLike, values: ArrayLike, beta: float = 1.0) -> Approach:
    """Compute attention over values in the log domain, log(softmax(beta scores) @ exp(beta values)) / beta.

    Args:
        scores: The attention scores, [queries, keys], with -inf where a key is masked.
        values: A value for each key, [keys] or [keys, width].
        beta: The inverse temperature, above 0. It may be infinite.

    Returns:
        The output, [queries] or [queries, width]. Its limit is the tropical product of the scores and the values,
        less each query's top score.

    Example:
        >>> log_attention(np.eye(2), values=[0, 5], beta=4).limit
        array([4., 5.])
        >>> tropical_product(np.eye(2), [0, 5]).values
        array([5., 6.])
    """
    scores, values = _checked_scores_and_values(scores, values)
    columns = values.reshape(len(values), -1)  # [keys, width]
    normaliser = dequantize(scores, beta)  # [queries]: the softmax's denominator
    numerators = np.column_stack([dequantize(scores + column, beta).value for column in columns.T])

    value = numerators - normaliser.value[:, None]  # [queries, width]
    limit = tropical_product(scores, columns).values - normaliser.limit[:, None]
    bound = np.broadcast_to(normaliser.bound[:, None], value.shape)
    shape = (len(scores), *values.shape[1:])
    return Approach(value=value.reshape(shape), limit=limit.reshape(shape), bound=bound.reshape(shape))


def _relative_weights(terms: np.ndarray, beta: float) -> np.ndarray:
    """exp(beta (x - max x)) along the last axis: the softmax before it is normalised."""
    below_maximum = terms - terms.max(axis=-1, keepdims=True)
    if beta == np.inf:
        return (below_maximum == 0).astype(np.float64)
    return np.exp(beta * below_maximum)


def _weighted_mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row of `weights`, [queries, keys], the mean of `values`, [keys, ...]."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    return shares @ values


def _checked_scores(given: ArrayLike) -> np.ndarray:
    scores = np.asarray(given, np.float64)
    if not scores.ndim or not scores.size or not np.isfinite(scores.max(axis=-1)).all():
        raise InputError("each row needs a finite score, and no NaN or +inf; mask with -inf")
    return scores


def _checked_scores_and_values(given_scores: ArrayLike, given_values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    scores = _checked_scores(given_scores)
    values = np.asarray(given_values, np.float64)
    shapes_fit = scores.ndim == 2 and values.ndim in (1, 2) and len(values) == scores.shape[1]
    if not shapes_fit or not np.isfinite(values).all():
        raise InputError(f"scores {scores.shape} do not fit values {values.shape}; give a finite value for each key")
    return scores, values
