"""Ablations as data: in each experiment, some heads, neurons or blocks are replaced by zero or by a fill.

A head is replaced before the out matrix, and a neuron at its activation. A block is all its heads or neurons, so its
bias stays.

An expert is all its neurons too, so the router still chooses it, and no other takes its place. A fill may hold experts
that this pass did not choose, and that so have no activations to replace. So in a mixture the ablated neurons are
always zeroed, and what their fill writes is added to the block's write.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from maslov.core.backend import Array
from maslov.interventions.edit import Edit
from maslov.model.expert_outputs import active_units
from maslov.model.model import Model
from maslov.model.source import Source
from maslov.model.source_index import WHOLE_BLOCK, SourceIndex, mixture_of
from maslov.model.taps import ACTIVATION_SITES, WRITE_SITES, SiteTap, block_at

# By block, what takes the place of its activations: [positions or 1, activations]. A mixture's has all its neurons.
Fills = Mapping[Source, Array]


def ablated_sites(sources: SourceIndex) -> tuple[str, ...]:
    """A block that has no heads or neurons is replaced at its write."""
    return ("embed", "experts", *ACTIVATION_SITES) if sources.has_circuits else WRITE_SITES


@dataclass(frozen=True, eq=False)
class Ablations:
    """Experiment i ablates, for the decision decisions[i], all the sources at steps[i] and units[i] together."""

    model: Model
    decisions: np.ndarray  # [experiments]
    steps: np.ndarray  # [experiments, some], as `SourceIndex.locate` gives them; one with fewer repeats a source
    units: np.ndarray  # [experiments, some]
    fills: Fills = field(default_factory=dict)  # a block that has none gets zeros

    @classmethod
    def of_numbers(cls, model: Model, decisions: np.ndarray, numbers: np.ndarray) -> "Ablations":
        """`numbers` is [experiments, some], in the model's `SourceIndex`."""
        steps, units = model.sources.locate(numbers)
        return cls(model, decisions, steps, units)

    @classmethod
    def of_one_decision(cls, model: Model, sets: Sequence[Sequence[Source]], fills: Fills) -> "Ablations":
        """One experiment for each set of sources."""
        by_set = [model.sources.numbers(sources) for sources in sets]
        largest = max(len(of_set) for of_set in by_set)
        numbers = np.stack([np.resize(of_set, largest) for of_set in by_set])
        return replace(cls.of_numbers(model, np.zeros(len(sets), np.int64), numbers), fills=fills)

    def __len__(self) -> int:
        return len(self.decisions)

    @property
    def first_steps(self) -> np.ndarray:
        return self.steps.min(1)

    @property
    def blocks(self) -> list[Source]:
        """Those that any experiment touches."""
        return [self.model.sources.block_of_step(step) for step in np.unique(self.steps).tolist()]

    def select(self, chosen: np.ndarray) -> "Ablations":
        return replace(self, decisions=self.decisions[chosen], steps=self.steps[chosen], units=self.units[chosen])

    def touching(self, block: Source) -> np.ndarray:
        """The experiments that ablate this block, or a part of it."""
        return np.flatnonzero((self.steps == block.step).any(1))

    def edit(self, chosen: np.ndarray) -> Edit:
        ablations = self.select(chosen)
        sites = {*ablated_sites(self.model.sources), *(["mlp"] if self.fills else [])}
        return Edit(ablations.blocks, SiteTap(sites, _AblatingTap(ablations)), keeps_experts=True)

    def ablated(self, block: Source, activations: Array, experts: Array | None = None) -> Array:
        """A copy of a block's activations, [experiments, positions, ...], with each experiment's sources replaced.

        For a mixture, `experts` are the chosen ones: [experiments, positions, chosen].
        """
        backend = self.model.backend
        is_ablated = self._is_ablated(block)  # [experiments, units]
        mixture = mixture_of(self.model.spec, block)
        if mixture is not None:
            units = active_units(mixture, backend.get(experts).reshape(-1, mixture.chosen))
            is_zeroed = np.take_along_axis(is_ablated, units.reshape(len(self), -1), axis=1)
            return backend.xp.where(backend.put(is_zeroed).reshape(activations.shape), 0.0, activations)

        unit_count = is_ablated.shape[1]
        positions = activations.shape[1]
        replacement: Array = 0.0
        if block in self.fills:
            fill = self._fill(block, positions)
            replacement = fill.reshape(len(fill), unit_count, -1)
        by_unit = activations.reshape(len(self), positions, unit_count, -1)
        mask = backend.put(is_ablated)[:, None, :, None]
        return backend.xp.where(mask, replacement, by_unit).reshape(activations.shape)

    def filled(self, block: Source, write: Array) -> Array:
        """A block's write from `ablated` activations, [experiments, positions, width], with a mixture's fill added."""
        if block not in self.fills or mixture_of(self.model.spec, block) is None:
            return write
        is_ablated = self.model.backend.put(self._is_ablated(block))
        fills = is_ablated[:, None] * self._fill(block, write.shape[1])  # [experiments, positions or 1, all neurons]
        added = self.model.forward.expert_outputs(block).write_spread(fills.reshape(-1, fills.shape[2]))
        return write + added.reshape(len(self), -1, write.shape[2])

    def _is_ablated(self, block: Source) -> np.ndarray:
        """For each experiment and each of the block's units: [experiments, units]."""
        is_in_block = self.steps == block.step
        is_whole = self.units == WHOLE_BLOCK
        is_ablated = np.zeros((len(self), self.model.sources.units_in(block)), bool)
        is_ablated[(is_in_block & is_whole).any(1)] = True
        experiments, places = np.nonzero(is_in_block & ~is_whole)
        is_ablated[experiments, self.units[experiments, places]] = True
        return is_ablated

    def _fill(self, block: Source, positions: int) -> Array:
        return self.fills[block][-positions:]  # a pass that keeps fewer positions keeps the last


class _AblatingTap:
    """For one pass, whose rows are the experiments. It remembers the chosen experts until it sees their neurons."""

    def __init__(self, ablations: Ablations) -> None:
        self._ablations = ablations
        self._experts: dict[Source, Array] = {}  # of the experiments that touch each block

    def __call__(self, site: str, layer: int, value: Array) -> Array | None:
        block = block_at(site, layer)
        touching = self._ablations.touching(block)
        if not len(touching):
            return None
        ablations = self._ablations.select(touching)
        rows = ablations.model.backend.put(touching)
        by_experiment = value.reshape(len(self._ablations), -1, *value.shape[2:])  # [experiments, positions, ...]
        if site == "experts":
            self._experts[block] = by_experiment[rows]
        elif site == "mlp" and ablations.model.sources.has_circuits:
            by_experiment[rows] = ablations.filled(block, by_experiment[rows])
        else:
            by_experiment[rows] = ablations.ablated(block, by_experiment[rows], self._experts.get(block))
        return by_experiment.reshape(value.shape)
