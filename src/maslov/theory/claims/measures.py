"""The common ways in which a claim takes its quantity from the evidence."""

from collections.abc import Callable, Sequence

import numpy as np

from maslov.core.intervals import RESAMPLES, Estimate, Z
from maslov.theory.claims.evidence import NOT_MEASURED, Figures, ProbeSample

Measure = Callable[[ProbeSample], Estimate]

DRAWS = 10 * RESAMPLES
INTERVAL_QUANTILES = (0.025, 0.975)


def cell(table: str, row: str, column: str) -> Measure:
    """One figure of a report's table."""

    def measure(sample: ProbeSample) -> Estimate:
        return sample.report_table(table).rows[row][column]

    return measure


def share_of(row: str) -> Measure:
    """The share of decisions that take a route, or that a control covers."""
    return cell("split", row, "share")


def route_gap(column: str, route: str, less: str) -> Measure:
    """A column's mean on `route`, less its mean on another route."""

    def measure(sample: ProbeSample) -> Estimate:
        return sample.bootstrap.gap(sample[column], sample.routes[route], sample.routes[less])

    return measure


def figure(name: str) -> Callable[[Figures], Estimate]:
    """One figure of a study."""

    def measure(figures: Figures) -> Estimate:
        return figures.get(name, NOT_MEASURED)

    return measure


def combined(parts: Sequence[Estimate], statistic: Callable[[np.ndarray], np.ndarray]) -> Estimate:
    """A statistic of estimates from separate surveys. `statistic` maps [draws, parts] to [draws].

    The interval comes from drawing each part afresh, as independent and normal.
    """
    if any(part.value is None for part in parts):
        return NOT_MEASURED
    n = sum(part.n for part in parts)
    values = np.array([part.value for part in parts])  # [parts]
    ends = np.array([(part.low, part.high) for part in parts], float)  # [parts, 2], NaN where there is no end
    # One end may have been clipped, at 0 for instance, so the farther one gives the spread.
    standard_errors = abs(ends - values[:, None]).max(axis=1) / Z  # [parts]
    noise = np.random.default_rng(0).standard_normal((DRAWS, len(parts)))
    with np.errstate(all="ignore"):
        value = float(statistic(values[None])[0])
        drawn = statistic(values + standard_errors * noise)  # [draws]

    if not np.isfinite(value):
        return Estimate(value=None, low=None, high=None, n=n)
    if not np.isfinite(drawn).all():
        return Estimate(value=value, low=None, high=None, n=n)
    low, high = np.quantile(drawn, INTERVAL_QUANTILES).tolist()
    return Estimate(value=value, low=min(low, value), high=max(high, value), n=n)
