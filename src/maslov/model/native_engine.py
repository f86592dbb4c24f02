"""The kernel as an engine. It makes a recording with a tap that keeps each value at the deciding positions alone."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.model.attention import KeyValueCache
from maslov.model.backward import BackwardPass
from maslov.model.decision_values import RECORDED_SITES, DecisionValues
from maslov.model.engine import Engine
from maslov.model.experts import MixtureBlock
from maslov.model.kernel import Kernel
from maslov.model.matrix import Linear, Matrix
from maslov.model.norm import FrozenNorm, Norm
from maslov.model.recording import MixtureRecord, Recording, SublayerRecord
from maslov.model.source import EMBED, FINAL_BIAS, Source
from maslov.model.source_index import SourceIndex
from maslov.model.tapped_values import TappedValues
from maslov.model.taps import ROUTER_SITES, SCALE_SITES, SITES, SiteTap, Tap, activation_site, scale_site, write_site
from maslov.model.weights import Block
from maslov.text.contexts import Contexts

POSITIONS_READ_AT_ONCE = 512


class NativeEngine(Engine):
    name = "native"

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.spec = kernel.spec
        self.sources = SourceIndex(kernel.spec)
        self.backend = kernel.backend
        self.final_norm = kernel.weights.norm
        self.unembed = Linear(kernel.weights.unembed, None)

    def finals(self, tokens: np.ndarray, tap: Tap | None = None, edited: Collection[Source] | None = None) -> Array:
        state = self.kernel.advance(self.kernel.embed(tokens, tap), tap=tap)
        return self.kernel.weights.norm(state.residual)

    def show(self, tokens: np.ndarray, tap: Tap, last_step: int) -> None:
        self.kernel.advance(self.kernel.embed(tokens, tap), last_step, tap)

    def write_gradients(
        self, contexts: Contexts, directions: Array, tap: Tap | None = None, edited: Collection[Source] | None = None
    ) -> dict[Source, Array]:
        return BackwardPass(self.kernel, contexts, tap).run(directions).of_writes

    def reading(self, batch: int, capacity: int, tap: Tap | None = None) -> "IncrementalPass":
        return IncrementalPass(self.kernel, batch, capacity, tap)

    def room_for_keys(self, batch: int, length: int) -> KeyValueCache:
        return self.kernel.cache(batch, length)

    def sites_in(self, layer: int) -> set[str]:
        sites = set(SITES) - {"layer"}
        if layer > 0:
            sites.remove("embed")
        if self.kernel.spec.norm_place == "before":
            sites -= set(SCALE_SITES)
        if self.spec.mixture_in(layer) is None:
            sites -= set(ROUTER_SITES)
        return sites

    def has_bias(self, bias: Source) -> bool:
        if bias == FINAL_BIAS:
            return self.kernel.weights.norm.bias is not None
        block = self.kernel.weights.block(bias)
        return isinstance(block, Block) and block.out.bias is not None

    def expert_outputs(self, block: Source) -> MixtureBlock:
        weights = self.kernel.weights.block(block)
        assert isinstance(weights, MixtureBlock)
        return weights

    def out_matrix(self, block: Source) -> Matrix:
        return self.kernel.weights.plain_block(block).out.matrix

    def post_norm(self, block: Source) -> Norm | None:
        weights = self.kernel.weights.block(block)
        return weights.post_norm if isinstance(weights, Block) else None

    def record(self, contexts: Contexts, span: int, keys: KeyValueCache | None) -> Iterator[Recording]:
        kernel = self.kernel
        batch, length = contexts.tokens.shape
        if keys is None and length > span:
            keys = kernel.cache(batch, length)
        span_count = math.ceil(length / span)
        even_span = math.ceil(length / span_count)  # so that the last is not left short
        for part in row_slices(length, even_span):
            inside = np.flatnonzero((contexts.columns >= part.start) & (contexts.columns < part.stop))
            if len(inside):
                is_one_run = inside[-1] - inside[0] + 1 == len(inside)
                assert is_one_run, "long texts that decide throughout come one to a batch"
                yield self._record_span(contexts, part, slice(int(inside[0]), int(inside[-1]) + 1), keys)
            else:  # nothing decides here, but later spans need the keys
                state = kernel.embed(contexts.tokens[:, part], cache=keys, start=part.start)
                kernel.advance(state, last_only=True)

    def _record_span(self, contexts: Contexts, part: slice, decisions: slice, keys: KeyValueCache | None) -> Recording:
        kernel = self.kernel
        tokens = contexts.tokens[:, part]
        from_end = contexts.columns[decisions] - part.stop  # [decisions]
        only_last_decides = bool((from_end == -1).all())
        values = DecisionValues(self.backend, contexts.rows[decisions], from_end, tokens.size)

        state = kernel.embed(tokens, cache=keys, start=part.start)
        embedding = values.at_decisions(state.residual)
        state = kernel.advance(state, tap=SiteTap(RECORDED_SITES, values.keep), last_only=only_last_decides)
        final, final_norm = kernel.weights.norm.normalise_and_freeze(values.at_decisions(state.residual))
        return Recording(
            backend=self.backend,
            sources=self.sources,
            decisions=decisions,
            embedding=embedding,
            sublayers=[_sublayer_record(block, values.by_block[block.source]) for block in kernel.weights.blocks],
            final_norm=final_norm,
            final=final,
        )

    def record_tapped(self, contexts: Contexts, span: int, tap: Tap) -> Iterator[Recording]:
        kernel = self.kernel
        tokens = contexts.tokens
        values = DecisionValues(self.backend, contexts.rows, contexts.columns - tokens.shape[1], tokens.size)
        tapped = TappedValues(self.backend, self.sources, values, tap)
        state = kernel.advance(kernel.embed(tokens, tapped.tap), tap=tapped.tap)
        residual = values.at_decisions(state.residual)  # [decisions, width]
        for part in row_slices(len(contexts), span):
            by_block = values.of_decisions(part)
            final, final_norm = kernel.weights.norm.normalise_and_freeze(residual[part])
            yield Recording(
                backend=self.backend,
                sources=self.sources,
                decisions=part,
                embedding=by_block[EMBED]["embed"],
                sublayers=[_sublayer_record(block, by_block[block.source]) for block in kernel.weights.blocks],
                final_norm=final_norm,
                final=final,
                tapped=tapped.added_at(part),
            )


def _sublayer_record(block: Block | MixtureBlock, values: dict[str, Array]) -> SublayerRecord | MixtureRecord:
    """`values` are the block's own, by site."""
    source = block.source
    if isinstance(block, MixtureBlock):
        return MixtureRecord(
            source=source,
            activations=values["neurons"],
            post_norm=None,
            write=values["mlp"],
            chosen=values["experts"],
            weights=values["expert_weights"],
            block=block,
        )
    return SublayerRecord(
        source=source,
        activations=values[activation_site(source)],
        post_norm=None if block.post_norm is None else FrozenNorm(block.post_norm, values[scale_site(source)]),
        write=values[write_site(source)],
        out=block.out,
    )


class IncrementalPass:
    """A batch of texts that the kernel reads a few tokens at a time, with its key-value cache."""

    def __init__(self, kernel: Kernel, batch: int, capacity: int, tap: Tap | None = None) -> None:
        self._kernel = kernel
        self._tap = tap
        self._cache = kernel.cache(batch, capacity)
        self._length = 0

    def read(self, tokens: np.ndarray) -> Array:
        """Take in [batch, positions], and give the logits after the last of them: [batch, vocabulary]."""
        kernel = self._kernel
        tap = self._tap
        # A tap may go by position, so it is shown all of these tokens at once, in every layer.
        at_once = POSITIONS_READ_AT_ONCE if tap is None else tokens.shape[1]
        for part in row_slices(tokens.shape[1], at_once):
            state = kernel.embed(tokens[:, part], tap, cache=self._cache, start=self._length + part.start)
            state = kernel.advance(state, tap=tap, last_only=tap is None)
        self._length += tokens.shape[1]
        last = replace(state, residual=state.residual[:, -1:])
        return kernel.readout(last)[:, 0]
