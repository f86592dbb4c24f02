"""`transformers` under hooks, as an engine."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.core.errors import InputError
from maslov.model.attention import KeyValueCache
from maslov.model.decision_values import RECORDED_SITES, DecisionValues
from maslov.model.engine import Engine, Reading, length_to_read
from maslov.model.expert_outputs import ExpertOutputs
from maslov.model.hooked.autograd import write_gradients
from maslov.model.hooked.found_spec import FoundSpec
from maslov.model.hooked.hooked_pass import HookedPass
from maslov.model.hooked.mixtures import HookedMixture
from maslov.model.hooked.probe import POSITIONS, TEXTS, probe_tokens
from maslov.model.hooked.reading import CachedReading, RepeatedReading, cache_is_sound
from maslov.model.hooked.structure import Projection, Structure, Values
from maslov.model.matrix import Matrix
from maslov.model.norm import FrozenNorm, Norm
from maslov.model.recording import Recording
from maslov.model.source import EMBED, FINAL_BIAS, Source
from maslov.model.source_index import SourceIndex
from maslov.model.tapped_values import TappedValues
from maslov.model.taps import SiteTap, Tap, scale_site, write_site
from maslov.text.contexts import Contexts

# A long text is read from its start for every so many spans. Fewer would cost more time, and more would cost memory.
SPANS_A_PASS = 8


class HookedEngine(Engine):
    name = "transformers"

    def __init__(self, structure: Structure, spec: FoundSpec, is_live: bool) -> None:
        self.spec = spec
        self.sources = SourceIndex(spec)
        self.backend = structure.network.backend
        self.final_norm = structure.norm
        self.unembed = structure.unembed
        self._structure = structure
        self._proved_state = structure.network.live_state() if is_live else None

    def finals(self, tokens: np.ndarray, tap: Tap | None = None, edited: Collection[Source] | None = None) -> Array:
        return self._structure.norm(self._residual(tokens, tap, self.sources.blocks if edited is None else edited))

    def show(self, tokens: np.ndarray, tap: Tap, last_step: int) -> None:
        self._residual(tokens, tap, edited=())

    def write_gradients(
        self, contexts: Contexts, directions: Array, tap: Tap | None = None, edited: Collection[Source] | None = None
    ) -> dict[Source, Array]:
        self._require_same_weights()
        edited = self.sources.blocks if edited is None else edited
        return write_gradients(self._structure, contexts, directions, tap, edited)

    def reading(self, batch: int, capacity: int, tap: Tap | None = None) -> Reading:
        self._require_same_weights()
        if self._cache_is_sound:
            return CachedReading(self._structure, tap)
        return RepeatedReading(self._structure, batch, tap)

    def room_for_keys(self, batch: int, length: int) -> None:
        return None

    def sites_in(self, layer: int) -> set[str]:
        sites = {"embed"} if layer == 0 else set()
        for block in self._structure.blocks:
            if block.source.layer == layer:
                sites.update(block.sites)
        if self._structure.has_plain_residual:
            sites.add("residual")
        return sites

    def has_bias(self, bias: Source) -> bool:
        if bias == FINAL_BIAS:
            return self._structure.norm.bias is not None
        circuits = self._structure.by_source[bias.block].circuits
        if isinstance(circuits, HookedMixture):
            return circuits.outputs.biases is not None
        return isinstance(circuits, Projection) and circuits.out.bias is not None

    def expert_outputs(self, block: Source) -> ExpertOutputs:
        circuits = self._structure.by_source[block].circuits
        assert isinstance(circuits, HookedMixture)
        return circuits.outputs

    def out_matrix(self, block: Source) -> Matrix:
        circuits = self._structure.by_source[block].circuits
        assert isinstance(circuits, Projection)
        return circuits.out.matrix

    def post_norm(self, block: Source) -> Norm | None:
        post_norm = self._structure.by_source[block].post_norm
        return None if post_norm is None else post_norm.norm

    def record(self, contexts: Contexts, span: int, keys: KeyValueCache | None) -> Iterator[Recording]:
        for in_pass in row_slices(len(contexts), SPANS_A_PASS * span):
            deciding = contexts.only(in_pass)
            tokens = contexts.tokens[:, : length_to_read(self.spec, contexts, deciding.columns)]
            from_end = deciding.columns - tokens.shape[1]  # [decisions]
            values = DecisionValues(self.backend, deciding.rows, from_end, tokens.size)
            tap = SiteTap(("embed", *RECORDED_SITES), values.keep)
            residual = values.at_decisions(self._residual(tokens, tap, edited=()))  # [decisions, width]
            for part in row_slices(len(deciding), span):
                decisions = slice(in_pass.start + part.start, in_pass.start + part.stop)
                yield self._recording(decisions, values.of_decisions(part), residual[part])

    def record_tapped(self, contexts: Contexts, span: int, tap: Tap) -> Iterator[Recording]:
        tokens = contexts.tokens
        values = DecisionValues(self.backend, contexts.rows, contexts.columns - tokens.shape[1], tokens.size)
        tapped = TappedValues(self.backend, self.sources, values, tap)
        residual = values.at_decisions(self._residual(tokens, tapped.tap, self.sources.blocks))  # [decisions, width]
        for part in row_slices(len(contexts), span):
            recording = self._recording(part, values.of_decisions(part), residual[part])
            yield replace(recording, tapped=tapped.added_at(part))

    def _recording(self, decisions: slice, values: dict[Source, Values], residual: Array) -> Recording:
        sublayers = []
        unsplit = {}
        for block in self._structure.blocks:
            own = values[block.source]
            write = own[write_site(block.source)]
            if block.circuits is None:
                unsplit[block.source] = write
            elif block.post_norm is None:
                sublayers.append(block.circuits.record(own, None, write))
            else:
                post_norm = FrozenNorm(block.post_norm.norm, own[scale_site(block.source)])
                sublayers.append(block.circuits.record(own, post_norm, write))

        final, final_norm = self._structure.norm.normalise_and_freeze(residual)
        return Recording(
            backend=self.backend,
            sources=self.sources,
            decisions=decisions,
            embedding=values[EMBED]["embed"],
            sublayers=sublayers,
            final_norm=final_norm,
            final=final,
            unsplit=unsplit,
        )

    def _residual(self, tokens: np.ndarray, tap: Tap | None, edited: Collection[Source]) -> Array:
        self._require_same_weights()
        return HookedPass(self._structure, tokens, tap, edited).run()

    @cached_property
    def _cache_is_sound(self) -> bool:
        tokens = probe_tokens(self.spec.vocabulary, TEXTS, min(POSITIONS, self.spec.long_after))
        return cache_is_sound(self._structure, tokens)

    def _require_same_weights(self) -> None:
        """A live model is not copied, and what was measured of its norms holds only for the weights of that time."""
        if self._proved_state is not None and self._structure.network.live_state() != self._proved_state:
            raise InputError(
                "the live model's weights have changed or moved since it was loaded, or an adapter was switched; "
                "load it again"
            )
