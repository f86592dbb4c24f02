"""One pass as a linear network: with patterns, norm scales and gates frozen, a margin is a sum over paths.

Node (s, p) is the residual at position p before sublayer s. A *direction* at a node is the vector whose
product with that residual gives its part of the margin. All of it is on the host.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.model.model import Model
from maslov.model.norm import FrozenNorm, Norm
from maslov.model.spec import Spec
from maslov.model.taps import SCALE_SITES, SiteTap
from maslov.model.unembedding import require_finite
from maslov.model.weights import Block

EVERY = slice(None)


@dataclass(frozen=True)
class Link:
    """A head's move from one position to another, or an MLP at one. Between links a path rides the residual."""

    name: str
    layer: int
    head: int | None
    source: int  # a place in `ids`
    target: int

    @classmethod
    def of(cls, layer: int, head: int | None, source: int, target: int) -> "Link":
        return cls(f"L{layer}.{'mlp' if head is None else f'H{head}'}", layer, head, source, target)

    @property
    def step(self) -> int:
        return 2 * self.layer + (self.head is None)


class FrozenInput:
    def __init__(self, norm: Norm | None, x: np.ndarray) -> None:
        self.output: np.ndarray
        self._frozen: FrozenNorm | None
        self.output, self._frozen = (x, None) if norm is None else norm.normalise_and_freeze(x)
        self.bias = np.zeros_like(x[0]) if norm is None or norm.bias is None else norm.bias

    def back(self, directions: np.ndarray, positions: Array) -> np.ndarray:
        return directions if self._frozen is None else self._frozen.at(positions).pull_back(directions)


class FrozenSublayer:
    def __init__(self, spec: Spec, block: Block, x: np.ndarray, reads: int, scales: np.ndarray | None) -> None:
        """It reads `x`, the residual at node `reads`. `scales`, [positions, 1], are its post-norm's."""
        self.spec, self.block, self.reads, self.norm = spec, block, reads, FrozenInput(block.norm, x)
        self._scales = np.ones_like(x[:, :1]) if scales is None else scales

    def post_norm(self, vectors: np.ndarray, positions: Array) -> np.ndarray:
        """It is diagonal, so the same forwards and backwards."""
        gained = vectors if self.block.post_norm is None else self.block.post_norm.apply_unscaled(vectors)
        return gained * self._scales[positions]


class FrozenMlp(FrozenSublayer):
    @cached_property
    def gates(self) -> np.ndarray:
        """[positions, neurons]."""
        before = (self.block.gate or self.block.into)(self.norm.output)
        gates = Backend().activate(self.spec.activation, before.copy())
        return gates if self.block.gate else np.divide(gates, before, out=gates, where=before != 0)

    def back(self, directions: np.ndarray, positions: Array) -> np.ndarray:
        """From the write to the residual that is read, each [rows, width]."""
        neurons = self.block.out.matrix.pull_back(self.post_norm(directions, positions)) * self.gates[positions]
        return self.norm.back(self.block.into.matrix.pull_back(neurons), positions)

    def offsets(self) -> np.ndarray:
        """What the biases alone write: [positions, width]."""
        return self.post_norm(self.block.out(self.gates * self.block.into(self.norm.bias[None])), EVERY)


class FrozenAttention(FrozenSublayer):
    def __init__(self, pattern: np.ndarray, *sublayer: Any) -> None:
        super().__init__(*sublayer)
        spec, self.pattern = self.spec, pattern  # [heads, queries, keys]
        self._group = spec.heads // spec.key_heads
        self._into = self.block.into.outputs(slice(spec.query_width + spec.key_width, None))
        values = self._into.matrix.apply(self.norm.output - self.norm.bias)
        self._values = values.reshape(len(values), spec.key_heads, 1, -1).transpose(1, 2, 3, 0)

    def _by_head(self, directions: np.ndarray, queries: Array) -> np.ndarray:
        """[heads, rows, head_width]."""
        pulled = self.block.out.matrix.pull_back(self.post_norm(directions, queries))
        return pulled.reshape(len(directions), self.spec.heads, -1).swapaxes(0, 1)

    def flows(self, directions: np.ndarray, queries: Array) -> np.ndarray:
        """What each head brings from each key along `directions` at `queries`: [heads, rows, keys]."""
        pulled = self._by_head(directions, queries).reshape(self.spec.key_heads, self._group, len(directions), -1)
        return (pulled @ self._values).reshape(self.spec.heads, len(directions), -1) * self.pattern[:, queries]

    def back(self, directions: np.ndarray, positions: slice) -> np.ndarray:
        """Through every head, from all queries to all keys."""
        pulled = self.pattern.swapaxes(1, 2) @ self._by_head(directions, positions)
        pulled = pulled.reshape(self.spec.key_heads, self._group, len(directions), -1).sum(1)
        return self.norm.back(
            self._into.matrix.pull_back(pulled.swapaxes(0, 1).reshape(len(directions), -1)), positions
        )

    def back_along(self, direction: np.ndarray, head: int, source: int, target: int) -> np.ndarray:
        width = self.spec.head_width
        pulled = self.block.out.matrix.pull_back(
            self.post_norm(direction, target), slice(head * width, (head + 1) * width)
        )
        pulled *= self.pattern[head, target, source]
        return self.norm.back(
            self._into.matrix.outputs(slice(head // self._group * width, (head // self._group + 1) * width)).pull_back(
                pulled
            ),
            source,
        )

    def offsets(self) -> np.ndarray:
        values = self._into(self.norm.bias[None]).reshape(self.spec.key_heads, -1).repeat(self._group, 0)
        return self.post_norm(self.block.out(values.reshape(1, -1)), EVERY)


class Frozen:
    def __init__(self, model: Model, ids: np.ndarray) -> None:
        spec, get = model.spec, model.backend.get
        seen: dict[tuple[str, int], np.ndarray] = {}
        tap = SiteTap(("pattern", *SCALE_SITES), lambda site, layer, value: seen.update({(site, layer): get(value[0])}))
        with model.backend.computing():
            states = [model.kernel.embed(ids[None])]
            for step in range(2 * spec.layers):
                states.append(model.kernel.advance(states[-1], step + 1, tap))
            self.residuals = [get(state.residual[0]) for state in states]  # for each step, [positions, width]
        weights = model.host_weights
        self.last, self._rows = len(ids) - 1, weights.unembed
        self.final = FrozenInput(weights.norm, self.residuals[-1])
        self.logits = weights.unembed.apply(self.final.output[-1:])[0]
        require_finite(self.logits)
        self.sublayers: list[FrozenAttention | FrozenMlp] = []
        for step, block in enumerate(weights.blocks):
            reads = step - 1 if step % 2 and spec.parallel else step
            parts = (spec, block, self.residuals[reads], reads, seen.get((SCALE_SITES[step % 2], step // 2)))
            self.sublayers.append(
                FrozenMlp(*parts) if step % 2 else FrozenAttention(seen["pattern", step // 2], *parts)
            )

    def towards(self, token: int, rival: int) -> tuple[np.ndarray, float]:
        """The direction at the last node, and the final norm's bias's part of the margin."""
        between = self._rows.rows(token) - self._rows.rows(rival)
        return self.final.back(between, self.last), float(between @ self.final.bias)

    def back_along(self, direction: np.ndarray, link: Link) -> np.ndarray:
        sublayer = self.sublayers[link.step]
        if isinstance(sublayer, FrozenMlp):
            return sublayer.back(direction, link.target)
        return sublayer.back_along(direction, link.head or 0, link.source, link.target)

    def contribution(self, direction: np.ndarray, start: int, links: Iterable[Link]) -> float:
        """A path's exact part of the margin."""
        for link in reversed(list(links)):
            direction = self.back_along(direction, link)
        return float(direction @ self.residuals[0][start])
