"""Rotary positions: each pair of a query's or key's dimensions is turned by an angle that grows with the position."""

from dataclasses import dataclass

import numpy as np

from maslov.core import fused
from maslov.core.backend import Array, Backend
from maslov.model.spec import Rope, Spec


@dataclass(frozen=True, eq=False)
class Rotation:
    cos: Array  # [positions, 1, pairs]
    sin: Array  # [positions, 1, pairs]

    @classmethod
    def of(cls, backend: Backend, rope: Rope, positions: np.ndarray) -> "Rotation":
        """Values are rounded to float32 exactly where transformers rounds them, since late positions amplify that."""
        exponents = np.arange(0, rope.width, 2, dtype=np.float32) / np.float32(rope.width)  # [pairs]
        periods = (rope.base ** exponents.astype(np.float64)).astype(np.float32)
        frequencies = 1 / periods
        if rope.divisors:
            frequencies /= np.array(rope.divisors, np.float32)
        angles = (positions.astype(np.float32)[:, None, None] * frequencies).astype(np.float64)
        cos = (rope.magnitude * np.cos(angles)).astype(np.float32)
        sin = (rope.magnitude * np.sin(angles)).astype(np.float32)
        return cls(*backend.put_all(cos, sin))

    def rotate(self, x: Array) -> None:
        """In place, on [batch, positions, heads, head_width]. With fewer positions, `x` holds the last ones."""
        count = x.shape[1]
        cos = self.cos[-count:]
        sin = self.sin[-count:]
        if fused.takes_view(x):
            fused.rotate(x, cos, sin)
            return

        pairs = cos.shape[-1]
        first = x[..., :pairs]
        second = x[..., pairs : 2 * pairs]

        # (first, second) becomes (first cos - second sin, second cos + first sin).
        first_sin = first * sin
        first *= cos
        first -= second * sin
        second *= cos
        second += first_sin

    def transposed(self) -> "Rotation":
        """It turns the other way, and so pulls a gradient back."""
        return Rotation(self.cos, -self.sin)


class Rotations:
    """The rotation of each layer during one pass. Layers share it, so each is worked out once."""

    def __init__(self, backend: Backend, spec: Spec, positions: np.ndarray, text_length: int) -> None:
        self._backend = backend
        self._spec = spec
        self._positions = positions  # [positions]
        self._text_length = text_length
        self._known: dict[Rope, Rotation] = {}

    def of_layer(self, layer: int) -> Rotation | None:
        """None in a model that learns its positions."""
        rope = self._spec.rope_of(layer)
        if rope is None:
            return None
        if rope not in self._known:
            self._known[rope] = Rotation.of(self._backend, rope.for_length(self._text_length), self._positions)
        return self._known[rope]
