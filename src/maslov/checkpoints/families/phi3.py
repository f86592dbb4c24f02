"""Phi-3: fused matrices, and a rope that may be partial or long."""

from typing import Any

import numpy as np

from maslov.checkpoints.families import llama
from maslov.checkpoints.families.layout import Layout
from maslov.checkpoints.families.rope_settings import rope_parameters, rope_type

DEFAULTS: dict[str, Any] = llama.DEFAULTS | {
    "vocab_size": 32064,
    "hidden_size": 3072,
    "intermediate_size": 8192,
    "max_position_embeddings": 4096,
    "original_max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "sliding_window": None,
}
EARLIER_NAMES_OF_LONGROPE = ("su", "yarn")  # in this family alone


def phi3_layout(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | config
    parameters = rope_parameters(config)
    if rope_type(parameters) in EARLIER_NAMES_OF_LONGROPE:
        parameters["rope_type"] = "longrope"
    rope = llama.rope_of(config, parameters)
    windows = llama.windows_of(config, config["sliding_window"])
    spec = llama.spec_of(config, windows, rope)

    # The names are Llama's, but for the matrices that are fused.
    layout = llama.layout_of(config, spec, llama.NORMS)
    for layer in range(spec.layers):
        gate_and_up = f"layers.{layer}.mlp.gate_up_proj"  # [2 * neurons, width]
        layout.add(f"L{layer}.attn.in", f"layers.{layer}.self_attn.qkv_proj")
        layout.add(f"L{layer}.mlp.gate", gate_and_up, arrange=_gate_rows)
        layout.add(f"L{layer}.mlp.in", gate_and_up, arrange=_up_rows)
    return layout


def _gate_rows(gate_and_up: np.ndarray) -> np.ndarray:
    gate, _ = np.split(gate_and_up, 2)
    return gate


def _up_rows(gate_and_up: np.ndarray) -> np.ndarray:
    _, up = np.split(gate_and_up, 2)
    return up
