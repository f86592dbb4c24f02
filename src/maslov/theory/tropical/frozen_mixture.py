"""A mixture of experts as an affine map, with its routing and its gates frozen at their values in one pass.

    write[position] = the sum, over the active experts, of  W_out (weight * f(W_gate x) * W_in norm(x[position]))

So a path passes through the experts that were chosen, and never through the choice. It is used as `FrozenMlp` is.
"""

from collections.abc import Iterator

import numpy as np

from maslov.core.backend import Backend
from maslov.core.lazy_rows import ALL
from maslov.model.experts import Expert, MixtureBlock
from maslov.model.matrix import Selection
from maslov.model.spec import Spec
from maslov.theory.tropical.frozen_sublayers import NormedResidual
from maslov.theory.tropical.link import Link


class FrozenMixture:
    """It reads `residual`, [positions, width], which is the residual as it stood after the step `input_step`.

    `chosen` and `weights` are what the taps `experts` and `expert_weights` saw, each [positions, some].
    """

    def __init__(
        self,
        spec: Spec,
        block: MixtureBlock,
        residual: np.ndarray,
        input_step: int,
        chosen: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self.source = block.source
        self.step = block.source.step  # at which it writes
        self.input_step = input_step
        self._activation = spec.activation
        self._block = block
        self._input = NormedResidual(block.norm, residual)
        self._chosen = chosen
        self._weights = weights

    def pull_back(self, directions: np.ndarray, positions: Selection = ALL) -> np.ndarray:
        """From the write to the residual that is read: [rows, width], with one row for each of the `positions`."""
        at_input = np.zeros_like(directions)
        for expert, rows, gates in self._active_experts(positions):
            before_gates = expert.out.pull_back(directions[rows]) * gates
            at_input[rows] += expert.into.pull_back(before_gates)
        return self._input.pull_back(at_input, positions)

    def pull_back_along(self, direction: np.ndarray, link: Link) -> np.ndarray:
        """One direction, [width], through the mixture at the link's position."""
        return self.pull_back(direction[None], np.array([link.target]))[0]

    def bias_writes(self) -> np.ndarray:
        """What the norm's bias alone writes, since no expert has one: [positions, width]."""
        writes = np.zeros_like(self._input.normed)
        if self._input.bias.any():
            for expert, rows, gates in self._active_experts(ALL):
                writes[rows] += expert.out.apply(gates * expert.into.apply(self._input.bias))
        return writes

    def _active_experts(self, positions: Selection) -> Iterator[tuple[Expert, np.ndarray, np.ndarray]]:
        """Each with the rows at which it works, among the `positions`, and its weighted gates: [rows, neurons]."""
        normed = self._input.normed[positions]
        chosen = self._chosen[positions]
        weights = self._weights[positions]

        def gates(expert: Expert, rows: np.ndarray, slots: np.ndarray | int) -> np.ndarray:
            return Backend().activate(self._activation, expert.gate.apply(normed[rows])) * weights[rows, slots, None]

        for number in np.unique(chosen).tolist():
            expert = self._block.expert(number)
            rows, slots = np.nonzero(chosen == number)
            yield expert, rows, gates(expert, rows, slots)
        if self._block.shared is not None:
            every_row = np.arange(len(normed))
            yield self._block.shared, every_row, gates(self._block.shared, every_row, -1)
