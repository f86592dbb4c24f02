"""Attention at another inverse temperature, as a trial."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.model.kernel import Kernel, State
from maslov.model.spec import Spec
from maslov.model.taps import SiteTap

FLOAT32_RANGE = (1e-30, 1e30)  # of beta; beyond it the patterns no longer change


@dataclass(frozen=True)
class Sharpening:
    beta: float
    heads: Mapping[int, list[int]]  # by layer

    @classmethod
    def of_layers(cls, spec: Spec, beta: float, layers: Iterable[int]) -> "Sharpening":
        return cls(beta, {layer: list(range(spec.heads)) for layer in layers})

    @classmethod
    def hard(cls, spec: Spec, heads: np.ndarray) -> "Sharpening":
        """`heads` are numbered through the layers."""
        layers, units = np.divmod(heads, spec.heads)
        return cls(math.inf, {layer: units[layers == layer].tolist() for layer in np.unique(layers).tolist()})

    @property
    def first(self) -> int:
        return 2 * min(self.heads)

    def advance(self, kernel: Kernel, state: State) -> State:
        xp, heads = kernel.backend.xp, self.heads.get(state.step // 2)

        def sharpen(site: str, layer: int, scores: Array) -> None:
            for head in heads or ():
                below = scores[:, head]
                below -= xp.amax(below, -1)[..., None]
                if self.beta == math.inf:
                    below[below < 0] = -math.inf  # tied keys share the weight
                else:
                    with np.errstate(over="ignore"):
                        below *= float(np.clip(self.beta, *FLOAT32_RANGE))

        return kernel.advance(state, state.step + 1, SiteTap(("scores",), sharpen) if heads else None)
