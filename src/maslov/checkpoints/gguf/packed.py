"""A tensor as a GGUF file stores it.

A quantised type packs each run of 32 or 256 weights into a block of bytes, with the scales that they share. No block
crosses the end of a row, so any rows can be unpacked without the others.
"""

from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

from maslov.core.errors import InputError

WEIGHTS_AT_ONCE = 1 << 16  # unpacking makes several arrays of this size, which then stay in the processor's cache


@dataclass(frozen=True, eq=False)
class PackedTensor:
    """Its bytes are mapped from the file, and are read only when they are unpacked."""

    name: str
    path: Path
    type: gguf.GGMLQuantizationType
    shape: tuple[int, ...]  # in NumPy's order, which is the reverse of the file's
    data: np.ndarray  # uint8 [rows, bytes in a row]; the matrices of a stack of experts follow one another

    def unpack_vector(self) -> np.ndarray:
        """The whole of a tensor of one dimension, which the caller must not change."""
        return self._unpack(self.data)

    def unpack_rows(self, which: np.ndarray, into: np.ndarray, at: np.ndarray) -> None:
        """Put row which[i] into into[at[i]]. The rows of a vector are its entries."""
        if len(self.shape) == 1:
            into[at] = self.unpack_vector()[which]
            return
        inputs = self.shape[-1]
        step = max(1, WEIGHTS_AT_ONCE // inputs)
        for start in range(0, len(which), step):
            part = slice(start, start + step)
            into[at[part]] = self._unpack(self.data[which[part]]).reshape(-1, inputs)

    def _unpack(self, blocks: np.ndarray) -> np.ndarray:
        """[weights]. The blocks go to the library as one row, since it would loop over several."""
        try:
            with np.errstate(all="ignore"):  # a damaged scale is reported below
                weights = gguf.dequantize(blocks.reshape(1, -1), self.type)[0]
        except NotImplementedError as error:
            raise InputError(
                f"{self.path} stores {self.name} as {self.type.name}, which the gguf package cannot unpack; "
                "upgrade that package, or use a file of another type"
            ) from error
        if not np.isfinite(weights).all():
            raise InputError(f"{self.path} is damaged ({self.name} holds NaN or infinity); fetch or make it again")
        return weights
