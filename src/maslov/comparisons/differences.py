"""How far two models differ, over all of some decisions and over groups of them.

Each decision's own difference is taken first, and those are resampled by passage. So the intervals are paired: what
makes a passage hard for both models does not widen them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from maslov.core.intervals import Bootstrap, Estimate

MARGIN_EDGES = (0.25, 1, 3)  # logits. They are fixed, so that two comparisons can be read side by side.


@dataclass(frozen=True)
class Difference:
    """How far model B is from model A, over some decisions.

    Attributes:
        n: How many decisions there are.
        kl: The mean KL divergence from A's probabilities to B's, in nats.
        agreement: The share of the decisions in which both pick the same token.
        loss_change: The mean of B's loss less A's, on the text's own next tokens, in nats.
    """

    n: int
    kl: Estimate
    agreement: Estimate
    loss_change: Estimate


class Differences:
    """`columns` has `passage`, `kl`, `agrees`, `loss_change` and `margin`. Each is [decisions], with null as NaN."""

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self._columns = columns
        self.bootstrap = Bootstrap(columns["passage"])

    def over(self, where: np.ndarray | None = None) -> Difference:
        """Over all decisions, or over those in a mask."""
        kl = self.bootstrap.mean(self._columns["kl"], where, least=0.0)
        agreement = self.bootstrap.share(self._columns["agrees"], where)
        return Difference(kl.n, kl, agreement, self.bootstrap.mean(self._columns["loss_change"], where))

    def by_margin(self) -> dict[str, Difference]:
        labels = [f"under {MARGIN_EDGES[0]}"]
        labels += [f"{low} to {high}" for low, high in pairwise(MARGIN_EDGES)]
        labels += [f"{MARGIN_EDGES[-1]} or more"]
        bands = np.searchsorted(MARGIN_EDGES, self._columns["margin"], side="right")
        return {label: self.over(bands == band) for band, label in enumerate(labels)}
