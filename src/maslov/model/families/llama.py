"""Llama, Mistral and Qwen2, which differ only in their defaults, biases and windows."""

from typing import Any

from maslov.errors import InputError
from maslov.model.families.layout import Layout, activation, end_ids, layer_count, rope
from maslov.model.spec import Spec

# transformers' own, for configs that leave a setting out
DEFAULTS = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "max_position_embeddings": 2048,
}


def llama(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | config
    attention, mlp = config.get("attention_bias", False), config.get("mlp_bias", False)
    windows = [None] * layer_count(config["num_hidden_layers"])
    return _layout(config, windows, in_bias=attention, out_bias=attention, mlp_bias=mlp)


def mistral(config: dict[str, Any]) -> Layout:
    own = {"intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072}
    config = DEFAULTS | own | config
    return _layout(config, _windows(config, config.get("sliding_window", 4096), 0))


def qwen2(config: dict[str, Any]) -> Layout:
    own = {"vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32}
    config = DEFAULTS | own | {"max_position_embeddings": 32768} | config
    window = config.get("sliding_window", 4096) if config.get("use_sliding_window") else None
    return _layout(config, _windows(config, window, config.get("max_window_layers", 28)), in_bias=True)


def _windows(config: dict[str, Any], window: int | None, first_sliding: int) -> list[int | None]:
    layers = layer_count(config["num_hidden_layers"])
    kinds = config.get("layer_types")
    if kinds is None:
        return [window if layer >= first_sliding else None for layer in range(layers)]
    if unknown := set(kinds) - {"full_attention", "sliding_attention"}:
        raise InputError(f"the layer type {unknown.pop()!r} is not supported; use full or sliding attention")
    if window is None and "sliding_attention" in kinds:
        raise InputError("layer_types has sliding attention but no window; set use_sliding_window and sliding_window")
    return [window if kind == "sliding_attention" else None for kind in kinds]


def _layout(
    config: dict[str, Any], windows: list[Any], in_bias: bool = False, out_bias: bool = False, mlp_bias: bool = False
) -> Layout:
    layers, width, heads = config["num_hidden_layers"], config["hidden_size"], config["num_attention_heads"]
    head_width = config.get("head_dim") or width // heads
    turning = rope(config, head_width, config.get("rope_theta", 10000), config.get("partial_rotary_factor") or 1.0)
    if turning.width != head_width:
        raise InputError(f"partial_rotary_factor is not supported for {config['model_type']}; use full rope")
    spec = Spec(
        family=config["model_type"],
        layers=layers,
        width=width,
        heads=heads,
        key_heads=config.get("num_key_value_heads") or heads,
        head_width=head_width,
        neurons=config["intermediate_size"],
        vocabulary=config["vocab_size"],
        context=config["max_position_embeddings"],
        norm="rms",
        norm_epsilon=config.get("rms_norm_eps", 1e-6),
        activation=activation(config.get("hidden_act", "silu")),
        rope=turning,
        score_scales=(head_width**-0.5,) * layers,
        windows=tuple(windows),
        gated=True,
        end_ids=end_ids(config),
    )
    names = Layout(spec, "model.", ("lm_head.weight",), config.get("tie_word_embeddings", False))
    names.module("embed", "embed_tokens")
    names.module("norm", "norm")
    for layer in range(layers):
        ours, theirs = f"L{layer}", f"layers.{layer}"
        names.module(f"{ours}.attn.norm", f"{theirs}.input_layernorm")
        names.module(f"{ours}.attn.in", *(f"{theirs}.self_attn.{x}_proj" for x in "qkv"), bias=in_bias)
        names.module(f"{ours}.attn.out", f"{theirs}.self_attn.o_proj", bias=out_bias)
        names.module(f"{ours}.mlp.norm", f"{theirs}.post_attention_layernorm")
        for part, projection in {"gate": "gate", "in": "up", "out": "down"}.items():
            names.module(f"{ours}.mlp.{part}", f"{theirs}.mlp.{projection}_proj", bias=mlp_bias)
    return names
