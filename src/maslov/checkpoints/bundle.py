"""Bundles: a model as one flat, memory-mapped folder that needs no network and no conversion."""

from pathlib import Path

import numpy as np

from maslov.core.flat_folder import FlatFormat
from maslov.core.json_files import reading_fields
from maslov.model.model import Model, Provenance
from maslov.model.spec import Spec
from maslov.text.tokenizer import Tokenizer

BUNDLE = FlatFormat("bundle", 1)


def write_bundle(model: Model, path: Path) -> None:
    with BUNDLE.write(path) as flat:
        for name, array in model.arrays.items():
            flat.add(name, array)
        flat.header.update(
            checkpoint=model.provenance.checkpoint,
            commit=model.provenance.commit,
            weight_hash=model.weight_hash,
            weight_names=model.provenance.weight_names,
            spec=model.spec.to_json(),
            tokenizer=model.tokenizer.save(flat.folder),
        )


def read_bundle(name: str) -> tuple[Spec, dict[str, np.ndarray], Tokenizer, Provenance]:
    path = Path(name).expanduser()
    header, arrays = BUNDLE.read(path)
    with reading_fields(path):
        origin = (header[key] for key in ("checkpoint", "commit", "weight_hash", "weight_names"))
        provenance = Provenance(name, str(path.resolve()), *origin)
        return (Spec.from_json(header["spec"]), arrays, Tokenizer.restore(path, header["tokenizer"]), provenance)
