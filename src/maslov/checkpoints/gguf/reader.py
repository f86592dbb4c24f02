"""A model from its GGUF files."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from maslov.checkpoints.gguf import architectures
from maslov.checkpoints.gguf.architectures import Architecture
from maslov.checkpoints.gguf.header import GgufFile, damaged, read_file
from maslov.checkpoints.gguf.names import Location, locate
from maslov.checkpoints.gguf.packed import PackedTensor, PackedWeight
from maslov.checkpoints.gguf.placement import EMBEDDING, Run, is_optional, placement
from maslov.checkpoints.gguf.settings import Settings
from maslov.checkpoints.gguf.spec_reading import read_spec
from maslov.checkpoints.gguf.vocabulary import read_vocabulary
from maslov.checkpoints.memory import Size, keeps_stored, parameters_of
from maslov.checkpoints.translate import READER_THREADS
from maslov.core.backend import Backend
from maslov.core.errors import InputError
from maslov.model.model import Model, Provenance
from maslov.model.spec import Spec
from maslov.model.stored import Weight
from maslov.text.tokenizer import Tokenizer

VISION_TENSORS = ("v.", "mm.")  # how the names begin in the part of a model that reads images
ROTATED_WEIGHTS = "prism.hadamard."  # how the settings begin where matrices were rotated before they were quantised


@dataclass(frozen=True, eq=False)
class GgufModel:
    """A model whose files have been opened and checked. No matrix has been read yet."""

    spec: Spec
    weights: dict[str, PackedWeight]  # by maslov's names
    tokenizer: Tokenizer
    provenance: Provenance


def load_gguf(name: str, revision: str | None, backend: Backend, weights: str = "auto") -> Model:
    opened = open_gguf(name, revision)
    tensors: dict[str, PackedTensor] = {}  # by name, since several weights may share one
    for weight in opened.weights.values():
        tensors |= weight.tensors
    parameters = parameters_of(opened.spec, tied="unembed" not in opened.weights)
    size = Size(parameters, stored_bytes=sum(tensor.data.nbytes for tensor in tensors.values()))
    read = _left_packed if keeps_stored(name, weights, size, backend.device) else PackedWeight.unpack
    with ThreadPoolExecutor(READER_THREADS) as pool:
        arrays = dict(zip(opened.weights, pool.map(read, opened.weights.values())))
    return Model(opened.spec, arrays, opened.tokenizer, opened.provenance, backend)


def _left_packed(weight: PackedWeight) -> Weight:
    """A matrix stays in the file. Unpacking it all would take as long as a pass, so a NaN is found when it is used."""
    if len(weight.shape) == 1:
        return weight.unpack()
    for tensor in weight.tensors.values():
        tensor.check_type()
    return weight


def load_gguf_tokenizer(name: str, revision: str | None) -> Tokenizer:
    """The tokenizer is in the first part, so no other is fetched."""
    location = locate(name, revision)
    first = read_file(location.fetch(location.file))
    _check_is_model(first)
    return read_vocabulary(first.path, first.settings).tokenizer


def open_gguf(name: str, revision: str | None) -> GgufModel:
    location = locate(name, revision)
    first = read_file(location.fetch(location.file))
    architecture = _architecture(first)  # before any other part is downloaded
    tensors = _all_tensors(location, first)
    path = first.path

    embedding = tensors.get(EMBEDDING)
    if embedding is None:
        raise damaged(path, f"it lacks the tensor {EMBEDDING}")
    rows = embedding.shape[0]
    tables = {table: _rope_table(tensors.pop(table)) for table in architecture.rope_tables if table in tensors}
    spec = read_spec(architecture, Settings(path, first.settings, f"{architecture.name}."), rows, tables)
    weights = _weights(path, architecture, spec, tensors)
    vocabulary = read_vocabulary(path, first.settings, rows)
    spec = replace(spec, end_ids=vocabulary.end_ids)
    return GgufModel(spec, weights, vocabulary.tokenizer, _provenance(name, location, weights))


def _check_is_model(file: GgufFile) -> None:
    kind = file.settings.get("general.type", "model")
    if kind != "model":
        raise InputError(
            f"{file.path} is a GGUF file of type {kind!r:.40}, not a language model; give the model's file"
        )
    if file.settings.get("split.no", 0) != 0:
        raise InputError(f"{file.path} is a later part of a split model; give the first, named *-00001-of-*.gguf")


def _architecture(file: GgufFile) -> Architecture:
    _check_is_model(file)
    Settings(file.path, file.settings, ROTATED_WEIGHTS).finish(harmless=())  # refuses any such setting
    name = Settings(file.path, file.settings, "general.").required("architecture", str)
    if name not in architectures.BY_NAME:
        raise InputError(
            f"{file.path} has the architecture {name!r:.40}, and maslov reads GGUF files of "
            f"{', '.join(architectures.BY_NAME)}; use the checkpoint that it was made from"
        )
    if name == architectures.MIXTRAL.name and file.settings.get(f"{name}.expert_count"):
        return architectures.MIXTRAL
    return architectures.BY_NAME[name]


def _all_tensors(location: Location, first: GgufFile) -> dict[str, PackedTensor]:
    """The language model's tensors, from all the parts."""
    count = Settings(first.path, first.settings, "split.").get("count", 1) or 1
    if count != len(location.parts):
        raise InputError(
            f"{first.path} is one of {count:,} parts, and its name does not say so; "
            f"name the parts as *-00001-of-{count:05}.gguf and so on"
        )
    tensors = dict(first.tensors)
    for number, part in enumerate(location.parts[1:], start=1):
        file = read_file(location.fetch(part))
        is_in_order = (file.settings.get("split.no"), file.settings.get("split.count")) == (number, count)
        if not is_in_order or not tensors.keys().isdisjoint(file.tensors):
            raise InputError(f"{file.path} is not part {number + 1} of the model in {first.path}; fetch them again")
        tensors |= file.tensors
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(VISION_TENSORS)}


def _rope_table(tensor: PackedTensor) -> np.ndarray:
    if len(tensor.shape) != 1:
        raise damaged(tensor.path, f"{tensor.name} is not a vector")
    return tensor.unpack_vector()


def _weights(
    path: Path, architecture: Architecture, spec: Spec, tensors: dict[str, PackedTensor]
) -> dict[str, PackedWeight]:
    """A file with any tensor too few or too many, or of the wrong shape, is refused."""
    architecture = replace(architecture, fuses_attention="blk.0.attn_qkv.weight" in tensors)  # either may be used
    weights = {}
    for name, place in placement(architecture, spec).items():
        if is_optional(name) and tensors.keys().isdisjoint(place.tensors):
            continue
        weights[name] = PackedWeight(place, {run.tensor: _tensor_of(path, run, tensors) for run in place.runs})

    unused = tensors.keys() - {tensor for weight in weights.values() for tensor in weight.tensors}
    if unused:
        raise InputError(
            f"{path} has a tensor, {min(unused)!r:.80}, that maslov does not implement in {architecture.name}; "
            "use the checkpoint that it was made from"
        )
    return weights


def _tensor_of(path: Path, run: Run, tensors: dict[str, PackedTensor]) -> PackedTensor:
    tensor = tensors.get(run.tensor)
    if tensor is None:
        raise damaged(path, f"it lacks the tensor {run.tensor}")
    if run.shape not in (tensor.shape, (1, *tensor.shape)):  # a file may leave out a leading size of 1
        raise damaged(path, f"{run.tensor} has the shape {tensor.shape}, where its settings imply {run.shape}")
    return replace(tensor, shape=run.shape)


def _provenance(name: str, location: Location, weights: dict[str, PackedWeight]) -> Provenance:
    tensor_names = {weight_name: list(weight.tensors) for weight_name, weight in weights.items()}
    provenance = Provenance(name=name, location=location.name, checkpoint=location.name, weight_names=tensor_names)
    if location.snapshot is None:
        return provenance
    # A commit holds a file of each type, so it names the weights only together with the file.
    file_hash = hashlib.sha256(location.file.encode()).hexdigest()[:32]
    return replace(provenance, commit=location.snapshot.commit, weight_hash=file_hash)
