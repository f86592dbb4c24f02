"""How much of a margin runs through each edge of a frozen pass, whose nodes and edges frozen_pass.py defines.

An edge's *flow* is the sum of all the paths through it. Its *weight* is the log of its share of the positive flow
into its node. So a weight is at most 0, and it is -inf where the flow is not positive.
"""

from dataclasses import dataclass

import numpy as np

from maslov.model.source import EMBED
from maslov.theory.tropical.frozen_pass import FrozenPass
from maslov.theory.tropical.frozen_sublayers import FrozenAttention

LEAST_INFLOW = 1e-38  # keeps 0 / 0 out of a node into which nothing flows


@dataclass(frozen=True, eq=False)
class EdgeWeights:
    """The weights of the edges into some nodes of one step."""

    skips: np.ndarray  # [targets]
    links: np.ndarray  # [heads, targets, keys]; an MLP has one link into each node, so [1, targets, 1]


class Flows:
    """One backward pass, from the `direction` at the last node, [width], which gives every edge's flow."""

    def __init__(self, frozen: FrozenPass, direction: np.ndarray) -> None:
        self.frozen = frozen
        self._directions = [np.zeros_like(residual) for residual in frozen.residuals]  # by step, [positions, width]
        self._directions[frozen.last_step][frozen.last_position] = direction
        self._bias_flows: dict[int, np.ndarray] = {}  # by step, [positions]
        self._mlp_flows: dict[int, np.ndarray] = {}  # the same

        for sublayer in reversed(frozen.sublayers):
            step = sublayer.step
            at_write = self._directions[step]
            at_input = sublayer.pull_back(at_write)
            self._directions[step - 1] += at_write  # along the skip
            self._directions[sublayer.input_step] += at_input

            self._bias_flows[step] = np.vecdot(at_write, sublayer.bias_writes())
            if not isinstance(sublayer, FrozenAttention):
                self._mlp_flows[step] = np.vecdot(at_input, frozen.residuals[sublayer.input_step])

    @property
    def from_tokens(self) -> np.ndarray:
        """The sum of all the paths that start at each position's embedding: [positions]."""
        return np.vecdot(self._directions[EMBED.step], self.frozen.residuals[EMBED.step])

    @property
    def from_biases(self) -> float:
        """The sum of all the paths that start at a sublayer's biases."""
        return sum(float(flows.sum()) for flows in self._bias_flows.values())

    def weights_into(self, step: int, targets: slice) -> EdgeWeights:
        """For the nodes of one step, at the positions `targets`. The heads' are too many to keep, and are made anew."""
        sublayer = self.frozen.sublayer_at(step)
        directions = self._directions[step][targets]  # [targets, width]

        skips = np.vecdot(directions, self.frozen.residuals[step - 1][targets]).clip(min=0)
        if isinstance(sublayer, FrozenAttention):
            links = sublayer.flows(directions, targets).clip(min=0)
        else:
            links = self._mlp_flows[step][None, targets, None].clip(min=0)
        biases = self._bias_flows[step][targets].clip(min=0)

        inflow = (skips + links.sum(axis=(0, 2)) + biases).clip(min=LEAST_INFLOW)  # [targets]
        with np.errstate(divide="ignore"):
            return EdgeWeights(skips=np.log(skips / inflow), links=np.log(links / inflow[:, None]))
