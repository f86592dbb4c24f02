"""One pass of the model, in which hooks show a tap the values that the kernel would show it.

All of a block's sites are visited at one moment, when the last of its modules has run. If the tap may have edited the
heads or neurons, the write is made again from them. The edited write then takes the place of that module's output.
"""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from maslov.core.backend import Array
from maslov.model.hooked.hooks import Held, Hooks, Tensor
from maslov.model.hooked.structure import FoundBlock, Structure, Term
from maslov.model.source import EMBED, Source
from maslov.model.taps import Tap, apply_tap, scale_site, watches, write_site


class HookedPass:
    """The tap may change the blocks in `edited`. At the others it must only look, which costs less."""

    def __init__(
        self,
        structure: Structure,
        tokens: np.ndarray,
        tap: Tap | None = None,
        edited: Collection[Source] = (),
        hooks: Hooks | None = None,  # with listeners that must come before this pass's own
    ) -> None:
        self._structure = structure
        self._network = structure.network
        self._tokens = tokens
        self._tap = tap
        self._edited = edited
        self._held: Held = {}
        self._earlier_terms: dict[Source, Tensor] = {}  # their sum, for a block that has several
        self._layer_input: Tensor = None
        self._readers = (*structure.layers, structure.norm_call)  # of the residual, in turn
        self.residual: Array = None  # once it has run, [batch, positions, width] before the final norm

        self.hooks = hooks or Hooks()
        if watches(tap, "embed", 0):
            self.hooks.before(structure.layers[0], self._embedding_is_read)
        for layer in range(len(structure.layers)):  # in order, since a layer reads the residual as the tap left it
            for block in structure.blocks:
                if block.source.layer != layer:
                    continue
                if structure.level == "layer":
                    self._listen_to_layer(block.source)
                else:
                    self._listen_to_block(block)
            if watches(tap, "residual", layer):
                self.hooks.before(self._readers[layer + 1], partial(self._residual_is_handed_on, layer))
        self.hooks.before(structure.norm_call, self._residual_is_read)

    def run(self, **keywords: Any) -> Array:
        """Run up to the final norm, and give the residual. `keywords` go to the model."""
        self.hooks.stop_before(self._structure.norm_call)
        self._network.run(self._tokens, self.hooks, **keywords)
        return self.residual

    def _embedding_is_read(self, tensors: list[Tensor]) -> Tensor | None:
        scale = self._structure.embedding_scale
        write = self._shown(EMBED, scale * tensors[0])
        return write / scale if EMBED in self._edited else None

    def _residual_is_handed_on(self, layer: int, tensors: list[Tensor]) -> Tensor | None:
        """The tap may keep what it is shown, and the model may add to its input in place, so each gets a copy."""
        residual = apply_tap(self._tap, "residual", layer, self._by_position(tensors[0].clone()))
        return self._network.tensor(residual, like=tensors[0]).clone() if self._edited else None

    def _residual_is_read(self, tensors: list[Tensor]) -> None:
        self.residual = self._by_position(tensors[0].clone())

    # At level `layer`, a write is all the change from one layer's input to the next one's.

    def _listen_to_layer(self, source: Source) -> None:
        if watches(self._tap, write_site(source), source.layer):
            self.hooks.before(self._readers[source.layer], self._layer_begins)
            self.hooks.before(self._readers[source.layer + 1], partial(self._layer_has_ended, source))

    def _layer_begins(self, tensors: list[Tensor]) -> None:
        self._layer_input = tensors[0].clone()

    def _layer_has_ended(self, source: Source, tensors: list[Tensor]) -> Tensor | None:
        before = self._layer_input.to(tensors[0].device).reshape(tensors[0].shape)
        write = self._shown(source, tensors[0] - before)
        return before + write if source in self._edited else None

    # At the finer levels, it is the sum of the block's terms.

    def _listen_to_block(self, block: FoundBlock) -> None:
        source = block.source
        if self._watches_circuits(block):
            assert block.circuits is not None
            block.circuits.listen(self.hooks, self._held)
            if block.post_norm is not None:
                self.hooks.hold_inputs(block.post_norm.call, self._held)
        elif not watches(self._tap, write_site(source), source.layer):
            return
        for term in block.terms[:-1]:
            self.hooks.after(term.call, partial(self._term_has_run, source, term))
        self.hooks.after(block.terms[-1].call, partial(self._block_has_run, block))

    def _watches_circuits(self, block: FoundBlock) -> bool:
        sites_before_write = block.sites[:-1]
        return any(watches(self._tap, site, block.source.layer) for site in sites_before_write)

    def _term_has_run(self, source: Source, term: Term, output: Tensor) -> None:
        self._earlier_terms[source] = self._earlier_terms.get(source, 0) + term.scale * output.flatten()

    def _block_has_run(self, block: FoundBlock, output: Tensor) -> Tensor | None:
        """`output` is the last term's. Where the block is edited, give the one that makes the edited write."""
        scale = block.terms[-1].scale
        write = scale * output  # a new tensor, since models may add to the output in place
        earlier = self._earlier_terms.pop(block.source, None)
        if earlier is not None:
            write += earlier.reshape(output.shape)

        rewritten = self._show_circuits(block) if self._watches_circuits(block) else None
        if rewritten is not None:
            write = self._network.tensor(rewritten, like=output)
        write = self._shown(block.source, write)

        if block.source not in self._edited:
            return None
        if earlier is not None:  # the model adds those itself
            write = write - earlier.reshape(output.shape)
        return write / scale

    def _show_circuits(self, block: FoundBlock) -> Array | None:
        """Visit the sites before the write. Where the block may be edited, give the write that they now make."""
        assert block.circuits is not None and self._tap is not None
        source = block.source
        values = block.circuits.show(self._held, self._tokens.shape, self._tap)
        write = block.circuits.write(values) if source in self._edited else None
        if block.post_norm is None:
            return write

        norm = block.post_norm.norm
        norm_input = self._by_position(self._held.pop(block.post_norm.call)[0])
        scale = norm.scale(norm.centre(norm_input if write is None else write))
        scale = apply_tap(self._tap, scale_site(source), source.layer, scale)
        return None if write is None else norm.apply_unscaled(write * scale)

    def _shown(self, source: Source, write: Tensor) -> Tensor:
        """A write, as the tap leaves it. The tap may keep the tensor, so the model must get only a copy."""
        array = apply_tap(self._tap, write_site(source), source.layer, self._by_position(write))
        return self._network.tensor(array, like=write) if source in self._edited else write

    def _by_position(self, tensor: Tensor) -> Array:
        """[batch, positions, width]. Some modules work on [batch * positions, width]."""
        return self._network.array(tensor).reshape(*self._tokens.shape, -1)
