"""Patches as data for the runner: in each experiment, some sources of one pair take their stand-ins' activations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.interventions.edit import Edit
from maslov.model.source import Source
from maslov.model.source_index import mixture_of
from maslov.model.taps import SiteTap, block_at
from maslov.patching.batches import Batch
from maslov.patching.splits import ByBlock, Seen, SourceSplit


@dataclass(frozen=True, eq=False)
class Patch:
    """Sources that are patched together."""

    sources: np.ndarray  # [some], their numbers in the split; there is at least one
    before_end: int | None = None  # only the position this far before the last one; None for every position


@dataclass(frozen=True, eq=False)
class Patches:
    """Every patch on every pair of a batch. Experiment i is the patch i // texts, on the text i % texts."""

    split: SourceSplit
    batch: Batch
    replacements: ByBlock  # each [texts, positions from the batch's start, sources, size]
    patches: Sequence[Patch]

    @property
    def decisions(self) -> np.ndarray:
        return np.tile(np.arange(len(self.batch)), len(self.patches))

    @property
    def first_steps(self) -> np.ndarray:
        first_steps = [self.split.steps[patch.sources].min() for patch in self.patches]
        return np.repeat(first_steps, len(self.batch))

    def edit(self, chosen: np.ndarray) -> Edit:
        patch_numbers, texts = np.divmod(chosen, len(self.batch))
        patched = np.concatenate([self.patches[number].sources for number in np.unique(patch_numbers)])
        blocks = [
            self.split.model.sources.block_of_step(step) for step in np.unique(self.split.steps[patched]).tolist()
        ]

        sites = {self.split.site_of(block) for block in blocks}
        if "neurons" in sites and any(mixture_of(self.split.model.spec, block) for block in blocks):
            sites |= {"experts", "mlp"}
        tap = _PatchingTap(self, blocks, [self.patches[number] for number in patch_numbers], texts)
        return Edit(blocks, SiteTap(sites, tap), keeps_experts=True)


class _PatchingTap:
    """For one pass, whose row i is the patch patches[i] on the text texts[i]."""

    def __init__(self, of_batch: Patches, blocks: list[Source], patches: list[Patch], texts: np.ndarray) -> None:
        self._split = of_batch.split
        self._backend = of_batch.split.model.backend
        self._replacements = of_batch.replacements
        self._blocks = blocks
        self._patches = patches
        self._texts = texts
        self._columns = of_batch.batch.columns[texts]  # [rows]
        self._of_mixture = Seen()

    def __call__(self, site: str, layer: int, value: Array) -> Array | None:
        block = block_at(site, layer)
        if block not in self._blocks:
            return None
        if self._split.site_of(block) == "neurons" and mixture_of(self._split.model.spec, block):
            self._of_mixture.keep(site, layer, value)
            return self._with_neurons_patched(block, value) if site == "mlp" else None
        if site != self._split.site_of(block):
            return None
        by_source = value.reshape(*value.shape[:2], self._split.count_in(block), -1)
        return self._patched(block, by_source).reshape(value.shape)

    def _with_neurons_patched(self, block: Source, write: Array) -> Array:
        """A stand-in may hold experts that this pass did not choose. So what the change would write is added."""
        neurons = self._split.activations(self._of_mixture, block)
        change = self._patched(block, neurons) - neurons
        outputs = self._split.model.forward.expert_outputs(block)
        return write + outputs.write_spread(change.reshape(-1, self._split.count_in(block))).reshape(write.shape)

    def _patched(self, block: Source, activations: Array) -> Array:
        """A copy of [rows, positions, sources, size], with each row's patch made."""
        # Positions count from the batch's start, as in the stand-ins. The pass ends at the last one that any row needs.
        # It may begin after 0, or under the transformers engine, which reruns the shared opening too, before it.
        end = int(self._columns.max()) + 1
        positions = np.arange(end - activations.shape[1], end)
        rows, places, sources = np.nonzero(self._is_patched(block, positions))

        put = self._backend.put
        patched = self._backend.copy(activations)
        replacements = self._replacements[block][put(self._texts[rows]), put(positions[places]), put(sources)]
        patched[put(rows), put(places), put(sources)] = replacements
        return patched

    def _is_patched(self, block: Source, positions: np.ndarray) -> np.ndarray:
        """[rows, positions, the block's sources]."""
        numbers = self._split.numbers_in[block]
        is_source = np.zeros((len(self._patches), 1, numbers.stop - numbers.start), bool)
        is_position = np.tile(positions >= 0, (len(self._patches), 1))  # the opening has no stand-ins
        for row, patch in enumerate(self._patches):
            in_block = patch.sources[(patch.sources >= numbers.start) & (patch.sources < numbers.stop)]
            is_source[row, 0, in_block - numbers.start] = True
            if patch.before_end is not None:
                is_position[row] &= positions == self._columns[row] - patch.before_end
        return is_source & is_position[:, :, None]
