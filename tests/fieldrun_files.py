"""Bundles in fieldrun's format, written from tiny transformers models."""

import json
import re
from pathlib import Path

import numpy as np

import tiny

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
NORMS = {"neox": ("ln1", "ln2"), "rope": ("in_ln", "post_ln"), "gpt2": ("", "")}
SHAPES = {
    "gpt2": ("gpt2", {}, [3, 4, 32, tiny.CONTEXT, tiny.ROWS], None),
    "neox": ("gpt_neox", {}, [3, 4, 8, 32, 48, tiny.ROWS, 4, 1], [10000.0, 1e-5]),
    "rope": ("qwen2", {"use_sliding_window": False}, [3, 4, 2, 8, 32, 48, tiny.ROWS, 1], [10000.0, 1e-6]),
}


def arrays_of(live, architecture):
    for name, weight in live.named_parameters():
        value, (first, second) = weight.numpy(), NORMS[architecture]
        for old, new in (RENAMED | {"input_layernorm": first, "post_attention_layernorm": second}).items():
            name = re.sub(old, new, name)
        if "ln_f" not in name and not re.search(r"ln_?[12]|attn\.c_|mlp\.c_", name):
            name = name.removesuffix(".weight")
        if "query_key_value" in name:
            for letter, part in zip("qkv", value.reshape(4, 3, 8, *value.shape[1:]).swapaxes(0, 1)):
                yield name.replace("attention.query_key_value", f"{letter}_proj"), part.reshape(32, *value.shape[1:]).T
        else:
            yield name, value.T if re.match(r"l\d", name) else value


def write_bundle(stem, architecture, dtype="f32", **more):
    family, changes, config, fractions = SHAPES[architecture]
    live, blob, entries = tiny.live(family, **changes), bytearray(), []

    def add(name, value, kind):
        data = value.astype({"f32": "<f4", "f16": "<f2"}.get(kind, "i1")).tobytes()
        entries.append({"name": name, "dtype": kind, "shape": value.shape, "offset": len(blob), "bytes": len(data)})
        blob.extend(data)

    for name, value in arrays_of(live, architecture):
        if dtype == "i8" and value.ndim == 2:
            scale = abs(value).max(int(name == "embed"), keepdims=True) / 127
            add(name, np.round(value / scale), "rowi8" if name == "embed" else "i8")
            add(f"{name}__scale", scale.ravel(), "f16")
        else:
            add(name, value, "f32" if dtype == "f32" else "f16")
    manifest = {"format": "fieldrun-bundle", "version": 1, "arch": architecture, "config": config, "arrays": entries}
    Path(f"{stem}.fieldrun.json").write_text(
        json.dumps(manifest | ({"config_f": fractions} if fractions else {}) | more)
    )
    Path(f"{stem}.fieldrun.bin").write_bytes(blob)
    return live
