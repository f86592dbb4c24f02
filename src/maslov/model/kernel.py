"""The one forward pass: `embed`, `advance`, `readout`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.core.errors import InputError
from maslov.model.attention import Attention, KeyValueCache, Memory
from maslov.model.rope import angles, rotate
from maslov.model.spec import Spec
from maslov.model.taps import SCALE_SITES, WRITE_SITES, Tap, apply, sites_of
from maslov.model.weights import Block, Norm, Weights


@dataclass(frozen=True)
class State:
    """A pass that has run `step` sublayers. Advancing never changes it, so it can be resumed many times."""

    residual: Array  # [batch, positions, width]
    positions: np.ndarray  # [positions]
    step: int = 0  # 2 * layer before a layer's attention, one more before its MLP
    layer_input: Array | None = None  # between the two, what a parallel MLP will read
    memory: Memory = field(default_factory=Memory)
    tokens: np.ndarray | None = None  # [batch, positions], while the residual depends on nothing else


@dataclass(frozen=True, eq=False)
class Kernel:
    spec: Spec
    weights: Weights
    backend: Backend

    def cache(self, batch: int, capacity: int) -> KeyValueCache:
        return KeyValueCache(self.backend, self.spec, batch, capacity)

    def for_length(self, length: int) -> "Kernel":
        """One that treats every pass as part of a text this long, which matters only to longrope."""
        rope = self.spec.rope
        return (
            replace(self, spec=replace(self.spec, rope=rope.for_length(length))) if rope and rope.long_after else self
        )

    def embed(
        self, tokens: np.ndarray, tap: Tap | None = None, cache: KeyValueCache | None = None, start: int = 0
    ) -> State:
        """`tokens` is [batch, positions]; pad on the right. A `cache` holds the `start` positions before."""
        positions = np.arange(start, start + tokens.shape[1])
        write = self.weights.embed[self.backend.put(tokens.astype(np.int64))]
        if self.spec.embed_scale != 1:
            write *= self.spec.embed_scale
        if self.weights.positions is not None:
            write += self.weights.positions[start : start + len(positions)]
        plain = self.weights.positions is None and "embed" not in sites_of(tap)
        residual = apply(tap, "embed", 0, write)
        return State(residual, positions, memory=cache or Memory(), tokens=tokens if plain else None)

    def advance(self, state: State, stop: int | None = None, tap: Tap | None = None, last_only: bool = False) -> State:
        """Run the sublayers before `stop`. With `last_only`, the last layer works at the last position alone."""
        spec, blocks = self.spec, self.weights.blocks
        stop = len(blocks) if stop is None else stop
        residual, layer_input, positions = state.residual, state.layer_input, state.positions
        length = state.memory.length or int(positions.max()) + 1
        turns = {
            rope: tuple(map(self.backend.put, angles(rope.for_length(length), positions))) if rope else None
            for rope in {spec.rope_of(step // 2) for step in range(state.step, stop) if step % 2 == 0}
        }
        for step in range(state.step, stop):
            block, (layer, is_mlp) = blocks[step], divmod(step, 2)
            kept = slice(-1 if last_only and layer == spec.layers - 1 else 0, None)
            source = layer_input if is_mlp and spec.parallel else residual
            tokens = state.tokens if source is state.residual and state.step == 0 else None
            if is_mlp:
                neurons = self._by_token(partial(self._neurons, block), source, tokens, kept)
                circuits = apply(tap, "neurons", layer, neurons)
            else:
                attention = Attention(self.backend, layer, spec.windows[layer], tap, spec.score_cap)
                parts = self._attention_inputs(block, layer, source, tokens, kept, turns[spec.rope_of(layer)])
                circuits = apply(tap, "heads", layer, state.memory.attend(attention, *parts, state.positions))
            layer_input = residual if spec.parallel and not is_mlp else None
            residual, positions = residual[:, kept], positions[kept]
            residual = residual + apply(tap, WRITE_SITES[is_mlp], layer, self.write(step, circuits, tap))
        return State(residual, positions, stop, layer_input, state.memory)

    def write(self, step: int, circuits: Array, tap: Tap | None = None) -> Array:
        """A sublayer's heads or neurons, [batch, positions, ...], to its write: [batch, positions, width]."""
        block = self.weights.blocks[step]
        write = block.out(circuits.reshape(-1, block.out.weight.shape[1])).reshape(*circuits.shape[:2], -1)
        if block.post_norm is not None:
            write *= apply(tap, SCALE_SITES[step % 2], step // 2, self._scale(write))
        return block.post_gain(write)

    def readout(self, state: State) -> Array:
        """The logits, before any soft-cap: [batch, positions, vocabulary]."""
        final, _ = self.normalise(self.weights.norm, state.residual)
        return self.unembed(final).reshape(*state.residual.shape[:2], -1)

    def unembed(self, final: Array) -> Array:
        """[rows, width] to [rows, vocabulary]."""
        return final @ self.weights.unembed.T

    def capped(self, logits: Array) -> Array:
        """What the softmax sees. On the device or on the host."""
        cap, xp = self.spec.logit_cap, np if isinstance(logits, np.ndarray) else self.backend.xp
        return logits if cap is None else cap * xp.tanh(logits / cap)

    def _scale(self, x: Array) -> Array:
        return (self.backend.dots(x, x)[..., None] / x.shape[-1] + self.spec.norm_epsilon) ** -0.5

    def normalise(self, norm: Norm | None, x: Array) -> tuple[Array, Array]:
        """[..., width] to [rows, width], and the factor [rows, 1] by which each row was scaled."""
        if norm is None:
            x = x.reshape(-1, self.spec.width)
            return x, self.backend.xp.ones_like(x[:, :1])
        x = self.centre(x.reshape(-1, len(norm.gain)))
        scale = self._scale(x)
        x = x * scale
        x *= norm.gain
        if norm.bias is not None:
            x += norm.bias
        return x, scale

    def centre(self, x: Array) -> Array:
        """The part of the norm that is linear and comes before its scale."""
        return x - x.mean(axis=-1, keepdims=True) if self.spec.norm == "layer" else x

    def _by_token(self, compute: Callable[[Array], Array], x: Array, tokens: np.ndarray | None, kept: slice) -> Array:
        """`compute` on each kept position of `x`. Where the token alone decides it, once for each token."""
        x = x[:, kept]
        rows = x.reshape(-1, self.spec.width)
        if tokens is None:
            return compute(rows).reshape(*x.shape[:2], -1)
        _, first, which = np.unique(tokens[:, kept], return_index=True, return_inverse=True)
        return compute(rows[self.backend.put(first)])[self.backend.put(which)]

    def _attention_inputs(
        self, block: Block, layer: int, x: Array, tokens: np.ndarray | None, kept: slice, turn: tuple[Array, ...] | None
    ) -> tuple[Array, Array, Array]:
        """Queries at the `kept` positions, and all keys and values: each [batch, its heads, positions, head_width]."""
        spec, (batch, count, _) = self.spec, x.shape

        def project(outputs: slice, at: slice) -> Array:
            linear = block.into.outputs(outputs)
            return self._by_token(lambda rows: linear(self.normalise(block.norm, rows)[0]), x, tokens, at)

        if kept.start:
            queries, pairs = project(slice(spec.query_width), kept), project(slice(spec.query_width, None), slice(None))
        else:
            fused = project(slice(None), kept)
            queries, pairs = fused[..., : spec.query_width], fused[..., spec.query_width :]
        pairs = pairs.reshape(batch, count, 2, spec.key_heads, spec.head_width)
        keys, values = pairs[:, :, 0], pairs[:, :, 1]
        if spec.query_norm:
            queries = self.normalise(block.query_norm, queries)[0]
            keys = self.normalise(block.key_norm, keys)[0].reshape(values.shape)
        queries = queries.reshape(batch, -1, spec.heads, spec.head_width) * spec.score_scales[layer]
        if turn:
            rotate(queries, turn[0][kept], turn[1][kept])
            rotate(keys, *turn)
        return queries.swapaxes(1, 2), keys.swapaxes(1, 2), values.swapaxes(1, 2)

    def _neurons(self, block: Block, x: Array) -> Array:
        """[rows, width] to [rows, neurons]."""
        x, _ = self.normalise(block.norm, x)
        neurons = self.backend.activate(self.spec.activation, (block.gate or block.into)(x))
        if block.gate is not None:
            neurons *= block.into(x)
        return neurons


def require_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError("the model's logits are NaN or infinite; check its weights for NaN")
