"""95% intervals from a bootstrap over passages, since neighbouring decisions are not independent.

A statistic is a function of sums over decisions, so a resample only reweights each passage's sums.
The interval is the estimate plus and minus Student's t times the bootstrap's standard error. With
few passages that keeps its coverage, where percentiles do not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

RESAMPLES = 1000
MOST_GROUPS = 2000  # past this, neighbouring passages are resampled together
Z = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    value: float | None  # None over no decisions, or where the statistic is undefined
    low: float | None  # None where the decisions lie in one passage, which shows no spread
    high: float | None
    n: int


@dataclass(frozen=True)
class Share:
    """An `Estimate` under the names that the split uses."""

    share: float | None
    low: float | None
    high: float | None
    n: int

    @classmethod
    def of(cls, estimate: Estimate) -> "Share":
        return cls(estimate.value, estimate.low, estimate.high, estimate.n)


def _wilson(share: float, n: int) -> tuple[float, float]:
    centre, reach = share + Z**2 / (2 * n), Z * (share * (1 - share) / n + Z**2 / (4 * n**2)) ** 0.5
    return (centre - reach) / (1 + Z**2 / n), (centre + reach) / (1 + Z**2 / n)


def _newcombe(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """How far below and above a difference of two shares of independent flags its interval reaches."""
    a, b = float(first.mean()), float(second.mean())
    (low_a, high_a), (low_b, high_b) = _wilson(a, len(first)), _wilson(b, len(second))
    return math.hypot(a - low_a, high_b - b), math.hypot(high_a - a, b - low_b)


class Bootstrap:
    def __init__(self, passages: np.ndarray, seed: int = 0) -> None:
        """`passages` is [decisions]: equal numbers for those that are resampled together."""
        distinct, place = np.unique(passages, return_inverse=True)
        self.groups = min(len(distinct), MOST_GROUPS)
        self.group = place * self.groups // max(1, len(distinct))
        draws = np.random.default_rng(seed).integers(max(1, self.groups), size=(RESAMPLES, self.groups))
        # Row 0 is the sample itself.
        self.weights = np.array([np.ones(self.groups), *(np.bincount(draw, minlength=self.groups) for draw in draws)])

    def estimate(
        self,
        statistic: Callable[..., np.ndarray],
        *columns: np.ndarray,
        where: np.ndarray | None = None,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> Estimate:
        """`statistic(count, *sums)` over the decisions `where`; it works on all resamples at once."""
        kept: Any = slice(None) if where is None else np.flatnonzero(where)
        group = self.group[kept]
        sums = [np.bincount(group, None, self.groups)]
        sums += [np.bincount(group, column[kept].astype(np.float64), self.groups) for column in columns]
        if not len(group):
            return Estimate(None, None, None, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = statistic(*(self.weights @ np.column_stack(sums)).T)
        return self.interval(values, int(np.count_nonzero(sums[0])), len(group), bounds)

    def interval(
        self, values: np.ndarray, groups: int, n: int, bounds: tuple[float, float] = (-np.inf, np.inf)
    ) -> Estimate:
        """From a statistic's value under each row of `weights`."""
        from scipy.special import stdtrit

        value, resampled = float(values[0]), values[1:][np.isfinite(values[1:])]
        if not np.isfinite(value):
            return Estimate(None, None, None, n)
        if groups < 2 or len(resampled) < 2:
            return Estimate(value, None, None, n)
        reach = float(stdtrit(groups - 1, 0.975) * resampled.std() * np.sqrt(groups / (groups - 1)))
        return Estimate(value, max(bounds[0], value - reach), min(bounds[1], value + reach), n)

    def mean(self, values: np.ndarray, where: np.ndarray | None = None, least: float = -np.inf) -> Estimate:
        """Null values, which arrive as NaN, are left out."""
        if values.dtype.kind == "f" and (null := np.isnan(values)).any():
            where = ~null if where is None else where & ~null
        return self.estimate(lambda count, total: total / count, values, where=where, bounds=(least, np.inf))

    def share(self, flags: np.ndarray, where: np.ndarray | None = None) -> Estimate:
        """Never narrower than Wilson's interval for independent decisions, so 0 of 20 is not certain.
        From one passage, all that can be said is 0 to 1."""
        found = self.estimate(lambda count, total: total / count, flags, where=where, bounds=(0.0, 1.0))
        if found.value is None:
            return found
        if found.low is None or found.high is None:
            return Estimate(found.value, 0.0, 1.0, found.n)
        low, high = _wilson(found.value, found.n)
        return Estimate(found.value, max(0.0, min(low, found.low)), min(1.0, max(high, found.high)), found.n)

    def gap(
        self, values: np.ndarray, first: np.ndarray, second: np.ndarray, strata: np.ndarray | None = None
    ) -> Estimate:
        """The mean over `first` less that over `second`. With `strata`, the same within each, averaged
        as `second` is spread over them. Its n is the smaller side's, and for flags it is never narrower than
        Newcombe's interval, since a few decisions that all agree show no spread."""
        strata = np.zeros(len(values), np.int64) if strata is None else strata
        size = int(strata.max(initial=0)) + 1

        def by_stratum(where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            cells = self.group[where] * size + strata[where]
            tallies = (np.bincount(cells, w, self.groups * size) for w in (None, values[where].astype(np.float64)))
            count, total = (self.weights @ tally.reshape(self.groups, size) for tally in tallies)
            return count, total / np.maximum(count, 1)

        if not (first.any() and second.any()):
            return Estimate(None, None, None, 0)
        (count_a, mean_a), (count_b, mean_b) = by_stratum(first), by_stratum(second)
        weight = count_b * (count_a > 0)
        with np.errstate(invalid="ignore"):
            gaps = (weight * (mean_a - mean_b)).sum(1) / weight.sum(1)
        groups = min(int(np.count_nonzero(np.bincount(self.group[where]))) for where in (first, second))
        found = self.interval(gaps, groups, int(min(first.sum(), second.sum())))
        if values.dtype != bool or found.value is None or found.low is None or found.high is None:
            return found
        below, above = _newcombe(values[first], values[second])
        low, high = min(found.low, found.value - below), max(found.high, found.value + above)
        return Estimate(found.value, max(-1.0, low), min(1.0, high), found.n)

    def correlation(self, x: np.ndarray, y: np.ndarray, where: np.ndarray | None = None) -> Estimate:
        def pearson(n: Any, sx: Any, sy: Any, sxx: Any, syy: Any, sxy: Any) -> np.ndarray:
            spread_x, spread_y = n * sxx - sx**2, n * syy - sy**2
            varies = (spread_x > 1e-12 * n * sxx) & (spread_y > 1e-12 * n * syy)
            return np.where(varies, (n * sxy - sx * sy) / np.sqrt(spread_x * spread_y), np.nan)

        return self.estimate(pearson, x, y, x * x, y * y, x * y, where=where, bounds=(-1.0, 1.0))
