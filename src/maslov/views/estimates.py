"""Estimates as text, with their intervals."""

from collections.abc import Sequence
from typing import TypeVar

from maslov.core.intervals import Estimate, Share

FEW_PASSAGES = 10
INTERVALS_NOTE = (
    "Brackets hold 95% intervals, from a bootstrap over passages (chunks, or runs of windows). "
    f"With fewer than {FEW_PASSAGES} they are rough."
)
FORMATS_BY_LEAST_SIZE = {100: ",.0f", 10: ".1f", 0.5: ".2f", 0.05: ".3f", 0.001: ".4f"}

Item = TypeVar("Item")


def estimate_text(estimate: Estimate, *, share: bool = False, flag_one_passage: bool = True) -> str:
    """Such as "1.25 [1.10, 1.42]", or for a share "12.5% [11.0, 14.2]".

    One passage gives no interval, and the text says so unless `flag_one_passage` is false.
    """
    if estimate.value is None:
        return "no decisions" if estimate.n == 0 else "undefined"

    if share:
        scale = 100
        number_format = ".1f"
        unit = "%"
    else:
        scale = 1
        number_format = _format_for(estimate)
        unit = ""

    value = f"{scale * estimate.value:{number_format}}{unit}"
    if estimate.low is None or estimate.high is None:
        return f"{value} [one passage]" if flag_one_passage else value
    return f"{value} [{scale * estimate.low:{number_format}}, {scale * estimate.high:{number_format}}]"


def as_estimate(share: Share) -> Estimate:
    return Estimate(value=share.share, low=share.low, high=share.high, n=share.n)


def _format_for(estimate: Estimate) -> str:
    """One format for the value and both bounds, chosen by the largest of them."""
    size = max(abs(number or 0) for number in (estimate.value, estimate.low, estimate.high))
    for least_size, number_format in FORMATS_BY_LEAST_SIZE.items():
        if size >= least_size:
            return number_format
    return ".1e" if size else ".2f"


def best_middle_worst(ranked: Sequence[Item]) -> dict[str, Item]:
    """The three that stand for many random controls. `ranked` has the best first."""
    if not ranked:
        return {}
    return {"best": ranked[0], "middle": ranked[len(ranked) // 2], "worst": ranked[-1]}
