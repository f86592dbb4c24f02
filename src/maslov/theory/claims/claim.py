"""A claim, and the one rule by which all of them are judged."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from maslov.core.intervals import Estimate

HOLDS = "holds"
DIFFERS = "differs"
INCONCLUSIVE = "inconclusive"
NOT_TESTABLE = "not testable here"
VERDICTS = (HOLDS, DIFFERS, INCONCLUSIVE, NOT_TESTABLE)

SCOTT = "Scott"
ALPAY = "Alpay and Senturk"

LEAST_N = 10  # below it, an interval is not trusted

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Band:
    """Where the measured value lies if the claim is true. The ends are outside it."""

    above: float = -math.inf
    below: float = math.inf

    def judge(self, found: Estimate, exact: bool = False) -> str:
        """A claim holds if its whole interval is inside the band, and differs if it is all outside.

        A missing end of the interval is taken as infinite. An `exact` value is trusted however small its n.
        """
        if found.value is None:
            return NOT_TESTABLE
        if found.n < LEAST_N and not exact:
            return INCONCLUSIVE
        low = -math.inf if found.low is None else found.low
        high = math.inf if found.high is None else found.high
        if high <= self.above or low >= self.below:
            return DIFFERS
        low_is_inside = self.above == -math.inf or low > self.above
        high_is_inside = self.below == math.inf or high < self.below
        return HOLDS if low_is_inside and high_is_inside else INCONCLUSIVE

    def in_words(self, as_percent: bool) -> str:
        """Such as "above 0" or "between 40% and 60%"."""

        def number(end: float) -> str:
            return f"{100 * end:.4g}%" if as_percent else f"{end:.3g}"

        if self.above == -math.inf:
            return f"below {number(self.below)}"
        if self.below == math.inf:
            return f"above {number(self.above)}"
        return f"between {number(self.above)} and {number(self.below)}"


POSITIVE = Band(above=0)
NEGATIVE = Band(below=0)
MOST = Band(above=0.5)
ALWAYS = Band(above=0.999)


@dataclass(frozen=True, kw_only=True)
class Claim(Generic[Subject]):
    """Something that a paper says, with how to measure it and where the result should lie.

    The subject is what `measure` reads: one probe's survey, the studies' figures, or a ladder of models.

    Attributes:
        name: Its key in the results.
        section: Where the paper says it.
        statement: The claim in one sentence.
        paper: The paper's own value. "a / b" is on Qwen2.5-Coder-0.5B-Instruct / Qwen2.5-0.5B-Instruct.
        quantity: What `measure` gives, in words.
        measure: Computes the quantity, with its interval.
        band: Where the quantity should lie on any model: an ordering, a trend, or what a word such as "most" allows.
        published: Bands that replace `band` on the models that the paper ran, by name. None marks a model of which
            the paper does not claim this.
        published_under: The convention or the kind of store that `published` assumes, if the number depends on one.
        share: Whether the quantity is a share, or a difference of shares.
        exact: Whether it is computed outright, and so needs no sample.
        probe: The survey or study that supplies the subject.
        controls: Other quantities, by label, that help to read this one. They get no verdict.
        needs: What is lacking when nothing could be measured.
        source: The paper's authors.
    """

    name: str
    section: str
    statement: str
    paper: str
    quantity: str
    measure: Callable[[Subject], Estimate]
    band: Band | None = None
    published: Mapping[str, Band | None] = field(default_factory=dict)
    published_under: str | None = None
    share: bool = False
    exact: bool = False
    probe: str = "windows"
    controls: Mapping[str, Callable[[Subject], Estimate]] = field(default_factory=dict)
    needs: str = "more text"
    source: str = SCOTT
