"""Phi-3: fused matrices, and a rope that may be partial or long."""

from typing import Any

import numpy as np

from maslov.checkpoints.families import llama
from maslov.checkpoints.families.layout import Layout
from maslov.checkpoints.families.rope_settings import rope, rope_parameters

DEFAULTS = llama.DEFAULTS | {
    "vocab_size": 32064,
    "hidden_size": 3072,
    "intermediate_size": 8192,
    "max_position_embeddings": 4096,
    "original_max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
}


def layout(config: dict[str, Any]) -> Layout:
    config = DEFAULTS | config
    parameters, share = rope_parameters(config), config.get("partial_rotary_factor") or 1.0
    if parameters.get("rope_type", parameters.get("type")) in ("su", "yarn"):  # its earlier names for the same
        parameters["rope_type"] = "longrope"
    turning = rope(
        parameters, llama.head_width_of(config), config["max_position_embeddings"], config["rope_theta"], share
    )
    spec = llama.spec_of(config, llama.windows(config, config.get("sliding_window")), rope=turning)
    names = llama.layout_of(config, spec, llama.NORMS)
    for layer in range(spec.layers):
        fused = f"layers.{layer}.mlp.gate_up_proj"
        names.module(f"L{layer}.attn.in", f"layers.{layer}.self_attn.qkv_proj")
        names.module(f"L{layer}.mlp.gate", fused, arrange=lambda both: np.split(both, 2)[0].copy())
        names.module(f"L{layer}.mlp.in", fused, arrange=lambda both: np.split(both, 2)[1].copy())
    return names
