"""What an engine hands back: what each source did at the deciding positions.

A recording holds all that the readout needs, and nothing about how the model was run. It says that

    final = final_norm(embedding + the sum of the sublayers' writes)
    write = post_norm(out(activations))

with each norm's scale frozen at its real value. A user's tap may add to a write, and `tapped` then says what.
Any engine that can fill it in gets every measure. One that can fill in only the writes gets those that need no
heads or neurons.

In a mixture of experts, only the active neurons are recorded. So arrays over a decision's heads and neurons are indexed
by *places*, which `Recording.circuits_at` turns into the sources' numbers. Without a mixture the two are the same.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.model.expert_outputs import ExpertOutputs, units_at
from maslov.model.matrix import Linear
from maslov.model.norm import FrozenNorm
from maslov.model.source import EMBED, Source
from maslov.model.source_index import SourceIndex


@dataclass(frozen=True, eq=False)
class SplitRecord:
    """A block that is split into heads or neurons, at each decision."""

    source: Source
    activations: Array  # [decisions, heads * head_width] or [decisions, neurons]
    post_norm: FrozenNorm | None  # in the families that normalise each write
    write: Array  # [decisions, width]

    def through_post_norm(self, write: Array) -> Array:
        return write if self.post_norm is None else self.post_norm.apply(write)

    # The three below split the post-norm into a factor for each decision and a part that all decisions share, so that
    # work on the shared part is done once.

    @property
    def scaled_activations(self) -> Array:
        """The activations, times the post-norm's scale."""
        return self.activations if self.post_norm is None else self.activations * self.post_norm.scale

    def with_gain(self, writes: Array) -> Array:
        """What the out matrix made of scaled activations, as it reaches the residual: [..., width]."""
        return writes if self.post_norm is None else self.post_norm.norm.apply_unscaled(writes)

    def before_gain(self, directions: Array) -> Array:
        """The transpose of `with_gain`."""
        return directions if self.post_norm is None else self.post_norm.norm.pull_back_unscaled(directions)


@dataclass(frozen=True, eq=False)
class SublayerRecord(SplitRecord):
    """One attention block or plain MLP."""

    out: Linear  # from the activations to the residual

    def write_of(self, activations: Array) -> Array:
        """What it would write with other activations, if its post-norm did not react: [rows, width].

        There is one row for each decision or, where only one decision was recorded, any number.
        """
        return self.through_post_norm(self.out(activations))

    def pull_back(self, directions: Array) -> Array:
        """Directions in the residual, [rows, width], as directions among the scaled activations."""
        return self.out.matrix.pull_back(self.before_gain(directions))


@dataclass(frozen=True, eq=False)
class MixtureRecord(SplitRecord):
    """One mixture of experts. Its activations are the active neurons, each times its expert's weight."""

    chosen: Array  # [decisions, chosen], the experts whose neurons those are
    weights: Array  # [decisions, chosen], and one more column for a shared expert
    block: ExpertOutputs
    bias: Array | None = None  # [decisions, width], where experts have biases: their weighted sum

    def write_of(self, activations: Array) -> Array:
        """As for `SublayerRecord`, with the same experts chosen."""
        chosen = self.block.backend.xp.broadcast_to(self.chosen, (len(activations), self.chosen.shape[1]))
        write = self.block.write(activations, chosen)
        return self.through_post_norm(write if self.bias is None else write + self.bias)

    def pull_back(self, directions: Array, which: Array) -> Array:
        """For decision i, directions[which[i]] as a direction among its scaled activations."""
        return self.block.pull_back(self.before_gain(directions), which, self.chosen)


@dataclass(frozen=True, eq=False)
class Recording:
    backend: Backend
    sources: SourceIndex
    decisions: slice  # which of the batch's decisions these are
    embedding: Array  # [decisions, width]
    sublayers: list[SublayerRecord | MixtureRecord]  # the blocks that are split, in the order in which they ran
    final_norm: FrozenNorm
    final: Array  # [decisions, width], the residual after the final norm
    unsplit: dict[Source, Array] = field(default_factory=dict)  # the writes of the other blocks but `embed`
    # Under a tap, the part of a block's write that the tap itself added: [decisions, width]. See tapped_values.py.
    tapped: dict[Source, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.final)

    @property
    def writes(self) -> list[Array]:
        """For each block, `embed` first: [decisions, width]."""
        return [self.write(block) for block in self.sources.blocks]

    def write(self, block: Source) -> Array:
        """[decisions, width]."""
        if block == EMBED:
            return self.embedding
        return self.unsplit[block] if block in self.unsplit else self.sublayer(block).write

    def sublayer(self, block: Source) -> SublayerRecord | MixtureRecord:
        return self._by_source[block]

    @cached_property
    def _by_source(self) -> dict[Source, SublayerRecord | MixtureRecord]:
        return {sublayer.source: sublayer for sublayer in self.sublayers}

    @property
    def mixtures(self) -> list[MixtureRecord]:
        return [sublayer for sublayer in self.sublayers if isinstance(sublayer, MixtureRecord)]

    @cached_property
    def places(self) -> dict[Source, slice]:
        """For each sublayer, the run of places that its recorded heads or neurons have. The heads come first."""
        runs = {}
        start = 0
        for sublayer in sorted(self.sublayers, key=lambda sublayer: not sublayer.source.is_attention):
            if isinstance(sublayer, MixtureRecord):
                count = sublayer.activations.shape[1]
            else:
                count = self.sources.units_in(sublayer.source)
            runs[sublayer.source] = slice(start, start + count)
            start += count
        return runs

    @property
    def place_count(self) -> int:
        return max(run.stop for run in self.places.values())

    def circuits_at(self, places: np.ndarray) -> np.ndarray:
        """The numbers of the heads and neurons at each decision's own places. Both are [decisions, some]."""
        if not self.mixtures:
            return places
        numbers = np.empty_like(places)
        for sublayer in self.sublayers:
            run = self.places[sublayer.source]
            decisions, ranks = np.nonzero((places >= run.start) & (places < run.stop))
            units = places[decisions, ranks] - run.start
            if isinstance(sublayer, MixtureRecord):
                chosen = self.backend.get(sublayer.chosen)[decisions]
                units = units_at(sublayer.block.mixture, chosen, units[:, None])[:, 0]
            numbers[decisions, ranks] = self.sources.circuits_of(sublayer.source).start + units
        return numbers
