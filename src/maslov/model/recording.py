"""What an engine hands back: what each source did at the deciding positions.

A recording holds all that the readout needs, and nothing about how the model was run. It says that

    final = final_norm(embedding + the sum of the sublayers' writes)
    write = post_norm(out(activations))

with each norm's scale frozen at its real value. Any engine that can fill it in gets every measure.
"""

from dataclasses import dataclass

from maslov.core.backend import Array, Backend
from maslov.model.matrix import Linear
from maslov.model.norm import FrozenNorm
from maslov.model.source import EMBED, Source, SourceIndex


@dataclass(frozen=True, eq=False)
class SublayerRecord:
    """One attention block or MLP, at each decision."""

    source: Source
    activations: Array  # [decisions, heads * head_width] or [decisions, neurons]
    out: Linear  # from the activations to the residual
    post_norm: FrozenNorm | None  # in the families that normalise each write
    write: Array  # [decisions, width]

    def write_of(self, activations: Array) -> Array:
        """What it would write with other activations, if its post-norm did not react: [rows, width].

        There is one row for each decision or, where only one decision was recorded, any number.
        """
        write = self.out(activations)
        return write if self.post_norm is None else self.post_norm.apply(write)

    # The three below split that map into a factor for each decision and a part that all decisions share, so that
    # work on the shared part is done once.

    @property
    def scaled_activations(self) -> Array:
        """The activations, times the post-norm's scale."""
        return self.activations if self.post_norm is None else self.activations * self.post_norm.scale

    def with_gain(self, writes: Array) -> Array:
        """What the out matrix made of scaled activations, as it reaches the residual: [..., width]."""
        return writes if self.post_norm is None else self.post_norm.norm.apply_unscaled(writes)

    def pull_back(self, directions: Array) -> Array:
        """Directions in the residual, [rows, width], as directions among the scaled activations."""
        if self.post_norm is not None:
            directions = self.post_norm.norm.pull_back_unscaled(directions)
        return self.out.matrix.pull_back(directions)


@dataclass(frozen=True, eq=False)
class Recording:
    backend: Backend
    sources: SourceIndex
    decisions: slice  # which of the batch's decisions these are
    embedding: Array  # [decisions, width]
    sublayers: list[SublayerRecord]  # every block but `embed`, in the order in which they ran
    final_norm: FrozenNorm
    final: Array  # [decisions, width], the residual after the final norm

    def __len__(self) -> int:
        return len(self.final)

    @property
    def writes(self) -> list[Array]:
        """For each block, `embed` first: [decisions, width]."""
        return [self.embedding, *(sublayer.write for sublayer in self.sublayers)]

    def write(self, block: Source) -> Array:
        """[decisions, width]."""
        return self.embedding if block == EMBED else self.sublayer(block).write

    def sublayer(self, block: Source) -> SublayerRecord:
        return self.sublayers[block.step - 1]  # step 0 is the embedding
