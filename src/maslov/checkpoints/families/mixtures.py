"""Mixtures of experts: Granite, Mixtral, OLMoE and the Qwens. Each is a Llama with other MLPs.

A checkpoint keeps its experts *one by one*, with three tensors each, or *fused*, with two tensors for all of a layer's.
The config does not say which, so a layout lists both. Live models have them fused.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from maslov.checkpoints.families import llama, qwen
from maslov.checkpoints.families.layout import Layout, Origin, layer_count
from maslov.core.errors import NotInKernel
from maslov.model.spec import Mixture, Spec

# transformers' own, for configs that leave a setting out
GRANITE_DEFAULTS: dict[str, Any] = llama.DEFAULTS | {
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
    "embedding_multiplier": 1.0,
    "attention_multiplier": 1.0,
    "residual_multiplier": 1.0,
    "logits_scaling": 1.0,
}
MIXTRAL_DEFAULTS: dict[str, Any] = llama.MISTRAL_DEFAULTS | {
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e6,
    "sliding_window": None,
}
OLMOE_DEFAULTS: dict[str, Any] = llama.DEFAULTS | {
    "vocab_size": 50304,
    "hidden_size": 2048,
    "intermediate_size": 2048,
    "num_hidden_layers": 16,
    "num_attention_heads": 16,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "num_experts": 64,
    "num_experts_per_tok": 8,
    "norm_topk_prob": False,
}
QWEN_DEFAULTS: dict[str, Any] = qwen.QWEN2_DEFAULTS | {
    "hidden_size": 2048,
    "num_hidden_layers": 24,
    "decoder_sparse_step": 1,
    "mlp_only_layers": None,
    "norm_topk_prob": False,
}
QWEN2_DEFAULTS: dict[str, Any] = QWEN_DEFAULTS | {
    "intermediate_size": 5632,
    "num_attention_heads": 16,
    "num_key_value_heads": 16,
    "num_experts": 60,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 1408,
    "shared_expert_intermediate_size": 5632,
    "qkv_bias": True,
}
QWEN3_DEFAULTS: dict[str, Any] = QWEN_DEFAULTS | {
    "intermediate_size": 6144,
    "num_key_value_heads": 4,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
}

# An expert's gate, in and out matrices.
PROJECTIONS = ("gate_proj", "up_proj", "down_proj")
MIXTRAL_PROJECTIONS = ("w1", "w3", "w2")

# Where a layer's router and experts come from, by the ends of maslov's names.
Origins = dict[str, Origin]


def granite_layout(config: dict[str, Any]) -> Layout:
    """Granite multiplies its embedding, its scores, its writes and its logits by constants."""
    config = GRANITE_DEFAULTS | config
    spec = llama.spec_of(config)
    spec = replace(
        spec,
        mixture=_in_every_layer(config, config["num_local_experts"], renormalised=True),
        embed_scale=config["embedding_multiplier"],
        score_scales=(config["attention_multiplier"],) * spec.layers,
        write_scale=config["residual_multiplier"],
        logit_scale=1 / config["logits_scaling"],
    )
    bias = config["attention_bias"]
    layout = llama.layout_of(config, spec, llama.NORMS, in_bias=bias, out_bias=bias)
    for layer in range(spec.layers):
        module = f"layers.{layer}.block_sparse_moe"
        saved = _fused(f"{module}.router.layer", f"{module}.input_linear.weight", f"{module}.output_linear.weight")
        live = _fused(f"{module}.router", f"{module}.experts.gate_up_proj", f"{module}.experts.down_proj")
        _add_mixture(layout, layer, saved, live)
    return layout


def mixtral_layout(config: dict[str, Any]) -> Layout:
    config = MIXTRAL_DEFAULTS | config
    mixture = _in_every_layer(config, config.get("num_experts", config["num_local_experts"]), renormalised=True)
    spec = replace(llama.spec_of(config, _same_windows(config, config["sliding_window"])), mixture=mixture)
    layout = llama.layout_of(config, spec, llama.NORMS)
    for layer in mixture.layers:
        saved = _one_by_one(f"layers.{layer}.block_sparse_moe", mixture.experts, MIXTRAL_PROJECTIONS)
        _add_mixture(layout, layer, saved, _fused_in_mlp(layer))
    return layout


def olmoe_layout(config: dict[str, Any]) -> Layout:
    config = OLMOE_DEFAULTS | config
    if config.get("clip_qkv") is not None:
        raise NotInKernel("olmoe with clip_qkv is not supported; use a checkpoint that does not clip")
    experts = config.get("num_local_experts", config["num_experts"])
    mixture = _in_every_layer(config, experts, renormalised=bool(config["norm_topk_prob"]))
    spec = replace(llama.spec_of(config), mixture=mixture, query_norm="all")
    bias = config["attention_bias"]
    return _layout(config, spec, llama.NORMS | llama.QUERY_NORMS, in_bias=bias, out_bias=bias)


def qwen2_layout(config: dict[str, Any]) -> Layout:
    """Unlike the dense Qwen2, it has windows in every other one of its first layers."""
    config = QWEN2_DEFAULTS | config
    window = qwen.window_of(config)
    windows = llama.windows_of(config, window, sliding_layers=range(0, config["max_window_layers"], 2))
    mixture = _qwen_mixture(config, config["num_experts"], config["shared_expert_intermediate_size"])
    spec = replace(llama.spec_of(config, windows), mixture=mixture)
    return _layout(config, spec, llama.NORMS, in_bias=config["qkv_bias"], out_bias=False)


def qwen3_layout(config: dict[str, Any]) -> Layout:
    config = QWEN3_DEFAULTS | config
    windows = _same_windows(config, qwen.window_of(config))
    mixture = _qwen_mixture(config, config.get("num_local_experts", config["num_experts"]), shared_neurons=0)
    spec = replace(llama.spec_of(config, windows), mixture=mixture, query_norm="head")
    bias = config["attention_bias"]
    return _layout(config, spec, llama.NORMS | llama.QUERY_NORMS, in_bias=bias, out_bias=bias)


def _same_windows(config: dict[str, Any], window: int | None) -> llama.Windows:
    return (window,) * layer_count(config["num_hidden_layers"])


def _in_every_layer(config: dict[str, Any], experts: int, renormalised: bool) -> Mixture:
    return Mixture(
        layers=tuple(range(layer_count(config["num_hidden_layers"]))),
        experts=experts,
        chosen=config["num_experts_per_tok"],
        neurons=config["intermediate_size"],
        renormalised=renormalised,
    )


def _qwen_mixture(config: dict[str, Any], experts: int, shared_neurons: int) -> Mixture | None:
    """The last of every so many layers is a mixture, unless the config lists it as plain."""
    step = config["decoder_sparse_step"]
    plain_layers = config["mlp_only_layers"] or ()
    layers = range(layer_count(config["num_hidden_layers"]))
    mixture_layers = tuple(layer for layer in layers if (layer + 1) % step == 0 and layer not in plain_layers)
    if not mixture_layers or experts == 0:
        return None
    return Mixture(
        layers=mixture_layers,
        experts=experts,
        chosen=config["num_experts_per_tok"],
        neurons=config["moe_intermediate_size"],
        renormalised=bool(config["norm_topk_prob"]),
        shared_neurons=shared_neurons,
    )


def _layout(config: dict[str, Any], spec: Spec, norms: dict[str, str], in_bias: bool, out_bias: bool) -> Layout:
    """The weight names that OLMoE and the Qwens share."""
    layout = llama.layout_of(config, spec, norms, in_bias, out_bias)
    if spec.mixture is None:
        return layout
    for layer in spec.mixture.layers:
        module = f"layers.{layer}.mlp"
        _add_mixture(layout, layer, _one_by_one(module, spec.mixture.experts, PROJECTIONS), _fused_in_mlp(layer))
        if spec.mixture.shared_neurons:
            layout.add(f"L{layer}.mlp.shared.router", f"{module}.shared_expert_gate")
            for part, projection in zip(("gate", "in", "out"), PROJECTIONS):
                layout.add(f"L{layer}.mlp.shared.{part}", f"{module}.shared_expert.{projection}")
    return layout


def _add_mixture(layout: Layout, layer: int, saved: Origins, live: Origins) -> None:
    for part in saved:
        layout.origins[f"L{layer}.mlp.{part}"] = saved[part]
        layout.alternatives[f"L{layer}.mlp.{part}"] = live[part]


def _one_by_one(module: str, experts: int, projections: Sequence[str]) -> Origins:
    gate, into, out = projections
    modules = [f"{module}.experts.{expert}" for expert in range(experts)]
    return {
        "router": Origin((f"{module}.gate.weight",)),
        "experts.in": Origin(tuple(f"{expert}.{part}.weight" for expert in modules for part in (gate, into))),
        "experts.out": Origin(tuple(f"{expert}.{out}.weight" for expert in modules)),
    }


def _fused_in_mlp(layer: int) -> Origins:
    module = f"layers.{layer}.mlp"
    return _fused(f"{module}.gate", f"{module}.experts.gate_up_proj", f"{module}.experts.down_proj")


def _fused(router_module: str, gates_and_ins: str, outs: str) -> Origins:
    return {
        "router": Origin((f"{router_module}.weight",)),
        "experts.in": Origin((gates_and_ins,), experts_in_turn),
        "experts.out": Origin((outs,), experts_in_turn),
    }


def experts_in_turn(fused: np.ndarray) -> np.ndarray:
    """[experts, outputs, inputs] to [experts * outputs, inputs]. No number moves."""
    experts, outputs, inputs = fused.shape
    return fused.reshape(experts * outputs, inputs)
