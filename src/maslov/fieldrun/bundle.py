"""Bundles of fieldrun, the tool of Scott's paper: STEM.fieldrun.json, STEM.fieldrun.bin and STEM.tokenizer.json."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from maslov.checkpoints.families import layout_for
from maslov.checkpoints.families.layout import Layout, Origin
from maslov.checkpoints.tensors import Tensors
from maslov.core.errors import InputError, require_choice
from maslov.core.input_files import MOST_CHARACTERS, read_text
from maslov.core.json_files import read_object, reading_fields
from maslov.text.tokenizer import Tokenizer

MANIFEST, BLOB = ".fieldrun.json", ".fieldrun.bin"
TYPES = {"f32": "<f4", "f16": "<f2", "i8": "i1", "rowi8": "i1"}
CONTEXT = 1 << 15  # of a model with rope, for which a bundle states none

# For each architecture: transformers' family, the settings that `config` and `config_f` list, and its names by ours.
HEADS = "num_hidden_layers num_attention_heads"
SIZES = "head_dim hidden_size intermediate_size vocab_size"
ARCHITECTURES = {
    "gpt2": ("gpt2", "n_layer n_head n_embd n_positions vocab_size", ""),
    "neox": ("gpt_neox", f"{HEADS} {SIZES} rotary use_parallel_residual", "rotary_emb_base layer_norm_eps"),
    "rope": ("llama", f"{HEADS} num_key_value_heads {SIZES} tie_word_embeddings", "rope_theta rms_norm_eps"),
}
NAMES = {
    "gpt2": {
        **{"embed": "wte", "positions": "wpe", "norm": "ln_f.weight"},
        **{"attn.norm": "ln_1.weight", "attn.in": "attn.c_attn.weight", "attn.out": "attn.c_proj.weight"},
        **{"mlp.norm": "ln_2.weight", "mlp.in": "mlp.c_fc.weight", "mlp.out": "mlp.c_proj.weight"},
    },
    "neox": {
        **{"embed": "embed", "norm": "ln_f.weight"},
        **{"attn.norm": "ln1.weight", "attn.in": "q_proj k_proj v_proj", "attn.out": "dense"},
        **{"mlp.norm": "ln2.weight", "mlp.in": "fc_in", "mlp.out": "fc_out"},
    },
    "rope": {
        **{"embed": "embed", "norm": "norm", "attn.norm": "in_ln", "mlp.norm": "post_ln"},
        **{"attn.in": "self_attn.q_proj self_attn.k_proj self_attn.v_proj", "attn.out": "self_attn.o_proj"},
        **{"mlp.gate": "mlp.gate_proj", "mlp.in": "mlp.up_proj", "mlp.out": "mlp.down_proj"},
    },
}


def stem_of(name: str) -> str | None:
    """From a stem, or the name of either of its files."""
    stem = str(Path(name).expanduser()).removesuffix(MANIFEST).removesuffix(BLOB)
    return stem if Path(stem + MANIFEST).is_file() else None


def read_fieldrun_bundle(stem: str) -> tuple[Layout, Tensors, Tokenizer]:
    path, blob, definition = Path(stem + MANIFEST), Path(stem + BLOB), Path(f"{stem}.tokenizer.json")
    manifest = read_object(path, MOST_CHARACTERS)  # it may hold a store
    if (manifest.get("format"), manifest.get("version")) != ("fieldrun-bundle", 1):
        raise InputError(f"{path} is not a fieldrun-bundle of version 1; convert the checkpoint with maslov convert")
    require_choice("fieldrun architecture", manifest.get("arch"), ARCHITECTURES)
    with reading_fields(path):
        entries = {entry["name"]: entry for entry in manifest["arrays"]}
        for entry in entries.values():
            _check(entry, blob)
        tensors: Tensors = {name: partial(_read, blob, entries, name) for name in entries if "__scale" not in name}
        layout = _layout(manifest, entries)
    return layout, tensors, Tokenizer(read_text(definition) if definition.is_file() else None, layout.spec.vocabulary)


def _check(entry: dict[str, Any], blob: Path) -> None:
    require_choice(f"type of {entry['name']!s:.60},", entry["dtype"], TYPES)
    numbers, size = [entry["offset"], *entry["shape"]], blob.stat().st_size if blob.is_file() else 0
    if not all(type(n) is int and n >= 0 for n in numbers) or not 1 <= len(entry["shape"]) <= 2:
        raise ValueError(f"the place or shape of {entry['name']}")
    if entry["bytes"] != math.prod(entry["shape"]) * np.dtype(TYPES[entry["dtype"]]).itemsize or not entry["bytes"]:
        raise ValueError(f"the size of {entry['name']}")
    if entry["offset"] + entry["bytes"] > size:
        raise InputError(f"{blob} is missing or cut off: {entry['name']!s:.60} lies outside it; copy it again")


def _read(blob: Path, entries: dict[str, Any], name: str) -> np.ndarray:
    def raw(entry: dict[str, Any]) -> np.ndarray:
        values = np.fromfile(blob, TYPES[entry["dtype"]], math.prod(entry["shape"]), offset=entry["offset"])
        return values.reshape(entry["shape"]).astype(np.float32, copy=False)

    with reading_fields(blob):
        array, kind = raw(entries[name]), entries[name]["dtype"]
        if kind.endswith("i8"):
            array *= raw(entries[f"{name}__scale"]).reshape((len(array), 1) if kind == "rowi8" else array.shape[1])
        return array


def _layout(manifest: dict[str, Any], entries: dict[str, Any]) -> Layout:
    architecture = manifest["arch"]
    family, whole, fractional = ARCHITECTURES[architecture]
    config = dict(zip(whole.split(), manifest["config"], strict=True))
    config |= dict(zip(fractional.split(), manifest.get("config_f") or (), strict=True))
    if architecture == "gpt2":
        config["n_inner"] = entries["h0.mlp.c_fc.weight"]["shape"][1]
    else:
        config["max_position_embeddings"] = CONTEXT
    if architecture == "neox":
        config["rotary_pct"] = (config["rotary"] + 0.5) / config["head_dim"]  # it is multiplied out and rounded down
    usual = layout_for(config | {"model_type": family, "eos_token_id": manifest.get("eos")})
    layout, letter = Layout(usual.spec, "", ("lm_head",), usual.tied), "h" if architecture == "gpt2" else "l"
    for ours in (name for name in usual.origins if not name.endswith(".bias")):
        layer, _, part = ours.removeprefix("L").partition(".")
        theirs = [f"{letter}{layer}.{name}" if part else name for name in NAMES[architecture][part or ours].split()]
        layout.origins[ours] = Origin(tuple(theirs), np.transpose if part else np.asarray)
        biases = tuple(f"{name.removesuffix('.weight')}.bias" for name in theirs)
        if biases[0] in entries or f"{ours}.bias" in usual.origins:
            layout.origins[f"{ours}.bias"] = Origin(biases)
    return layout
