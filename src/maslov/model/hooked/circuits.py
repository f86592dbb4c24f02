"""A block's heads or neurons: the inputs of the linear map that ends it, or of a mixture's experts."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import torch

from maslov.model.hooked.blocks import ObservedBlock
from maslov.model.hooked.fits import fewest_terms
from maslov.model.hooked.hooks import Tensor
from maslov.model.hooked.maps import LinearWeights, as_norm, linear_weights
from maslov.model.hooked.mixtures import HookedMixture, HookedOutputs, SharedExpert, expert_matrix, is_experts_call
from maslov.model.hooked.probe import CannotSplit, Observed, Probe
from maslov.model.hooked.structure import Circuits, PostNorm, Projection
from maslov.model.source import Source
from maslov.model.spec import Mixture


@dataclass(frozen=True, eq=False)
class _LastStep:
    """A call that may end a block."""

    observed: Observed
    weights: LinearWeights | None  # None for a module of experts
    gate: Observed | None = None  # whose output, through a sigmoid, multiplies this one's
    scale: float = 1.0

    @property
    def output(self) -> Tensor:
        """[rows, width], without the scale."""
        return self.observed.output if self.gate is None else self.observed.output * self.gate.output.sigmoid()


def find_circuits(probe: Probe, block: ObservedBlock) -> tuple[Circuits, PostNorm | None]:
    """The block's heads or neurons, and any norm that stands between them and the residual."""
    source = block.source
    write = block.write
    post_norm = None
    if len(block.terms) == 1:
        (term,) = block.terms
        norm = as_norm(probe.network, term.observed, term.scale)
        if norm is not None:
            write = term.observed.input
            post_norm = PostNorm(term.observed.call, norm)

    steps = _last_steps(probe, block.layer, write)
    linear = [step for step in steps if step.weights is not None]
    experts = [step for step in steps if step.weights is None]
    if len(experts) == 1 and len(linear) <= 1 and not source.is_attention:
        return _mixture(probe, source, experts[0], linear[0] if linear else None), post_norm
    if len(linear) == 1 and not experts and linear[0].gate is None:
        return _projection(probe, block, linear[0]), post_norm
    raise CannotSplit(f"{source} does not end in one linear map")


def _last_steps(probe: Probe, layer: Observed, write: Tensor) -> list[_LastStep]:
    """The linear maps and modules of experts whose outputs sum to `write`. Empty where none do."""
    candidates = []
    for observed in layer.inner:
        if not observed.gives(write.shape[1]):
            continue
        weights = linear_weights(probe.network, observed)
        if weights is not None or is_experts_call(observed):
            candidates.append(_LastStep(observed, weights))
    gates = [observed for observed in layer.inner if observed.gives(1)]
    candidates += [replace(step, gate=gate) for gate in gates for step in candidates if step.weights is not None]

    scales = fewest_terms(write, [step.output for step in candidates]) or {}
    return [replace(candidates[number], scale=scale) for number, scale in scales.items()]


def _projection(probe: Probe, block: ObservedBlock, step: _LastStep) -> Projection:
    assert step.weights is not None
    out = step.weights.linear(probe.network, step.scale)
    units = _head_count(probe, block.layer, step.observed) if block.source.is_attention else out.matrix.shape[1]
    return Projection(block.source, units, probe.network, step.observed.call, out)


def _head_count(probe: Probe, layer: Observed, out: Observed) -> int:
    """Before the out matrix, its input was laid out by head, as [texts, positions, heads, head_width] or the like.

    A block that never has that layout, such as a convolution, is one head.
    """
    texts = len(probe.tokens)
    rows, inputs = out.input.shape
    # The heads were computed in the innermost call around the matrix that did not merely pass its input on.
    around = [observed for observed in (*layer.inner, layer) if out in observed.inner]  # the innermost first
    maker = next((observed for observed in around if not _was_given(observed, out.input)), layer)

    head_widths: Counter[int] = Counter()
    for shape in reversed(probe.shapes[maker.first_operation : out.first_operation]):
        has_axis_of_heads = len(shape) == 4 or (len(shape) == 3 and shape[0] != texts)
        is_as_large_as_input = math.prod(shape) == rows * inputs
        if has_axis_of_heads and is_as_large_as_input and shape[-1] > 1 and inputs % shape[-1] == 0:
            head_widths[shape[-1]] += 1
    if not head_widths:
        return 1
    head_width, _ = head_widths.most_common(1)[0]  # on a tie, the one seen nearest to the matrix
    return inputs // head_width


def _was_given(observed: Observed, tensor: Tensor) -> bool:
    return any(given is not None and torch.equal(given, tensor) for given in observed.inputs)


def _mixture(probe: Probe, source: Source, routed: _LastStep, beside: _LastStep | None) -> HookedMixture:
    """`routed` is the module of experts, and `beside` is the out matrix of any shared expert."""
    network = probe.network
    shared = None
    if beside is not None:
        assert beside.weights is not None
        gate = None if beside.gate is None else beside.gate.call
        shared = SharedExpert(beside.observed.call, beside.weights.linear(network, beside.scale), gate)

    experts = routed.observed.module
    _, chosen, weights = routed.observed.inputs  # each [rows, chosen]
    mixture = Mixture(
        layers=(source.layer,),
        experts=len(experts.down_proj),
        chosen=chosen.shape[1],
        neurons=expert_matrix(experts, "down_proj", 0).shape[1],
        renormalised=torch.allclose(weights.sum(1), torch.ones(len(weights))),
        shared_neurons=0 if shared is None else shared.out.matrix.shape[1],
    )
    outputs = HookedOutputs.of(network, mixture, experts, routed.scale, shared)
    return HookedMixture(source, mixture.all_neurons, network, routed.observed.call, shared, outputs)
