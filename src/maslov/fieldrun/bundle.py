"""Bundles of fieldrun, the tool of Scott's paper: STEM.fieldrun.json, STEM.fieldrun.bin and STEM.tokenizer.json.

A bundle is read here into what a checkpoint would give: a transformers config, tensors by name, and a tokenizer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from maslov.core.errors import InputError, require_choice
from maslov.core.input_files import MOST_CHARACTERS, read_text
from maslov.core.json_files import Count, read_object, reading_fields, typed
from maslov.text.tokenizer import Tokenizer

MANIFEST = ".fieldrun.json"
BLOB = ".fieldrun.bin"
TOKENIZER = ".tokenizer.json"

# "i8" has a scale for each column and "rowi8" one for each row, in an array of its own whose name ends in SCALE.
DTYPES = {"f32": "<f4", "f16": "<f2", "i8": "i1", "rowi8": "i1"}
SCALE = "__scale"

HEAD = "lm_head"  # the unembedding, where it is not tied
ROPE_CONTEXT = 1 << 15  # the context of a model with rope, for which a bundle states none


class ArrayEntry(msgspec.Struct):
    """Where one array lies in the blob."""

    name: str
    dtype: str
    shape: list[Count]
    offset: Count
    bytes: Count


class Manifest(msgspec.Struct):
    """The part of STEM.fieldrun.json that describes the model."""

    arch: str
    arrays: list[ArrayEntry]
    config: list[int | bool]  # the whole-number settings, in an order that the architecture fixes
    config_f: list[int | float] | None = None  # likewise, the fractional ones
    eos: int | list[int] | None = None


@dataclass(frozen=True)
class Architecture:
    """How fieldrun writes one family of models.

    The two maps give, for each of maslov's weights, the bundle's arrays that are stacked to make it.
    """

    family: str  # transformers' model_type
    whole_settings: tuple[str, ...]  # transformers' names for the numbers in `config`
    fractional_settings: tuple[str, ...]  # and for those in `config_f`
    model_weights: dict[str, tuple[str, ...]]
    layer_weights: dict[str, tuple[str, ...]]  # each follows `layer_prefix`, the layer's number and a dot
    layer_prefix: str


GPT2 = Architecture(
    family="gpt2",
    whole_settings=("n_layer", "n_head", "n_embd", "n_positions", "vocab_size"),
    fractional_settings=(),
    model_weights={"embed": ("wte",), "positions": ("wpe",), "norm": ("ln_f.weight",)},
    layer_weights={
        "attn.norm": ("ln_1.weight",),
        "attn.in": ("attn.c_attn.weight",),
        "attn.out": ("attn.c_proj.weight",),
        "mlp.norm": ("ln_2.weight",),
        "mlp.in": ("mlp.c_fc.weight",),
        "mlp.out": ("mlp.c_proj.weight",),
    },
    layer_prefix="h",
)
NEOX = Architecture(
    family="gpt_neox",
    whole_settings=(
        "num_hidden_layers",
        "num_attention_heads",
        "head_dim",
        "hidden_size",
        "intermediate_size",
        "vocab_size",
        "rotary",  # fieldrun's own: how many of a head's dimensions rotate
        "use_parallel_residual",
    ),
    fractional_settings=("rotary_emb_base", "layer_norm_eps"),
    model_weights={"embed": ("embed",), "norm": ("ln_f.weight",)},
    layer_weights={
        "attn.norm": ("ln1.weight",),
        "attn.in": ("q_proj", "k_proj", "v_proj"),
        "attn.out": ("dense",),
        "mlp.norm": ("ln2.weight",),
        "mlp.in": ("fc_in",),
        "mlp.out": ("fc_out",),
    },
    layer_prefix="l",
)
ROPE = Architecture(
    family="llama",
    whole_settings=(
        "num_hidden_layers",
        "num_attention_heads",
        "num_key_value_heads",
        "head_dim",
        "hidden_size",
        "intermediate_size",
        "vocab_size",
        "tie_word_embeddings",
    ),
    fractional_settings=("rope_theta", "rms_norm_eps"),
    model_weights={"embed": ("embed",), "norm": ("norm",)},
    layer_weights={
        "attn.norm": ("in_ln",),
        "attn.in": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        "attn.out": ("self_attn.o_proj",),
        "mlp.norm": ("post_ln",),
        "mlp.gate": ("mlp.gate_proj",),
        "mlp.in": ("mlp.up_proj",),
        "mlp.out": ("mlp.down_proj",),
    },
    layer_prefix="l",
)
ARCHITECTURES = {"gpt2": GPT2, "neox": NEOX, "rope": ROPE}


@dataclass(frozen=True)
class FieldrunBundle:
    """An opened bundle. No weight is read until its tensor is called."""

    architecture: Architecture
    config: dict[str, Any]  # as transformers would write it
    tensors: dict[str, Callable[[], np.ndarray]]  # float32, under the bundle's names; a layer's matrices are [in, out]
    tokenizer: Tokenizer

    def names_of(self, weight: str) -> tuple[str, ...]:
        """The bundle's arrays that make one of maslov's weights, such as "embed" or "L3.attn.in"."""
        architecture = self.architecture
        if weight in architecture.model_weights:
            return architecture.model_weights[weight]
        layer, _, part = weight.removeprefix("L").partition(".")
        return tuple(f"{architecture.layer_prefix}{layer}.{name}" for name in architecture.layer_weights[part])

    def bias_names_of(self, weight: str) -> tuple[str, ...]:
        """The arrays that make that weight's bias, if the model has one."""
        return tuple(name.removesuffix(".weight") + ".bias" for name in self.names_of(weight))


def stem_of(name: str) -> str | None:
    """A bundle's stem, from the stem itself or the name of its manifest or blob. None where there is no bundle."""
    path = str(Path(name).expanduser())
    stem = path.removesuffix(MANIFEST).removesuffix(BLOB)
    return stem if Path(stem + MANIFEST).is_file() else None


def read_fieldrun_bundle(stem: str) -> FieldrunBundle:
    manifest_path = Path(stem + MANIFEST)
    blob = Path(stem + BLOB)
    manifest = _read_manifest(manifest_path)
    architecture = ARCHITECTURES[manifest.arch]
    entries = {entry.name: entry for entry in manifest.arrays}
    with reading_fields(manifest_path):
        for entry in entries.values():
            _check_entry(entry, blob)
        config = _transformers_config(manifest, entries)

    tensors: dict[str, Callable[[], np.ndarray]] = {
        name: partial(_read_tensor, blob, entries, name) for name in entries if SCALE not in name
    }
    tokenizer_path = Path(stem + TOKENIZER)
    definition = read_text(tokenizer_path) if tokenizer_path.is_file() else None
    tokenizer = Tokenizer(definition, rows=config["vocab_size"])
    return FieldrunBundle(architecture=architecture, config=config, tensors=tensors, tokenizer=tokenizer)


def _read_manifest(path: Path) -> Manifest:
    document = read_object(path, MOST_CHARACTERS)  # a larger limit than most manifests have, since it may hold a store
    if document.get("format") != "fieldrun-bundle" or document.get("version") != 1:
        raise InputError(f"{path} is not a fieldrun-bundle of version 1; convert the checkpoint with maslov convert")
    require_choice("fieldrun architecture", document.get("arch"), ARCHITECTURES)
    return typed(document, Manifest, path)


def _check_entry(entry: ArrayEntry, blob: Path) -> None:
    require_choice(f"type of {entry.name:.60},", entry.dtype, DTYPES)
    if len(entry.shape) not in (1, 2):
        raise ValueError(f"the shape of {entry.name}")
    expected_bytes = math.prod(entry.shape) * np.dtype(DTYPES[entry.dtype]).itemsize
    if entry.bytes == 0 or entry.bytes != expected_bytes:
        raise ValueError(f"the size of {entry.name}")
    blob_bytes = blob.stat().st_size if blob.is_file() else 0
    if entry.offset + entry.bytes > blob_bytes:
        raise InputError(f"{blob} is missing or cut off: {entry.name:.60} lies outside it; copy it again")


def _transformers_config(manifest: Manifest, entries: dict[str, ArrayEntry]) -> dict[str, Any]:
    architecture = ARCHITECTURES[manifest.arch]
    config: dict[str, Any] = {"model_type": architecture.family, "eos_token_id": manifest.eos}
    config.update(zip(architecture.whole_settings, manifest.config, strict=True))
    config.update(zip(architecture.fractional_settings, manifest.config_f or [], strict=True))
    if architecture is GPT2:
        config["n_inner"] = entries["h0.mlp.c_fc.weight"].shape[1]  # the matrix is [width, neurons]
    else:
        config["max_position_embeddings"] = ROPE_CONTEXT
    if architecture is NEOX:
        # The share is later multiplied out and rounded down. The half keeps a rounding error from losing a dimension.
        config["rotary_pct"] = (config["rotary"] + 0.5) / config["head_dim"]
    return config


def _read_tensor(blob: Path, entries: dict[str, ArrayEntry], name: str) -> np.ndarray:
    """One weight as float32. One that is stored as int8 is multiplied by its scales."""
    entry = entries[name]
    with reading_fields(blob):
        values = _read_array(blob, entry)
        if entry.dtype == "i8":
            scales = _read_array(blob, entries[name + SCALE])
            values *= scales.reshape(values.shape[1])  # [columns]
        elif entry.dtype == "rowi8":
            scales = _read_array(blob, entries[name + SCALE])
            values *= scales.reshape(len(values), 1)  # [rows, 1]
    return values


def _read_array(blob: Path, entry: ArrayEntry) -> np.ndarray:
    values = np.fromfile(blob, DTYPES[entry.dtype], count=math.prod(entry.shape), offset=entry.offset)
    return values.reshape(entry.shape).astype(np.float32, copy=False)
