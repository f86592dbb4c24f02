"""Rounded rows as the bytes of a GGUF tensor. Each function lists one type's fields, in the order of ggml's struct.

Every array here has a row for each block. The tests check each type against the `gguf` package's unpacking.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from gguf import GGMLQuantizationType as TensorType

from maslov.quantization.to_gguf.grids import RoundedRows


@dataclass(frozen=True, eq=False)
class Blocks:
    numbers: np.ndarray  # uint8 [blocks, weights]: each weight's place among the grid's levels
    scales: np.ndarray  # [blocks, groups]: the scales themselves, or in a K type how many units each is
    offsets: np.ndarray  # the same for the offsets
    scale_unit: np.ndarray  # [blocks, 1]
    offset_unit: np.ndarray  # [blocks, 1]


def pack(rounded: RoundedRows) -> np.ndarray:
    """uint8 [rows, bytes in a row]."""
    fields = FIELDS[rounded.grid.type](_blocks_of(rounded))
    return np.concatenate(fields, axis=1).reshape(len(rounded.levels), -1)


def _blocks_of(rounded: RoundedRows) -> Blocks:
    grid = rounded.grid
    groups = grid.block // grid.group
    number_by_level = np.zeros(grid.levels[-1] - grid.levels[0] + 1, np.uint8)
    number_by_level[np.array(grid.levels) - grid.levels[0]] = np.arange(len(grid.levels))
    numbers = number_by_level[(rounded.levels - grid.levels[0]).astype(np.intp)].reshape(-1, grid.block)

    scales = rounded.scales.reshape(-1, groups)
    offsets = rounded.offsets.reshape(-1, groups)
    scale_unit = rounded.scale_units.reshape(-1, 1)
    offset_unit = rounded.offset_units.reshape(-1, 1)
    if grid.most_units is not None:
        scales = np.rint(scales / scale_unit).astype(np.int8)
        offsets = np.rint(offsets / offset_unit).astype(np.int8)
    return Blocks(numbers, scales, offsets, scale_unit, offset_unit)


def _half(values: np.ndarray) -> np.ndarray:
    """The two bytes of each float16."""
    return values.astype("<f2").view(np.uint8)


def _bit_field(numbers: np.ndarray, bits: int, run: int) -> np.ndarray:
    """The lowest `bits` of each number, several to a byte.

    A `run` of numbers takes the lowest bits of as many bytes, and the next run takes the next bits of the same bytes.
    """
    in_a_byte = 8 // bits
    by_run = numbers.astype(np.uint8).reshape(len(numbers), -1, in_a_byte, run) & (2**bits - 1)
    shifts = bits * np.arange(in_a_byte, dtype=np.uint8)[:, None]
    return np.bitwise_or.reduce(by_run << shifts, axis=2).reshape(len(numbers), -1)


# The 32-wide types.


def _iq4_nl(blocks: Blocks) -> list[np.ndarray]:
    return [_half(blocks.scales), _bit_field(blocks.numbers, 4, run=16)]


def _q4_1(blocks: Blocks) -> list[np.ndarray]:
    return [_half(blocks.scales), _half(-blocks.offsets), _bit_field(blocks.numbers, 4, run=16)]


def _q5_0(blocks: Blocks) -> list[np.ndarray]:
    return [_half(blocks.scales), _bit_field(blocks.numbers >> 4, 1, run=1), _bit_field(blocks.numbers, 4, run=16)]


def _q5_1(blocks: Blocks) -> list[np.ndarray]:
    scale, *numbers = _q5_0(blocks)
    return [scale, _half(-blocks.offsets), *numbers]


def _q8_0(blocks: Blocks) -> list[np.ndarray]:
    signed_levels = blocks.numbers - np.uint8(127)  # it wraps round, into two's complement
    return [_half(blocks.scales), signed_levels]


# The K types.


def _q2_k(blocks: Blocks) -> list[np.ndarray]:
    return [
        _bit_field(np.concatenate([blocks.scales, blocks.offsets], axis=1), 4, run=16),
        _bit_field(blocks.numbers, 2, run=32),
        _half(blocks.scale_unit),
        _half(blocks.offset_unit),
    ]


def _q3_k(blocks: Blocks) -> list[np.ndarray]:
    scales = blocks.scales + 32
    return [
        _bit_field(blocks.numbers >> 2, 1, run=32),
        _bit_field(blocks.numbers, 2, run=32),
        _bit_field(scales, 4, run=8),
        _bit_field(scales >> 4, 2, run=4),
        _half(blocks.scale_unit),
    ]


def _iq4_xs(blocks: Blocks) -> list[np.ndarray]:
    scales = blocks.scales + 32
    return [
        _half(blocks.scale_unit),
        _bit_field(scales >> 4, 2, run=1),
        _bit_field(scales, 4, run=1),
        _bit_field(blocks.numbers, 4, run=16),
    ]


def _q4_k(blocks: Blocks) -> list[np.ndarray]:
    return [*_six_bit_scales(blocks), _bit_field(blocks.numbers, 4, run=32)]


def _q5_k(blocks: Blocks) -> list[np.ndarray]:
    return [*_six_bit_scales(blocks), _bit_field(blocks.numbers >> 4, 1, run=32), _bit_field(blocks.numbers, 4, run=32)]


def _six_bit_scales(blocks: Blocks) -> list[np.ndarray]:
    """The first four groups' scales and offsets get a byte each. The last four's fill the gaps, and four more bytes."""
    first_scales, last_scales = np.split(blocks.scales.astype(np.uint8), 2, axis=1)
    first_offsets, last_offsets = np.split(blocks.offsets.astype(np.uint8), 2, axis=1)
    return [
        _half(blocks.scale_unit),
        _half(blocks.offset_unit),
        first_scales | (last_scales >> 4 << 6),
        first_offsets | (last_offsets >> 4 << 6),
        _bit_field(np.concatenate([last_scales, last_offsets], axis=1), 4, run=4),
    ]


def _q6_k(blocks: Blocks) -> list[np.ndarray]:
    return [
        _bit_field(blocks.numbers, 4, run=64),
        _bit_field(blocks.numbers >> 4, 2, run=32),
        blocks.scales.view(np.uint8),
        _half(blocks.scale_unit),
    ]


FIELDS: dict[TensorType, Callable[[Blocks], list[np.ndarray]]] = {
    TensorType.IQ4_NL: _iq4_nl,
    TensorType.Q4_1: _q4_1,
    TensorType.Q5_0: _q5_0,
    TensorType.Q5_1: _q5_1,
    TensorType.Q8_0: _q8_0,
    TensorType.Q2_K: _q2_k,
    TensorType.Q3_K: _q3_k,
    TensorType.IQ4_XS: _iq4_xs,
    TensorType.Q4_K: _q4_k,
    TensorType.Q5_K: _q5_k,
    TensorType.Q6_K: _q6_k,
}
