"""Llama and Mistral, and the spec and weight names that later families vary."""

from collections.abc import Container
from typing import Any

from maslov.checkpoints.families.layout import Layout, activation, end_ids, layer_count
from maslov.checkpoints.families.rope_settings import read_rope, rope_parameters
from maslov.core.errors import InputError, NotInKernel
from maslov.model.spec import Rope, Spec

Windows = tuple[int | None, ...]  # [layers], how many keys a query sees; None for all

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
    "attention_bias": False,
    "mlp_bias": False,
    "tie_word_embeddings": False,
}
MISTRAL_DEFAULTS: dict[str, Any] = DEFAULTS | {
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "sliding_window": 4096,
}

# The checkpoint's module for each of a layer's norms.
NORMS = {"attn.norm": "input_layernorm", "mlp.norm": "post_attention_layernorm"}
QUERY_NORMS = {"attn.query_norm": "self_attn.q_norm", "attn.key_norm": "self_attn.k_norm"}


def llama_layout(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | config
    bias = config["attention_bias"]
    return layout_of(config, spec_of(config), NORMS, in_bias=bias, out_bias=bias, mlp_bias=config["mlp_bias"])


def mistral_layout(config: dict[str, Any]) -> Layout:
    config = MISTRAL_DEFAULTS | config
    windows = windows_of(config, config["sliding_window"])
    return layout_of(config, spec_of(config, windows), NORMS)


def windows_of(config: dict[str, Any], window: int | None, sliding_layers: Container[int] | None = None) -> Windows:
    """Each layer's window. The config's `layer_types` say which layers have one.

    Where it has none, they are the `sliding_layers`, or by default all.
    """
    layer_types = config.get("layer_types")
    if layer_types is None:
        layers = range(layer_count(config["num_hidden_layers"]))
        if sliding_layers is None:
            sliding_layers = layers
        return tuple(window if layer in sliding_layers else None for layer in layers)

    for layer_type in layer_types:
        if layer_type not in ("full_attention", "sliding_attention"):
            raise NotInKernel(f"the layer type {layer_type!r} is not supported; use full or sliding attention")
    if window is None and "sliding_attention" in layer_types:
        raise InputError("layer_types has sliding attention but no window; set use_sliding_window and sliding_window")
    return tuple(window if layer_type == "sliding_attention" else None for layer_type in layer_types)


def head_width_of(config: dict[str, Any]) -> int:
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def rope_of(config: dict[str, Any], parameters: dict[str, Any]) -> Rope:
    """The rope that `parameters` describe, with what they leave out taken from the config's top level."""
    return read_rope(
        parameters,
        head_width_of(config),
        context=config["max_position_embeddings"],
        base=config["rope_theta"],
        share=config.get("partial_rotary_factor") or 1.0,
    )


def spec_of(config: dict[str, Any], windows: Windows | None = None, rope: Rope | None = None) -> Spec:
    """The spec of a Llama of the config's sizes. By default no layer has a window, and the rope is the config's."""
    layers = layer_count(config["num_hidden_layers"])
    head_width = head_width_of(config)
    if rope is None:
        rope = rope_of(config, rope_parameters(config))
        if rope.width != head_width:
            raise NotInKernel(f"partial_rotary_factor is not supported for {config['model_type']}; use full rope")
    return Spec(
        family=config["model_type"],
        layers=layers,
        width=config["hidden_size"],
        heads=config["num_attention_heads"],
        key_heads=config.get("num_key_value_heads") or config["num_attention_heads"],
        head_width=head_width,
        neurons=config["intermediate_size"],
        vocabulary=config["vocab_size"],
        context=config["max_position_embeddings"],
        norm="rms",
        norm_epsilon=config["rms_norm_eps"],
        activation=activation(config["hidden_act"]),
        rope=rope,
        score_scales=(head_width**-0.5,) * layers,
        windows=windows or (None,) * layers,
        gated=True,
        end_ids=end_ids(config),
    )


def layout_of(
    config: dict[str, Any],
    spec: Spec,
    norms: dict[str, str],
    in_bias: bool = False,
    out_bias: bool = False,
    mlp_bias: bool = False,
) -> Layout:
    """Llama's weight names, with the given `norms` in each layer.

    The flags say which have biases: the queries, keys and values; the attention's output; and the MLP's matrices.
    """
    layout = Layout(spec, prefix=r"model\.", head_names=("lm_head.weight",), tied=config["tie_word_embeddings"])
    layout.add("embed", "embed_tokens")
    layout.add("norm", "norm")
    for layer in range(spec.layers):
        ours = f"L{layer}"
        theirs = f"layers.{layer}"
        for norm, module in norms.items():
            layout.add(f"{ours}.{norm}", f"{theirs}.{module}")
        attention = f"{theirs}.self_attn"
        layout.add(f"{ours}.attn.in", f"{attention}.q_proj", f"{attention}.k_proj", f"{attention}.v_proj", bias=in_bias)
        layout.add(f"{ours}.attn.out", f"{attention}.o_proj", bias=out_bias)
        if spec.mixture_in(layer) is None:
            layout.add(f"{ours}.mlp.gate", f"{theirs}.mlp.gate_proj", bias=mlp_bias)
            layout.add(f"{ours}.mlp.in", f"{theirs}.mlp.up_proj", bias=mlp_bias)
            layout.add(f"{ours}.mlp.out", f"{theirs}.mlp.down_proj", bias=mlp_bias)
    return layout
