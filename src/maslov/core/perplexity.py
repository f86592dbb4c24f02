"""Perplexity, which is the exponential of a mean loss in nats."""

import math
from dataclasses import replace

from maslov.core.intervals import Estimate

LARGEST_LOSS = 700  # a little more would overflow float64


def perplexity(loss: float) -> float:
    return math.exp(min(loss, LARGEST_LOSS))


def perplexity_estimate(loss: Estimate) -> Estimate:
    """Of a mean loss, and of its interval's ends."""
    value, low, high = (None if figure is None else perplexity(figure) for figure in (loss.value, loss.low, loss.high))
    return replace(loss, value=value, low=low, high=high)
