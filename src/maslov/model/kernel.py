"""The one forward pass: `embed`, `advance`, `readout`."""

from dataclasses import dataclass, field, replace

import numpy as np

from maslov.backend import Array, Backend
from maslov.errors import InputError
from maslov.model.attention import Attention, KeyValueCache, Memory
from maslov.model.rope import angles, rotate
from maslov.model.spec import Spec
from maslov.model.taps import WRITE_SITES, Tap, apply
from maslov.model.weights import Block, Norm, Weights


@dataclass(frozen=True)
class State:
    """A pass that has run `step` sublayers. Advancing never changes it, so it can be resumed many times."""

    residual: Array  # [batch, positions, width]
    positions: np.ndarray  # [positions]
    step: int = 0  # 2 * layer before a layer's attention, one more before its MLP
    layer_input: Array | None = None  # between the two, what a parallel MLP will read
    memory: Memory = field(default_factory=Memory)


@dataclass(frozen=True, eq=False)
class Kernel:
    spec: Spec
    weights: Weights
    backend: Backend

    def cache(self, batch: int, capacity: int) -> KeyValueCache:
        return KeyValueCache(self.backend, self.spec, batch, capacity)

    def embed(
        self, tokens: np.ndarray, tap: Tap | None = None, cache: KeyValueCache | None = None, start: int = 0
    ) -> State:
        """`tokens` is [batch, positions]; pad on the right. A `cache` holds the `start` positions before."""
        positions = np.arange(start, start + tokens.shape[1])
        write = self.weights.embed[self.backend.put(tokens.astype(np.int64))]
        if self.weights.positions is not None:
            write += self.weights.positions[start : start + len(positions)]
        return State(apply(tap, "embed", 0, write), positions, memory=cache or Memory())

    def advance(self, state: State, stop: int | None = None, tap: Tap | None = None, last_only: bool = False) -> State:
        """Run the sublayers before `stop`. With `last_only`, the last layer works at the last position alone."""
        spec, blocks = self.spec, self.weights.blocks
        stop = len(blocks) if stop is None else stop
        residual, layer_input, positions = state.residual, state.layer_input, state.positions
        turn = tuple(map(self.backend.put, angles(spec.rope, positions))) if spec.rope else None
        for step in range(state.step, stop):
            layer, is_mlp = divmod(step, 2)
            kept = slice(-1 if last_only and layer == spec.layers - 1 else 0, None)
            if is_mlp:
                read = layer_input if spec.parallel else residual
                assert read is not None
                circuits = self._neurons(blocks[step], read[:, kept], layer, tap)
                layer_input = None
            else:
                circuits = self._heads(blocks[step], residual, layer, tap, state, turn, kept)
                layer_input = residual[:, kept] if spec.parallel else None
            residual, positions = residual[:, kept], positions[kept]
            write = blocks[step].out(circuits).reshape(residual.shape)
            residual = residual + apply(tap, WRITE_SITES[is_mlp], layer, write)
        return replace(state, residual=residual, positions=positions, step=stop, layer_input=layer_input)

    def readout(self, state: State) -> Array:
        """The logits: [batch, positions, vocabulary]."""
        final, _ = self.normalise(self.weights.norm, state.residual)
        return self.unembed(final).reshape(*state.residual.shape[:2], -1)

    def unembed(self, final: Array) -> Array:
        """[rows, width] to [rows, vocabulary]."""
        return final @ self.weights.unembed.T

    def normalise(self, norm: Norm, x: Array) -> tuple[Array, Array]:
        """[..., width] to [rows, width], and the factor [rows, 1] by which each row was scaled."""
        x = self.centre(x.reshape(-1, self.spec.width))
        scale = (self.backend.dots(x, x)[:, None] / self.spec.width + self.spec.norm_epsilon) ** -0.5
        x = x * scale
        x *= norm.gain
        if norm.bias is not None:
            x += norm.bias
        return x, scale

    def centre(self, x: Array) -> Array:
        """The part of the norm that is linear and comes before its scale."""
        return x - x.mean(axis=-1, keepdims=True) if self.spec.norm == "layer" else x

    def _heads(
        self,
        block: Block,
        residual: Array,
        layer: int,
        tap: Tap | None,
        state: State,
        turn: tuple[Array, ...] | None,
        kept: slice,
    ) -> Array:
        """Value outputs at the `kept` positions: [rows, heads * head_width]."""
        spec = self.spec
        batch, count, width = residual.shape
        x, _ = self.normalise(block.norm, residual)
        asking = x.reshape(batch, count, width)[:, kept].reshape(-1, width)
        queries = block.into.outputs(slice(spec.query_width))(asking)
        queries = queries.reshape(batch, -1, spec.heads, spec.head_width)
        pairs = block.into.outputs(slice(spec.query_width, None))(x)
        pairs = pairs.reshape(batch, count, 2, spec.key_heads, spec.head_width)
        keys, values = pairs[:, :, 0], pairs[:, :, 1]
        if turn:
            rotate(queries, turn[0][kept], turn[1][kept])
            rotate(keys, *turn)
        queries *= spec.score_scales[layer]
        attention = Attention(self.backend, layer, spec.windows[layer], tap)
        queries, keys, values = (part.swapaxes(1, 2) for part in (queries, keys, values))
        heads = state.memory.attend(attention, queries, keys, values, state.positions)
        return apply(tap, "heads", layer, heads).reshape(-1, spec.query_width)

    def _neurons(self, block: Block, residual: Array, layer: int, tap: Tap | None) -> Array:
        """Activations: [rows, neurons]."""
        x, _ = self.normalise(block.norm, residual)
        neurons = self.backend.activate(self.spec.activation, (block.gate or block.into)(x))
        if block.gate is not None:
            neurons *= block.into(x)
        neurons = neurons.reshape(*residual.shape[:2], -1)
        return apply(tap, "neurons", layer, neurons).reshape(-1, self.spec.neurons)


def require_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError("the model's logits are NaN or infinite; check its weights for NaN")
