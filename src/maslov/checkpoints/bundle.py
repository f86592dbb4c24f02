"""Bundles: a model as one flat, memory-mapped folder that needs no network and no conversion."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from maslov.core.flat_folder import FlatFormat
from maslov.core.json_files import reading_fields, typed
from maslov.model.model import Model, Provenance
from maslov.model.spec import Spec
from maslov.text.tokenizer import Tokenizer

BUNDLE = FlatFormat("bundle", version=2)


class BundleHeader(msgspec.Struct):
    """A bundle's own part of its manifest. The first four fields are those of `Provenance`."""

    checkpoint: str | None
    commit: str | None
    weight_hash: str | None
    weight_names: dict[str, list[str]]
    spec: dict[str, Any]  # from `Spec.to_json`
    tokenizer: dict[str, Any]  # from `Tokenizer.save`


@dataclass(frozen=True, eq=False)
class Bundle:
    """An opened bundle: all that a `Model` is made of, but for its backend."""

    spec: Spec
    arrays: dict[str, np.ndarray]  # read-only, and read from the disk only when they are used
    tokenizer: Tokenizer
    provenance: Provenance


def write_bundle(model: Model, path: Path) -> None:
    with BUNDLE.write(path) as flat:
        for name, array in model.arrays.items():
            flat.add(name, array)
        header = BundleHeader(
            checkpoint=None if model.provenance.adapter else model.provenance.checkpoint,  # which is only its base
            commit=model.provenance.commit,
            weight_hash=model.weight_hash,
            weight_names=model.provenance.weight_names,
            spec=model.spec.to_json(),
            tokenizer=model.tokenizer.save(flat.folder),
        )
        flat.header.update(msgspec.structs.asdict(header))


def read_bundle(name: str) -> Bundle:
    """Open the bundle at `name`, a path as the user gave it."""
    path = Path(name).expanduser()
    manifest, arrays = BUNDLE.read(path)
    header = typed(manifest, BundleHeader, path)
    with reading_fields(path):
        spec = Spec.from_json(header.spec)
    tokenizer = Tokenizer.restore(path, header.tokenizer)
    provenance = Provenance(
        name=name,
        location=str(path.resolve()),
        checkpoint=header.checkpoint,
        commit=header.commit,
        weight_hash=header.weight_hash,
        weight_names=header.weight_names,
    )
    return Bundle(spec=spec, arrays=arrays, tokenizer=tokenizer, provenance=provenance)
