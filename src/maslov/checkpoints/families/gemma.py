"""Gemma 2 and 3: norms before and after each sublayer, gains stored less 1, scaled embeddings and windows."""

from dataclasses import replace
from typing import Any

import numpy as np

from maslov.checkpoints.families import llama, olmo2
from maslov.checkpoints.families.layout import Layout, layer_count
from maslov.checkpoints.families.rope_settings import read_rope
from maslov.core.errors import InputError, NotInKernel
from maslov.model.spec import Rope, Spec

SHARED_DEFAULTS: dict[str, Any] = llama.DEFAULTS | {
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "hidden_activation": "gelu_pytorch_tanh",
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
    "tie_word_embeddings": True,
}
GEMMA2_DEFAULTS: dict[str, Any] = SHARED_DEFAULTS | {
    "vocab_size": 256000,
    "max_position_embeddings": 8192,
    "attn_logit_softcapping": 50.0,
    "final_logit_softcapping": 30.0,
}
GEMMA3_DEFAULTS: dict[str, Any] = SHARED_DEFAULTS | {
    "vocab_size": 262208,
    "max_position_embeddings": 131072,
    "rope_theta": 1e6,
    "rope_local_base_freq": 10000,
    "sliding_window_pattern": 6,
    "final_logit_softcapping": None,
}
NORMS = {"attn.norm": "input_layernorm", "mlp.norm": "pre_feedforward_layernorm"} | olmo2.POST_NORMS

# How the weights' names start in a multimodal checkpoint.
LANGUAGE_MODEL_PREFIX = r"(model\.)?language_model\.(model\.)?"
VISION_PREFIX = r"(model\.)?(vision_tower|multi_modal_projector)\."


def gemma2_layout(config: dict[str, Any]) -> Layout:
    config = GEMMA2_DEFAULTS | config
    spec = replace(_spec(config, full_attention_every=2), score_cap=config["attn_logit_softcapping"])
    return _layout(config, spec, NORMS)


def gemma3_text_layout(config: dict[str, Any]) -> Layout:
    """Gemma 3's language model. As in transformers, its scores have no cap, whatever the config says."""
    config = GEMMA3_DEFAULTS | config

    # Layers with a window have a rope of their own, and an older config's `rope_scaling` is only for the others.
    by_layer_type = config.get("rope_parameters") or {}
    full_parameters = by_layer_type.get("full_attention") or {}
    window_parameters = by_layer_type.get("sliding_attention") or {}
    older_scaling = config.get("rope_scaling") or {}
    full_rope = _gemma3_rope(config, full_parameters | older_scaling, base=config["rope_theta"])
    window_rope = _gemma3_rope(config, window_parameters, base=config["rope_local_base_freq"])

    spec = _spec(config, full_attention_every=config["sliding_window_pattern"], rope=full_rope)
    spec = replace(spec, query_norm="head", window_rope=window_rope)
    return _layout(config, spec, NORMS | llama.QUERY_NORMS)


def gemma3_layout(config: dict[str, Any]) -> Layout:
    """The language model inside a multimodal checkpoint."""
    text_config = dict(config.get("text_config") or {})
    text_config["model_type"] = "gemma3_text"
    text_config["final_logit_softcapping"] = None  # transformers caps no logit here
    text_config["tie_word_embeddings"] = config.get("tie_word_embeddings", True)
    if "eos_token_id" in config:
        text_config["eos_token_id"] = config["eos_token_id"]
    return replace(gemma3_text_layout(text_config), prefix=LANGUAGE_MODEL_PREFIX, unread=VISION_PREFIX)


def _gemma3_rope(config: dict[str, Any], parameters: dict[str, Any], base: float) -> Rope:
    head_width = llama.head_width_of(config)
    rope = read_rope(parameters, head_width, context=config["max_position_embeddings"], base=base)
    if rope.long_after or rope.width != head_width:
        raise NotInKernel("longrope and partial rope are not supported for Gemma 3; use its own rope")
    return rope


def _spec(config: dict[str, Any], full_attention_every: int, rope: Rope | None = None) -> Spec:
    """What Gemma 2 and 3 share. The last of every so many layers sees the whole context, and the rest a window."""
    if config.get("use_bidirectional_attention"):
        raise InputError("use_bidirectional_attention (an encoder) is not supported; use a causal language model")
    layers = layer_count(config["num_hidden_layers"])
    sliding_layers = [layer for layer in range(layers) if (layer + 1) % full_attention_every != 0]
    windows = llama.windows_of(config, config["sliding_window"], sliding_layers)
    llama_config = config | {"hidden_act": config["hidden_activation"]}
    return replace(
        llama.spec_of(llama_config, windows, rope),
        norm_place="both",
        embed_scale=config["hidden_size"] ** 0.5,
        score_scales=(config["query_pre_attn_scalar"] ** -0.5,) * layers,
        logit_cap=config["final_logit_softcapping"],
    )


def _layout(config: dict[str, Any], spec: Spec, norms: dict[str, str]) -> Layout:
    bias = config["attention_bias"]
    layout = llama.layout_of(config, spec, norms, in_bias=bias, out_bias=bias)
    for weight, origin in layout.origins.items():
        if weight.endswith("norm"):
            layout.origins[weight] = replace(origin, arrange=_whole_gain)
    return layout


def _whole_gain(stored: np.ndarray) -> np.ndarray:
    """Gemma stores each norm's gain less 1."""
    return 1 + stored
