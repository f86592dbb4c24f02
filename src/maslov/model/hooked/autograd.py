"""The gradients of the blocks' writes, from PyTorch's autograd.

A tensor of zeros is added to each write, and the gradient is taken with respect to that. The write's own tensor would
not do, since many models go on to change it in place.
"""

from functools import partial

import torch

from maslov.core.backend import Array
from maslov.core.errors import InputError, first_line
from maslov.model.hooked.hooked_pass import HookedPass
from maslov.model.hooked.hooks import Hooks, Tensor
from maslov.model.hooked.structure import Structure
from maslov.model.source import EMBED, Source
from maslov.model.taps import Tap
from maslov.text.contexts import Contexts


def write_gradients(
    structure: Structure, contexts: Contexts, directions: Array, tap: Tap | None
) -> tuple[Array, dict[Source, Array]]:
    """See `Engine.write_gradients`."""
    network = structure.network
    backend = network.backend
    deciding = (backend.put(contexts.rows), backend.put(contexts.columns))
    one_pass = HookedPass(structure, contexts.tokens, tap)
    nudges = _Nudges(structure, one_pass.hooks)
    residual = one_pass.run(differentiable=True)  # [batch, positions, width]

    d_residual = backend.xp.zeros_like(residual)
    d_residual[deciding] = structure.norm.pull_back_at(residual[deciding], directions, frozen=False)
    try:
        with network.evaluating(differentiable=True):
            d_last = network.tensor(d_residual, like=nudges.last_residual)
            gradients = torch.autograd.grad(nudges.last_residual, list(nudges.zeros.values()), d_last)
    except RuntimeError as error:
        raise InputError(
            f"PyTorch cannot take this model's gradients ({first_line(error)}); use ablate, which needs none"
        ) from error

    by_block = {}
    for block, gradient in zip(nudges.zeros, gradients):
        by_block[block] = network.array(gradient).reshape(residual.shape) / nudges.scales[block]
    return residual[deciding], by_block


class _Nudges:
    """Hooks that add the zeros during one pass."""

    def __init__(self, structure: Structure, hooks: Hooks) -> None:
        self.zeros: dict[Source, Tensor] = {}
        self.scales = {EMBED: structure.embedding_scale}  # what multiplies the zeros on their way to the residual
        self.last_residual: Tensor = None

        hooks.before(structure.layers[0], partial(self._nudge_input, EMBED))
        readers = (*structure.layers[1:], structure.norm_call)  # of what each layer gives
        for block in structure.blocks:
            source = block.source
            if structure.level == "layer":
                self.scales[source] = 1.0
                hooks.before(readers[source.layer], partial(self._nudge_input, source))
            else:
                self.scales[source] = block.terms[-1].scale
                hooks.after(block.terms[-1].call, partial(self._nudge, source))
        hooks.before(structure.norm_call, self._keep_residual)

    def _nudge(self, block: Source, tensor: Tensor) -> Tensor:
        self.zeros[block] = torch.zeros_like(tensor, requires_grad=True)
        return tensor + self.zeros[block]

    def _nudge_input(self, block: Source, tensors: list[Tensor]) -> Tensor:
        return self._nudge(block, tensors[0])

    def _keep_residual(self, tensors: list[Tensor]) -> None:
        self.last_residual = tensors[0]
