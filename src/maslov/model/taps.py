"""Taps: functions that see, and may replace, values inside the forward pass.

| Site      | Value                                         | Shape                             |
|-----------|-----------------------------------------------|-----------------------------------|
| `embed`   | the embedding's write (layer 0)               | [batch, positions, width]         |
| `scores`  | scaled attention scores, -inf where masked    | [batch, heads, queries, keys]     |
| `pattern` | their softmax                                 | [batch, heads, queries, keys]     |
| `heads`   | value outputs, before the output projection   | [batch, positions, heads, head]   |
| `attn`    | the attention block's write                   | [batch, positions, width]         |
| `neurons` | MLP activations                               | [batch, positions, neurons]       |
| `mlp`     | the MLP block's write                         | [batch, positions, width]         |

Where a norm follows each sublayer, a write comes after it, and `attn_scale` and `mlp_scale`, [batch, positions, 1],
are the factors by which it multiplies.

A tap may keep or edit the array that it is given. Returning None keeps the value.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from maslov.core.backend import Array
from maslov.core.errors import InputError, require_choice

SITES = ("embed", "scores", "pattern", "heads", "attn", "neurons", "mlp", "attn_scale", "mlp_scale")
SCALE_SITES = ("attn_scale", "mlp_scale")
WRITE_SITES = ("attn", "mlp")
CIRCUIT_SITES = ("heads", "neurons")

Tap = Callable[[str, int, Array], Array | None]


@dataclass(frozen=True)
class SiteTap:
    """A tap for some sites only. Attention runs in pieces unless a tap wants its scores or pattern."""

    sites: Collection[str]
    tap: Tap

    def __post_init__(self) -> None:
        for site in self.sites:
            require_choice("site", site, SITES)

    def __call__(self, site: str, layer: int, value: Array) -> Array | None:
        return self.tap(site, layer, value) if site in self.sites else None


def sites_of(tap: Tap | None) -> Collection[str]:
    return () if tap is None else getattr(tap, "sites", SITES)


def apply(tap: Tap | None, site: str, layer: int, value: Array) -> Array:
    result = None if tap is None else tap(site, layer, value)
    if result is None:
        return value
    if getattr(result, "shape", None) != value.shape or result.dtype != value.dtype:
        raise InputError(f"at {site} of layer {layer}, a tap must return None or {value.dtype} {tuple(value.shape)}")
    return result
