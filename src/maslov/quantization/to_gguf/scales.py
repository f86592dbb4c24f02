"""The scales and offsets that are tried for a group of weights.

The plain choice puts the group's extreme weights on the grid's end levels. A finer grid clips those and suits the rest
better, and a coarser one may happen to fit. So each end is moved by a few *overhangs*: how many steps of the grid the
extreme weight lies beyond the end level.
"""

from dataclasses import dataclass

import numpy as np

from maslov.quantization.to_gguf.grids import Grid

OVERHANGS = np.linspace(-0.6, 0.8, 8, dtype=np.float32)  # without an offset, each is tried at either end
OVERHANGS_WITH_OFFSET = np.linspace(-0.3, 0.6, 4, dtype=np.float32)  # every pair of them is tried
HEADROOM = 1.05  # a unit is fixed before errors are passed on, which makes some weights larger

SMALLEST_HALF = np.float32(np.finfo(np.float16).smallest_subnormal)
LARGEST_HALF = np.float32(np.finfo(np.float16).max)


@dataclass(frozen=True, eq=False)
class Units:
    """What a K type's scales and offsets are multiples of. Each is [blocks, rows], or for one block [rows]."""

    of_scales: np.ndarray
    of_offsets: np.ndarray

    @classmethod
    def of(cls, grid: Grid, weights: np.ndarray) -> "Units":
        """Just large enough for every group in each block. `weights` is [inputs, rows]."""
        by_group = weights.reshape(-1, grid.block // grid.group, grid.group, weights.shape[1])
        lowest = np.minimum(by_group.min(2), 0)  # [blocks, groups in a block, rows]
        highest = by_group.max(2)
        reach = highest - lowest if grid.has_offset else np.maximum(highest, -lowest)
        plain_scales = reach / grid.levels[-1]
        per_unit = HEADROOM / (grid.most_units or 1)
        return cls(_half_above_zero(plain_scales.max(1) * per_unit), _half_above_zero(-lowest.min(1) * per_unit))

    def of_block(self, block: int) -> "Units":
        return Units(self.of_scales[block], self.of_offsets[block])


def candidates(grid: Grid, weights: np.ndarray, units: Units) -> tuple[np.ndarray, np.ndarray]:
    """Scales and offsets that the type can store, each [candidates, rows]. `weights` is one group, [group, rows]."""
    if grid.has_offset:
        return _with_offsets(grid, weights, units)
    scales = _without_offsets(grid, weights, units)
    return scales, np.zeros_like(scales)


def _without_offsets(grid: Grid, weights: np.ndarray, units: Units) -> np.ndarray:
    """The levels are not quite symmetric, and a scale of the other sign mirrors them."""
    levels = grid.levels
    below = levels[0] - OVERHANGS * (levels[1] - levels[0])
    above = levels[-1] + OVERHANGS * (levels[-1] - levels[-2])
    lowest = weights.min(0)
    highest = weights.max(0)
    extreme = np.where(highest > -lowest, highest, lowest)  # [rows]
    return _storable_scales(grid, extreme / np.concatenate([below, above])[:, None], units)


def _with_offsets(grid: Grid, weights: np.ndarray, units: Units) -> tuple[np.ndarray, np.ndarray]:
    """The levels run from 0 up. A K type's offset is never negative, so its level 0 is never above zero."""
    below = np.repeat(OVERHANGS_WITH_OFFSET, len(OVERHANGS_WITH_OFFSET))[:, None]  # [candidates, 1]
    above = np.tile(OVERHANGS_WITH_OFFSET, len(OVERHANGS_WITH_OFFSET))[:, None]
    lowest = weights.min(0) if grid.most_units is None else np.minimum(weights.min(0), 0)
    scales = _storable_scales(grid, (weights.max(0) - lowest) / (below + grid.levels[-1] + above), units)
    offsets = -(lowest + below * scales)
    if grid.most_units is None:
        return scales, _half(offsets)
    return scales, units.of_offsets * np.rint(offsets / units.of_offsets).clip(0, grid.most_units)


def _storable_scales(grid: Grid, scales: np.ndarray, units: Units) -> np.ndarray:
    """None is zero, since weights are divided by them."""
    sizes = np.abs(scales)
    if grid.most_units is None:
        stored = _half_above_zero(sizes)
    else:
        stored = units.of_scales * np.rint(sizes / units.of_scales).clip(1, grid.most_units)
    return stored if grid.has_offset else np.copysign(stored, scales)


def _half_above_zero(sizes: np.ndarray) -> np.ndarray:
    return _half(np.maximum(sizes, SMALLEST_HALF))


def _half(values: np.ndarray) -> np.ndarray:
    """The nearest float16, as a float32."""
    return values.clip(-LARGEST_HALF, LARGEST_HALF).astype(np.float16).astype(np.float32)
