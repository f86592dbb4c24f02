"""GPT-NeoX and Pythia: partial rope, a parallel residual, and queries, keys and values fused per head."""

from typing import Any

import numpy as np

from maslov.checkpoints.families.layout import Layout, activation, end_ids, layer_count
from maslov.checkpoints.families.rope_settings import rope, rope_parameters
from maslov.model.spec import Spec


def layout(config: dict[str, Any]) -> Layout:
    layers = layer_count(config.get("num_hidden_layers", 44))
    width, heads = config.get("hidden_size", 6144), config.get("num_attention_heads", 64)
    head_width, context = width // heads, config.get("max_position_embeddings", 2048)
    base, share = config.get("rotary_emb_base", 10000), config.get("rotary_pct", 0.25)
    spec = Spec(
        family="gpt_neox",
        layers=layers,
        width=width,
        heads=heads,
        key_heads=heads,
        head_width=head_width,
        neurons=config.get("intermediate_size", 24576),
        vocabulary=config.get("vocab_size", 50432),
        context=context,
        norm="layer",
        norm_epsilon=config.get("layer_norm_eps", 1e-5),
        activation=activation(config.get("hidden_act", "gelu")),
        rope=rope(rope_parameters(config), head_width, context, base, share),
        score_scales=(head_width**-0.5,) * layers,
        windows=(None,) * layers,
        parallel=bool(config.get("use_parallel_residual", True)),
        end_ids=end_ids(config),
    )

    def queries_first(fused: np.ndarray) -> np.ndarray:
        return fused.reshape(heads, 3, -1).swapaxes(0, 1).reshape(fused.shape)

    bias = config.get("attention_bias", True)
    heads_named = ("embed_out.weight", "lm_head.weight")
    names = Layout(spec, r"gpt_neox\.", heads_named, config.get("tie_word_embeddings", False))
    names.module("embed", "embed_in")
    names.module("norm", "final_layer_norm", bias=True)
    for layer in range(layers):
        ours, theirs = f"L{layer}", f"layers.{layer}"
        names.module(f"{ours}.attn.norm", f"{theirs}.input_layernorm", bias=True)
        names.module(f"{ours}.attn.in", f"{theirs}.attention.query_key_value", bias=bias, arrange=queries_first)
        names.module(f"{ours}.attn.out", f"{theirs}.attention.dense", bias=bias)
        names.module(f"{ours}.mlp.norm", f"{theirs}.post_attention_layernorm", bias=True)
        names.module(f"{ours}.mlp.in", f"{theirs}.mlp.dense_h_to_4h", bias=True)
        names.module(f"{ours}.mlp.out", f"{theirs}.mlp.dense_4h_to_h", bias=True)
    return names
