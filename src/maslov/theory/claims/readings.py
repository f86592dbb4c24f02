"""What the probes found on one model, in the form that claims read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from maslov.core.intervals import RESAMPLES, Estimate, Z
from maslov.reports.report import TABLES
from maslov.reports.sample import Sample
from maslov.retrieval.store import StoreInfo
from maslov.surveys.result import Survey
from maslov.theory.claims.claim import NOTHING


class ProbeRows(Sample):
    """One survey, with its report's tables made when asked for."""

    def __init__(self, survey: Survey, width: int, code: "ProbeRows | None" = None) -> None:
        super().__init__(survey)
        self.width, self.code = width, code
        self.table = cache(lambda name: TABLES[name].make(self).rows)

    def route(self, name: str) -> np.ndarray:
        return ~self.routes["composed"] if name == "covered" else self.routes[name]


@dataclass(frozen=True, eq=False)
class Probed:
    model: str
    known_as: str  # the last part of its checkpoint's name, in lower case; empty for another revision
    parameters: int
    heads: int  # in all layers
    store: StoreInfo
    surveys: dict[str, ProbeRows]  # by probe
    figures: dict[str, Estimate]  # of the probes that are no surveys


Measure = Callable[[ProbeRows], Estimate]


def split(name: str) -> Measure:
    return cell("split", name, "share")


def between(column: str, first: str, second: str) -> Measure:
    """A column's mean on one route, less that on another."""
    return lambda reading: reading.bootstrap.gap(reading[column], reading.route(first), reading.route(second))


def cell(table: str, row: str, column: str) -> Measure:
    return lambda reading: reading.table(table)[row][column]


def figure(name: str) -> Callable[[dict[str, Estimate]], Estimate]:
    return lambda figures: figures.get(name, NOTHING)


def combined(parts: Sequence[Estimate], statistic: Callable[[np.ndarray], np.ndarray]) -> Estimate:
    """A statistic of estimates from separate surveys, taken as independent and normal.

    `statistic` maps [draws, parts] to [draws].
    """
    if any(part.value is None for part in parts):
        return NOTHING
    values, n = np.array([part.value for part in parts]), sum(part.n for part in parts)
    ends = np.array([(part.low, part.high) for part in parts], float)
    errors = abs(ends - values[:, None]).max(1) / Z
    draws = values + errors * np.random.default_rng(0).standard_normal((10 * RESAMPLES, len(parts)))
    with np.errstate(all="ignore"):
        value, spread = float(statistic(values[None])[0]), statistic(draws)
    if not np.isfinite(value):
        return Estimate(None, None, None, n)
    if not np.isfinite(spread).all():
        return Estimate(value, None, None, n)
    low, high = np.quantile(spread, [0.025, 0.975]).tolist()
    return Estimate(value, min(low, value), max(high, value), n)
