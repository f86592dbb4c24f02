"""OLMo 2: a norm after each sublayer and none before, and one over all heads' queries and keys."""

from typing import Any

from maslov.checkpoints.families import llama
from maslov.checkpoints.families.layout import Layout

DEFAULTS = llama.DEFAULTS | {"vocab_size": 50304, "rms_norm_eps": 1e-5}
NORMS = {"attn.post_norm": "post_attention_layernorm", "mlp.post_norm": "post_feedforward_layernorm"}


def layout(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | config
    spec, bias = llama.spec_of(config, norm_place="after", query_norm="all"), config.get("attention_bias", False)
    return llama.layout_of(config, spec, NORMS | llama.QUERY_NORMS, in_bias=bias, out_bias=bias)
