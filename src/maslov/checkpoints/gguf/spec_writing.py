"""From a `Spec` to a file's settings.

llama.cpp fixes much that a config leaves free. So the settings are read back, and a model is refused unless they give
the spec that it has.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from maslov.checkpoints.gguf import architectures
from maslov.checkpoints.gguf.architectures import LONG_DIVISORS, ROPE_DIVISORS, SHORT_DIVISORS, Architecture
from maslov.checkpoints.gguf.settings import Settings
from maslov.checkpoints.gguf.spec_reading import read_spec
from maslov.core.errors import InputError, argument
from maslov.model.spec import Rope, Spec

TOLERANCE = 1e-6  # relative; a file's numbers are float32
NOT_COMPARED = ("family", "end_ids")

log = logging.getLogger("maslov")


@dataclass(frozen=True)
class Description:
    """What a file says of a model's architecture."""

    settings: dict[str, Any]  # without the architecture's name before their keys
    rope_tables: dict[str, np.ndarray] = field(default_factory=dict)


def inexpressible(what: str) -> InputError:
    """It names the command, since `quantize` is refused in the same words and has no such option."""
    remedy = f"use another model, or have convert write a bundle, with {argument('format', 'bundle')}"
    return InputError(f"llama.cpp cannot run {what}; {remedy}")


def describe(architecture: Architecture, spec: Spec) -> Description:
    """The settings with which llama.cpp computes what `spec` says."""
    if architecture.heads_fill_width and spec.query_width != spec.width:
        raise inexpressible(f"this {architecture.name}, whose heads together are not as wide as its residual")
    if architecture.keys_fill_width and spec.key_width != spec.width:
        raise inexpressible(f"this {architecture.name}, whose heads share their keys")
    if architecture.has_experts and any(spec.mixture_in(layer) is None for layer in range(spec.layers)):
        raise inexpressible(f"this {architecture.name}, in which a layer has no experts")
    if spec.rope is not None and spec.rope.width != spec.head_width and not architecture.partial_rope:
        raise inexpressible(f"this {architecture.name}, whose rope turns only a part of each head")
    spec = _nearest_expressible(architecture, spec)

    sizes = _sizes(architecture, spec) | _windows(architecture, spec) | _experts(spec)
    for rope in _rope_descriptions(architecture, spec):
        description = Description(sizes | rope.settings, rope.rope_tables)
        settings = Settings(Path(architecture.name), description.settings, prefix="")
        read_back = read_spec(architecture, settings, spec.vocabulary, description.rope_tables)
        if _same(read_back.rope, spec.rope):
            break

    for name in (setting.name for setting in fields(spec) if setting.name not in NOT_COMPARED):
        if not _same(getattr(read_back, name), getattr(spec, name)):
            raise inexpressible(f"this {architecture.name} with its {name}, {getattr(spec, name)!r:.100}")
    return description


def _nearest_expressible(architecture: Architecture, spec: Spec) -> Spec:
    """Make the small changes that let common models be written, and say so."""
    if spec.activation == "gelu" and architecture.activation == "gelu_tanh":
        log.info(
            "llama.cpp has only the tanh form of GELU, so the file's logits will differ a little from the model's."
        )
        spec = replace(spec, activation="gelu_tanh")

    window = min((window for window in spec.windows if window is not None), default=None)
    if window is not None and architecture.window_period is None:
        # Within one window's length, a model with windows is the same as one without.
        if window < spec.context:
            log.warning("llama.cpp's %s has no windows, so the file's context is %d tokens.", architecture.name, window)
        spec = replace(spec, context=min(window, spec.context), windows=(None,) * spec.layers)
    if window is not None and window < spec.context and architecture is architectures.PHI3:
        log.warning("llama.cpp ignores this model's window, so its results differ after %d tokens.", window)
    return spec


def _sizes(architecture: Architecture, spec: Spec) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "block_count": spec.layers,
        "context_length": spec.context,
        "embedding_length": spec.width,
        "feed_forward_length": spec.neurons,
        "vocab_size": spec.vocabulary,
        "attention.head_count": spec.heads,
        "attention.head_count_kv": spec.key_heads,
        "attention.key_length": spec.head_width,
        "attention.value_length": spec.head_width,
        architecture.epsilon_key: float(spec.norm_epsilon),
    }
    if architecture is architectures.GPT_NEOX:
        settings["use_parallel_residual"] = spec.parallel
    if architecture.has_constants:
        settings["embedding_scale"] = float(spec.embed_scale)
        settings["attention.scale"] = float(spec.score_scales[0])
        settings["residual_scale"] = float(spec.write_scale)
        settings["logit_scale"] = 1 / spec.logit_scale
    if spec.score_cap is not None:
        settings["attn_logit_softcapping"] = float(spec.score_cap)
    if spec.logit_cap is not None:
        settings["final_logit_softcapping"] = float(spec.logit_cap)
    return settings


def _experts(spec: Spec) -> dict[str, Any]:
    mixture = spec.mixture
    if mixture is None:
        return {}
    settings = {
        "expert_count": mixture.experts,
        "expert_used_count": mixture.chosen,
        "expert_feed_forward_length": mixture.neurons,
    }
    if mixture.shared_neurons:
        settings["expert_shared_feed_forward_length"] = mixture.shared_neurons
    return settings


def _windows(architecture: Architecture, spec: Spec) -> dict[str, Any]:
    if architecture.window_period is None:
        return {}
    settings = {"attention.sliding_window": max(window or 0 for window in spec.windows)}
    if architecture.window_period:
        if None not in spec.windows:
            raise inexpressible(f"this {architecture.name}, in which every layer has a window")
        settings["attention.sliding_window_pattern"] = spec.windows.index(None) + 1
    return settings


def _rope_descriptions(architecture: Architecture, spec: Spec) -> Iterator[Description]:
    """Descriptions that may give the spec's rope, the simplest first.

    A spec keeps only the divisors and the magnitude that a scaling comes down to. Where an architecture cannot take
    those as they are, the scaling has to be found again.
    """
    rope = spec.rope
    if rope is None:
        yield Description({})
        return
    plain: dict[str, Any] = {"rope.dimension_count": rope.width, "rope.freq_base": float(rope.base)}
    if spec.window_rope is not None:
        plain["rope.freq_base_swa"] = float(spec.window_rope.base)
    yield Description(plain)

    factor = max(rope.divisors or (1.0,))  # that of the slowest pair, which is slowed in full
    yield Description(plain | {"rope.scaling.type": "linear", "rope.scaling.factor": factor})

    powers_of_two = [1 << power for power in range(spec.context.bit_length() + 1)]
    for original_context in (max(1, round(spec.context / factor)), spec.context, *powers_of_two):
        yarn = {
            "rope.scaling.type": "yarn",
            "rope.scaling.factor": factor,
            "rope.scaling.original_context_length": original_context,
        }
        yield Description(plain | yarn | _magnitude(rope.magnitude / (1 + 0.1 * math.log(max(1, factor)))))

    tabled = _tabled(rope)
    if tabled.rope_tables.keys() <= set(architecture.rope_tables):
        yield Description(plain | tabled.settings, tabled.rope_tables)


def _tabled(rope: Rope) -> Description:
    divisors = np.array(rope.divisors or (1.0,) * (rope.width // 2), np.float32)  # [pairs]
    if rope.long_after is None:
        return Description(_magnitude(rope.magnitude), {ROPE_DIVISORS: divisors})
    settings = {"rope.scaling.type": "longrope", "rope.scaling.original_context_length": rope.long_after}
    tables = {SHORT_DIVISORS: divisors, LONG_DIVISORS: np.array(rope.long_divisors, np.float32)}
    return Description(settings | _magnitude(rope.magnitude), tables)


def _magnitude(factor: float) -> dict[str, float]:
    return {} if _same(factor, 1.0) else {"rope.scaling.attn_factor": factor}


def _same(first: Any, second: Any) -> bool:
    """Whether two parts of a spec are equal, as far as float32 can tell."""
    if is_dataclass(first) and is_dataclass(second):
        return all(_same(getattr(first, part.name), getattr(second, part.name)) for part in fields(first))
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=TOLERANCE)
    return first == second
