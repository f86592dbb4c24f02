"""Ablations as data: in each experiment, some heads, neurons or blocks are replaced by zero or by a fill.

A head is replaced before the out matrix, and a neuron at its activation. A block is all its heads or neurons, so its
bias stays.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from maslov.core.backend import Array
from maslov.interventions.edit import Edit
from maslov.model.model import Model
from maslov.model.source import WHOLE_BLOCK, Source
from maslov.model.taps import ACTIVATION_SITES, SiteTap, block_at

ABLATED_SITES = ("embed", *ACTIVATION_SITES)

Fills = Mapping[Source, Array]  # by block, what takes the place of its activations: [positions or 1, activations]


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
        largest = max(len(sources) for sources in sets)
        numbers = np.empty((len(sets), largest), np.int64)
        for row, sources in zip(numbers, sets):
            row[:] = np.resize([model.sources.number(source) for source in sources], largest)
        return replace(cls.of_numbers(model, np.zeros(len(sets), np.int64), numbers), fills=fills)

    def __len__(self) -> int:
        return len(self.decisions)

    @property
    def first_steps(self) -> np.ndarray:
        return self.steps.min(1)

    @property
    def blocks(self) -> list[Source]:
        """Those that any experiment touches."""
        return [self.model.sources.blocks[step] for step in np.unique(self.steps).tolist()]

    def select(self, chosen: np.ndarray) -> "Ablations":
        return replace(self, decisions=self.decisions[chosen], steps=self.steps[chosen], units=self.units[chosen])

    def touching(self, block: Source) -> np.ndarray:
        """The experiments that ablate this block, or a part of it."""
        return np.flatnonzero((self.steps == block.step).any(1))

    def edit(self, chosen: np.ndarray) -> Edit:
        ablations = self.select(chosen)
        return Edit(ablations.blocks, SiteTap(ABLATED_SITES, ablations._tap))

    def _tap(self, site: str, layer: int, value: Array) -> Array | None:
        block = block_at(site, layer)
        touching = self.touching(block)
        if not len(touching):
            return None
        by_experiment = value.reshape(len(self), -1, *value.shape[2:])  # [experiments, positions, ...]
        rows = self.model.backend.put(touching)
        by_experiment[rows] = self.select(touching).ablated(block, by_experiment[rows])
        return by_experiment.reshape(value.shape)

    def ablated(self, block: Source, activations: Array) -> Array:
        """A copy of a block's activations, [experiments, positions, ...], with each experiment's sources replaced."""
        backend = self.model.backend
        unit_count = self.model.sources.units_in(block)
        positions = activations.shape[1]

        is_in_block = self.steps == block.step
        is_whole = self.units == WHOLE_BLOCK
        is_ablated = np.zeros((len(self), unit_count), bool)
        is_ablated[(is_in_block & is_whole).any(1)] = True
        experiments, places = np.nonzero(is_in_block & ~is_whole)
        is_ablated[experiments, self.units[experiments, places]] = True

        replacement: Array = 0.0
        if block in self.fills:
            fill = self.fills[block][-positions:]  # a pass that keeps fewer positions keeps the last
            replacement = fill.reshape(len(fill), unit_count, -1)
        by_unit = activations.reshape(len(self), positions, unit_count, -1)
        mask = backend.put(is_ablated)[:, None, :, None]
        return backend.xp.where(mask, replacement, by_unit).reshape(activations.shape)
