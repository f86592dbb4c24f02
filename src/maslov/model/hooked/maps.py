"""Whether a module is a linear map or a norm, told by what it does, whatever its class is called."""

from dataclasses import dataclass

import torch

from maslov.model.hooked.fits import agree
from maslov.model.hooked.hooks import Tensor
from maslov.model.hooked.network import Network
from maslov.model.hooked.probe import Observed
from maslov.model.matrix import Linear, with_scale
from maslov.model.norm import Norm

LOUD = 2.0**14  # an input beside which a norm's epsilon is lost
QUIET = 2.0**-10  # one at which it shows


@dataclass(frozen=True, eq=False)
class LinearWeights:
    """A module's own tensors."""

    weight: Tensor  # [outputs, inputs]
    bias: Tensor | None  # [outputs]

    def linear(self, network: Network, scale: float = 1.0) -> Linear:
        bias = None if self.bias is None else network.array(self.bias) * scale
        return Linear(with_scale(network.matrix(self.weight), scale), bias)


def linear_weights(network: Network, observed: Observed) -> LinearWeights | None:
    """The weights of a call that only multiplied by a matrix of its own, and perhaps added a bias."""
    own = list(observed.module.parameters(recurse=False))
    matrices = [tensor for tensor in own if tensor.ndim == 2 and tensor.is_floating_point()]
    if len(matrices) != 1 or observed.output is None:
        return None
    bias = next((tensor for tensor in own if tensor.shape == observed.output.shape[1:]), None)

    for weight in (matrices[0], matrices[0].T):  # modules keep it either way round
        if observed.gives(weight.shape[0]) and observed.reads(weight.shape[1]):
            weights = LinearWeights(weight.detach(), bias)
            product = weights.linear(network)(network.array(observed.input))  # [rows, outputs]
            if agree(torch.as_tensor(product), observed.output):
                return weights
    return None


def as_norm(network: Network, observed: Observed, scale: float = 1.0) -> Norm | None:
    """A call that was a LayerNorm or an RMSNorm, times `scale`. Its settings are measured, on inputs made for that."""
    if observed.input is None or len(observed.inputs) != 1:
        return None
    width = observed.input.shape[1]
    own = list(observed.module.parameters())
    if not (observed.reads(width) and observed.gives(width)) or any(tensor.ndim > 1 for tensor in own):
        return None

    pattern = _normalised_pattern(width)
    inputs = torch.stack([LOUD * pattern, -LOUD * pattern, LOUD * (pattern + 2), QUIET * pattern])  # [4, width]
    with network.evaluating():
        device = own[0].device if own else next(network.root.parameters()).device
        outputs = observed.module(inputs[None].to(device))
    if not isinstance(outputs, torch.Tensor) or outputs.shape != (1, *inputs.shape):
        return None
    loud, opposite, shifted, quiet = outputs[0].cpu().double()

    # A norm turns the loud input into bias + gain * pattern, and its opposite into bias - gain * pattern.
    bias = (loud + opposite) / 2
    swing = loud - bias  # gain * pattern
    # Of that swing, the quiet input gets only the share QUIET / sqrt(QUIET^2 + epsilon).
    quiet_share = float((quiet - bias) @ swing / (swing @ swing))
    if not quiet_share > 0:  # NaN too
        return None
    norm = Norm(
        backend=network.backend,
        gain=network.array((scale * swing / pattern).float()),
        bias=network.array((scale * bias).float()) if _has_bias(own, bias) else None,
        centres=agree(shifted[None], loud[None]),  # only a LayerNorm ignores the shift
        epsilon=max(0.0, QUIET**2 * (quiet_share**-2 - 1)),
    )
    normalised = torch.as_tensor(norm(network.array(observed.input)))
    return norm if agree(normalised, scale * observed.output) else None


def _normalised_pattern(width: int) -> Tensor:
    """[width], with mean 0 and mean square 1, so that normalising leaves it as it is. No entry is near 0."""
    pattern = torch.ones(width)
    pattern[1::2] = -1
    pattern -= pattern.mean()
    return pattern / pattern.square().mean().sqrt()


def _has_bias(own_weights: list[Tensor], measured: Tensor) -> bool:
    """A bias that is all zeros is a source too, as it is in the kernel."""
    return len(own_weights) > 1 or bool(measured.any())
