"""The edit that multiplies some heads' attention scores by beta. At infinity, that is hard attention."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.interventions.edit import Edit
from maslov.model.source import Source
from maslov.model.taps import SiteTap

SMALLEST_BETA = 1e-30  # beyond these two, float32 patterns no longer change
LARGEST_BETA = 1e30


def sharpen(backend: Backend, beta: float, heads: Iterable[Source]) -> Edit:
    heads_by_layer: dict[int, list[Source]] = defaultdict(list)
    for head in heads:
        heads_by_layer[head.layer].append(head)

    def sharpen_in_place(site: str, layer: int, scores: Array) -> None:
        for head in heads_by_layer[layer]:
            below_best = scores[:, head.unit]  # a view: [batch, queries, keys]
            below_best -= backend.xp.amax(below_best, -1)[..., None]
            if beta == math.inf:
                below_best[below_best < 0] = -math.inf  # tied keys share the weight
            else:
                with np.errstate(over="ignore"):
                    below_best *= float(np.clip(beta, SMALLEST_BETA, LARGEST_BETA))

    blocks = [in_layer[0].block for in_layer in heads_by_layer.values()]
    return Edit(blocks, SiteTap(["scores"], sharpen_in_place, layers=set(heads_by_layer)))
