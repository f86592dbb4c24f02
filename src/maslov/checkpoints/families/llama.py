"""Llama and Mistral, and the layout that later families vary."""

from collections.abc import Sequence
from typing import Any

from maslov.checkpoints.families.layout import Layout, activation, end_ids, layer_count
from maslov.checkpoints.families.rope_settings import rope, rope_parameters
from maslov.core.errors import InputError
from maslov.model.spec import Spec

# transformers' own, for configs that leave a setting out
DEFAULTS: dict[str, Any] = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6,
    "hidden_act": "silu",
    "rope_theta": 10000,
    "tie_word_embeddings": False,
}
NORMS = {"attn.norm": "input_layernorm", "mlp.norm": "post_attention_layernorm"}
QUERY_NORMS = {"attn.query_norm": "self_attn.q_norm", "attn.key_norm": "self_attn.k_norm"}


def llama(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | config
    attention, mlp = config.get("attention_bias", False), config.get("mlp_bias", False)
    return layout_of(config, spec_of(config), NORMS, in_bias=attention, out_bias=attention, mlp_bias=mlp)


def mistral(config: dict[str, Any]) -> Layout:
    own = {"intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072}
    config = DEFAULTS | own | config
    return layout_of(config, spec_of(config, windows(config, config.get("sliding_window", 4096))), NORMS)


def windows(config: dict[str, Any], window: int | None, sliding: Sequence[int] | None = None) -> list[int | None]:
    """`sliding` are the layers that have the window, by default all, unless the config has `layer_types`."""
    kinds = config.get("layer_types")
    if kinds is None:
        layers = range(layer_count(config["num_hidden_layers"]))
        return [window if sliding is None or layer in sliding else None for layer in layers]
    if unknown := set(kinds) - {"full_attention", "sliding_attention"}:
        raise InputError(f"the layer type {unknown.pop()!r} is not supported; use full or sliding attention")
    if window is None and "sliding_attention" in kinds:
        raise InputError("layer_types has sliding attention but no window; set use_sliding_window and sliding_window")
    return [window if kind == "sliding_attention" else None for kind in kinds]


def head_width_of(config: dict[str, Any]) -> int:
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def spec_of(config: dict[str, Any], layer_windows: Sequence[int | None] | None = None, **own: Any) -> Spec:
    """`own` replaces fields."""
    layers, head_width = layer_count(config["num_hidden_layers"]), head_width_of(config)
    context = config["max_position_embeddings"]
    if "rope" not in own:
        share = config.get("partial_rotary_factor") or 1.0
        own["rope"] = rope(rope_parameters(config), head_width, context, config["rope_theta"], share)
        if own["rope"].width != head_width:
            raise InputError(f"partial_rotary_factor is not supported for {config['model_type']}; use full rope")
    shared = {
        "family": config["model_type"],
        "layers": layers,
        "width": config["hidden_size"],
        "heads": config["num_attention_heads"],
        "key_heads": config.get("num_key_value_heads") or config["num_attention_heads"],
        "head_width": head_width,
        "neurons": config["intermediate_size"],
        "vocabulary": config["vocab_size"],
        "context": context,
        "norm": "rms",
        "norm_epsilon": config["rms_norm_eps"],
        "activation": activation(config["hidden_act"]),
        "score_scales": (head_width**-0.5,) * layers,
        "windows": tuple(layer_windows or [None] * layers),
        "gated": True,
        "end_ids": end_ids(config),
    }
    return Spec(**shared | own)


def layout_of(
    config: dict[str, Any],
    spec: Spec,
    norms: dict[str, str],
    in_bias: bool = False,
    out_bias: bool = False,
    mlp_bias: bool = False,
) -> Layout:
    names = Layout(spec, r"model\.", ("lm_head.weight",), config["tie_word_embeddings"])
    names.module("embed", "embed_tokens")
    names.module("norm", "norm")
    for layer in range(spec.layers):
        ours, theirs = f"L{layer}", f"layers.{layer}"
        for our_norm, their_norm in norms.items():
            names.module(f"{ours}.{our_norm}", f"{theirs}.{their_norm}")
        names.module(f"{ours}.attn.in", *(f"{theirs}.self_attn.{x}_proj" for x in "qkv"), bias=in_bias)
        names.module(f"{ours}.attn.out", f"{theirs}.self_attn.o_proj", bias=out_bias)
        for part, projection in {"gate": "gate", "in": "up", "out": "down"}.items():
            names.module(f"{ours}.mlp.{part}", f"{theirs}.mlp.{projection}_proj", bias=mlp_bias)
    return names
