"""A tensor as a GGUF file stores it.

A quantised type packs each run of 32 or 256 weights into a block of bytes, with the scales that they share. No block
crosses the end of a row, so any rows, and any blocks of them, can be unpacked without the others.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
from gguf import GGMLQuantizationType as TensorType

from maslov.checkpoints.gguf.placement import Place
from maslov.core.backend import row_slices
from maslov.core.errors import InputError
from maslov.core.halves import is_finite, widen_into
from maslov.core.lazy_rows import ALL, Indices
from maslov.model.stored import StoredWeight

WEIGHTS_AT_ONCE = 1 << 17  # unpacking makes several arrays of this size, which then stay in the processor's cache
HALF_TYPES = {TensorType.F16: np.float16, TensorType.BF16: ml_dtypes.bfloat16}


@dataclass(frozen=True, eq=False)
class PackedTensor:
    """Its bytes are mapped from the file, and are read only when they are unpacked."""

    name: str
    path: Path
    type: TensorType
    shape: tuple[int, ...]  # in NumPy's order, which is the reverse of the file's
    data: np.ndarray  # uint8 [rows, bytes in a row]; the matrices of a stack of experts follow one another

    def check_type(self) -> None:
        """Refuse a type that cannot be unpacked, by trying one row."""
        self._unpack(self.data[:1])

    def unpack_vector(self) -> np.ndarray:
        """The whole of a tensor of one dimension, which the caller must not change."""
        return self._unpack(self.data)

    def unpack_rows(self, which: np.ndarray, inputs: Indices, into: np.ndarray, at: np.ndarray) -> None:
        """Put row which[i] of a matrix, at these inputs, into into[at[i]]."""
        block_weights, block_bytes = gguf.GGML_QUANT_SIZES[self.type]
        by_block = self.data.reshape(len(self.data), -1, block_bytes)  # [rows, blocks in a row, bytes in a block]
        blocks, places = _blocks_with(inputs, self.shape[-1], block_weights)
        block_count = np.arange(by_block.shape[1])[blocks].size
        unpacked_width = block_count * block_weights
        for part in row_slices(len(which), WEIGHTS_AT_ONCE // max(1, unpacked_width)):
            rows = which[part]
            packed = by_block[rows, blocks] if isinstance(blocks, slice) else by_block[rows[:, None], blocks]
            unpacked = self._unpack(packed).reshape(len(rows), -1)  # [rows, unpacked width]
            into[at[part]] = unpacked[:, places]

    def _unpack(self, blocks: np.ndarray) -> np.ndarray:
        """[weights]. The blocks are taken as one row, since the library would loop over several."""
        row = blocks.reshape(1, -1)
        if self.type in HALF_TYPES:
            halves = row.view(HALF_TYPES[self.type])
            self._require_finite(halves)
            weights = np.empty(halves.shape, np.float32)
            widen_into(weights, halves)
            return weights[0]
        try:
            with np.errstate(all="ignore"):  # a damaged scale is reported below
                weights = gguf.dequantize(row, self.type)
        except NotImplementedError as error:
            raise InputError(
                f"{self.path} stores {self.name} as {self.type.name}, which the gguf package cannot unpack; "
                "upgrade that package, or use a file of another type"
            ) from error
        self._require_finite(weights)
        return weights[0]

    def _require_finite(self, weights: np.ndarray) -> None:
        if not is_finite(weights):
            raise InputError(f"{self.path} is damaged ({self.name} holds NaN or infinity); fetch or make it again")


def _blocks_with(inputs: Indices, width: int, block_weights: int) -> tuple[Indices, Indices]:
    """The blocks of a row that hold these inputs, and the inputs' places among those blocks' weights."""
    if isinstance(inputs, slice):
        start, stop, _ = inputs.indices(width)
        first_block, skipped = divmod(start, block_weights)
        return slice(first_block, math.ceil(stop / block_weights)), slice(skipped, skipped + stop - start)
    blocks, which_block = np.unique(inputs // block_weights, return_inverse=True)
    return blocks, which_block * block_weights + inputs % block_weights


class PackedWeight(StoredWeight):
    """One of maslov's weights, still in the file. `tensors` are those that the place names."""

    def __init__(self, place: Place, tensors: dict[str, PackedTensor]) -> None:
        self.place = place
        self.tensors = tensors

    @property
    def shape(self) -> tuple[int, ...]:
        return self.place.shape

    def widen(self, rows: Indices, inputs: Indices = ALL) -> np.ndarray:
        outputs, width = self.shape
        which = np.arange(*rows.indices(outputs)) if isinstance(rows, slice) else rows
        widened = np.empty((len(which), np.arange(width)[inputs].size), np.float32)
        for tensor, is_here, tensor_rows in self.place.find(which):
            self.tensors[tensor].unpack_rows(tensor_rows, inputs, into=widened, at=np.flatnonzero(is_here))
        return widened

    def unpack(self) -> np.ndarray:
        """All of it, a matrix or a vector, as a new float32 array."""
        if len(self.shape) > 1:
            return self.widen(ALL)
        vector = np.empty(self.shape, np.float32)
        for tensor, is_here, entries in self.place.find(np.arange(len(vector))):
            vector[is_here] = self.tensors[tensor].unpack_vector()[entries]
        return vector
