"""The checker's own view of a decision: a fresh pass of the model, and each source's vector built anew.

The readout computes the same vectors. This file repeats its arithmetic on purpose, in float64, so that a mistake
there cannot vouch for itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.core.lazy_rows import pieces_of
from maslov.model.experts import MixtureBlock
from maslov.model.model import Model
from maslov.model.source import EMBED, FINAL_BIAS, Source
from maslov.model.taps import (
    ACTIVATION_SITES,
    SCALE_SITES,
    WRITE_SITES,
    SiteTap,
    activation_site,
    scale_site,
    write_site,
)
from maslov.model.weights import Block
from maslov.theory.certificates.certificate import Level, Measurements, decoded
from maslov.theory.certificates.rejection import require

TINY_LENGTH = 1e-30  # keeps a vector of zeros from dividing by zero

# By level, the kinds of block that are split into their heads or neurons, and their bias.
SPLIT_KINDS = {"block": (), "head": ("attn",), "neuron": ("attn", "mlp")}


@dataclass(frozen=True, eq=False)
class Activity:
    """What the model did at the last position, in float64."""

    embedding: np.ndarray  # [width]
    activations: list[np.ndarray]  # for each sublayer, [heads * head_width] or [neurons]
    write_scales: list[float]  # for each sublayer; empty in a model without post-norms
    final_scale: float

    @classmethod
    def claimed(cls, measurements: Measurements) -> "Activity":
        return cls(
            embedding=decoded(measurements.embed),
            activations=[decoded(text) for text in measurements.sublayers],
            write_scales=measurements.write_scales,
            final_scale=measurements.scale,
        )

    @property
    def vectors(self) -> list[np.ndarray]:
        """Every measurement, with each scale as a vector of one number."""
        scales = [np.array([scale]) for scale in [*self.write_scales, self.final_scale]]
        return [self.embedding, *self.activations, *scales]


@dataclass(frozen=True, eq=False)
class Replay:
    activity: Activity
    logits: np.ndarray  # [vocabulary]
    experts: dict[Source, list[int]]  # those that each mixture chose; a certificate's activations must be theirs


@dataclass(frozen=True, eq=False)
class SourceVectors:
    """What some sources wrote, as the unembedding sees it."""

    sources: list[Source]
    vectors: np.ndarray  # [sources, width]

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources]


def replay(model: Model, ids: list[int]) -> Replay:
    """Run the model on a certificate's context."""
    misfit = "its context does not fit this model"
    require(0 < len(ids) <= model.spec.context, misfit)
    require(min(ids) >= 0 and max(ids) < model.spec.vocabulary, misfit)
    seen = _values_at_last_position(model, ids)
    weights = model.host_weights

    activations = []
    write_scales = []
    experts = {}
    for block in model.sources.sublayers:
        activations.append(seen[activation_site(block), block.layer])
        block_weights = weights.block(block)
        if isinstance(block_weights, MixtureBlock):
            experts[block] = seen["experts", block.layer].astype(int).tolist()
        elif block_weights.post_norm is not None:
            write_scales.append(seen[scale_site(block), block.layer].item())

    writes = [seen[write_site(block), block.layer] for block in model.sources.blocks]
    residual = _centred(model, np.sum(writes, axis=0))  # [width]
    final_scale = float(((residual**2).mean() + model.spec.norm_epsilon) ** -0.5)
    final = residual * final_scale * weights.norm.gain
    if weights.norm.bias is not None:
        final += weights.norm.bias

    activity = Activity(
        embedding=seen[write_site(EMBED), EMBED.layer],
        activations=activations,
        write_scales=write_scales,
        final_scale=final_scale,
    )
    logits = [rows @ final.astype(np.float32) for rows in pieces_of(model.host_unembedding)]
    return Replay(activity, logits=np.concatenate(logits), experts=experts)


def _values_at_last_position(model: Model, ids: list[int]) -> dict[tuple[str, int], np.ndarray]:
    """By site and layer, each as one flat vector."""
    seen = {}

    def keep(site: str, layer: int, value: Array) -> None:
        seen[site, layer] = model.backend.get(value[0, -1]).astype(np.float64).ravel()

    tap = SiteTap((*WRITE_SITES, *ACTIVATION_SITES, *SCALE_SITES, "experts"), keep)
    with model.backend.computing():
        state = model.kernel.embed(np.array([ids]), tap)
        model.kernel.advance(state, tap=tap, last_only=True)
    return seen


def drift_between(fresh: Activity, claimed: Activity) -> float:
    """The largest distance between two measurements of one thing, as a share of the fresh one's length."""
    fresh_lengths = [len(vector) for vector in fresh.vectors]
    claimed_lengths = [len(vector) for vector in claimed.vectors]
    same_depth = len(fresh.activations) == len(claimed.activations)
    require(same_depth and fresh_lengths == claimed_lengths, "it is for a model of another shape")

    drifts = []
    for real, stated in zip(fresh.vectors, claimed.vectors):
        drifts.append(np.linalg.norm(real - stated) / (np.linalg.norm(real) + TINY_LENGTH))
    return float(np.max(drifts))  # unlike Python's max, this never passes over a NaN


def rebuild_sources(model: Model, activity: Activity, experts: dict[Source, list[int]], level: Level) -> SourceVectors:
    """Every source at this level, from the activity, the chosen experts and the weights."""
    sources = []
    vectors = []
    for part in _sources_by_block(model, activity, experts, level):
        sources += part.sources
        vectors.append(part.vectors)
    return SourceVectors(sources, np.concatenate(vectors))


def _sources_by_block(
    model: Model, activity: Activity, experts: dict[Source, list[int]], level: Level
) -> Iterator[SourceVectors]:
    """With their scales frozen, the norms only centre a write and multiply it by their gains and scales."""
    weights = model.host_weights
    final_gain = activity.final_scale * weights.norm.gain.astype(np.float64)  # [width]
    yield SourceVectors([EMBED], _centred(model, activity.embedding[None]) * final_gain)

    write_scales = dict(zip(model.sources.sublayers, activity.write_scales))
    for block, activations in zip(weights.blocks, activity.activations):
        is_split = block.source.kind in SPLIT_KINDS[level]
        if isinstance(block, MixtureBlock):
            sources, writes = _neurons_of(model, block, activations, experts[block.source])
        else:
            sources, writes = _parts_of(model, block, activations, is_split)
        if not is_split:
            sources = [block.source]
            writes = writes.sum(axis=0, keepdims=True)
        gain = final_gain
        if isinstance(block, Block) and block.post_norm is not None:
            gain = final_gain * block.post_norm.gain * write_scales[block.source]
        yield SourceVectors(sources, _centred(model, writes) * gain)

    if weights.norm.bias is not None:
        yield SourceVectors([FINAL_BIAS], weights.norm.bias[None].astype(np.float64))


def _parts_of(model: Model, block: Block, activations: np.ndarray, is_split: bool) -> tuple[list[Source], np.ndarray]:
    """A block's heads or neurons, or else their sum, and its bias, with what each writes before any norm.

    The writes are [parts, width].
    """
    units = range(model.sources.units_in(block.source))
    sources = [block.source.circuit(unit) for unit in units] if is_split else [block.source]

    matrix = block.out.matrix  # [width, inputs]
    writes = np.empty((len(sources), model.spec.width))
    for part in matrix.parts():
        products = matrix.rows(part) * activations  # [some of the width, inputs]
        writes[:, part] = products.reshape(len(products), len(sources), -1).sum(axis=2).T  # each has a run of inputs

    if block.out.bias is not None:
        sources.append(block.source.output_bias)
        writes = np.vstack([writes, block.out.bias])
    return sources, writes


def _neurons_of(
    model: Model, block: MixtureBlock, activations: np.ndarray, chosen: list[int]
) -> tuple[list[Source], np.ndarray]:
    """A mixture's active neurons, with what each writes: [active neurons, width]."""
    names = model.sources.experts_in(block.source)
    experts = {names[number]: block.expert(number) for number in chosen}
    if block.shared is not None:
        experts[names[-1]] = block.shared

    sources = []
    columns = []
    for name, expert in experts.items():
        own_columns = expert.out.to_numpy().T  # [neurons, width]
        sources += [name.circuit(unit) for unit in range(len(own_columns))]
        columns.append(own_columns)
    return sources, np.concatenate(columns) * activations[:, None]


def _centred(model: Model, x: np.ndarray) -> np.ndarray:
    """LayerNorm takes away the mean of [..., width], and RMSNorm does not."""
    if model.spec.norm == "layer":
        return x - x.mean(axis=-1, keepdims=True)
    return x
