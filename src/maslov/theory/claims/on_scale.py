"""Claims about scale. They read a ladder: several models that share a store, from the smallest up."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from maslov.core.intervals import Estimate
from maslov.theory.claims.claim import POSITIVE, Claim
from maslov.theory.claims.evidence import NOT_MEASURED, ProbeSample
from maslov.theory.claims.measures import Measure, cell, combined, share_of

NEEDS_TWO_SIZES = "two sizes of model with one tokenizer"


@dataclass(frozen=True, eq=False)
class Ladder:
    """One probe on each of several models. Each list is [models]."""

    parameters: list[int]
    heads: list[int]  # in all layers
    samples: list[ProbeSample]


def _per_doubling(quantity: Measure) -> Callable[[Ladder], Estimate]:
    """The least-squares slope of a quantity against log2 of the parameters."""

    def measure(ladder: Ladder) -> Estimate:
        if len(set(ladder.parameters)) < 2:
            return NOT_MEASURED
        doublings = np.log2(ladder.parameters)  # [models]
        doublings -= doublings.mean()

        def slope(values: np.ndarray) -> np.ndarray:
            return values @ doublings / (doublings @ doublings)

        return combined([quantity(sample) for sample in ladder.samples], slope)

    return measure


def _heads_over_size(ladder: Ladder) -> Estimate:
    """The correlation of log PR with log heads, less its correlation with log parameters."""
    if len(set(ladder.parameters)) < 3 or len(set(ladder.heads)) < 2:
        return NOT_MEASURED
    heads = _unit_logs(np.array(ladder.heads))
    parameters = _unit_logs(np.array(ladder.parameters))

    def difference(pr: np.ndarray) -> np.ndarray:
        return _unit_logs(pr) @ (heads - parameters)

    mean_pr = cell("participation", "all", "pr")
    return combined([mean_pr(sample) for sample in ladder.samples], difference)


def _unit_logs(values: np.ndarray) -> np.ndarray:
    """Logs of [..., models], centred and scaled to length 1, so that the dot product of two is their correlation."""
    logs = np.log(values)
    centred = logs - logs.mean(axis=-1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=-1, keepdims=True)


CLAIMS: list[Claim[Ladder]] = [
    Claim(
        name="pr_follows_heads",
        section="4.2",
        statement="PR follows the head count more than the size",
        paper="PR 13, 27, 63, 35 for 48, 144, 384, 128 heads",
        quantity="correlation of log PR with log heads, less with log parameters",
        measure=_heads_over_size,
        band=POSITIVE,
        needs="three sizes of model with one tokenizer",
    ),
    Claim(
        name="composed_grows",
        section="4.6",
        statement="The composed share grows with scale",
        paper="7.8% at 70M to 14.8% at 1B",
        quantity="its rise for each doubling of parameters",
        measure=_per_doubling(share_of("composed")),
        band=POSITIVE,
        share=True,
        controls={"the same, of tokens recent or frequent": _per_doubling(share_of("floor_covered"))},
        needs=NEEDS_TWO_SIZES,
    ),
    Claim(
        name="mu_grows",
        section="4.6",
        statement="mu grows with scale",
        paper="near 0 at 70M and 160M; present by 410M",
        quantity="the rise in its mean for each doubling of parameters",
        measure=_per_doubling(cell("separation", "all", "mu")),
        band=POSITIVE,
        needs=NEEDS_TWO_SIZES,
    ),
]
