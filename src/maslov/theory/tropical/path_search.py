"""Three ways to pick paths through a frozen pass, whose nodes and edges frozen_pass.py defines.

    max_plus_paths   exact: the paths with the greatest sums of edge weights
    beam_paths       approximate: the paths with the greatest parts of the margin
    pointer_chain    the one path that hard attention would follow

Each works back from the decision. An *ending* is what it has so far: the part of a path from some node to the last.
"""

import heapq
import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maslov.algebra.tropical import tropical_product
from maslov.core.lazy_rows import ALL
from maslov.model.source import EMBED
from maslov.theory.tropical.flows import Flows
from maslov.theory.tropical.frozen_mixture import FrozenMixture
from maslov.theory.tropical.frozen_pass import FrozenPass
from maslov.theory.tropical.frozen_sublayers import FrozenAttention, FrozenMlp
from maslov.theory.tropical.link import Link, Links

FIRST_KEY = 1  # a pointer chain leaves out position 0, whose attention sink would end every chain at once


# The max-plus search.


class WeightedEnding(NamedTuple):
    """An ending that starts at the node (step, position). One that starts at the embedding is a whole path."""

    step: int
    position: int
    links: Links
    weight: float  # the sum over its edges


def max_plus_paths(flows: Flows, wanted: int) -> list[WeightedEnding]:
    """The `wanted` heaviest paths, the heaviest first. A path with an edge of weight -inf is never given.

    This is a best-first search. An ending's *promise* is its weight plus that of the best way to reach its node.
    The promise is exact, so whole paths leave the heap in the order of their weights.
    """
    frozen = flows.frozen
    best_weights = _best_weights_to_nodes(flows)
    arrivals = itertools.count(1)
    decision = WeightedEnding(step=frozen.last_step, position=frozen.last_position, links=(), weight=0)

    # The heap gives its least entry, so both keys are negated. Of equal promises the latest goes first, so that
    # one path is finished before another starts.
    heap = [(0.0, 0, decision)]
    found: list[WeightedEnding] = []
    while heap and len(found) < wanted:
        _, _, ending = heapq.heappop(heap)
        if ending.step == EMBED.step:
            found.append(ending)
            continue
        for longer in _one_edge_longer(flows, ending, best_weights, wanted):
            promise = longer.weight + best_weights[longer.step][longer.position]
            if promise > -np.inf:
                heapq.heappush(heap, (-promise, -next(arrivals), longer))
    return found


def _best_weights_to_nodes(flows: Flows) -> list[np.ndarray]:
    """For each step, [positions]: the greatest weight of any way from an embedding to that node."""
    frozen = flows.frozen
    best_weights = [np.zeros(frozen.last_position + 1)]
    for sublayer in frozen.sublayers:
        weights = flows.weights_into(sublayer.step, ALL)
        at_input = best_weights[sublayer.input_step]
        if isinstance(sublayer, FrozenAttention):
            by_best_head = weights.links.max(axis=0)  # [targets, keys]
            by_link = tropical_product(by_best_head, at_input).values
        else:
            by_link = at_input + weights.links[0, :, 0]
        by_skip = best_weights[sublayer.step - 1] + weights.skips
        best_weights.append(np.maximum(by_skip, by_link))
    return best_weights


def _one_edge_longer(
    flows: Flows, ending: WeightedEnding, best_weights: list[np.ndarray], wanted: int
) -> list[WeightedEnding]:
    """An ending, taken back along the skip, and along each link that may lie on one of the `wanted` paths."""
    sublayer = flows.frozen.sublayer_at(ending.step)
    layer = sublayer.source.layer
    position = ending.position
    weights = flows.weights_into(ending.step, slice(position, position + 1))

    def along(link: Link, link_weight: float) -> WeightedEnding:
        return WeightedEnding(
            step=sublayer.input_step,
            position=link.source,
            links=(link, *ending.links),
            weight=ending.weight + link_weight,
        )

    longer = [ending._replace(step=ending.step - 1, weight=ending.weight + weights.skips.item())]
    if isinstance(sublayer, FrozenMlp | FrozenMixture):
        link = Link.of(layer, head=None, source=position, target=position)
        longer.append(along(link, weights.links.item()))
        return longer

    link_weights = weights.links[:, 0]  # [heads, keys]
    for head, key in _largest(link_weights + best_weights[sublayer.input_step], wanted):
        link = Link.of(layer, head=head, source=key, target=position)
        longer.append(along(link, float(link_weights[head, key])))
    return longer


# The beam search.


@dataclass(eq=False, slots=True)
class _BeamEnding:
    position: int  # at which it starts
    links: Links
    direction: np.ndarray  # [width], the margin's direction, pulled back along its links
    flow: float  # the sum of all the paths that end in this way


def beam_paths(frozen: FrozenPass, direction: np.ndarray, width: int) -> list[Links]:
    """Up to `width` paths, the greatest part of the margin first. `direction` is the one at the last node.

    At each step it keeps the `width` endings that have the greatest flows.
    """
    waiting: dict[int, list[_BeamEnding]] = defaultdict(list)  # by the step at which they start
    waiting[frozen.last_step].append(_BeamEnding(position=frozen.last_position, links=(), direction=direction, flow=0))
    for sublayer in reversed(frozen.sublayers):
        beam = _Beam(_greatest_flows(waiting.pop(sublayer.step), width))
        before = sublayer.step - 1
        waiting[before] += beam.along_skip(frozen.residuals[before])
        if isinstance(sublayer, FrozenMlp | FrozenMixture):
            waiting[sublayer.input_step] += beam.through_mlp(sublayer, frozen.residuals[sublayer.input_step])
        else:
            waiting[sublayer.input_step] += beam.through_heads(sublayer, width)
    return [ending.links for ending in _greatest_flows(waiting[EMBED.step], width)]


def _greatest_flows(endings: list[_BeamEnding], most: int) -> list[_BeamEnding]:
    return sorted(endings, key=lambda ending: -ending.flow)[:most]


class _Beam:
    """The endings that are kept at one step, and the ways to make them one edge longer."""

    def __init__(self, endings: list[_BeamEnding]) -> None:
        self._endings = endings
        self._positions = np.array([ending.position for ending in endings])  # [endings]
        self._directions = np.array([ending.direction for ending in endings])  # [endings, width]

    def along_skip(self, residual: np.ndarray) -> list[_BeamEnding]:
        """`residual`, [positions, width], is that of the step before."""
        flows = np.vecdot(self._directions, residual[self._positions])  # [endings]
        return [
            _BeamEnding(position=ending.position, links=ending.links, direction=ending.direction, flow=flow)
            for ending, flow in zip(self._endings, flows)
        ]

    def through_mlp(self, mlp: FrozenMlp | FrozenMixture, residual: np.ndarray) -> list[_BeamEnding]:
        """`residual`, [positions, width], is the one that the MLP reads."""
        directions = mlp.pull_back(self._directions, self._positions)  # [endings, width]
        flows = np.vecdot(directions, residual[self._positions])  # [endings]
        longer = []
        for ending, direction, flow in zip(self._endings, directions, flows):
            position = ending.position
            link = Link.of(mlp.source.layer, head=None, source=position, target=position)
            longer.append(_BeamEnding(position=position, links=(link, *ending.links), direction=direction, flow=flow))
        return longer

    def through_heads(self, attention: FrozenAttention, most: int) -> list[_BeamEnding]:
        """Only the `most` greatest flows can stay in the beam, so only their directions are pulled back."""
        is_visible = attention.pattern[:, self._positions] > 0  # [heads, endings, keys]
        flows = np.where(is_visible, attention.flows(self._directions, self._positions), -np.inf)
        longer = []
        for head, row, key in _largest(flows, most):
            ending = self._endings[row]
            link = Link.of(attention.source.layer, head=head, source=key, target=ending.position)
            direction = attention.pull_back_along(ending.direction, link)
            flow = flows[head, row, key]
            longer.append(_BeamEnding(position=key, links=(link, *ending.links), direction=direction, flow=flow))
        return longer


# The pointer chain.


def pointer_chain(frozen: FrozenPass) -> Links:
    """What hard attention would follow: down the layers, the greatest single attention weight of any head."""
    position = frozen.last_position
    links_from_top = []
    for sublayer in reversed(frozen.sublayers):
        if isinstance(sublayer, FrozenAttention) and position > FIRST_KEY:
            candidates = sublayer.pattern[:, position, FIRST_KEY : position + 1]  # [heads, keys]
            head, column = _largest(candidates, 1)[0]
            key = FIRST_KEY + column
            links_from_top.append(Link.of(sublayer.source.layer, head=head, source=key, target=position))
            position = key
    return tuple(reversed(links_from_top))


def _largest(values: np.ndarray, most: int) -> list[tuple[int, ...]]:
    """The indices of the `most` largest values, in no special order. Values of -inf are left out."""
    flat = values.ravel()
    count = min(most, len(flat))
    chosen = np.argpartition(-flat, count - 1)[:count]
    chosen = chosen[flat[chosen] > -np.inf]
    indices = np.column_stack(np.unravel_index(chosen, values.shape))  # [chosen, axes]
    return [tuple(index) for index in indices.tolist()]
