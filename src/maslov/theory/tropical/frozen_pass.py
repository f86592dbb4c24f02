"""One pass as a linear network: with patterns, norm scales and gates frozen, a margin is a sum over paths.

The network has a *node* for each step and position: the residual there, once the block of that step has written.
The nodes of step 0 are the embeddings. Three kinds of *edge* lead into every later node:

    the skip    from the node of the step before, along the residual stream
    the links   through one head from one key, or through the MLP
    the biases  of the sublayer, which come from no node

A *direction* at a node is the vector whose product with that residual gives its part of the margin.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.model.experts import MixtureBlock
from maslov.model.model import Model
from maslov.model.norm import FrozenNorm
from maslov.model.source import EMBED, Source
from maslov.model.taps import SCALE_SITES, SiteTap, block_at
from maslov.model.unembedding import require_finite
from maslov.theory.tropical.frozen_mixture import FrozenMixture
from maslov.theory.tropical.frozen_sublayers import FrozenAttention, FrozenMlp, NormedResidual
from maslov.theory.tropical.link import Link, Links

Frozen = FrozenAttention | FrozenMlp | FrozenMixture


@dataclass(frozen=True, eq=False)
class MarginReadout:
    """A margin as an affine function of the last node: direction . residual + bias."""

    direction: np.ndarray  # [width]
    bias: float  # what the final norm's bias adds


class FrozenPass:
    """The pass of a model over one prompt, `ids` [positions], frozen. All that it holds is on the host."""

    def __init__(self, model: Model, ids: np.ndarray) -> None:
        seen = _watch_pass(model, ids)
        self.residuals = seen.residuals  # for each step, [positions, width]
        self.last_step = model.sources.blocks[-1].step
        self.last_position = len(ids) - 1

        self._unembed = model.host_weights.unembed
        self._final = NormedResidual(model.host_weights.norm, self.residuals[self.last_step])
        self.logits = self._unembed.apply(self._final.normed[-1:])[0]  # [vocabulary], at the last position
        require_finite(self.logits)

        self.sublayers: list[Frozen] = []  # in the order in which they run
        for stage in model.sources.stages[1:]:
            input_step = stage[0].step - 1  # the blocks of a stage all read the residual from before it
            for source in stage:
                self.sublayers.append(_freeze(model, source, input_step, seen))
        self._by_step = {sublayer.step: sublayer for sublayer in self.sublayers}

    def sublayer_at(self, step: int) -> Frozen:
        """The sublayer that writes at this step."""
        return self._by_step[step]

    def margin_readout(self, token: int, rival: int) -> MarginReadout:
        """How the margin of `token` over `rival` is read from the last node."""
        difference = self._unembed.rows(token) - self._unembed.rows(rival)  # [width]
        direction = self._final.pull_back(difference, self.last_position)
        return MarginReadout(direction=direction, bias=float(difference @ self._final.bias))

    def pull_back_along(self, direction: np.ndarray, link: Link) -> np.ndarray:
        """A direction, [width], from the node that a link writes to the node that it reads."""
        return self.sublayer_at(link.block.step).pull_back_along(direction, link)

    def start_of(self, links: Links) -> int:
        """The position whose embedding a path carries."""
        return links[0].source if links else self.last_position

    def contribution(self, direction: np.ndarray, links: Links) -> float:
        """A path's exact part of the margin. `direction`, [width], is the one at the last node."""
        for link in reversed(links):
            direction = self.pull_back_along(direction, link)
        embedding = self.residuals[EMBED.step][self.start_of(links)]
        return float(direction @ embedding)


@dataclass(frozen=True, eq=False)
class _SeenValues:
    """What freezing needs from the real pass."""

    residuals: list[np.ndarray]  # for each step, [positions, width]
    patterns: dict[Source, np.ndarray]  # for each attention block, [heads, queries, keys]
    post_norm_scales: dict[Source, np.ndarray]  # for each block that has a post-norm, [positions, 1]
    experts: dict[Source, np.ndarray]  # for each mixture, the chosen ones: [positions, chosen]
    expert_weights: dict[Source, np.ndarray]  # for each mixture, [positions, active experts]


def _watch_pass(model: Model, ids: np.ndarray) -> _SeenValues:
    to_host = model.backend.get
    seen = _SeenValues(residuals=[], patterns={}, post_norm_scales={}, experts={}, expert_weights={})
    by_site = {"pattern": seen.patterns, "experts": seen.experts, "expert_weights": seen.expert_weights}
    by_site |= dict.fromkeys(SCALE_SITES, seen.post_norm_scales)

    def keep(site: str, layer: int, value: Array) -> None:
        by_site[site][block_at(site, layer)] = to_host(value[0])

    tap = SiteTap(tuple(by_site), keep)
    with model.backend.computing():
        state = model.kernel.embed(ids[None])
        seen.residuals.append(to_host(state.residual[0]))
        for source in model.sources.sublayers:
            state = model.kernel.advance(state, stop=source.step, tap=tap)
            seen.residuals.append(to_host(state.residual[0]))
    return seen


def _freeze(model: Model, source: Source, input_step: int, seen: _SeenValues) -> Frozen:
    block = model.host_weights.block(source)
    residual = seen.residuals[input_step]
    if isinstance(block, MixtureBlock):
        chosen = seen.experts[source]
        return FrozenMixture(model.spec, block, residual, input_step, chosen, seen.expert_weights[source])
    post_norm = None
    if block.post_norm is not None:
        post_norm = FrozenNorm(block.post_norm, seen.post_norm_scales[source])
    if source.is_attention:
        return FrozenAttention(model.spec, block, residual, input_step, post_norm, pattern=seen.patterns[source])
    return FrozenMlp(model.spec, block, residual, input_step, post_norm)
