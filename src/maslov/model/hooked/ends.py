"""The outline of a model: the layers that pass the residual along, and the norm and the matrix that read it last."""

from dataclasses import dataclass, replace
from itertools import pairwise

import torch

from maslov.model.hooked.fits import multiple_of, tidy_scale
from maslov.model.hooked.hooks import Hooks, Tensor
from maslov.model.hooked.maps import LinearWeights, as_norm, linear_weights
from maslov.model.hooked.probe import CannotSplit, Observed, Probe
from maslov.model.matrix import Linear
from maslov.model.norm import Norm

SMALL_LOGIT = 2.0**-12  # a soft-cap leaves it as it is
HUGE_LOGIT = 2.0**30  # a soft-cap turns it into the cap


@dataclass(frozen=True, eq=False)
class Ends:
    """logits = cap(unembed(norm(the residual)))."""

    layers: list[Observed]
    norm_call: Observed
    norm: Norm
    unembed_call: Observed
    unembed: Linear  # with any constant that multiplies the logits
    logit_cap: float | None


def find_ends(probe: Probe) -> Ends:
    unembed_call, weights = _last_linear_map(probe)
    norm_call, norm, scale_before = _norm_before(probe, unembed_call)
    scale_after, logit_cap = _way_to_logits(probe, unembed_call)

    vocabulary = probe.logits.shape[1]  # some models pad their matrix with rows that they then leave out
    # logits = after * (W (before * x) + bias), which is after * before * (W x + bias / before)
    bias = None if weights.bias is None else weights.bias.detach()[:vocabulary].float() / scale_before
    unembed = LinearWeights(weights.weight[:vocabulary], bias).linear(probe.network, scale_before * scale_after)
    if bias is not None and norm.bias is None:  # both biases are the one source `bias`, so the model must have it
        norm = replace(norm, bias=0 * norm.gain)
    return Ends(_layers(probe, norm_call), norm_call, norm, unembed_call, unembed, logit_cap)


def _last_linear_map(probe: Probe) -> tuple[Observed, LinearWeights]:
    for observed in reversed(probe.calls):
        if observed.output is not None and observed.output.shape[1] >= probe.logits.shape[1]:
            weights = linear_weights(probe.network, observed)
            if weights is not None:
                return observed, weights
    raise CannotSplit("no plain matrix makes its logits")


def _norm_before(probe: Probe, unembed_call: Observed) -> tuple[Observed, Norm, float]:
    """The norm whose output the unembedding reads, and the constant that multiplies it on the way."""
    for observed in reversed(probe.calls[: probe.calls.index(unembed_call)]):
        scale = None if observed.output is None else multiple_of(unembed_call.input, observed.output)
        if scale is None:
            continue
        norm = as_norm(probe.network, observed)
        if norm is not None:
            return observed, norm, scale
    raise CannotSplit("its unembedding does not read a LayerNorm or an RMSNorm")


def _way_to_logits(probe: Probe, unembed_call: Observed) -> tuple[float, float | None]:
    """The constant that multiplies the unembedding's output, and any soft-cap: two known values are sent through."""

    def known_values(output: Tensor) -> Tensor:
        values = torch.full_like(output, SMALL_LOGIT)
        values[..., 1] = HUGE_LOGIT
        return values

    hooks = Hooks()
    hooks.after(unembed_call.call, known_values)
    logits = probe.network.run(probe.tokens[:1], hooks).logits  # [1, positions, vocabulary]
    of_small, of_huge = logits[0, 0, :2].tolist()
    scale = tidy_scale(of_small / SMALL_LOGIT)
    if not scale > 0:  # NaN too
        raise CannotSplit("its logits are no multiple of what its unembedding gives")
    is_capped = of_huge < scale * HUGE_LOGIT / 2
    return scale, of_huge if is_capped else None


def _layers(probe: Probe, norm_call: Observed) -> list[Observed]:
    """The outermost calls of modules in a list, each of which reads the residual that the one before it gave."""
    width = norm_call.output.shape[1]
    lists = [module for module in probe.network.modules if isinstance(module, torch.nn.ModuleList)]
    listed = {member for members in lists for member in members}
    layers: list[Observed] = []
    for observed in probe.calls:
        if observed.module in listed and observed.reads(width) and observed.gives(width):
            layers = [layer for layer in layers if layer not in observed.inner]
            layers.append(observed)

    if not layers or any(multiple_of(later.input, earlier.output) is None for earlier, later in pairwise(layers)):
        raise CannotSplit("its layers do not pass one residual along")
    # Where every layer ends in a norm, the last layer's is the final norm.
    ends_in_norm = norm_call in layers[-1].inner
    if not ends_in_norm and multiple_of(norm_call.input, layers[-1].output) is None:
        raise CannotSplit("its final norm does not read what its last layer gives")
    return layers
