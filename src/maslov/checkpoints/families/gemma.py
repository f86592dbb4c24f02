"""Gemma 2 and 3: norms before and after each sublayer, gains stored less 1, scaled embeddings and windows."""

from dataclasses import replace
from typing import Any

from maslov.checkpoints.families import llama, olmo2
from maslov.checkpoints.families.layout import Layout, layer_count
from maslov.checkpoints.families.rope_settings import rope
from maslov.core.errors import InputError

DEFAULTS: dict[str, Any] = llama.DEFAULTS | {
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
NORMS = {"attn.norm": "input_layernorm", "mlp.norm": "pre_feedforward_layernorm", **olmo2.NORMS}


def gemma2(config: dict[str, Any]) -> Layout:
    own = {"vocab_size": 256000, "max_position_embeddings": 8192}
    config = DEFAULTS | own | {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0} | config
    return _layout(config, NORMS, 2, score_cap=config["attn_logit_softcapping"])


def gemma3_text(config: dict[str, Any]) -> Layout:
    """As in transformers, its scores have no cap, whatever the config says."""
    config = DEFAULTS | {"vocab_size": 262208, "max_position_embeddings": 131072, "rope_theta": 1e6} | config
    by_type, sizes = (
        config.get("rope_parameters") or {},
        (llama.head_width_of(config), config["max_position_embeddings"]),
    )
    scaled = (by_type.get("full_attention") or {}) | (config.get("rope_scaling") or {})
    whole = rope(scaled, *sizes, config["rope_theta"])
    local = rope(by_type.get("sliding_attention") or {}, *sizes, config.get("rope_local_base_freq", 10000))
    if whole.long_after or local.long_after or {whole.width, local.width} != {sizes[0]}:
        raise InputError("longrope and partial rope are not supported for Gemma 3; use its own rope")
    period = config.get("sliding_window_pattern", 6)
    return _layout(config, NORMS | llama.QUERY_NORMS, period, query_norm="head", rope=whole, window_rope=local)


def gemma3(config: dict[str, Any]) -> Layout:
    """The language model inside a multimodal checkpoint, where transformers caps no logit."""
    outer = {name: config[name] for name in ("eos_token_id",) if name in config}
    outer |= {"model_type": "gemma3_text", "tie_word_embeddings": config.get("tie_word_embeddings", True)}
    names = gemma3_text((config.get("text_config") or {}) | outer | {"final_logit_softcapping": None})
    unread = r"(model\.)?(vision_tower|multi_modal_projector)\."
    return replace(names, prefix=r"(model\.)?language_model\.(model\.)?", unread=unread)


def _layout(config: dict[str, Any], norms: dict[str, str], period: int, **own: Any) -> Layout:
    """Every `period`th layer sees the whole context."""
    if config.get("use_bidirectional_attention"):
        raise InputError("use_bidirectional_attention (an encoder) is not supported; use a causal language model")
    layers, bias = layer_count(config["num_hidden_layers"]), config.get("attention_bias", False)
    spec = llama.spec_of(
        config | {"hidden_act": config["hidden_activation"]},
        llama.windows(config, config["sliding_window"], [layer for layer in range(layers) if (layer + 1) % period]),
        norm_place="both",
        embed_scale=config["hidden_size"] ** 0.5,
        score_scales=(config["query_pre_attn_scalar"] ** -0.5,) * layers,
        logit_cap=config.get("final_logit_softcapping"),
        **own,
    )
    names = llama.layout_of(config, spec, norms, in_bias=bias, out_bias=bias)
    for ours, origin in names.origins.items():
        if ours.endswith("norm"):
            names.origins[ours] = replace(origin, arrange=lambda gain: 1 + gain)
    return names
