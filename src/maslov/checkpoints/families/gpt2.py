"""GPT-2: learned positions, and matrices stored as [in, out]."""

from typing import Any

import numpy as np

from maslov.checkpoints.families.layout import Layout, activation, end_ids, layer_count
from maslov.model.spec import Spec

# transformers' own, for configs that leave a setting out
DEFAULTS: dict[str, Any] = {
    "vocab_size": 50257,
    "n_embd": 768,
    "n_layer": 12,
    "n_head": 12,
    "n_positions": 1024,
    "n_inner": None,
    "layer_norm_epsilon": 1e-5,
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}
# The names that other families use, which override GPT-2's own.
ALIASES = {
    "hidden_size": "n_embd",
    "num_hidden_layers": "n_layer",
    "num_attention_heads": "n_head",
    "max_position_embeddings": "n_positions",
}
LAYER_MODULES = {
    "attn.norm": "ln_1",
    "attn.in": "attn.c_attn",
    "attn.out": "attn.c_proj",
    "mlp.norm": "ln_2",
    "mlp.in": "mlp.c_fc",
    "mlp.out": "mlp.c_proj",
}


def gpt2_layout(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | config
    for alias, name in ALIASES.items():
        if alias in config:
            config[name] = config[alias]
    spec = _spec(config)

    layout = Layout(spec, prefix=r"transformer\.", head_names=("lm_head.weight",), tied=config["tie_word_embeddings"])
    layout.add("embed", "wte")
    layout.add("positions", "wpe")
    layout.add("norm", "ln_f", bias=True)
    for layer in range(spec.layers):
        for weight, module in LAYER_MODULES.items():
            layout.add(f"L{layer}.{weight}", f"h.{layer}.{module}", bias=True, arrange=np.transpose)
    return layout


def _spec(config: dict[str, Any]) -> Spec:
    layers = layer_count(config["n_layer"])
    width = config["n_embd"]
    heads = config["n_head"]
    head_width = width // heads
    return Spec(
        family="gpt2",
        layers=layers,
        width=width,
        heads=heads,
        key_heads=heads,
        head_width=head_width,
        neurons=config["n_inner"] or 4 * width,
        vocabulary=config["vocab_size"],
        context=config["n_positions"],
        norm="layer",
        norm_epsilon=config["layer_norm_epsilon"],
        activation=activation(config["activation_function"]),
        rope=None,
        score_scales=_score_scales(config, layers, head_width),
        windows=(None,) * layers,
        end_ids=end_ids(config),
    )


def _score_scales(config: dict[str, Any], layers: int, head_width: int) -> tuple[float, ...]:
    scale = head_width**-0.5 if config["scale_attn_weights"] else 1.0
    if config["scale_attn_by_inverse_layer_idx"]:
        return tuple(scale / (layer + 1) for layer in range(layers))
    return (scale,) * layers
