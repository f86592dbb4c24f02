"""A model as a GGUF file that llama.cpp runs. One tensor at a time is in memory."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType

from maslov.checkpoints.gguf import architectures
from maslov.checkpoints.gguf.architectures import Architecture
from maslov.checkpoints.gguf.header import read_file
from maslov.checkpoints.gguf.names import is_gguf_file
from maslov.checkpoints.gguf.placement import POSITIONS, Place, placement
from maslov.checkpoints.gguf.spec_writing import describe, inexpressible
from maslov.checkpoints.gguf.vocabulary_writing import describe_vocabulary
from maslov.core.atomic_files import check_replaceable, new_file
from maslov.core.drafts import ScratchFolder
from maslov.core.errors import InputError, argument
from maslov.core.lazy_rows import parts_of
from maslov.core.progress import progress_bar
from maslov.model.model import Model

# The ends of the names of the small matrices that llama.cpp never quantises: learned positions, and routers.
FLOAT32_MATRICES = (POSITIONS, "ffn_gate_inp.weight", "ffn_gate_inp_shexp.weight")

# It marks a file as maslov's. llama-quantize copies it, but changes general.file_type, and so the two then differ.
WRITTEN_TYPE = "maslov.file_type"


@dataclass(frozen=True)
class PlannedTensor:
    """A tensor that the file will have."""

    name: str
    shape: tuple[int, ...]
    weights: dict[str, Place] = field(default_factory=dict)  # those of maslov's that have rows in it

    @property
    def is_quantisable(self) -> bool:
        """Norms, biases and the like stay float32."""
        return len(self.shape) > 1 and not self.name.endswith(FLOAT32_MATRICES)

    def bytes(self, tensor_type: TensorType) -> int:
        """What it takes up in a file, with its padding."""
        return _aligned(math.prod(gguf.quant_shape_to_byte_shape(self.shape, tensor_type)))

    @property
    def flat_shape(self) -> tuple[int, ...]:
        """With the matrices of a stack of experts one after another."""
        return (math.prod(self.shape[:-1]), self.shape[-1]) if len(self.shape) > 1 else self.shape

    def rows(self, model: Model, part: slice) -> np.ndarray:
        """A run of the flat shape's rows, as float32. A bias that llama.cpp needs and the model lacks is zero."""
        rows = np.zeros((part.stop - part.start, *self.flat_shape[1:]), np.float32)
        for weight, place in self.weights.items():
            for tensor, is_here, tensor_rows in place.find(np.arange(place.shape[0])):
                if tensor == self.name:
                    is_in_part = (tensor_rows >= part.start) & (tensor_rows < part.stop)
                    own_rows = np.flatnonzero(is_here)[is_in_part]
                    rows[tensor_rows[is_in_part] - part.start] = model.arrays[weight][own_rows]
        return rows


# From a tensor's name to its bytes, where they have been made already.
Packed = Callable[[str], np.ndarray | None]


def check_destination(path: Path) -> None:
    """A file that is still as maslov wrote it may be replaced. Any other may have taken hours to make."""
    check_replaceable(path, "GGUF file that maslov wrote", lambda: is_gguf_file(path) and _is_as_written(path))


def _is_as_written(path: Path) -> bool:
    settings = read_file(path).settings
    has_same_type = WRITTEN_TYPE in settings and settings[WRITTEN_TYPE] == settings.get("general.file_type")
    return has_same_type and "split.count" not in settings


def check_not_the_source(model: Model, path: Path, name: str) -> None:
    """`name` is the argument that gave `path`."""
    provenance = model.provenance
    while provenance.rounding is not None:
        provenance = provenance.rounding.original
    location = provenance.location
    if location is not None and Path(location).resolve() == path.resolve():
        raise InputError(f"{path} is the model that is being converted; choose another {argument(name)}")


def write_gguf(model: Model, path: Path, types: Mapping[str, TensorType] | None = None) -> None:
    """Write the model at `path`, with each weight rounded to the nearest. `types` is as for `GgufLayout`."""
    check_destination(path)
    GgufLayout(model).write(path, types or {})


class GgufLayout:
    """A model's settings and tensors as a file will have them. A model that llama.cpp cannot run is refused.

    The methods take `types` for any of the `tensors`. The others are float16 if they are quantisable, or else float32.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._architecture = _architecture_of(model)
        description = describe(self._architecture, model.spec)
        self._rope_tables = description.rope_tables
        self.tensors = plan_tensors(model)
        self._settings = {f"{self._architecture.name}.{key}": value for key, value in description.settings.items()}
        self._settings |= describe_vocabulary(model.tokenizer, model.spec.end_ids, Path(model.name).name or "model")

    def size(self, types: Mapping[str, TensorType]) -> int:
        """Of the whole file, in bytes. The header is written to a scratch file, and measured."""
        all_types = self.with_defaults(types)
        with ScratchFolder() as scratch:
            header = scratch / "header"
            with self._after_header(header, all_types):
                pass
            sizes = [header.stat().st_size, *(table.nbytes for table in self._rope_tables.values())]
        return sum(map(_aligned, sizes)) + sum(tensor.bytes(all_types[name]) for name, tensor in self.tensors.items())

    def write(
        self, path: Path, types: Mapping[str, TensorType], packed: Packed | None = None, progress: bool = True
    ) -> None:
        """Write the file, whole or not at all. Tensors that `packed` does not give are rounded to the nearest."""
        all_types = self.with_defaults(types)
        with (
            new_file(path) as draft,
            progress_bar("Writing", len(self.tensors), "tensors", progress) as bar,
            self._after_header(Path(draft.name), all_types) as writer,
        ):
            for table in self._rope_tables.values():
                writer.write_tensor_data(table)
            for name, tensor in self.tensors.items():
                data = None if packed is None else packed(name)
                writer.write_tensor_data(self._rounded_to_nearest(tensor, all_types[name]) if data is None else data)
                bar.update()

    def with_defaults(self, types: Mapping[str, TensorType]) -> dict[str, TensorType]:
        """The type of every tensor."""
        return {
            name: types.get(name, TensorType.F16 if tensor.is_quantisable else TensorType.F32)
            for name, tensor in self.tensors.items()
        }

    @contextmanager
    def _after_header(self, path: Path, types: Mapping[str, TensorType]) -> Iterator[gguf.GGUFWriter]:
        """A writer that has written all but the tensors' data."""
        file_type = int(_file_type(self.tensors, types))
        settings: dict[str, Any] = {
            "general.type": "model",
            "general.file_type": file_type,
            WRITTEN_TYPE: file_type,
            "general.quantization_version": gguf.GGML_QUANT_VERSION,
        }
        writer = gguf.GGUFWriter(None, self._architecture.name)
        for key, value in (settings | self._settings).items():
            _add_setting(writer, key, value)
        for name, table in self._rope_tables.items():
            writer.add_tensor_info(name, table.shape, table.dtype, table.nbytes)
        for name, tensor in self.tensors.items():
            size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, types[name]))
            writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=types[name])

        with closing(writer):
            writer.write_header_to_file(path)
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            yield writer

    def _rounded_to_nearest(self, tensor: PlannedTensor, tensor_type: TensorType) -> np.ndarray:
        """Each row is taken alone, so no float32 copy of the whole tensor is needed."""
        pieces = []
        for part in parts_of(tensor.flat_shape):
            values = tensor.rows(self._model, part)
            if tensor_type == TensorType.F16 and max(values.max(), -values.min()) > np.finfo(np.float16).max:
                raise InputError(f"{tensor.name} has a weight too large for float16; write a bundle instead")
            pieces.append(gguf.quantize(values, tensor_type))
        return np.concatenate(pieces)


def _aligned(size: int) -> int:
    """The header and each tensor are padded."""
    return gguf.GGUFWriter.ggml_pad(size, gguf.GGUF_DEFAULT_ALIGNMENT)


def plan_tensors(model: Model) -> dict[str, PlannedTensor]:
    """The tensors that the model's file will have, in order, and the weights that each is made of."""
    architecture = _architecture_of(model)
    places = placement(architecture, model.spec)
    for weight in model.arrays:
        if weight not in places or (weight == "unembed" and architecture.must_be_tied):
            raise inexpressible(f"this {architecture.name}, which has the weight {weight}")

    tensors: dict[str, PlannedTensor] = {}
    for weight, place in places.items():
        if weight in model.arrays:
            sources = {weight: place}
        elif weight == "unembed" and architecture.needs_unembedding:
            sources = {"embed": place}
        elif weight.endswith(".bias") and architecture.needs_biases:
            sources = {}
        else:
            continue
        for run in place.runs:
            tensor = tensors.setdefault(run.tensor, PlannedTensor(run.tensor, run.shape))
            tensor.weights.update(sources)
    return tensors


def _architecture_of(model: Model) -> Architecture:
    family = model.spec.family
    if family not in architectures.BY_FAMILY:
        raise InputError(
            f"a {family} cannot be written as a GGUF file; the families that can are "
            f"{', '.join(sorted(architectures.BY_FAMILY))}"
        )
    return architectures.BY_FAMILY[family]


def _file_type(tensors: Mapping[str, PlannedTensor], types: Mapping[str, TensorType]) -> gguf.LlamaFileType:
    """The label that llama.cpp shows for the file, after the type of most of its weights. It decides nothing."""
    weight_counts = dict.fromkeys(types.values(), 0)
    for name, tensor in tensors.items():
        weight_counts[types[name]] += math.prod(tensor.shape)
    commonest = max(weight_counts, key=weight_counts.__getitem__)
    labels = [label for label in gguf.LlamaFileType if f"_{commonest.name}" in label.name]
    return labels[0] if labels else gguf.LlamaFileType.GUESSED


def _add_setting(writer: gguf.GGUFWriter, key: str, value: Any) -> None:
    """llama.cpp wants a lone whole number to be unsigned, and those in a list to be signed."""
    if type(value) is int:
        writer.add_uint32(key, value)
    else:
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
