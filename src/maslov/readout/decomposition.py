"""A decision's final residual as a sum of named vectors, in float64 and on the host, for exports and certificates."""

from collections.abc import Iterator

import numpy as np

from maslov.core.backend import row_slices
from maslov.model.expert_outputs import active_units
from maslov.model.model import Model
from maslov.model.recorder import record
from maslov.model.recording import MixtureRecord, Recording, SublayerRecord
from maslov.model.source import EMBED, FINAL_BIAS, Source
from maslov.model.source_index import mixture_of
from maslov.model.spec import Mixture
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
        logits = model.backend.get(model.forward.unembed(recording.final))[0].astype(np.float64)
    require_finite(logits)
    return recording, logits


def sources_at_level(model: Model, level: str, recording: Recording | None = None) -> list[Source]:
    """The sources, in the order of `source_vectors`. A bias that the model lacks is no source.

    A mixture's neurons are those that are active at the `recording`'s first decision. Without one, the first experts
    stand in for the chosen ones, which is enough for counting the sources.
    """
    if SPLIT_KINDS[level]:
        model.sources.require_circuits(f"the level {level}", "use the level block")
    sources = [EMBED]
    for block in model.sources.sublayers:
        if block.kind not in SPLIT_KINDS[level]:
            sources.append(block)
            continue
        mixture = mixture_of(model.spec, block)
        units = range(model.sources.units_in(block)) if mixture is None else _active_units(block, mixture, recording)
        sources += [model.sources.circuit_in(block, unit) for unit in units]
        if model.forward.has_bias(block.output_bias):
            sources.append(block.output_bias)
    if model.forward.has_bias(FINAL_BIAS):
        sources.append(FINAL_BIAS)
    return sources


def _active_units(block: Source, mixture: Mixture, recording: Recording | None) -> list[int]:
    chosen = np.arange(mixture.chosen)[None]
    if recording is not None:
        sublayer = recording.sublayer(block)
        assert isinstance(sublayer, MixtureRecord)
        chosen = recording.backend.get(sublayer.chosen[:1])
    return active_units(mixture, chosen)[0].tolist()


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
    for block in recording.sources.blocks:
        if recording.sources.is_whole(block):
            yield recording.backend.get(recording.write(block)[part]).astype(np.float64)[:, None]
            continue
        sublayer = recording.sublayer(block)
        if isinstance(sublayer, MixtureRecord):
            before_post_norm = _mixture_writes(recording, sublayer, part, level)
        else:
            before_post_norm = _plain_writes(recording, sublayer, part, level)
        for writes in before_post_norm:
            if sublayer.post_norm is None:
                yield writes
            else:
                yield sublayer.post_norm.on_host(np.float64).at(part).apply(writes)


def _mixture_writes(recording: Recording, sublayer: MixtureRecord, part: slice, level: str) -> Iterator[np.ndarray]:
    get = recording.backend.get
    activations = get(sublayer.activations[part]).astype(np.float64)  # [decisions, active neurons]
    units = active_units(sublayer.block.mixture, get(sublayer.chosen[part]))  # the same shape
    met, which = np.unique(units, return_inverse=True)
    columns = get(sublayer.block.columns(met)).astype(np.float64)  # [met, width]
    bias = None if sublayer.bias is None else get(sublayer.bias[part]).astype(np.float64)[:, None]
    if sublayer.source.kind in SPLIT_KINDS[level]:
        yield activations[:, :, None] * columns[which]
        if bias is not None:
            yield bias
        return
    of_met = np.zeros((len(activations), len(met)))
    np.put_along_axis(of_met, which, activations, axis=1)
    write = (of_met @ columns)[:, None]
    yield write if bias is None else write + bias


def _plain_writes(recording: Recording, sublayer: SublayerRecord, part: slice, level: str) -> Iterator[np.ndarray]:
    get = recording.backend.get
    activations = get(sublayer.activations[part]).astype(np.float64)  # [decisions, inputs]
    bias = None if sublayer.out.bias is None else get(sublayer.out.bias).astype(np.float64)
    is_split = sublayer.source.kind in SPLIT_KINDS[level]
    sources = recording.sources.units_in(sublayer.source) if is_split else 1
    count = len(activations)

    # Each source has a run of the inputs: the whole block has all, a head some, and a neuron one.
    by_source = activations.reshape(count, sources, -1).swapaxes(0, 1)  # [sources, decisions, its inputs]
    matrix = sublayer.out.matrix  # [width, inputs]
    writes = np.empty((count, sources, matrix.shape[0]))
    for outputs in matrix.parts():
        columns = get(matrix.rows(outputs)).T.astype(np.float64, order="C")  # [inputs, some of the width]
        writes[..., outputs] = (by_source @ columns.reshape(sources, -1, columns.shape[1])).swapaxes(0, 1)

    if bias is not None and not is_split:
        writes += bias
    yield writes
    if bias is not None and is_split:
        yield np.tile(bias, (count, 1, 1))
