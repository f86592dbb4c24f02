"""95% intervals from a bootstrap over passages, since neighbouring decisions are not independent.

A statistic is a function of sums over decisions, so a resample only reweights each passage's sums.
The interval is the estimate plus and minus Student's t times the bootstrap's standard error. With
few passages that keeps its coverage, where percentiles do not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

RESAMPLES = 1000
MOST_GROUPS = 2000  # past this many passages, neighbouring ones are resampled together
UPPER_QUANTILE = 0.975  # of a two-sided 95% interval
Z = 1.959963984540054  # that quantile of the normal distribution
LEAST_VARIATION = 1e-12  # a variance below this share of the mean square is only rounding error

Bounds = tuple[float, float]  # the least and the most that a statistic can be
UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Estimate:
    """A statistic measured over decisions, with its 95% interval.

    Attributes:
        value: The statistic. It is None over no decisions, or where the statistic is undefined.
        low: The interval's lower end. It is None without a value, and where the decisions lie in one passage,
            which shows no spread.
        high: The interval's upper end, or None where `low` is.
        n: How many decisions it was measured over.
    """

    value: float | None
    low: float | None
    high: float | None
    n: int


@dataclass(frozen=True)
class Share:
    """The share of decisions that have some property, with its 95% interval.

    Attributes:
        share: The share, from 0 to 1. It is None over no decisions.
        low: The interval's lower end, or None where there is no interval.
        high: The interval's upper end, or None where `low` is.
        n: How many decisions it was measured over.
    """

    share: float | None
    low: float | None
    high: float | None
    n: int

    @classmethod
    def of(cls, estimate: Estimate) -> "Share":
        """Give an estimate of a share under this class's names.

        Args:
            estimate: An estimate whose value is a share.

        Returns:
            The same numbers, with `value` as `share`.

        Example:
            >>> maslov.Share.of(maslov.Estimate(value=0.4, low=0.3, high=0.5, n=100)).share
            0.4
        """
        return cls(share=estimate.value, low=estimate.low, high=estimate.high, n=estimate.n)


class Bootstrap:
    """One set of resamples of some decisions, which serves every statistic over them.

    A group is what is drawn as a whole: one passage, or a few neighbouring ones where there are very many. Every
    array that the methods take is [decisions], and `where` marks the decisions to count.

    Attributes:
        groups: How many groups there are.
        group: Each decision's group, [decisions].
        weights: How often each group was drawn, [1 + RESAMPLES, groups]. Row 0 is the sample itself: all ones.
    """

    def __init__(self, passages: np.ndarray, seed: int = 0) -> None:
        """`passages` is [decisions], with equal numbers for those of one passage."""
        distinct, passage_rank = np.unique(passages, return_inverse=True)
        self.groups = min(len(distinct), MOST_GROUPS)
        self.group = passage_rank * self.groups // max(1, len(distinct))

        draws = np.random.default_rng(seed).integers(max(1, self.groups), size=(RESAMPLES, self.groups))
        times_drawn = [np.bincount(draw, minlength=self.groups) for draw in draws]
        self.weights = np.array([np.ones(self.groups), *times_drawn])

    def estimate(
        self,
        statistic: Callable[..., np.ndarray],
        *columns: np.ndarray,
        where: np.ndarray | None = None,
        bounds: Bounds = UNBOUNDED,
    ) -> Estimate:
        """Estimate `statistic(count, *sums)`, which gets the number of decisions and the sum of each column.

        It is called once for all resamples, so each of its arguments is [1 + RESAMPLES].
        """
        kept = slice(None) if where is None else np.flatnonzero(where)
        group = self.group[kept]  # [kept decisions]
        if len(group) == 0:
            return Estimate(value=None, low=None, high=None, n=0)

        counts = np.bincount(group, minlength=self.groups)  # [groups]
        sums = [_sum_by_bin(column[kept], group, self.groups) for column in columns]  # each [groups]
        totals = self.weights @ np.column_stack([counts, *sums])  # [1 + RESAMPLES, 1 + columns]
        with np.errstate(divide="ignore", invalid="ignore"):  # a resample may hold none of the decisions
            values = statistic(*totals.T)
        return self.interval(values, groups=int(np.count_nonzero(counts)), n=len(group), bounds=bounds)

    def interval(self, values: np.ndarray, groups: int, n: int, bounds: Bounds = UNBOUNDED) -> Estimate:
        """An estimate from a statistic's `values` under each row of `weights`, [1 + RESAMPLES].

        `groups` and `n` count the groups and the decisions that the statistic was measured over.
        """
        from scipy.special import stdtrit

        value = float(values[0])
        if not np.isfinite(value):
            return Estimate(value=None, low=None, high=None, n=n)
        resampled = values[1:]
        resampled = resampled[np.isfinite(resampled)]
        if groups < 2 or len(resampled) < 2:
            return Estimate(value=value, low=None, high=None, n=n)

        student_t = stdtrit(groups - 1, UPPER_QUANTILE)
        few_groups_correction = np.sqrt(groups / (groups - 1))  # a bootstrap understates the spread by this
        half_width = float(student_t * resampled.std() * few_groups_correction)
        least, most = bounds
        return Estimate(value=value, low=max(least, value - half_width), high=min(most, value + half_width), n=n)

    def mean(self, values: np.ndarray, where: np.ndarray | None = None, least: float = -np.inf) -> Estimate:
        """The mean of `values`, whose interval stops at `least`. Null values, which arrive as NaN, are left out."""
        if values.dtype.kind == "f":
            present = ~np.isnan(values)
            if not present.all():
                where = present if where is None else where & present
        return self.estimate(_mean, values, where=where, bounds=(least, np.inf))

    def share(self, flags: np.ndarray, where: np.ndarray | None = None) -> Estimate:
        """The share of `flags` that are true.

        The interval is never narrower than Wilson's for independent decisions, so 0 of 20 is not taken for
        certain. From one passage, all that can be said is 0 to 1.
        """
        found = self.estimate(_mean, flags, where=where, bounds=(0.0, 1.0))
        return widen_to_wilson(found, trials=found.n)

    def ratio(self, numerators: np.ndarray, denominators: np.ndarray, bounds: Bounds = UNBOUNDED) -> Estimate:
        """The sum of `numerators` over the sum of `denominators`."""
        return self.estimate(_ratio, numerators, denominators, bounds=bounds)

    def gap(
        self, values: np.ndarray, first: np.ndarray, second: np.ndarray, strata: np.ndarray | None = None
    ) -> Estimate:
        """The mean of `values` over the decisions that `first` marks, less that over those that `second` marks.

        With `strata`, a number for each decision, the gap is taken within each stratum, and the strata are averaged
        in the proportions that `second` has. The estimate's n is the smaller side's. For flags, the interval is
        never narrower than Newcombe's, since a few decisions that all agree show no spread.
        """
        if not first.any() or not second.any():
            return Estimate(value=None, low=None, high=None, n=0)
        if strata is None:
            strata = np.zeros(len(values), np.int64)

        # Each is [1 + RESAMPLES, strata].
        first_counts, first_means = self._stratum_means(values, first, strata)
        second_counts, second_means = self._stratum_means(values, second, strata)
        stratum_weights = np.where(first_counts > 0, second_counts, 0.0)
        with np.errstate(invalid="ignore"):  # a resample may have no stratum that holds both sides
            gaps = (stratum_weights * (first_means - second_means)).sum(axis=1) / stratum_weights.sum(axis=1)

        groups = min(self._groups_among(first), self._groups_among(second))
        found = self.interval(gaps, groups=groups, n=int(min(first.sum(), second.sum())))
        if values.dtype == bool:
            return _widen_to_newcombe(found, values[first], values[second])
        return found

    def correlation(self, x: np.ndarray, y: np.ndarray, where: np.ndarray | None = None) -> Estimate:
        """Pearson's correlation of `x` and `y`. It is undefined where either is constant."""
        return self.estimate(_pearson, x, y, x * x, y * y, x * y, where=where, bounds=(-1.0, 1.0))

    def _stratum_means(
        self, values: np.ndarray, where: np.ndarray, strata: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The number of decisions and the mean of their values, each [1 + RESAMPLES, strata]."""
        stratum_count = int(strata.max()) + 1
        cell_count = self.groups * stratum_count
        cells = self.group[where] * stratum_count + strata[where]  # a cell is one stratum of one group
        cell_sizes = np.bincount(cells, minlength=cell_count).reshape(self.groups, stratum_count)
        cell_sums = _sum_by_bin(values[where], cells, cell_count).reshape(self.groups, stratum_count)
        counts = self.weights @ cell_sizes
        sums = self.weights @ cell_sums
        return counts, sums / np.maximum(counts, 1)

    def _groups_among(self, where: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(self.group[where])))


def _sum_by_bin(values: np.ndarray, bins: np.ndarray, bin_count: int) -> np.ndarray:
    return np.bincount(bins, weights=values.astype(np.float64), minlength=bin_count)


def _mean(count: np.ndarray, total: np.ndarray) -> np.ndarray:
    return total / count


def _ratio(count: np.ndarray, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / denominator


def _pearson(
    n: np.ndarray, sum_x: np.ndarray, sum_y: np.ndarray, sum_xx: np.ndarray, sum_yy: np.ndarray, sum_xy: np.ndarray
) -> np.ndarray:
    # These three are n^2 times the variances and the covariance.
    variance_x = n * sum_xx - sum_x**2
    variance_y = n * sum_yy - sum_y**2
    covariance = n * sum_xy - sum_x * sum_y
    both_vary = (variance_x > LEAST_VARIATION * n * sum_xx) & (variance_y > LEAST_VARIATION * n * sum_yy)
    return np.where(both_vary, covariance / np.sqrt(variance_x * variance_y), np.nan)


def widen_to_wilson(share: Estimate, trials: int) -> Estimate:
    """Make a share's interval at least as wide as Wilson's for independent `trials`. Without one, it is 0 to 1."""
    if share.value is None:
        return share
    if share.low is None or share.high is None:
        return replace(share, low=0.0, high=1.0)
    wilson_low, wilson_high = _wilson_interval(share.value, trials)
    low = min(wilson_low, share.low)
    high = max(wilson_high, share.high)
    return replace(share, low=max(0.0, low), high=min(1.0, high))


def _wilson_interval(share: float, n: int) -> tuple[float, float]:
    """Wilson's score interval for a share of `n` independent flags."""
    centre = share + Z**2 / (2 * n)
    half_width = Z * (share * (1 - share) / n + Z**2 / (4 * n**2)) ** 0.5
    divisor = 1 + Z**2 / n
    return (centre - half_width) / divisor, (centre + half_width) / divisor


def _widen_to_newcombe(gap: Estimate, first_flags: np.ndarray, second_flags: np.ndarray) -> Estimate:
    """Make a gap's interval at least as wide as Newcombe's, for a difference of shares of independent flags."""
    if gap.value is None or gap.low is None or gap.high is None:
        return gap
    first_share = float(first_flags.mean())
    second_share = float(second_flags.mean())
    first_low, first_high = _wilson_interval(first_share, len(first_flags))
    second_low, second_high = _wilson_interval(second_share, len(second_flags))
    reach_below = math.hypot(first_share - first_low, second_high - second_share)
    reach_above = math.hypot(first_high - first_share, second_share - second_low)
    low = min(gap.low, gap.value - reach_below)
    high = max(gap.high, gap.value + reach_above)
    return replace(gap, low=max(-1.0, low), high=min(1.0, high))
