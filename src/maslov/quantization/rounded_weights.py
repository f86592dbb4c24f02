"""The model under trial widths. Its own weights are never touched."""

from dataclasses import dataclass, replace

from maslov.interventions.rounding import rounded_block
from maslov.model.kernel import Kernel, State


@dataclass(frozen=True)
class Rounding:
    widths: tuple[int | None, ...]  # for each sublayer, its bits; None leaves it as it is

    @property
    def first(self) -> int:
        return next(step for step, bits in enumerate(self.widths) if bits)

    def advance(self, kernel: Kernel, state: State) -> State:
        blocks = list(kernel.weights.blocks)
        if bits := self.widths[state.step]:
            blocks[state.step] = rounded_block(kernel.backend, blocks[state.step], bits)
        return replace(kernel, weights=replace(kernel.weights, blocks=tuple(blocks))).advance(state, state.step + 1)
