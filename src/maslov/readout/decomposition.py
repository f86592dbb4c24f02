"""A decision's final residual as a sum of named vectors, in float64 and on the host, for exports and certificates."""

from collections.abc import Iterator

import numpy as np

from maslov.core.backend import row_slices
from maslov.model.experts import MixtureBlock, active_units
from maslov.model.model import Model
from maslov.model.recorder import record
from maslov.model.recording import MixtureRecord, Recording, SublayerRecord
from maslov.model.source import EMBED, FINAL_BIAS, Source
from maslov.model.unembedding import require_finite
from maslov.text.contexts import Contexts

# By level, the kinds of block that are split into their circuits and their bias.
SPLIT_KINDS = {"block": (), "head": ("attn",), "neuron": ("attn", "mlp")}
LEVELS = tuple(SPLIT_KINDS)
DECISIONS_AT_ONCE = 64


def last_decision(model: Model, ids: np.ndarray) -> tuple[Recording, np.ndarray]:
    """The recording of the decision after the last of `ids`, and its logits: [vocabulary], in float64."""
    with model.backend.computing():
        (recording,) = record(model, Contexts.of([ids], [len(ids) - 1]))
        logits = model.backend.get(model.kernel.unembed(recording.final))[0].astype(np.float64)
    require_finite(logits)
    return recording, logits


def sources_at_level(model: Model, level: str, recording: Recording | None = None) -> list[Source]:
    """The sources, in the order of `source_vectors`. A bias that the model lacks is no source.

    A mixture's neurons are those that are active at the `recording`'s first decision. Without one, the first experts
    stand in for the chosen ones, which is enough for counting the sources.
    """
    weights = model.kernel.weights
    sources = [EMBED]
    for block in weights.blocks:
        source = block.source
        if source.kind not in SPLIT_KINDS[level]:
            sources.append(source)
        elif isinstance(block, MixtureBlock):
            sources += [model.sources.circuit_in(source, unit) for unit in _active_units(block, recording)]
        else:
            sources += [source.circuit(unit) for unit in range(model.sources.units_in(source))]
            if block.out.bias is not None:
                sources.append(source.output_bias)
    if weights.norm.bias is not None:
        sources.append(FINAL_BIAS)
    return sources


def _active_units(block: MixtureBlock, recording: Recording | None) -> list[int]:
    chosen = np.arange(block.mixture.chosen)[None]
    if recording is not None:
        sublayer = recording.sublayer(block.source)
        assert isinstance(sublayer, MixtureRecord)
        chosen = recording.backend.get(sublayer.chosen[:1])
    return active_units(block.mixture, chosen)[0].tolist()


def source_names(model: Model, level: str, recording: Recording | None = None) -> list[str]:
    return [source.name for source in sources_at_level(model, level, recording)]


def source_vectors(model: Model, recording: Recording, level: str) -> Iterator[np.ndarray]:
    """For each decision, what every source wrote, as the unembedding sees it: [sources, width]."""
    source_count = len(sources_at_level(model, level))
    width = recording.final.shape[1]
    final_norm = recording.final_norm.on_host(np.float64)
    at_once = 1 if level == "neuron" else DECISIONS_AT_ONCE  # one decision's neurons take hundreds of megabytes
    for part in row_slices(len(recording), at_once):
        vectors = np.empty((part.stop - part.start, source_count, width))
        filled = 0
        for writes in _writes(recording, part, level):
            vectors[:, filled : filled + writes.shape[1]] = final_norm.at(part).apply(np.ascontiguousarray(writes))
            filled += writes.shape[1]
        if final_norm.norm.bias is not None:
            vectors[:, -1] = final_norm.norm.bias
        yield from vectors


def _writes(recording: Recording, part: slice, level: str) -> Iterator[np.ndarray]:
    """What the sources add to the residual at some decisions, a few sources at a time: [decisions, some, width]."""
    yield recording.backend.get(recording.embedding[part]).astype(np.float64)[:, None]
    for sublayer in recording.sublayers:
        if isinstance(sublayer, MixtureRecord):
            yield _mixture_writes(recording, sublayer, part, level)
            continue
        for writes in _before_post_norm(recording, sublayer, part, level):
            if sublayer.post_norm is None:
                yield writes
            else:
                yield sublayer.post_norm.on_host(np.float64).at(part).apply(writes)


def _mixture_writes(recording: Recording, sublayer: MixtureRecord, part: slice, level: str) -> np.ndarray:
    get = recording.backend.get
    activations = get(sublayer.activations[part]).astype(np.float64)  # [decisions, active neurons]
    units = active_units(sublayer.block.mixture, get(sublayer.chosen[part]))  # the same shape
    met, which = np.unique(units, return_inverse=True)
    columns = get(sublayer.block.columns(met)).astype(np.float64)  # [met, width]
    if sublayer.source.kind in SPLIT_KINDS[level]:
        return activations[:, :, None] * columns[which]
    of_met = np.zeros((len(activations), len(met)))
    np.put_along_axis(of_met, which, activations, axis=1)
    return (of_met @ columns)[:, None]


def _before_post_norm(recording: Recording, sublayer: SublayerRecord, part: slice, level: str) -> Iterator[np.ndarray]:
    get = recording.backend.get
    activations = get(sublayer.activations[part]).astype(np.float64)  # [decisions, inputs]
    columns = sublayer.out.matrix.to_numpy().T.astype(np.float64)  # [inputs, width]
    bias = None if sublayer.out.bias is None else get(sublayer.out.bias).astype(np.float64)
    count, inputs = activations.shape

    if sublayer.source.kind not in SPLIT_KINDS[level]:
        write = activations @ columns
        if bias is not None:
            write += bias
        yield write[:, None]
        return

    if sublayer.source.is_attention:
        heads = recording.sources.units_in(sublayer.source)
        by_head = activations.reshape(count, heads, -1).swapaxes(0, 1)  # [heads, decisions, head_width]
        yield (by_head @ columns.reshape(heads, inputs // heads, -1)).swapaxes(0, 1)
    else:
        yield activations[:, :, None] * columns
    if bias is not None:
        yield np.tile(bias, (count, 1, 1))
