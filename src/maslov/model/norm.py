"""LayerNorm and RMSNorm, and the linear map that each becomes once its scale is frozen.

    norm(x) = centre(x) * scale(x) * gain + bias

Only the scale depends on x in a way that is not linear. With the scale frozen at its real value, the norm of a sum
of writes is the sum of what it makes of each write, plus its bias. All attribution rests on that.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from maslov.core import fused
from maslov.core.backend import Array, Backend


@dataclass(frozen=True, eq=False)
class Norm:
    backend: Backend
    gain: Array  # [width]
    bias: Array | None  # [width]
    centres: bool  # LayerNorm takes away the mean, and RMSNorm does not
    epsilon: float

    def __call__(self, x: Array) -> Array:
        """Normalise each run of `x` that is as long as the gain. The shape stays the same."""
        runs = x.reshape(-1, len(self.gain))
        normalised, _ = self.normalise_and_freeze(runs)
        return normalised.reshape(x.shape)

    def normalise_and_freeze(self, x: Array) -> tuple[Array, "FrozenNorm"]:
        """The norm of each row of [rows, width], and this norm with its scale frozen at those rows' values."""
        if fused.takes(x):
            normalised, scale = fused.normalise(x, self.gain, self.bias, self.centres, self.epsilon)
            return normalised, FrozenNorm(self, scale)
        centred = self.centre(x)
        scale = self.scale(centred)
        normalised = centred * scale
        normalised *= self.gain
        if self.bias is not None:
            normalised += self.bias
        return normalised, FrozenNorm(self, scale)

    def centre(self, x: Array) -> Array:
        if self.centres:
            return x - x.mean(axis=-1, keepdims=True)
        return x

    def scale(self, centred: Array) -> Array:
        """One over the root mean square: [..., width] to [..., 1]."""
        mean_square = self.backend.dots(centred, centred)[..., None] / centred.shape[-1]
        return (mean_square + self.epsilon) ** -0.5

    def apply_unscaled(self, writes: Array) -> Array:
        """The linear part that is the same at every position, on [..., width]."""
        return self.centre(writes) * self.gain

    def pull_back_unscaled(self, directions: Array) -> Array:
        """The transpose of `apply_unscaled`."""
        return self.centre(directions * self.gain)

    def pull_back_at(self, x: Array, directions: Array) -> Array:
        """The gradient of directions . norm(x), with nothing frozen. Both are [..., width], and `x` may broadcast."""
        centred = self.centre(x)
        scale = self.scale(centred)
        pulled = self.pull_back_unscaled(directions)
        along_x = self.backend.dots(pulled, centred)[..., None] * scale**2 / x.shape[-1]
        pulled -= along_x * centred  # the scale undoes any change along x itself
        pulled *= scale
        return pulled


@dataclass(frozen=True, eq=False)
class FrozenNorm:
    """A norm as a linear map, which differs from row to row only by a factor. Its bias is a source of its own."""

    norm: Norm
    scale: Array  # [rows, 1]

    def apply(self, writes: Array) -> Array:
        """What the norm passes on of each write. `writes` is [rows, width] or [rows, sources, width]."""
        factors = self.norm.gain * self.scale  # [rows, width]
        if writes.ndim == 3:
            factors = factors[:, None]
        return self.norm.centre(writes) * factors

    def apply_in_place(self, writes: Array) -> None:
        """The same for [rows, sources, width], where new arrays would cost more than the arithmetic."""
        if self.norm.centres:
            writes -= writes.mean(axis=-1, keepdims=True)
        writes *= (self.norm.gain * self.scale)[:, None]

    def pull_back(self, directions: Array) -> Array:
        """Directions after the norm to directions before it, each [rows, width]."""
        return self.norm.pull_back_unscaled(directions) * self.scale

    def at(self, rows: Array | slice | int) -> "FrozenNorm":
        """For some of the rows. After a single index, it works on single vectors."""
        return FrozenNorm(self.norm, self.scale[rows])

    def on_host(self, dtype: DTypeLike = np.float32) -> "FrozenNorm":
        """The same map for NumPy arrays of this type."""
        get = self.norm.backend.get
        bias = None if self.norm.bias is None else get(self.norm.bias)
        norm = replace(self.norm, backend=Backend(), gain=get(self.norm.gain).astype(dtype), bias=bias)
        return FrozenNorm(norm, get(self.scale))
