"""How the native kernel makes a recording: a tap keeps each value at the deciding positions alone."""

import math
from collections.abc import Iterator

import numpy as np

from maslov.core.backend import Array, batch_bytes, row_slices
from maslov.model.attention import KeyValueCache
from maslov.model.experts import MixtureBlock
from maslov.model.model import Model
from maslov.model.norm import FrozenNorm
from maslov.model.recording import MixtureRecord, Recording, SublayerRecord
from maslov.model.spec import Spec
from maslov.model.taps import ACTIVATION_SITES, SCALE_SITES, SiteTap, activation_site, scale_site, write_site
from maslov.model.weights import Block
from maslov.text.contexts import Contexts

FLOAT_BYTES = 4
FEWEST_POSITIONS = 272  # so that a chunk of the default length always fits, with its BOS
MOST_POSITIONS = 8192

RECORDED_SITES = (*ACTIVATION_SITES, *SCALE_SITES, "attn", "mlp", "experts", "expert_weights")

TappedValues = dict[tuple[str, int], Array]  # by site and layer


def positions_at_once(spec: Spec, device: str) -> int:
    """How many positions, each of them a decision, fit in the device's budget for a batch."""
    neurons = sum(spec.active_neurons_in(layer) for layer in range(spec.layers))
    recorded = neurons + spec.layers * (spec.query_width + 2 * spec.width)
    attributions = neurons + spec.layers * spec.heads
    floats = recorded + attributions + spec.vocabulary
    return int(np.clip(batch_bytes(device) // (FLOAT_BYTES * floats), FEWEST_POSITIONS, MOST_POSITIONS))


def record(
    model: Model, contexts: Contexts, span: int | None = None, keys: KeyValueCache | None = None
) -> Iterator[Recording]:
    """Run the model, and say what each source did at each decision. This is where an engine meets the readout.

    Contexts longer than `span` positions give several recordings, in order. `keys`, from `model.kernel.cache`, is
    filled with the contexts' keys and values, for interventions at the deciding position.
    """
    kernel = model.kernel
    span = span or positions_at_once(model.spec, model.device)
    batch, length = contexts.tokens.shape
    if keys is None and length > span:
        keys = kernel.cache(batch, length)
    even_span = math.ceil(length / math.ceil(length / span))
    for part in row_slices(length, even_span):
        inside = np.flatnonzero((contexts.columns >= part.start) & (contexts.columns < part.stop))
        if len(inside):
            assert inside[-1] - inside[0] + 1 == len(inside), "long texts that decide throughout come one to a batch"
            yield _record_span(model, contexts, part, slice(int(inside[0]), int(inside[-1]) + 1), keys)
        else:  # nothing decides here, but later spans need the keys
            state = kernel.embed(contexts.tokens[:, part], cache=keys, start=part.start)
            kernel.advance(state, last_only=True)


def _record_span(
    model: Model, contexts: Contexts, part: slice, decisions: slice, keys: KeyValueCache | None
) -> Recording:
    kernel = model.kernel
    backend = model.backend
    tokens = contexts.tokens[:, part]
    # Counted from the end, a column stays right when the last layer keeps only the last position.
    from_end = contexts.columns[decisions] - part.stop
    places = (backend.put(contexts.rows[decisions]), backend.put(from_end))
    count = len(from_end)

    def at_decisions(value: Array) -> Array:
        """[batch, positions, ...] to [decisions, the rest]. Where every position decides, nothing is copied."""
        chosen = value if count == tokens.size else value[places]
        return chosen.reshape(count, -1)

    tapped: TappedValues = {}

    def keep(site: str, layer: int, value: Array) -> None:
        tapped[site, layer] = at_decisions(value)

    state = kernel.embed(tokens, cache=keys, start=part.start)
    embedding = at_decisions(state.residual)
    state = kernel.advance(state, tap=SiteTap(RECORDED_SITES, keep), last_only=bool((from_end == -1).all()))
    final, final_norm = kernel.weights.norm.normalise_and_freeze(at_decisions(state.residual))
    return Recording(
        backend=backend,
        sources=model.sources,
        decisions=decisions,
        embedding=embedding,
        sublayers=[_sublayer_record(block, tapped) for block in kernel.weights.blocks],
        final_norm=final_norm,
        final=final,
    )


def _sublayer_record(block: Block | MixtureBlock, tapped: TappedValues) -> SublayerRecord | MixtureRecord:
    source = block.source
    if isinstance(block, MixtureBlock):
        return MixtureRecord(
            source=source,
            activations=tapped["neurons", source.layer],
            chosen=tapped["experts", source.layer],
            weights=tapped["expert_weights", source.layer],
            block=block,
            write=tapped["mlp", source.layer],
        )
    post_norm = None
    if block.post_norm is not None:
        post_norm = FrozenNorm(block.post_norm, tapped[scale_site(source), source.layer])
    return SublayerRecord(
        source=source,
        activations=tapped[activation_site(source), source.layer],
        out=block.out,
        post_norm=post_norm,
        write=tapped[write_site(source), source.layer],
    )
