"""One decision's final residual as a sum of named sources, in float64, at a chosen level of detail."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import row_slices
from maslov.model.kernel import require_finite
from maslov.model.model import Model
from maslov.model.weights import sublayer_names
from maslov.readout.recording import Recording, record
from maslov.text.contexts import Contexts

LEVELS = ("block", "head", "neuron")  # each splits one more kind of block into its circuits and its bias
DECISIONS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class Activity:
    """What the forward pass measured at the deciding position. With the weights it fixes every source."""

    embed: np.ndarray  # [decisions, width]
    activations: list[np.ndarray]  # for each sublayer, [decisions, its heads' outputs or its neurons]
    scale: np.ndarray  # [decisions, 1], the final norm's
    write_scales: list[np.ndarray]  # for each sublayer, [decisions, 1], of any post-norm

    @classmethod
    def of(cls, model: Model, recording: Recording) -> "Activity":
        get = model.backend.get
        activations, scales = (
            [get(part) for part in parts] for parts in (recording.activations, recording.write_scales)
        )
        return cls(get(recording.writes[0]), activations, get(recording.scale), scales)


def last_decision(model: Model, ids: np.ndarray) -> tuple[Activity, np.ndarray]:
    """The activity after the last of `ids`, and the logits: [vocabulary]."""
    with model.backend.computing():
        (recording,) = record(model.kernel, Contexts.of([ids], [len(ids) - 1]))
        logits = model.backend.get(model.kernel.unembed(recording.final))[0].astype(np.float64)
        require_finite(logits)
        return Activity.of(model, recording), logits


def _is_split(block: str, level: str) -> bool:
    return LEVELS.index(level) >= (1 if block.endswith("attn") else 2)


def source_names(model: Model, level: str) -> list[str]:
    """A bias that the model lacks is no source."""
    names = ["embed"]
    for block in sublayer_names(model.spec):
        if _is_split(block, level):
            letter, count = ("H", model.spec.heads) if block.endswith("attn") else ("N", model.spec.neurons)
            names += [f"{block.partition('.')[0]}.{letter}{unit}" for unit in range(count)]
            names += [f"{block}.bias"] * (f"{block}.out.bias" in model.arrays)
        else:
            names.append(block)
    return names + ["bias"] * ("norm.bias" in model.arrays)


def source_vectors(model: Model, activity: Activity, level: str) -> Iterator[np.ndarray]:
    """For each decision, [sources, width], as the unembedding sees them."""
    arrays, count = model.arrays, len(source_names(model, level))
    for part in row_slices(len(activity.embed), 1 if level == "neuron" else DECISIONS_AT_ONCE):
        vectors, filled = np.zeros((part.stop - part.start, count, model.spec.width)), 0
        for writes in _writes(model, activity, part, level):
            vectors[:, filled : filled + writes.shape[1]] = writes
            filled += writes.shape[1]
        if model.spec.norm == "layer":
            vectors -= vectors.mean(-1, keepdims=True)
        vectors *= arrays["norm"].astype(np.float64) * activity.scale[part, :, None]
        vectors[:, filled:] = arrays.get("norm.bias", 0)
        yield from vectors


def _writes(model: Model, activity: Activity, part: slice, level: str) -> Iterator[np.ndarray]:
    """Each [decisions or 1, some sources, width]."""
    yield activity.embed[part, None]
    for step, block in enumerate(sublayer_names(model.spec)):
        for writes in _projected(model, block, activity.activations[step][part].astype(np.float64), level):
            gain = model.arrays.get(f"{block}.post_norm")
            yield writes if gain is None else writes * gain * activity.write_scales[step][part, :, None]


def _projected(model: Model, block: str, values: np.ndarray, level: str) -> Iterator[np.ndarray]:
    matrix, bias = model.arrays[f"{block}.out"].T.astype(np.float64), model.arrays.get(f"{block}.out.bias")
    if not _is_split(block, level):
        yield (values @ matrix + (0 if bias is None else bias))[:, None]
        return
    if block.endswith("attn"):
        by_head = values.reshape(len(values), model.spec.heads, -1).swapaxes(0, 1)
        yield (by_head @ matrix.reshape(model.spec.heads, model.spec.head_width, -1)).swapaxes(0, 1)
    else:
        yield values[:, :, None] * matrix
    if bias is not None:
        yield bias[None, None].astype(np.float64)
