"""How an intervention describes itself to the runner."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from maslov.model.source import EMBED, Source
from maslov.model.taps import ACTIVATION_SITES, WRITE_SITES, Tap, sites_of
from maslov.model.weights import Weights

SCOPES = ("all", "position")  # edit every position of the context, or the deciding position alone


@dataclass(frozen=True, eq=False)
class Edit:
    """How one pass differs from the plain pass."""

    blocks: Collection[Source]  # that it may change; all that runs before the first of them is shared
    tap: Tap | None = None
    weights: Weights | None = None  # in place of the model's own
    needs_every_position: bool = False  # the tap must see them all, in the last layer too
    keeps_experts: bool = False  # at the site `experts` the tap only looks

    @property
    def first_step(self) -> int:
        return min(block.step for block in self.blocks)

    @property
    def touches_only_saved_values(self) -> bool:
        """Whether it changes nothing but activations and writes, which the plain pass saves."""
        changed_sites = set(sites_of(self.tap))
        if self.keeps_experts:
            changed_sites.discard("experts")
        return self.weights is None and changed_sites <= {*ACTIVATION_SITES, *WRITE_SITES}

    @property
    def starts_from_saved_values(self) -> bool:
        """Whether its first block need not run again. The embedding never does, since it is only a write."""
        return self.touches_only_saved_values or EMBED in self.blocks


class Experiments(Protocol):
    """Many edits, each for one decision, so that hundreds can run as the rows of one batch.

    In scope `position` the edits must start from saved values, and must leave the weights alone.
    """

    @property
    def decisions(self) -> np.ndarray:
        """[experiments], which of the contexts' decisions each one is about."""

    @property
    def first_steps(self) -> np.ndarray:
        """[experiments], the step of the first block that each one changes."""

    def edit(self, chosen: np.ndarray) -> Edit:
        """The edit for a pass whose rows are the `chosen` experiments, in that order.

        In scope `all` its tap sees [chosen, positions, ...]. In scope `position` it sees one position for each
        experiment: as [chosen, 1, ...] at their first block, and as [1, chosen, ...] after it.
        """


@dataclass(frozen=True, eq=False)
class OneExperiment:
    """A single edit, for the first decision."""

    only: Edit

    @property
    def decisions(self) -> np.ndarray:
        return np.zeros(1, np.int64)

    @property
    def first_steps(self) -> np.ndarray:
        return np.array([self.only.first_step])

    def edit(self, chosen: np.ndarray) -> Edit:
        return self.only
