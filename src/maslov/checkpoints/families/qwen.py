"""Qwen2, with biases on queries, keys and values; and Qwen3, which normalises each head's query and key instead."""

from typing import Any

from maslov.checkpoints.families import llama
from maslov.checkpoints.families.layout import Layout
from maslov.model.spec import MOST_LAYERS

DEFAULTS = llama.DEFAULTS | {
    "vocab_size": 151936,
    "intermediate_size": 22016,
    "num_key_value_heads": 32,
    "max_position_embeddings": 32768,
}


def qwen2(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | config
    return llama.layout_of(config, llama.spec_of(config, _windows(config)), llama.NORMS, in_bias=True)


def qwen3(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | {"head_dim": 128} | config
    spec, bias = llama.spec_of(config, _windows(config), query_norm="head"), config.get("attention_bias", False)
    return llama.layout_of(config, spec, llama.NORMS | llama.QUERY_NORMS, in_bias=bias, out_bias=bias)


def _windows(config: dict[str, Any]) -> list[int | None]:
    window = config.get("sliding_window", 4096) if config.get("use_sliding_window") else None
    return llama.windows(config, window, range(config.get("max_window_layers", 28) if window else 0, MOST_LAYERS))
