"""Rounding a matrix onto a grid, so that later weights make up for the errors of earlier ones.

That happens at three sizes, each by the rule in feedback.py. From the largest:

1. The rows are rounded a *slab* at a time. Each slab makes up for the slabs before it.
2. Within a slab, the inputs are rounded a group at a time. Each group makes up for the groups before it.
3. Within a group, each weight makes up for those before it. All candidate scales are tried so, and the best is kept.

An *error* is always the original weight less the rounded one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.lazy_rows import Rows
from maslov.quantization.to_gguf.feedback import Feedback
from maslov.quantization.to_gguf.grids import Grid, RoundedRows
from maslov.quantization.to_gguf.scales import Units, candidates

MOST_ROWS_IN_A_SLAB = 384  # so that a group's candidates stay in the processor's cache
FEWEST_SLABS = 6  # where slabs make up for each other; the rows within one cannot


def slabs(rows: int, feed_back: bool) -> Iterator[slice]:
    count = math.ceil(rows / MOST_ROWS_IN_A_SLAB)
    if feed_back:
        count = max(count, FEWEST_SLABS)
    return row_slices(rows, math.ceil(rows / count))


def round_matrix(
    grid: Grid, weights: Rows, of_inputs: Feedback, of_outputs: Feedback | None
) -> Iterator[tuple[np.ndarray, RoundedRows]]:
    """Each slab of `weights`, [rows, inputs]: the numbers of its rows, and those rows as rounded."""
    if of_outputs is None:
        for slab in slabs(len(weights), feed_back=False):
            yield np.arange(slab.start, slab.stop), round_rows(grid, weights[slab], of_inputs)
        return

    errors = np.empty(weights.shape, np.float32)  # in the order of rounding
    for slab in slabs(len(weights), feed_back=True):
        rows = of_outputs.order[slab]
        original = weights[rows]
        rounded = round_rows(grid, original + of_outputs.correction(slab, errors), of_inputs)
        errors[slab] = original - rounded.values()
        yield rows, rounded


def round_rows(grid: Grid, weights: np.ndarray, feedback: Feedback) -> RoundedRows:
    """Round each row of [rows, inputs], apart from the others."""
    rows, inputs = weights.shape
    by_input = np.ascontiguousarray(weights.T)  # so that one input's weights lie together
    units = Units.of(grid, by_input)

    levels = np.empty((inputs, rows), np.float32)
    scales = np.empty((inputs // grid.group, rows), np.float32)
    offsets = np.empty_like(scales)
    errors = np.empty((inputs, rows), np.float32)  # in the order of rounding
    for run in row_slices(inputs, grid.group):
        members = feedback.order[run]
        original = by_input[members]
        targets = original + feedback.correction(run, errors)
        own_units = units.of_block(members[0] // grid.block)
        best = _round_group(grid, targets, own_units, feedback.lower[run, run], feedback.pivots[run])

        errors[run] = original - (best.scale * best.levels - best.offset)
        levels[members] = best.levels
        scales[members[0] // grid.group] = best.scale
        offsets[members[0] // grid.group] = best.offset
    return RoundedRows(grid, levels.T, scales.T, offsets.T, units.of_scales.T, units.of_offsets.T)


@dataclass(frozen=True, eq=False)
class _RoundedGroup:
    levels: np.ndarray  # [group, rows]
    scale: np.ndarray  # [rows]
    offset: np.ndarray  # [rows]


def _round_group(grid: Grid, targets: np.ndarray, units: Units, lower: np.ndarray, pivots: np.ndarray) -> _RoundedGroup:
    """`targets` is [group, rows]. `lower` and `pivots` are the group's own part of L and D."""
    scales, offsets = candidates(grid, targets, units)  # each [candidates, rows]

    # A group has one scale, so errors can be passed on in steps of the grid. These are [group, candidates * rows].
    errors = ((targets[:, None] + offsets) / scales).reshape(grid.group, -1)  # once the level is taken away
    levels = np.empty_like(errors)
    for weight in range(grid.group):
        aim = lower[weight, : weight + 1] @ errors[: weight + 1]  # L has a 1 for the weight itself
        grid.nearest_levels(aim, out=levels[weight])
        errors[weight] -= levels[weight]

    remaining = lower @ errors
    remaining *= remaining
    total_costs = (pivots @ remaining).reshape(scales.shape) * scales**2
    best = total_costs.argmin(0)  # [rows]
    rows = np.arange(len(best))
    return _RoundedGroup(levels.reshape(-1, *scales.shape)[:, best, rows], scales[best, rows], offsets[best, rows])
