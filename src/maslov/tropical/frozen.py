"""One pass as a linear network: with patterns, norm scales and gates frozen, a margin is a sum over paths.

Node (s, p) is the residual at position p before sublayer s. A *direction* at a node is the vector whose
product with that residual gives its part of the margin. All of it is on the host.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from maslov.backend import Array, Backend
from maslov.model.kernel import Kernel, require_finite
from maslov.model.model import Model
from maslov.model.taps import SiteTap
from maslov.model.weights import Block, Norm, Weights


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


class FrozenNorm:
    def __init__(self, kernel: Kernel, norm: Norm, x: np.ndarray) -> None:
        self._centre, self._gain = kernel.centre, norm.gain
        self.output, self._scale = kernel.normalise(norm, x)
        self.bias = np.zeros_like(norm.gain) if norm.bias is None else norm.bias

    def back(self, directions: np.ndarray, positions: Array) -> np.ndarray:
        return self._centre(directions * self._gain) * self._scale[positions]


class FrozenMlp:
    def __init__(self, kernel: Kernel, block: Block, x: np.ndarray, reads: int) -> None:
        self.block, self.reads, self.norm = block, reads, FrozenNorm(kernel, block.norm, x)
        before = (block.gate or block.into)(self.norm.output)
        self.gates = kernel.backend.activate(kernel.spec.activation, before.copy())  # [positions, neurons]
        if block.gate is None:
            np.divide(self.gates, before, out=self.gates, where=before != 0)

    def back(self, directions: np.ndarray, positions: Array) -> np.ndarray:
        """From the write to the residual that is read, each [rows, width]."""
        neurons = (directions @ self.block.out.weight) * self.gates[positions]
        return self.norm.back(neurons @ self.block.into.weight, positions)

    def offsets(self) -> np.ndarray:
        """What the biases alone write: [positions, width]."""
        return self.block.out(self.gates * self.block.into(self.norm.bias[None]))


class FrozenAttention:
    def __init__(self, kernel: Kernel, block: Block, x: np.ndarray, reads: int, pattern: np.ndarray) -> None:
        spec = self.spec = kernel.spec
        self.block, self.reads, self.norm = block, reads, FrozenNorm(kernel, block.norm, x)
        self.pattern = pattern  # [heads, queries, keys]
        self._group = spec.heads // spec.key_heads
        self._into = block.into.outputs(slice(spec.query_width + spec.key_width, None))
        values = (self.norm.output - self.norm.bias) @ self._into.weight.T
        self._values = values.reshape(len(x), spec.key_heads, 1, -1).transpose(1, 2, 3, 0)

    def _by_head(self, directions: np.ndarray) -> np.ndarray:
        """[heads, rows, head_width]."""
        return (directions @ self.block.out.weight).reshape(len(directions), self.spec.heads, -1).swapaxes(0, 1)

    def flows(self, directions: np.ndarray, queries: Array) -> np.ndarray:
        """What each head brings from each key along `directions` at `queries`: [heads, rows, keys]."""
        pulled = self._by_head(directions).reshape(self.spec.key_heads, self._group, len(directions), -1)
        return (pulled @ self._values).reshape(self.spec.heads, len(directions), -1) * self.pattern[:, queries]

    def back(self, directions: np.ndarray, positions: slice) -> np.ndarray:
        """Through every head, from all queries to all keys."""
        pulled = self.pattern.swapaxes(1, 2) @ self._by_head(directions)
        pulled = pulled.reshape(self.spec.key_heads, self._group, len(directions), -1).sum(1)
        return self.norm.back(pulled.swapaxes(0, 1).reshape(len(directions), -1) @ self._into.weight, positions)

    def back_along(self, direction: np.ndarray, head: int, source: int, target: int) -> np.ndarray:
        width = self.spec.head_width
        pulled = direction @ self.block.out.weight[:, head * width :][:, :width] * self.pattern[head, target, source]
        return self.norm.back(pulled @ self._into.weight[head // self._group * width :][:width], source)

    def offsets(self) -> np.ndarray:
        values = self._into(self.norm.bias[None]).reshape(self.spec.key_heads, -1).repeat(self._group, 0)
        return self.block.out(values.reshape(1, -1)).repeat(self.pattern.shape[1], 0)


class Frozen:
    def __init__(self, model: Model, ids: np.ndarray) -> None:
        spec, get, patterns = model.spec, model.backend.get, []
        tap = SiteTap(("pattern",), lambda site, layer, value: patterns.append(get(value[0])))
        with model.backend.computing():
            states = [model.kernel.embed(ids[None])]
            for step in range(2 * spec.layers):
                states.append(model.kernel.advance(states[-1], step + 1, tap))
            self.residuals = [get(state.residual[0]) for state in states]  # for each step, [positions, width]
        kernel = Kernel(spec, Weights.of(spec, model.arrays), Backend())
        self.last, self._rows = len(ids) - 1, kernel.weights.unembed
        self.final = FrozenNorm(kernel, kernel.weights.norm, self.residuals[-1])
        self.logits = kernel.unembed(self.final.output[-1:])[0]
        require_finite(self.logits)
        self.sublayers: list[FrozenAttention | FrozenMlp] = []
        for step, block in enumerate(kernel.weights.blocks):
            reads = step - 1 if step % 2 and spec.parallel else step
            parts = (kernel, block, self.residuals[reads], reads)
            self.sublayers.append(FrozenMlp(*parts) if step % 2 else FrozenAttention(*parts, patterns[step // 2]))

    def towards(self, token: int, rival: int) -> tuple[np.ndarray, float]:
        """The direction at the last node, and the final norm's bias's part of the margin."""
        between = self._rows[token] - self._rows[rival]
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
