"""Bundles in fieldrun's format, written from tiny transformers models."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import tiny

HEADS = 4
HEAD_WIDTH = 8
WIDTH = HEADS * HEAD_WIDTH

# Patterns in transformers' names of weights, and what fieldrun has in their place.
RENAMED = {
    r"^(transformer|gpt_neox|model)\.": "",
    r"^h\.": "h",
    r"^layers\.": "l",
    r"embed_(in|tokens)": "embed",
    "embed_out": "lm_head",
    "final_layer_norm": "ln_f",
    "attention.dense": "dense",
    "mlp.dense_h_to_4h": "fc_in",
    "mlp.dense_4h_to_h": "fc_out",
}
KEEPS_WEIGHT_SUFFIX = r"ln_f|ln_?[12]|attn\.c_|mlp\.c_"
NUMPY_TYPES = {"f32": "<f4", "f16": "<f2", "i8": "i1", "rowi8": "i1"}


@dataclass(frozen=True)
class Architecture:
    """One of fieldrun's architectures, and the tiny model that stands for it."""

    family: str
    config: list[int]
    config_f: list[float] | None = None
    norm_names: dict[str, str] = field(default_factory=dict)
    changes: dict = field(default_factory=dict)  # to the tiny model's config


ARCHITECTURES = {
    "gpt2": Architecture(family="gpt2", config=[3, HEADS, WIDTH, tiny.CONTEXT, tiny.ROWS]),
    "neox": Architecture(
        family="gpt_neox",
        config=[3, HEADS, HEAD_WIDTH, WIDTH, 48, tiny.ROWS, 4, 1],
        config_f=[10000.0, 1e-5],
        norm_names={"input_layernorm": "ln1", "post_attention_layernorm": "ln2"},
    ),
    "rope": Architecture(
        family="qwen2",
        config=[3, HEADS, 2, HEAD_WIDTH, WIDTH, 48, tiny.ROWS, 1],
        config_f=[10000.0, 1e-6],
        norm_names={"input_layernorm": "in_ln", "post_attention_layernorm": "post_ln"},
        changes={"use_sliding_window": False},
    ),
}


def fieldrun_name(name, architecture):
    for pattern, replacement in (RENAMED | architecture.norm_names).items():
        name = re.sub(pattern, replacement, name)
    return name if re.search(KEEPS_WEIGHT_SUFFIX, name) else name.removesuffix(".weight")


def arrays_of(live, architecture):
    """Each weight under fieldrun's name. A layer's matrices are [inputs, outputs], as GPT-2's already are."""
    for original_name, weight in live.named_parameters():
        name = fieldrun_name(original_name, architecture)
        value = weight.numpy()
        if "query_key_value" in name:
            inputs = value.shape[1:]  # none for a bias
            by_role = value.reshape(HEADS, 3, HEAD_WIDTH, *inputs).swapaxes(0, 1)  # [3, heads, head width, inputs]
            for projection, part in zip(["q_proj", "k_proj", "v_proj"], by_role):
                yield name.replace("attention.query_key_value", projection), part.reshape(WIDTH, *inputs).T
        elif re.match(r"l\d", name):
            yield name, value.T
        else:
            yield name, value


def write_bundle(stem, architecture_name, dtype="f32", **more):
    """Write a tiny model as a bundle, with `more` in its manifest, and give the model."""
    architecture = ARCHITECTURES[architecture_name]
    live = tiny.live(architecture.family, **architecture.changes)
    blob = bytearray()
    entries = []

    def add(name, value, kind):
        data = value.astype(NUMPY_TYPES[kind]).tobytes()
        entries.append({"name": name, "dtype": kind, "shape": value.shape, "offset": len(blob), "bytes": len(data)})
        blob.extend(data)

    for name, value in arrays_of(live, architecture):
        if dtype == "i8" and value.ndim == 2:
            by_row = name == "embed"
            scale = abs(value).max(axis=1 if by_row else 0, keepdims=True) / 127
            add(name, np.round(value / scale), "rowi8" if by_row else "i8")
            add(f"{name}__scale", scale.ravel(), "f16")
        else:
            add(name, value, "f32" if dtype == "f32" else "f16")

    manifest = {
        "format": "fieldrun-bundle",
        "version": 1,
        "arch": architecture_name,
        "config": architecture.config,
        "arrays": entries,
    }
    if architecture.config_f:
        manifest["config_f"] = architecture.config_f
    Path(f"{stem}.fieldrun.json").write_text(json.dumps(manifest | more))
    Path(f"{stem}.fieldrun.bin").write_bytes(blob)
    return live
