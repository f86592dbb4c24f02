"""Claims about scale. They read several models that share a store, from the smallest up."""

from collections.abc import Callable

import numpy as np

from maslov.core.intervals import Estimate
from maslov.theory.claims.claim import NOTHING, POSITIVE, Claim
from maslov.theory.claims.readings import Measure, Probed, ProbeRows, cell, combined, split

Ladder = list[tuple[Probed, ProbeRows]]


def _per_doubling(measure: Measure) -> Callable[[Ladder], Estimate]:
    def slope(ladder: Ladder) -> Estimate:
        sizes = np.log2([model.parameters for model, _ in ladder])
        if not np.ptp(sizes):
            return NOTHING
        sizes -= sizes.mean()
        return combined([measure(reading) for _, reading in ladder], lambda values: values @ sizes / (sizes @ sizes))

    return slope


def _heads_over_size(ladder: Ladder) -> Estimate:
    def unit(values: np.ndarray) -> np.ndarray:
        centred = np.log(values) - np.log(values).mean(-1, keepdims=True)
        return centred / np.linalg.norm(centred, axis=-1, keepdims=True)

    heads, sizes = np.array([(model.heads, model.parameters) for model, _ in ladder]).T
    if len(set(sizes)) < 3 or len(set(heads)) < 2:
        return NOTHING
    means = [cell("participation", "all", "pr")(reading) for _, reading in ladder]
    return combined(means, lambda pr: unit(pr) @ (unit(heads) - unit(sizes)))


TWO = "two sizes of model with one tokenizer"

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
        measure=_per_doubling(split("composed")),
        band=POSITIVE,
        share=True,
        controls={"the same, of tokens recent or frequent": _per_doubling(split("floor_covered"))},
        needs=TWO,
    ),
    Claim(
        name="mu_grows",
        section="4.6",
        statement="mu grows with scale",
        paper="near 0 at 70M and 160M; present by 410M",
        quantity="the rise in its mean for each doubling of parameters",
        measure=_per_doubling(cell("separation", "all", "mu")),
        band=POSITIVE,
        needs=TWO,
    ),
]
