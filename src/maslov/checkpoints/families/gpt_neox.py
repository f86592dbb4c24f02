"""GPT-NeoX and Pythia: partial rope, a parallel residual, and queries, keys and values fused per head."""

from functools import partial
from typing import Any

import numpy as np

from maslov.checkpoints.families.layout import Layout, activation, end_ids, layer_count
from maslov.checkpoints.families.rope_settings import read_rope, rope_parameters
from maslov.model.spec import Spec

# transformers' own, for configs that leave a setting out
DEFAULTS: dict[str, Any] = {
    "vocab_size": 50432,
    "hidden_size": 6144,
    "intermediate_size": 24576,
    "num_hidden_layers": 44,
    "num_attention_heads": 64,
    "max_position_embeddings": 2048,
    "layer_norm_eps": 1e-5,
    "hidden_act": "gelu",
    "rotary_emb_base": 10000,
    "rotary_pct": 0.25,
    "use_parallel_residual": True,
    "attention_bias": True,
    "tie_word_embeddings": False,
}
HEAD_NAMES = ("embed_out.weight", "lm_head.weight")


def gpt_neox_layout(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | config
    spec = _spec(config)
    bias = config["attention_bias"]
    queries_first = partial(_queries_first, heads=spec.heads)

    layout = Layout(spec, prefix=r"gpt_neox\.", head_names=HEAD_NAMES, tied=config["tie_word_embeddings"])
    layout.add("embed", "embed_in")
    layout.add("norm", "final_layer_norm", bias=True)
    for layer in range(spec.layers):
        ours = f"L{layer}"
        theirs = f"layers.{layer}"
        layout.add(f"{ours}.attn.norm", f"{theirs}.input_layernorm", bias=True)
        layout.add(f"{ours}.attn.in", f"{theirs}.attention.query_key_value", bias=bias, arrange=queries_first)
        layout.add(f"{ours}.attn.out", f"{theirs}.attention.dense", bias=bias)
        layout.add(f"{ours}.mlp.norm", f"{theirs}.post_attention_layernorm", bias=True)
        layout.add(f"{ours}.mlp.in", f"{theirs}.mlp.dense_h_to_4h", bias=True)
        layout.add(f"{ours}.mlp.out", f"{theirs}.mlp.dense_4h_to_h", bias=True)
    return layout


def _spec(config: dict[str, Any]) -> Spec:
    layers = layer_count(config["num_hidden_layers"])
    heads = config["num_attention_heads"]
    head_width = config["hidden_size"] // heads
    context = config["max_position_embeddings"]
    rope = read_rope(
        rope_parameters(config), head_width, context, base=config["rotary_emb_base"], share=config["rotary_pct"]
    )
    return Spec(
        family="gpt_neox",
        layers=layers,
        width=config["hidden_size"],
        heads=heads,
        key_heads=heads,
        head_width=head_width,
        neurons=config["intermediate_size"],
        vocabulary=config["vocab_size"],
        context=context,
        norm="layer",
        norm_epsilon=config["layer_norm_eps"],
        activation=activation(config["hidden_act"]),
        rope=rope,
        score_scales=(head_width**-0.5,) * layers,
        windows=(None,) * layers,
        parallel=bool(config["use_parallel_residual"]),
        end_ids=end_ids(config),
    )


def _queries_first(fused: np.ndarray, heads: int) -> list[np.ndarray]:
    """Reorder the rows of a fused matrix [3 * width, width], or of its bias [3 * width].

    The checkpoint has each head's query, key and value together. maslov has all queries, all keys, then all values.
    """
    runs = np.split(fused, 3 * heads)
    return runs[0::3] + runs[1::3] + runs[2::3]
