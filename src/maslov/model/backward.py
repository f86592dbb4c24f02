"""The backward pass: how a sum of logits depends on each value of the forward pass in kernel.py.

Write dx for the gradient of that sum with respect to x. Each line undoes one of the forward pass, the last first:

    readout:  dx = norm'(direction)
    advance:  for each layer, from the last,
                  dx = dx + norm'(neurons'(W_out^T dx))
                  dx = dx + norm'(heads'(W_out^T dx))

A prime marks the pull-back through a step, at the values that the step had. Only activations get gradients, and no
weights do, so it costs little more than a forward pass.
"""

from dataclasses import dataclass, field

from maslov.core.backend import Array
from maslov.model.attention import Attention
from maslov.model.experts import Expert, MixtureBlock
from maslov.model.kernel import Kernel
from maslov.model.norm import Norm
from maslov.model.rope import Rotations
from maslov.model.slopes import slope
from maslov.model.source import EMBED, Source
from maslov.model.source_index import SourceIndex
from maslov.model.state import State
from maslov.model.taps import (
    ACTIVATION_SITES,
    ATTENTION_INPUT_SITES,
    Place,
    SiteTap,
    Tap,
    activation_site,
    apply_tap,
    sites_of,
    watches,
)
from maslov.model.weights import Block
from maslov.text.contexts import Contexts

TAPED_SITES = (*ATTENTION_INPUT_SITES, "heads", "mlp_input", "experts", "neurons", "residual")


@dataclass(frozen=True, eq=False)
class Gradients:
    """Each has the shape that a tap sees the value in."""

    of_writes: dict[Source, Array] = field(default_factory=dict)  # by block, [batch, positions, width]
    of_inputs: dict[Place, Array] = field(default_factory=dict)  # at the sites queries, keys, values and mlp_input


class BackwardPass:
    """Making one runs the whole forward pass, on a batch in which each text makes one decision.

    A `tap` may edit the writes. The gradient passes through such an edit as through a constant that was added.
    """

    def __init__(self, kernel: Kernel, contexts: Contexts, tap: Tap | None = None) -> None:
        self._kernel = kernel
        self._deciding = (kernel.backend.put(contexts.rows), kernel.backend.put(contexts.columns))
        self.layers = TapedLayers(kernel, kernel.embed(contexts.tokens, tap), tap=tap)

    def run(self, directions: Array) -> Gradients:
        """The gradients of the sum, over the texts, of directions[i] . final[i]. `directions` is [batch, width]."""
        last_residual = self.layers.last_residual
        final_norm = self._kernel.weights.norm
        d_residual = self._kernel.backend.xp.zeros_like(last_residual)  # [batch, positions, width]
        d_residual[self._deciding] = final_norm.pull_back_at(last_residual[self._deciding], directions)

        gradients = Gradients()
        gradients.of_writes[EMBED] = self.layers.pull_back(d_residual, gradients)
        return gradients


class TapedLayers:
    """Making one runs whole layers, from `state` up to the step `stop`, and keeps what the way back needs."""

    def __init__(self, kernel: Kernel, state: State, stop: int | None = None, tap: Tap | None = None) -> None:
        self._kernel = kernel
        self._spec = kernel.spec
        self._backend = kernel.backend
        self._tap = tap
        self._tape: dict[Place, Array] = {}
        self._first_residual = state.residual
        self._positions = state.positions
        self._rotations = Rotations(self._backend, self._spec, state.positions, state.text_length)

        last_state = kernel.advance(state, stop, SiteTap({*TAPED_SITES, *sites_of(tap)}, self._keep))
        self.last_residual = last_state.residual  # [batch, positions, width]
        self._steps = range(state.step + 1, last_state.step + 1)

    def _keep(self, site: str, layer: int, value: Array) -> Array:
        if watches(self._tap, site, layer):
            value = apply_tap(self._tap, site, layer, value)
        has_post_norms = self._spec.norm_place != "before"  # activations are kept only to find what those read
        if site in TAPED_SITES and (has_post_norms or site not in ACTIVATION_SITES):
            self._tape[site, layer] = value
        return value

    def layer_input(self, layer: int) -> Array:
        """The residual that a layer's attention read: [batch, positions, width]."""
        return self._tape.get(("residual", layer - 1), self._first_residual)

    def pull_back(self, d_residual: Array, gradients: Gradients) -> Array:
        """From the gradient of the last residual to that of the first. Those on the way go into `gradients`."""
        weights = self._kernel.weights
        stages = [stage for stage in SourceIndex(self._spec).stages if stage[0].step in self._steps]
        for stage in reversed(stages):
            d_write = d_residual  # the blocks of a stage do not read each other, so their writes share a gradient
            for source in stage:
                gradients.of_writes[source] = d_write
                d_residual = d_residual + self._through_block(weights.block(source), d_write, gradients)
        return d_residual

    def _through_block(self, block: Block | MixtureBlock, d_write: Array, gradients: Gradients) -> Array:
        """From the gradient of a block's write to that of the residual that it read: [batch, positions, width]."""
        source = block.source
        if source.is_attention:
            assert isinstance(block, Block)
            d_normed = self._through_heads(block, self._through_out(block, d_write), gradients)
            return through_norm(block.norm, self.layer_input(source.layer), d_normed)

        x = self._tape["mlp_input", source.layer]
        if isinstance(block, MixtureBlock):
            d_normed = self._through_experts(block, _as_rows(block.norm(x)), _as_rows(d_write))
        else:
            d_neurons = self._through_out(block, d_write)
            d_normed = self._through_neurons(block, _as_rows(block.normed(x)), _as_rows(d_neurons))
        d_input = through_norm(block.norm, x, d_normed.reshape(x.shape))
        gradients.of_inputs["mlp_input", source.layer] = d_input
        return d_input

    def _through_out(self, block: Block, d_write: Array) -> Array:
        """To the gradient of its heads, side by side, or of its neurons: [batch, positions, activations]."""
        if block.post_norm is not None:
            activations = self._tape[activation_site(block.source), block.source.layer]
            unnormed_write = block.out(activations.reshape(*d_write.shape[:2], -1))
            d_write = block.post_norm.pull_back_at(unnormed_write, d_write)
        return block.out.pull_back(d_write)

    # Attention.

    def _through_heads(self, block: Block, d_heads: Array, gradients: Gradients) -> Array:
        """To the gradient of what the matrix of queries, keys and values read: [batch, positions, width]."""
        spec = self._spec
        layer = block.source.layer
        raw_queries, raw_keys, values = (self._tape[site, layer] for site in ATTENTION_INPUT_SITES)
        queries, keys = self._kernel.ready_to_compare(block, raw_queries, self._backend.copy(raw_keys), self._rotations)

        attention = Attention(self._backend, layer, spec.windows[layer], None, spec.score_cap)
        d_heads = d_heads.reshape(queries.shape)
        d_queries, d_keys, d_values = attention.pull_back(queries, keys, values, self._positions, d_heads)

        rotation = self._rotations.of_layer(layer)
        if rotation is not None:
            rotation.transposed().rotate(d_queries)
            rotation.transposed().rotate(d_keys)
        d_queries *= spec.score_scales[layer]
        d_queries = self._through_head_norm(block.query_norm, raw_queries, d_queries)
        d_keys = self._through_head_norm(block.key_norm, raw_keys, d_keys)

        side_by_side = []
        for site, gradient in zip(ATTENTION_INPUT_SITES, (d_queries, d_keys, d_values)):
            gradients.of_inputs[site, layer] = gradient
            side_by_side.append(gradient.reshape(*gradient.shape[:2], -1))
        return block.into.pull_back(self._backend.xp.concatenate(side_by_side, -1))

    def _through_head_norm(self, norm: Norm | None, x: Array, d_normed: Array) -> Array:
        """For queries or keys, whose norm spans either one head or all of them."""
        if norm is None:
            return d_normed
        norm_shape = (-1, len(norm.gain))
        return norm.pull_back_at(x.reshape(norm_shape), d_normed.reshape(norm_shape)).reshape(x.shape)

    # MLPs. Each takes and gives [rows, ...], with a row for every position of every text.

    def _through_neurons(self, block: Block, normed: Array, d_neurons: Array) -> Array:
        """What came before the nonlinearity is computed again, since no tap sees it."""
        if block.gate is None:
            return block.into.pull_back(d_neurons * slope(self._backend, self._spec.activation, block.into(normed)))
        _, d_gate, d_into = self._through_gating(block.gate(normed), block.into(normed), d_neurons)
        return block.gate.pull_back(d_gate) + block.into.pull_back(d_into)

    def _through_gating(self, gate: Array, into: Array, d_neurons: Array) -> tuple[Array, Array, Array]:
        """For neurons = f(gate) * into: the neurons themselves, and the gradients of `gate` and `into`."""
        d_gate = d_neurons * into * slope(self._backend, self._spec.activation, gate)
        activated = self._backend.activate(self._spec.activation, gate)  # last, since it may overwrite `gate`
        return activated * into, d_gate, d_neurons * activated

    def _through_experts(self, block: MixtureBlock, normed: Array, d_write: Array) -> Array:
        """The input acts in two ways: through each chosen expert's neurons, and through the router's weights.

        The choice of experts is a step function, and so passes nothing back.
        """
        chosen = _as_rows(self._tape["experts", block.source.layer])  # [rows, chosen]
        logits = block.router(normed)
        weights = block.weigh(normed, logits, chosen)  # [rows, chosen (+ 1)]
        d_normed = self._backend.xp.zeros_like(normed)
        d_weights = self._backend.xp.zeros_like(weights)

        for number, rows, slots in block.assignments(chosen):
            expert = block.expert(number)
            d_input, d_weight = self._through_expert(expert, normed[rows], weights[rows, slots], d_write[rows])
            d_normed[rows] += d_input
            d_weights[rows, slots] = d_weight
        if block.shared is not None:
            d_input, d_weight = self._through_expert(block.shared, normed, weights[:, -1], d_write)
            d_normed += d_input
            d_weights[:, -1] = d_weight
        return d_normed + block.pull_back_weights(logits, chosen, weights, d_weights)

    def _through_expert(self, expert: Expert, normed: Array, weight: Array, d_write: Array) -> tuple[Array, Array]:
        """The gradient of its input, [rows, width], and that of its `weight`, [rows].

        The weight multiplies the neurons before the out matrix reads them, so it comes in after that on the way back.
        """
        d_neurons = expert.out.pull_back(d_write)
        gate = expert.gate.apply(normed)
        into = expert.into.apply(normed)
        neurons, d_gate, d_into = self._through_gating(gate, into, d_neurons * weight[:, None])
        d_input = expert.gate.pull_back(d_gate) + expert.into.pull_back(d_into)
        return d_input, self._backend.dots(neurons, d_neurons)


def through_norm(norm: Norm | None, x: Array, d_normed: Array) -> Array:
    """The gradient of `x`, which a block read through its norm if it has one. Both are [..., width]."""
    return d_normed if norm is None else norm.pull_back_at(x, d_normed)


def _as_rows(x: Array) -> Array:
    """[batch, positions, width] to [batch * positions, width]."""
    return x.reshape(-1, x.shape[-1])
