"""The values that each of ggml's types can hold.

A row of weights is cut into *groups* of 16 or 32. Each weight is stored as a small whole number, its *level*, and

    weight = scale * level - offset

with one scale for each group, and in some types one offset. In the 32-wide types those two are float16 numbers. The
K types save room: there they are whole multiples of a float16 *unit*, which 256 weights share.
"""

from dataclasses import dataclass
from functools import cached_property

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType
from gguf.quants import IQ4_NL

UNEVEN_LEVELS = IQ4_NL.kvalues  # sixteen, which lie closer together near zero


@dataclass(frozen=True)
class Grid:
    type: TensorType
    group: int  # weights that share a scale
    levels: range | tuple[int, ...]  # rising
    has_offset: bool = False
    most_units: int | None = None  # in a K type, the largest multiple that a scale or an offset can be

    @property
    def block(self) -> int:
        """How many weights are packed together. A row must be a whole number of blocks."""
        return gguf.GGML_QUANT_SIZES[self.type][0]

    def nearest_levels(self, x: np.ndarray, out: np.ndarray) -> None:
        """Put the level nearest to each of `x` into `out`. Both are float32."""
        if isinstance(self.levels, range):
            np.rint(x, out=out)
            np.maximum(out, self.levels[0], out=out)
            np.minimum(out, self.levels[-1], out=out)
        else:
            half_steps = (2 * x - 2 * self.levels[0]).astype(np.intp)
            self._level_by_half_step.take(half_steps, mode="clip", out=out)

    @cached_property
    def _level_by_half_step(self) -> np.ndarray:
        """The midpoint of two whole numbers is a multiple of a half, so a table by halves is exact."""
        levels = np.array(self.levels, np.float32)
        middles = np.arange(levels[0], levels[-1], 0.5) + 0.25
        return levels[np.abs(middles[:, None] - levels).argmin(1)]


@dataclass(frozen=True, eq=False)
class RoundedRows:
    """Rows of weights on a grid. Every array is float32."""

    grid: Grid
    levels: np.ndarray  # [rows, inputs]
    scales: np.ndarray  # [rows, groups]
    offsets: np.ndarray  # [rows, groups], zero in a type that has none
    scale_units: np.ndarray  # [rows, blocks], which only a K type uses
    offset_units: np.ndarray  # [rows, blocks]

    def values(self) -> np.ndarray:
        """[rows, inputs]."""
        by_group = self.levels.reshape(*self.scales.shape, -1)
        return (self.scales[..., None] * by_group - self.offsets[..., None]).reshape(self.levels.shape)


# From the fewest bits a weight to the most. Q4_0 is left out: IQ4_NL is as small, and errs less.
GRIDS = {
    grid.type: grid
    for grid in (
        Grid(TensorType.Q2_K, 16, range(4), has_offset=True, most_units=15),
        Grid(TensorType.Q3_K, 16, range(-4, 4), most_units=31),
        Grid(TensorType.IQ4_XS, 32, UNEVEN_LEVELS, most_units=31),
        Grid(TensorType.Q4_K, 32, range(16), has_offset=True, most_units=63),
        Grid(TensorType.IQ4_NL, 32, UNEVEN_LEVELS),
        Grid(TensorType.Q4_1, 32, range(16), has_offset=True),
        Grid(TensorType.Q5_K, 32, range(32), has_offset=True, most_units=63),
        Grid(TensorType.Q5_0, 32, range(-16, 16)),
        Grid(TensorType.Q5_1, 32, range(32), has_offset=True),
        Grid(TensorType.Q6_K, 16, range(-32, 32), most_units=127),
        Grid(TensorType.Q8_0, 32, range(-127, 128)),
    )
}


def grids_for(inputs: int) -> list[Grid]:
    """Those that can hold a row of this length. There are none unless it divides by 32."""
    return [grid for grid in GRIDS.values() if inputs % grid.block == 0]
