"""Qwen2, with biases on queries, keys and values; and Qwen3, which normalises each head's query and key instead."""

from dataclasses import replace
from typing import Any

from maslov.checkpoints.families import llama
from maslov.checkpoints.families.layout import Layout
from maslov.model.spec import MOST_LAYERS

QWEN2_DEFAULTS: dict[str, Any] = llama.DEFAULTS | {
    "vocab_size": 151936,
    "intermediate_size": 22016,
    "num_key_value_heads": 32,
    "max_position_embeddings": 32768,
    "use_sliding_window": False,
    "sliding_window": 4096,
    "max_window_layers": 28,
}
QWEN3_DEFAULTS: dict[str, Any] = QWEN2_DEFAULTS | {"head_dim": 128}


def qwen2_layout(config: dict[str, Any]) -> Layout:
    config = QWEN2_DEFAULTS | config
    spec = llama.spec_of(config, _windows(config))
    return llama.layout_of(config, spec, llama.NORMS, in_bias=True)


def qwen3_layout(config: dict[str, Any]) -> Layout:
    config = QWEN3_DEFAULTS | config
    spec = replace(llama.spec_of(config, _windows(config)), query_norm="head")
    bias = config["attention_bias"]
    return llama.layout_of(config, spec, llama.NORMS | llama.QUERY_NORMS, in_bias=bias, out_bias=bias)


def window_of(config: dict[str, Any]) -> int | None:
    """A Qwen's config may state a window that it does not use."""
    return config["sliding_window"] if config["use_sliding_window"] else None


def _windows(config: dict[str, Any]) -> llama.Windows:
    window = window_of(config)
    if not window:
        return llama.windows_of(config, window)
    first_sliding_layer = config["max_window_layers"]  # despite its name, it counts the layers without a window
    return llama.windows_of(config, window, sliding_layers=range(first_sliding_layer, MOST_LAYERS))
