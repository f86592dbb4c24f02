"""From a file's settings to a `Spec`. Where a setting is left out, it is as llama.cpp assumes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from maslov.checkpoints.families.layout import layer_count
from maslov.checkpoints.families.rope_settings import read_rope
from maslov.checkpoints.gguf import architectures
from maslov.checkpoints.gguf.architectures import LONG_DIVISORS, ROPE_DIVISORS, SHORT_DIVISORS, Architecture
from maslov.checkpoints.gguf.header import damaged
from maslov.checkpoints.gguf.settings import Settings
from maslov.core.errors import InputError
from maslov.model.spec import Mixture, Rope, Spec

DEFAULT_ROPE_BASE = 10000.0
GEMMA2_WINDOW = 4096
GEMMA2_SCORE_CAP = 50.0
GEMMA2_LOGIT_CAP = 30.0
# The 27B models scale their scores in another way than the rest, and llama.cpp knows them by their layers.
GEMMA_27B_LAYERS = {"gemma2": 46, "gemma3": 62}

# Settings that do nothing at these values, and are not implemented at any other.
NEUTRAL_VALUES = {
    "attention.causal": True,
    "attention.sliding_window": 0,
    "attention.max_alibi_bias": 0,
    "attention.clamp_kqv": 0,
    "attn_logit_softcapping": 0,
    "expert_count": 0,
    "expert_used_count": 0,
    "expert_shared_feed_forward_length": 0,
    "expert_gating_func": 1,  # a softmax
    "expert_weights_scale": 1,
    "pooling_type": 0,
}
# Settings that tell of the model's past, or of the part of it that reads images.
HARMLESS = ("tensor_data_layout", "rope.scaling.finetuned", "vision.", "mm.")
# The file's names for YaRN's settings, and those of transformers.
YARN_SETTINGS = {
    "rope.scaling.yarn_attn_factor": "attention_factor",
    "rope.scaling.yarn_beta_fast": "beta_fast",
    "rope.scaling.yarn_beta_slow": "beta_slow",
}

RopeTables = Mapping[str, np.ndarray]  # the tensors of divisors that a file has, each [pairs]


def read_spec(architecture: Architecture, settings: Settings, vocabulary: int, tables: RopeTables) -> Spec:
    """`settings` are those that begin with the architecture's name, and `vocabulary` counts the embedding's rows."""
    layers = layer_count(settings.size("block_count"))
    width = settings.size("embedding_length")
    heads = settings.size("attention.head_count")
    head_width = settings.size("attention.key_length", default=width // heads)
    context = settings.size("context_length")
    spec = Spec(
        family=architecture.family,
        layers=layers,
        width=width,
        heads=heads,
        key_heads=settings.size("attention.head_count_kv", default=heads),
        head_width=head_width,
        neurons=settings.size("feed_forward_length"),
        vocabulary=vocabulary,
        context=context,
        norm=architecture.norm,
        norm_epsilon=settings.required(architecture.epsilon_key, float),
        activation=architecture.activation,
        rope=_rope(architecture, settings, head_width, context, tables) if architecture.has_rope else None,
        score_scales=(head_width**-0.5,) * layers,
        windows=_windows(architecture, settings, layers),
        gated=architecture.gated,
        norm_place=architecture.norm_place,
        query_norm=architecture.query_norm,
    )
    if architecture is architectures.GPT_NEOX:
        spec = replace(spec, parallel=settings.required("use_parallel_residual", bool))
    if architecture in (architectures.GEMMA2, architectures.GEMMA3):
        spec = _as_gemma(spec, architecture, settings)
    if architecture.has_constants:
        spec = _with_constants(spec, settings)
    if architecture.has_experts:
        spec = replace(spec, mixture=_mixture(architecture, settings, spec))

    settings.allow(NEUTRAL_VALUES | {"attention.value_length": head_width, "vocab_size": vocabulary})
    settings.finish(HARMLESS)
    return spec


def _as_gemma(spec: Spec, architecture: Architecture, settings: Settings) -> Spec:
    is_27b = spec.layers == GEMMA_27B_LAYERS[architecture.name]
    scaled_width = max(1, spec.width // spec.heads) if is_27b else spec.head_width
    spec = replace(spec, embed_scale=spec.width**0.5, score_scales=(scaled_width**-0.5,) * spec.layers)
    assert spec.rope is not None

    if architecture is architectures.GEMMA2:
        settings.allow({"rope.freq_base_swa": spec.rope.base})
        score_cap = settings.get("attn_logit_softcapping", GEMMA2_SCORE_CAP)
        return replace(spec, score_cap=score_cap, logit_cap=settings.get("final_logit_softcapping", GEMMA2_LOGIT_CAP))

    # Layers with a window have a rope of their own, which is never stretched.
    window_rope = Rope(
        base=settings.get("rope.freq_base_swa", DEFAULT_ROPE_BASE),
        width=spec.rope.width,
        magnitude=settings.get("rope.scaling.attn_factor", 1.0),
    )
    return replace(spec, window_rope=window_rope, logit_cap=settings.get("final_logit_softcapping", 0.0) or None)


def _with_constants(spec: Spec, settings: Settings) -> Spec:
    """Granite's. A constant of 0 stands for none."""
    if not settings.get("rope.scaling.finetuned", True):  # here, and only here, that switches the rope off
        raise settings.unsupported("rope.scaling.finetuned")
    score_scale = settings.get("attention.scale", 0.0) or spec.head_width**-0.5
    return replace(
        spec,
        embed_scale=settings.get("embedding_scale", 0.0) or 1.0,
        score_scales=(score_scale,) * spec.layers,
        write_scale=settings.get("residual_scale", 0.0) or 1.0,
        logit_scale=1 / (settings.get("logit_scale", 0.0) or 1.0),
    )


def _mixture(architecture: Architecture, settings: Settings, spec: Spec) -> Mixture:
    shared_neurons = 0
    if architecture.has_shared_expert:
        shared_neurons = settings.get("expert_shared_feed_forward_length", 0) or spec.neurons
    settings.allow({"expert_weights_norm": architecture.renormalises})
    return Mixture(
        layers=tuple(range(spec.layers)),
        experts=settings.size("expert_count"),
        chosen=settings.size("expert_used_count"),
        neurons=settings.size("expert_feed_forward_length", default=spec.neurons),
        renormalised=architecture.renormalises,
        shared_neurons=shared_neurons,
    )


def _windows(architecture: Architecture, settings: Settings, layers: int) -> tuple[int | None, ...]:
    if architecture.window_period is None:
        return (None,) * layers
    default = GEMMA2_WINDOW if architecture is architectures.GEMMA2 else 0
    window = settings.get("attention.sliding_window", default) or None

    pattern_key = "attention.sliding_window_pattern"
    if settings.is_list(pattern_key):
        slides = settings.items(pattern_key, bool, int, length=layers) or []  # [layers]
    else:
        period = settings.get(pattern_key, architecture.window_period)
        slides = [period == 0 or (layer + 1) % period != 0 for layer in range(layers)]
    return tuple(window if layer_slides else None for layer_slides in slides)


def _rope(architecture: Architecture, settings: Settings, head_width: int, context: int, tables: RopeTables) -> Rope:
    width = settings.size("rope.dimension_count", default=head_width)
    if width > head_width or (width < head_width and not architecture.partial_rope):
        raise settings.unsupported("rope.dimension_count")
    base = settings.get("rope.freq_base", DEFAULT_ROPE_BASE)
    original_context = settings.size("rope.scaling.original_context_length", default=context)
    parameters = _scaling(settings) | {"original_max_position_embeddings": original_context}
    try:
        rope = read_rope(parameters, width, context, base)
    except InputError:
        raise
    except (ArithmeticError, ValueError) as error:
        raise damaged(settings.path, "its rope's settings make no sense") from error
    rope = replace(rope, magnitude=rope.magnitude * settings.get("rope.scaling.attn_factor", 1.0))

    # The tables slow each pair further, as Llama 3 and longrope do.
    for name, table in tables.items():
        if table.shape != (width // 2,):
            raise damaged(settings.path, f"{name} does not have one entry for each of the rope's pairs")
    if not tables:
        return rope
    if tables.keys() == {ROPE_DIVISORS}:
        return replace(rope, divisors=_slowed(rope, tables[ROPE_DIVISORS]))
    if tables.keys() == {SHORT_DIVISORS, LONG_DIVISORS}:
        return replace(
            rope,
            divisors=_slowed(rope, tables[SHORT_DIVISORS]),
            long_after=original_context,
            long_divisors=_slowed(rope, tables[LONG_DIVISORS]),
        )
    raise damaged(settings.path, f"its rope cannot be made of {' and '.join(tables)}")


def _scaling(settings: Settings) -> dict[str, Any]:
    """How the rope is stretched, in the words of a config.json."""
    kind = settings.get("rope.scaling.type", "linear")
    if kind not in ("none", "linear", "yarn", "longrope"):
        raise settings.unsupported("rope.scaling.type")
    older_factor = settings.get("rope.scale_linear", 0.0)
    factor = settings.get("rope.scaling.factor", older_factor)  # 0 stands for none
    if kind == "yarn":
        settings.allow({"rope.scaling.yarn_ext_factor": 1})
        parameters = {name: settings.optional(key, float) for key, name in YARN_SETTINGS.items()}
        return parameters | {"rope_type": "yarn", "factor": factor or 1.0}
    if kind == "none" or factor in (0, 1):
        return {}
    return {"rope_type": "linear", "factor": factor}


def _slowed(rope: Rope, table: np.ndarray) -> tuple[float, ...]:
    divisors = table.astype(np.float64) * np.array(rope.divisors or 1.0)  # [pairs]
    return tuple(divisors.tolist())
