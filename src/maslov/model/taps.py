"""Taps: functions that see, and may replace, values inside the forward pass.

A tap is called as `tap(site, layer, value)`. It may keep the array that it is given, edit it in place, or return
another of the same shape. Returning None keeps the value.

| Site         | Value                                       | Shape                                 |
|--------------|---------------------------------------------|---------------------------------------|
| `embed`      | the embedding's write, as layer 0           | [batch, positions, width]             |
| `scores`     | scaled attention scores, -inf where masked  | [batch, heads, queries, keys]         |
| `pattern`    | their softmax                               | [batch, heads, queries, keys]         |
| `heads`      | the heads' outputs, before the out matrix   | [batch, positions, heads, head_width] |
| `attn_scale` | the factor by which a post-norm multiplies  | [batch, positions, 1]                 |
| `attn`       | the attention block's write                 | [batch, positions, width]             |
| `neurons`    | the MLP's activations                       | [batch, positions, neurons]           |
| `mlp_scale`  | the factor by which a post-norm multiplies  | [batch, positions, 1]                 |
| `mlp`        | the MLP's write                             | [batch, positions, width]             |

Only families with a norm after each sublayer have the two scales, and there a write comes after that norm.

In a mixture of experts, `neurons` holds only the active neurons, as experts.py explains. Three sites come before it:

| Site             | Value                                                  | Shape                              |
|------------------|--------------------------------------------------------|------------------------------------|
| `router`         | the router's logits                                    | [batch, positions, experts]        |
| `experts`        | the chosen experts' numbers, the lowest first          | [batch, positions, chosen]         |
| `expert_weights` | their weights, and last that of any shared expert      | [batch, positions, chosen (+ 1)]   |

A bare function is called at all of those. Five more sites are visited only for a `SiteTap` that names them:

| Site        | Value                                                   | Shape                                     |
|-------------|---------------------------------------------------------|-------------------------------------------|
| `queries`   | as their matrix makes them, before any norm or rotation | [batch, positions, heads, head_width]     |
| `keys`      | the same                                                | [batch, positions, key_heads, head_width] |
| `values`    | the same                                                | [batch, positions, key_heads, head_width] |
| `mlp_input` | the residual as the MLP reads it; nothing else sees it  | [batch, positions, width]                 |
| `residual`  | the residual after the layer                            | [batch, positions, width]                 |

The transformers engine has no `scores`, `pattern` or `router`, and of those five only `residual`. Beside that, at level
`block` it has only the writes, and at level `layer` only `embed` and `layer`, which is a whole layer's write.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from maslov.core.backend import Array
from maslov.core.errors import InputError, require_choice
from maslov.model.source import EMBED, Source

ROUTER_SITES = ("router", "experts", "expert_weights")
ATTENTION_INPUT_SITES = ("queries", "keys", "values")
BARE_SITES = (
    "embed",
    "scores",
    "pattern",
    "heads",
    "attn",
    "neurons",
    "mlp",
    "attn_scale",
    "mlp_scale",
    *ROUTER_SITES,
    "layer",
)
# A bare function that was written for the sites above must not start to edit others.
NAMED_SITES = (*ATTENTION_INPUT_SITES, "mlp_input", "residual")
SITES = (*BARE_SITES, *NAMED_SITES)
ACTIVATION_SITES = ("heads", "neurons")
SCALE_SITES = ("attn_scale", "mlp_scale")
WRITE_SITES = ("embed", "attn", "mlp", "layer")
MLP_SITES = ("mlp_input", *ROUTER_SITES, "neurons", "mlp_scale", "mlp", "residual")

Tap = Callable[[str, int, Array], Array | None]
Place = tuple[str, int]  # a site and a layer


@dataclass(frozen=True)
class SiteTap:
    """A tap that is called at some sites only.

    A bare function sees most sites, which makes the model build whole attention patterns. Naming the sites
    spares that, unless they include `scores` or `pattern`.

    Args:
        sites: Some of embed, scores, pattern, heads, attn_scale, attn, neurons, mlp_scale and mlp. A mixture
            of experts has router, experts and expert_weights too. A model of level `layer` has embed and layer.
            The sites queries, keys, values, mlp_input and residual are reached only by naming them here.
        tap: A function `(site, layer, value)` that returns a new value, or None to keep it.
        layers: The layers at which it is called. By default, all of them.

    Example:
        halve = maslov.SiteTap(["mlp"], lambda site, layer, value: value / 2, layers=[3])
        model.logits("The capital of France is", tap=halve)
    """

    sites: Collection[str]
    tap: Tap
    layers: Collection[int] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.sites, str) and self.sites:
            raise InputError(f"the sites of a tap are a list; write [{self.sites!r:.40}]")
        if self.layers is not None and not isinstance(self.layers, Collection):
            raise InputError(f"the layers of a tap are a list; write [{self.layers!r:.40}]")
        for site in self.sites:
            require_choice("site", site, SITES)

    def __call__(self, site: str, layer: int, value: Array) -> Array | None:
        if watches(self, site, layer):
            return self.tap(site, layer, value)
        return None


def sites_of(tap: Tap | None) -> Collection[str]:
    if tap is None:
        return ()
    return getattr(tap, "sites", BARE_SITES)


def watches(tap: Tap | None, site: str, layer: int) -> bool:
    """Whether the tap may look at, or change, the value at this site of this layer."""
    if isinstance(tap, SiteTap) and tap.layers is not None and layer not in tap.layers:
        return False
    return site in sites_of(tap)


def require_layers(tap: Tap | None, layer_count: int) -> None:
    """A tap on a layer that the model lacks would edit nothing, in silence."""
    if isinstance(tap, SiteTap) and tap.layers is not None:
        if not len(tap.layers):
            raise InputError("the tap has no layers, so it would never be called; name some, or leave them out")
        for layer in tap.layers:
            if layer not in range(layer_count):
                raise InputError(f"the model lacks the tap's layer {layer!r:.40}; use 0 to {layer_count - 1}")


def apply_tap(tap: Tap | None, site: str, layer: int, value: Array) -> Array:
    """The value with which the pass goes on."""
    if tap is None:
        return value
    result = tap(site, layer, value)
    if result is None:
        return value
    if getattr(result, "shape", None) != value.shape or result.dtype != value.dtype:
        raise InputError(
            f"at {site} of layer {layer}, a tap returned {_described(result)}; return None or {_described(value)}"
        )
    return result


def _described(value: Array) -> str:
    if not hasattr(value, "shape"):
        return f"a {type(value).__name__}"
    return f"{value.dtype} {tuple(value.shape)}"


def activation_site(block: Source) -> str:
    return "heads" if block.is_attention else "neurons"


def scale_site(block: Source) -> str:
    return "attn_scale" if block.is_attention else "mlp_scale"


def write_site(block: Source) -> str:
    return block.kind


def block_at(site: str, layer: int) -> Source:
    """The block inside which a tap is being called."""
    if site == "embed":
        return EMBED
    if site == "layer":
        return Source("layer", layer)
    return Source("mlp" if site in MLP_SITES else "attn", layer)
