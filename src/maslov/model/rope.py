"""Rotary positions."""

import numpy as np

from maslov.core.backend import Array
from maslov.model.spec import Rope


def angles(rope: Rope, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and sines, each [positions, 1, rope.width / 2]. Rounded to float32 where transformers rounds."""
    exponents = np.arange(0, rope.width, 2, dtype=np.float32) / np.float32(rope.width)
    frequencies = 1 / (rope.base ** exponents.astype(np.float64)).astype(np.float32)
    frequencies /= np.array(rope.divisors or 1, np.float32)
    turned = (positions.astype(np.float32)[:, None, None] * frequencies).astype(np.float64)
    return (rope.magnitude * np.cos(turned)).astype(np.float32), (rope.magnitude * np.sin(turned)).astype(np.float32)


def rotate(x: Array, cos: Array, sin: Array) -> None:
    """In place, on [batch, positions, heads, head_width]."""
    half = cos.shape[-1]
    low, high = x[..., :half], x[..., half : 2 * half]
    carried = low * sin
    low *= cos
    low -= high * sin
    high *= cos
    high += carried
