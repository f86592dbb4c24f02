"""The gradients of the blocks' writes, from PyTorch's autograd.

A tensor of zeros is added to each write, and the gradient is taken with respect to that. The write's own tensor would
not do, since many models go on to change it in place. Where a tap has replaced a write, the new values go
forward, and the gradient goes back into the write that the model made.
"""

from collections.abc import Callable, Collection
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
    structure: Structure, contexts: Contexts, directions: Array, tap: Tap | None, edited: Collection[Source]
) -> dict[Source, Array]:
    """See `Engine.write_gradients`."""
    network = structure.network
    backend = network.backend
    deciding = (backend.put(contexts.rows), backend.put(contexts.columns))
    nudges = _Nudges(structure)
    hooks = Hooks()
    # Hooks run in the order in which they are added. So each write is remembered, then tapped, and then nudged.
    nudges.listen(hooks, nudges.remember)
    one_pass = HookedPass(structure, contexts.tokens, tap, edited, hooks)
    nudges.listen(hooks, nudges.nudge)
    hooks.before(structure.norm_call, nudges.keep_residual)
    residual = one_pass.run(differentiable=True)  # [batch, positions, width]

    d_residual = backend.xp.zeros_like(residual)
    d_residual[deciding] = structure.norm.pull_back_at(residual[deciding], directions)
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
    return by_block


class _Nudges:
    """The listeners that add the zeros during one pass."""

    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._made: dict[Source, Tensor] = {}  # by the model itself, before any tap
        self.zeros: dict[Source, Tensor] = {}
        self.last_residual: Tensor = None

        # What multiplies each block's zeros on their way to the residual.
        self.scales = {EMBED: structure.embedding_scale}
        for block in structure.blocks:
            self.scales[block.source] = block.terms[-1].scale if block.terms else 1.0

    def listen(self, hooks: Hooks, listener: Callable[[Source, Tensor], Tensor | None]) -> None:
        """Call `listener` with the tensor through which each block writes."""
        structure = self._structure

        def with_input(block: Source, tensors: list[Tensor]) -> Tensor | None:
            return listener(block, tensors[0])

        hooks.before(structure.layers[0], partial(with_input, EMBED))
        readers = (*structure.layers[1:], structure.norm_call)  # of what each layer gives
        for block in structure.blocks:
            if structure.level == "layer":
                hooks.before(readers[block.source.layer], partial(with_input, block.source))
            else:
                hooks.after(block.terms[-1].call, partial(listener, block.source))

    def remember(self, block: Source, tensor: Tensor) -> None:
        self._made[block] = tensor

    def nudge(self, block: Source, tapped: Tensor) -> Tensor:
        made = self._made.pop(block)
        self.zeros[block] = torch.zeros_like(made, requires_grad=True)
        carries_gradient = made - made.detach()  # all zeros, but the gradient goes back through it
        return tapped.detach() + carries_gradient + self.zeros[block]

    def keep_residual(self, tensors: list[Tensor]) -> None:
        self.last_residual = tensors[0]
