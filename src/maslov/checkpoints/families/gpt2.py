"""GPT-2: learned positions, and matrices stored as [in, out]."""

from typing import Any

import numpy as np

from maslov.checkpoints.families.layout import Layout, activation, end_ids, layer_count
from maslov.model.spec import Spec


def layout(config: dict[str, Any]) -> Layout:
    def setting(name: str, alias: str, default: int) -> Any:
        return config.get(alias, config.get(name, default))

    layers = layer_count(setting("n_layer", "num_hidden_layers", 12))
    width, heads = setting("n_embd", "hidden_size", 768), setting("n_head", "num_attention_heads", 12)
    scale = (width // heads) ** -0.5 if config.get("scale_attn_weights", True) else 1.0
    by_depth = config.get("scale_attn_by_inverse_layer_idx", False)
    spec = Spec(
        family="gpt2",
        layers=layers,
        width=width,
        heads=heads,
        key_heads=heads,
        head_width=width // heads,
        neurons=config.get("n_inner") or 4 * width,
        vocabulary=config.get("vocab_size", 50257),
        context=setting("n_positions", "max_position_embeddings", 1024),
        norm="layer",
        norm_epsilon=config.get("layer_norm_epsilon", 1e-5),
        activation=activation(config.get("activation_function", "gelu_new")),
        rope=None,
        score_scales=tuple(scale / (layer + 1 if by_depth else 1) for layer in range(layers)),
        windows=(None,) * layers,
        end_ids=end_ids(config),
    )
    names = Layout(spec, r"transformer\.", ("lm_head.weight",), config.get("tie_word_embeddings", True))
    names.module("embed", "wte")
    names.module("positions", "wpe")
    names.module("norm", "ln_f", bias=True)
    for layer in range(layers):
        for ours, theirs in {
            "attn.norm": "ln_1",
            "attn.in": "attn.c_attn",
            "attn.out": "attn.c_proj",
            "mlp.norm": "ln_2",
            "mlp.in": "mlp.c_fc",
            "mlp.out": "mlp.c_proj",
        }.items():
            names.module(f"L{layer}.{ours}", f"h.{layer}.{theirs}", bias=True, arrange=np.transpose)
    return names
