"""The unedited pass, saved a stage at a time, so that an edited pass can branch from it.

A *stage* is one block or, where attention and MLP run side by side, the two of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from maslov.core.backend import Array
from maslov.interventions.shared_opening import SharedOpening
from maslov.model.attention import Memory
from maslov.model.kernel import Kernel
from maslov.model.recording import MixtureRecord, Recording
from maslov.model.source import EMBED, Source
from maslov.model.source_index import SourceIndex
from maslov.model.state import State
from maslov.model.taps import ACTIVATION_SITES, WRITE_SITES, SiteTap, activation_site, write_site


@dataclass(frozen=True, eq=False)
class SavedBlock:
    source: Source
    activations: Array | None  # as a tap sees them, [texts, positions, ...]; None for the embedding
    write: Array  # [texts, positions, width]
    chosen: Array | None = None  # [texts, positions, chosen], in a mixture of experts


@dataclass(frozen=True, eq=False)
class SavedStage:
    """After a walk with `last_only`, a stage of the last layer holds the last position alone."""

    blocks: list[SavedBlock]
    residual_before: Array  # [texts, positions, width]
    states: dict[int, State]  # by step, after each of its blocks

    @property
    def after(self) -> State:
        return self.states[self.blocks[-1].source.step]

    def holds(self, steps: np.ndarray | int) -> np.ndarray:
        """Whether each of these steps is in this stage."""
        return np.logical_and(self.blocks[0].source.step <= steps, steps <= self.after.step)


def walk(
    kernel: Kernel, sources: SourceIndex, tokens: np.ndarray, last_only: bool, watcher: Memory | None, start: int = 0
) -> Iterator[SavedStage]:
    """Run the plain pass on [texts, positions], each stage only when it is asked for.

    With `last_only`, the last layer keeps only the last position. A `watcher` sees this pass attend, and no branch.
    The stages hold only the positions from `start` on.
    """
    opening = SharedOpening.of(kernel, tokens[:, :start]) if start else None
    state = kernel.embed(tokens[:, start:], cache=opening, start=start)
    embedding = SavedBlock(EMBED, None, state.residual)
    yield SavedStage([embedding], kernel.backend.xp.zeros_like(state.residual), {EMBED.step: state})

    seen: dict[str, Array] = {}
    tap = SiteTap((*ACTIVATION_SITES, *WRITE_SITES, "experts"), lambda site, layer, value: seen.update({site: value}))
    for stage in sources.stages[1:]:
        residual_before = state.residual
        blocks = []
        states = {}
        for source in stage:
            watched = replace(state, memory=watcher or state.memory)
            state = replace(kernel.advance(watched, source.step, tap, last_only), memory=state.memory)
            chosen = seen.pop("experts", None)
            blocks.append(SavedBlock(source, seen[activation_site(source)], seen[write_site(source)], chosen))
            states[source.step] = state
        kept = len(state.positions)
        yield SavedStage(blocks, residual_before[:, -kept:], states)


def recorded_blocks(recording: Recording, stage: Sequence[Source]) -> list[SavedBlock]:
    """A stage of a recording, with each decision as a text of one position."""
    blocks = []
    for source in stage:
        activations = None
        chosen = None
        if source != EMBED:
            sublayer = recording.sublayer(source)
            activations = sublayer.activations[:, None]
            if isinstance(sublayer, MixtureRecord):
                chosen = sublayer.chosen[:, None]
            if source.is_attention:  # a recording keeps the heads side by side, and a tap expects them apart
                activations = activations.reshape(len(recording), 1, recording.sources.units_in(source), -1)
        blocks.append(SavedBlock(source, activations, recording.write(source)[:, None], chosen))
    return blocks
