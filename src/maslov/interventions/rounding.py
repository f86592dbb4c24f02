"""Symmetric round-to-nearest quantisation, of a block's write or of its weights."""

from dataclasses import replace

from maslov.core.backend import Array, Backend
from maslov.core.errors import InputError
from maslov.model.weights import Block, Linear

WIDTHS = range(2, 9)  # bits
GROUP = 32  # weights along the input that share a scale


def require_width(name: str, bits: object, whole: bool = True) -> None:
    kinds = (int,) if whole else (int, float)
    if not (isinstance(bits, kinds) and WIDTHS[0] <= bits <= WIDTHS[-1]):
        number = "a whole number of bits" if whole else "a number of bits"
        raise InputError(f"{name} cannot be {bits!r:.40}; give {number} from {WIDTHS[0]} to {WIDTHS[-1]}")


def largest_level(bits: int) -> int:
    return (1 << (bits - 1)) - 1


def rounded(backend: Backend, x: Array, bits: int) -> Array:
    """With one scale along the last axis."""
    step = backend.xp.amax(abs(x), -1)[..., None] / largest_level(bits)
    step += step == 0  # zeros stay zeros under any step
    levels = (x / step).round()
    levels *= step
    return levels


def rounded_matrix(backend: Backend, weight: Array, bits: int) -> Array:
    """[out, in]. The last group of a row may be short."""
    outputs, inputs = weight.shape
    result, whole = backend.empty(outputs, inputs), inputs - inputs % GROUP
    for rows in backend.pieces(outputs, inputs, scale=2):
        if whole:
            groups = weight[rows, :whole].reshape(-1, GROUP)
            result[rows, :whole] = rounded(backend, groups, bits).reshape(-1, whole)
        if whole < inputs:
            result[rows, whole:] = rounded(backend, weight[rows, whole:], bits)
    return result


def rounded_block(backend: Backend, block: Block, bits: int) -> Block:
    """Norms and biases stay as they are."""

    def linear(layer: Linear) -> Linear:
        return replace(layer, weight=rounded_matrix(backend, layer.weight, bits))

    return replace(block, into=linear(block.into), gate=block.gate and linear(block.gate), out=linear(block.out))
