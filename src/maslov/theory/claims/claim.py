"""A claim, and the one rule by which all of them are judged."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from maslov.core.intervals import Estimate

HOLDS, DIFFERS, INCONCLUSIVE, NOT_TESTABLE = VERDICTS = ("holds", "differs", "inconclusive", "not testable here")
SCOTT, ALPAY = "Scott", "Alpay and Senturk"
LEAST_N = 10  # below it, an interval is not trusted
NOTHING = Estimate(None, None, None, 0)

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Band:
    """Where the measured value lies if the claim is true. The ends are outside it."""

    above: float = -math.inf
    below: float = math.inf

    def judge(self, found: Estimate, exact: bool = False) -> str:
        """A missing end of the interval is taken as infinite."""
        if found.value is None:
            return NOT_TESTABLE
        low, high = -math.inf if found.low is None else found.low, math.inf if found.high is None else found.high
        if found.n < LEAST_N and not exact:
            return INCONCLUSIVE
        if high <= self.above or low >= self.below:
            return DIFFERS
        inside = (low > self.above or self.above == -math.inf) and (high < self.below or self.below == math.inf)
        return HOLDS if inside else INCONCLUSIVE

    def words(self, share: bool) -> str:
        above, below = (f"{100 * end:.4g}%" if share else f"{end:.3g}" for end in (self.above, self.below))
        if self.above == -math.inf:
            return f"below {below}"
        return f"above {above}" if self.below == math.inf else f"between {above} and {below}"


POSITIVE, NEGATIVE, MOST, ALWAYS = Band(above=0), Band(below=0), Band(above=0.5), Band(above=0.999)


@dataclass(frozen=True, kw_only=True)
class Claim(Generic[Subject]):
    name: str
    section: str
    statement: str
    paper: str  # its value there; a/b is Qwen2.5-Coder-0.5B-Instruct / Qwen2.5-0.5B-Instruct
    quantity: str  # what `measure` gives
    measure: Callable[[Subject], Estimate]
    band: Band | None = None  # on any model: an ordering, a trend, or what a word such as "most" allows
    # In its place on the models that the paper ran, by name. None where the paper does not claim it of that model.
    published: Mapping[str, Band | None] = field(default_factory=dict)
    published_under: str | None = None  # the convention or the kind of store, where the number depends on it
    share: bool = False  # whether the quantity is a share, or a difference of shares
    exact: bool = False  # whether it is computed outright, and so needs no sample
    probe: str = "windows"
    controls: Mapping[str, Callable[[Subject], Estimate]] = field(default_factory=dict)
    needs: str = "more text"  # what is lacking when nothing could be measured
    source: str = SCOTT


def within(values: Mapping[str, float], points: float = 0.0, factor: float = 1.0) -> dict[str, Band]:
    """Published numbers, each with room for another text and store."""
    return {name: Band(value / factor - points, value * factor + points) for name, value in values.items()}


def exactly(values: Sequence[float] | Sequence[bool]) -> Estimate:
    """The mean over all the cases there are."""
    mean = float(sum(values) / len(values)) if len(values) else None
    return Estimate(mean, mean, mean, len(values))
