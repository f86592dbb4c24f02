"""OLMo 2: a norm after each sublayer and none before, and one over all heads' queries and keys."""

from dataclasses import replace
from typing import Any

from maslov.checkpoints.families import llama
from maslov.checkpoints.families.layout import Layout

DEFAULTS: dict[str, Any] = llama.DEFAULTS | {"vocab_size": 50304, "rms_norm_eps": 1e-5}
POST_NORMS = {"attn.post_norm": "post_attention_layernorm", "mlp.post_norm": "post_feedforward_layernorm"}


def olmo2_layout(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | config
    spec = replace(llama.spec_of(config), norm_place="after", query_norm="all")
    bias = config["attention_bias"]
    return llama.layout_of(config, spec, POST_NORMS | llama.QUERY_NORMS, in_bias=bias, out_bias=bias)
