"""Best paths through a frozen pass. A path is its links, from the input up; it ends at the last position."""

import heapq
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from maslov.algebra.tropical import tropical_product
from maslov.theory.tropical.frozen import EVERY, Frozen, FrozenAttention, FrozenMlp, Link

Links = tuple[Link, ...]


class Flows:
    """One backward pass. An edge's flow is the sum of all paths through it, and its weight the log of its
    share of the positive flow into its node."""

    def __init__(self, frozen: Frozen, direction: np.ndarray) -> None:
        self.frozen = frozen
        self.directions = [np.zeros_like(residual) for residual in frozen.residuals]
        self.directions[-1][-1] = direction
        self.biases: dict[int, np.ndarray] = {}  # by step, [positions]
        self._mlps: dict[int, np.ndarray] = {}
        for step, sublayer in reversed(list(enumerate(frozen.sublayers))):
            after = self.directions[step + 1]
            through = sublayer.back(after, EVERY)
            self.directions[step] += after
            self.directions[sublayer.reads] += through
            self.biases[step] = np.vecdot(after, sublayer.offsets())
            if isinstance(sublayer, FrozenMlp):
                self._mlps[step] = np.vecdot(through, frozen.residuals[sublayer.reads])
        self.from_tokens = np.vecdot(self.directions[0], frozen.residuals[0])  # [positions]

    def weights(self, step: int, targets: slice) -> tuple[np.ndarray, np.ndarray]:
        """Of the skips, [targets], and of the links: an MLP's [1, targets, 1], or [heads, targets, keys]."""
        sublayer, after = self.frozen.sublayers[step], self.directions[step + 1][targets]
        skips = np.vecdot(after, self.frozen.residuals[step][targets]).clip(min=0)
        if isinstance(sublayer, FrozenAttention):
            links = sublayer.flows(after, targets).clip(min=0)
        else:
            links = self._mlps[step][None, targets, None].clip(min=0)
        inflow = (skips + links.sum((0, 2)) + self.biases[step][targets].clip(min=0)).clip(min=1e-38)
        with np.errstate(divide="ignore"):
            return np.log(skips / inflow), np.log(links / inflow[:, None])


def max_plus_paths(flows: Flows, wanted: int) -> list[tuple[Links, float]]:
    """The heaviest paths and their weights. The max-plus product gives the best weight up to each node,
    which then guides an exact search back from the decision."""
    frozen = flows.frozen
    best = [np.zeros(frozen.last + 1)]
    for step, sublayer in enumerate(frozen.sublayers):
        skips, links = flows.weights(step, EVERY)
        before = best[sublayer.reads]
        through = before + links[0, :, 0] if step % 2 else tropical_product(links.max(0), before).values
        best.append(np.maximum(best[step] + skips, through))

    def in_order() -> Iterator[tuple[Links, float]]:
        order = count()  # of equals the latest goes first, so that one path is finished before another starts
        waiting: list[tuple[float, int, int, int, float, Links]] = [(0, 0, len(frozen.sublayers), frozen.last, 0, ())]
        while waiting:
            _, _, node, position, weight, path = heapq.heappop(waiting)
            if not node:
                yield path, weight
                continue
            step, reads = node - 1, frozen.sublayers[node - 1].reads
            (skip,), links = flows.weights(step, slice(position, position + 1))
            edges = [(step, position, float(skip), path)]
            totals = links[:, 0] + (0 if step % 2 else best[reads])
            for head, key in _largest(totals, wanted):
                link = _link(step, head, key, position)
                edges.append((reads, link.source, float(links[head, 0, key]), (link, *path)))
            for source_node, source, gain, longer in edges:
                if (promise := weight + gain + best[source_node][source]) > -np.inf:
                    heapq.heappush(waiting, (-promise, -next(order), source_node, source, weight + gain, longer))

    return list(islice(in_order(), wanted))


def beam_paths(frozen: Frozen, direction: np.ndarray, width: int) -> list[Links]:
    """Back from the decision, keeping the path endings that carry the most, with all their beginnings."""
    Ending = tuple[float, int, np.ndarray, Links]  # what it carries, and its position, direction and links
    waiting: list[list[Ending]] = [[] for _ in frozen.residuals]
    waiting[-1].append((0.0, frozen.last, direction, ()))
    for step, sublayer in reversed(list(enumerate(frozen.sublayers))):
        _, places, vectors, paths = zip(*sorted(waiting.pop(), key=lambda ending: -ending[0])[:width])
        positions, directions = np.array(places), np.array(vectors)
        waiting[step] += zip(np.vecdot(directions, frozen.residuals[step][positions]), places, vectors, paths)
        if isinstance(sublayer, FrozenMlp):
            through = sublayer.back(directions, positions)
            carried = np.vecdot(through, frozen.residuals[sublayer.reads][positions])
            longer = [(_link(step, 0, 0, place), *path) for place, path in zip(places, paths)]
            waiting[sublayer.reads] += zip(carried, places, through, longer)
            continue
        flows = np.where(sublayer.pattern[:, positions] > 0, sublayer.flows(directions, positions), -np.inf)
        for head, row, key in _largest(flows, width):
            link = _link(step, head, key, places[row])
            ending = (flows[head, row, key], key, frozen.back_along(vectors[row], link), (link, *paths[row]))
            waiting[step].append(ending)
    return [path for *_, path in sorted(waiting[0], key=lambda ending: -ending[0])[:width]]


def pointer_chain(frozen: Frozen) -> Links:
    """What hard attention would follow: down the layers, the heaviest single weight of any head.

    The first token is left out, or its sink would end every chain at once.
    """
    position, links = frozen.last, []
    for step, sublayer in reversed(list(enumerate(frozen.sublayers))):
        if isinstance(sublayer, FrozenAttention) and position > 1:
            ((head, key),) = _largest(sublayer.pattern[:, position, 1 : position + 1], 1)
            links.append(_link(step, head, key + 1, position))
            position = key + 1
    return tuple(reversed(links))


def _link(step: int, head: int, key: int, target: int) -> Link:
    return Link.of(step // 2, None, target, target) if step % 2 else Link.of(step // 2, head, key, target)


def _largest(values: np.ndarray, most: int) -> list[tuple[int, ...]]:
    """The indices of the largest values, leaving out -inf."""
    flat = values.ravel()
    top = np.argpartition(-flat, min(most, len(flat)) - 1)[:most]
    return list(zip(*(axis.tolist() for axis in np.unravel_index(top[flat[top] > -np.inf], values.shape))))
