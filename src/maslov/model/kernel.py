"""The one forward pass.

    embed:    x = E[token] + P[position]
    advance:  for each layer,
                  x = x + W_out heads(norm(x))
                  x = x + W_out neurons(norm(x))
    readout:  logits = U norm(x)

In a mixture of experts, the neurons are those of the experts that a router chooses. See experts.py.

Recording and every intervention are taps on this pass. Its two savings are explained in state.py.
"""

from dataclasses import dataclass, replace

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.core.errors import InputError
from maslov.model.attention import Attention, KeyValueCache, Memory
from maslov.model.experts import MixtureBlock
from maslov.model.matrix import Linear
from maslov.model.rope import Rotations
from maslov.model.source import Source
from maslov.model.spec import Spec
from maslov.model.state import ALL_POSITIONS, LAST_POSITION, BlockInput, State
from maslov.model.taps import Tap, activation_site, apply_tap, scale_site, watches, write_site
from maslov.model.unembedding import soft_cap
from maslov.model.weights import Block, Weights


@dataclass(frozen=True, eq=False)
class Kernel:
    """maslov's own engine, on NumPy or PyTorch. It sees only the `Spec`, never a family's name."""

    spec: Spec
    weights: Weights
    backend: Backend

    def embed(self, tokens: np.ndarray, tap: Tap | None = None, cache: Memory | None = None, start: int = 0) -> State:
        """Begin a pass over [batch, positions], padded on the right. A `cache` holds the `start` positions before."""
        end = start + tokens.shape[1]
        write = self.weights.embed.rows(self.backend.put(tokens.astype(np.int64)))  # [batch, positions, width]
        if self.spec.embed_scale != 1:
            write *= self.spec.embed_scale
        if self.weights.positions is not None:
            write += self.weights.positions.rows(slice(start, end))

        depends_on_token_alone = self.weights.positions is None and not watches(tap, "embed", 0)
        return State(
            residual=apply_tap(tap, "embed", 0, write),
            positions=np.arange(start, end),
            memory=cache or Memory(),
            tokens=tokens if depends_on_token_alone else None,
        )

    def advance(self, state: State, stop: int | None = None, tap: Tap | None = None, last_only: bool = False) -> State:
        """Run the blocks that are left, or those up to and including the step `stop`.

        With `last_only`, the last layer works at the last position alone.
        """
        rotations = Rotations(self.backend, self.spec, state.positions, state.text_length)
        for block in self.weights.blocks[state.step : stop]:
            source = block.source
            in_last_layer = source.layer == self.spec.layers - 1
            kept = LAST_POSITION if last_only and in_last_layer else ALL_POSITIONS

            chosen = None
            if isinstance(block, MixtureBlock):
                activations, chosen = self._experts(block, self._mlp_input(source, state, kept, tap), tap)
            elif source.is_attention:
                activations = self._heads(block, state, kept, rotations, tap)
            else:
                activations = self._neurons(block, self._mlp_input(source, state, kept, tap))
            activations = apply_tap(tap, activation_site(source), source.layer, activations)

            write = self.write(block, activations, tap, chosen)
            write = apply_tap(tap, write_site(source), source.layer, write)
            state = state.plus(write, kept, shares_input=self.spec.parallel and source.is_attention)
            if not source.is_attention and watches(tap, "residual", source.layer):
                state = replace(state, residual=apply_tap(tap, "residual", source.layer, state.residual))
        return state

    def readout(self, state: State) -> Array:
        """The logits, before any soft-cap: [batch, positions, vocabulary]."""
        batch, positions, width = state.residual.shape
        final = self.weights.norm(state.residual)
        return self.unembed(final.reshape(-1, width)).reshape(batch, positions, -1)

    def _heads(self, block: Block, state: State, kept: slice, rotations: Rotations, tap: Tap | None) -> Array:
        """softmax(q k / sqrt(d)) v, for queries at the `kept` positions: [batch, positions, heads, head_width]."""
        spec = self.spec
        layer = block.source.layer
        queries, keys, values = self._queries_keys_values(block, state.next_input, kept)
        queries = self._tapped(tap, "queries", layer, self._split_into_heads(queries))
        keys = self._tapped(tap, "keys", layer, self._split_into_heads(keys))
        values = self._tapped(tap, "values", layer, self._split_into_heads(values))
        queries, keys = self.ready_to_compare(block, queries, keys, rotations)

        attention = Attention(self.backend, layer, spec.windows[layer], tap, spec.score_cap)
        return state.memory.attend(
            attention, queries.swapaxes(1, 2), keys.swapaxes(1, 2), values.swapaxes(1, 2), state.positions
        )

    def ready_to_compare(self, block: Block, queries: Array, keys: Array, rotations: Rotations) -> tuple[Array, Array]:
        """Normalised, scaled and rotated, so that their products are the scores. It may overwrite `keys`.

        Each is [batch, positions, its heads, head_width].
        """
        layer = block.source.layer
        if block.query_norm is not None and block.key_norm is not None:
            queries = block.query_norm(queries)
            keys = block.key_norm(keys)
        queries = queries * self.spec.score_scales[layer]
        rotation = rotations.of_layer(layer)
        if rotation is not None:
            rotation.rotate(queries)
            rotation.rotate(keys)
        return queries, keys

    def _tapped(self, tap: Tap | None, site: str, layer: int, value: Array) -> Array:
        """For a site that a tap must name. The pass goes on with a copy, since the tap may keep what it was shown."""
        if not watches(tap, site, layer):
            return value
        return self.backend.copy(apply_tap(tap, site, layer, value))

    def _mlp_input(self, mlp: Source, state: State, kept: slice, tap: Tap | None) -> BlockInput:
        x = state.next_input.at(kept)
        if not watches(tap, "mlp_input", mlp.layer):
            return x
        own_copy = self.backend.copy(x.residual)  # an edit in place must not reach the residual itself
        return BlockInput(apply_tap(tap, "mlp_input", mlp.layer, own_copy), tokens=None)

    def _neurons(self, block: Block, x: BlockInput) -> Array:
        """f(W_in x), or in a gated MLP f(W_gate x) * W_in x: [batch, positions, neurons]."""

        def compute(residual: Array) -> Array:
            normed = block.normed(residual)
            if block.gate is None:
                return self._activate(block.into(normed))
            neurons = self._activate(block.gate(normed))
            neurons *= block.into(normed)
            return neurons

        return x.once_a_token(self.backend, compute)

    def _experts(self, block: MixtureBlock, x: BlockInput, tap: Tap | None) -> tuple[Array, Array]:
        """The active neurons, [batch, positions, active neurons], and whose they are: [batch, positions, chosen]."""
        layer = block.source.layer
        normed = block.norm(x.residual)
        logits = apply_tap(tap, "router", layer, block.router(normed))
        chosen = apply_tap(tap, "experts", layer, block.choose(logits))
        if watches(tap, "experts", layer):
            _require_experts(self.backend.get(chosen), block)
        weights = apply_tap(tap, "expert_weights", layer, block.weigh(normed, logits, chosen))
        return block.neurons(normed, chosen, weights, self.spec.activation), chosen

    def write(
        self, block: Block | MixtureBlock, activations: Array, tap: Tap | None = None, chosen: Array | None = None
    ) -> Array:
        """From a block's heads or neurons, [batch, positions, ...], to its write: [batch, positions, width].

        A mixture needs to know which experts were `chosen`.
        """
        if isinstance(block, MixtureBlock):
            return block.write(activations, chosen)
        batch, positions = activations.shape[:2]
        write = block.out(activations.reshape(batch, positions, -1))
        if block.post_norm is not None:
            scale = block.post_norm.scale(write)
            write *= apply_tap(tap, scale_site(block.source), block.source.layer, scale)
            write = block.post_norm.apply_unscaled(write)
        return write

    def _queries_keys_values(self, block: Block, x: BlockInput, kept: slice) -> tuple[Array, Array, Array]:
        """Queries at the `kept` positions, and keys and values at all: each [batch, positions, its heads' width]."""
        query_part = slice(self.spec.query_width)
        key_and_value_part = slice(self.spec.query_width, None)
        if kept == ALL_POSITIONS:  # then one product makes all three
            all_three = self._project(block, block.into, x)
            queries = all_three[..., query_part]
            keys_and_values = all_three[..., key_and_value_part]
        else:
            queries = self._project(block, block.into.outputs(query_part), x.at(kept))
            keys_and_values = self._project(block, block.into.outputs(key_and_value_part), x)
        keys = keys_and_values[..., : self.spec.key_width]
        values = keys_and_values[..., self.spec.key_width :]
        return queries, keys, values

    def _project(self, block: Block, linear: Linear, x: BlockInput) -> Array:
        return x.once_a_token(self.backend, lambda residual: linear(block.normed(residual)))

    def _split_into_heads(self, x: Array) -> Array:
        """[batch, positions, heads * head_width] to [batch, positions, heads, head_width]."""
        return x.reshape(*x.shape[:2], -1, self.spec.head_width)

    def _activate(self, x: Array) -> Array:
        rows = x.reshape(-1, x.shape[-1])
        return self.backend.activate(self.spec.activation, rows).reshape(x.shape)

    def unembed(self, final: Array) -> Array:
        """[rows, width], after the final norm, to logits [rows, vocabulary]."""
        return self.weights.unembed.apply(final)

    def capped(self, logits: Array) -> Array:
        """The logits as the softmax sees them."""
        return soft_cap(self.backend, logits, self.spec.logit_cap)

    def cache(self, batch: int, capacity: int) -> KeyValueCache:
        """Room for the keys and values of `batch` texts of `capacity` tokens."""
        return KeyValueCache(self.backend, self.spec, batch, capacity)

    def for_length(self, length: int) -> "Kernel":
        """A kernel that treats every pass as part of a text this long, which matters only to longrope."""
        rope = self.spec.rope
        if rope is None or not rope.long_after:
            return self
        return replace(self, spec=replace(self.spec, rope=rope.for_length(length)))


def _require_experts(chosen: np.ndarray, block: MixtureBlock) -> None:
    """A tap may have chosen them."""
    last = block.mixture.experts - 1
    if chosen.min() < 0 or chosen.max() > last:
        raise InputError(f"a tap chose an expert that layer {block.source.layer} lacks; use 0 to {last}")
