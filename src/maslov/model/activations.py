"""The values inside a forward pass, kept as NumPy arrays. taps.py lists the sites and their shapes."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from maslov.core.backend import Array
from maslov.core.errors import InputError, argument
from maslov.model.engine import Engine
from maslov.model.source import Source
from maslov.model.taps import SITES, Place, SiteTap, Tap, apply_tap, sites_of, watches
from maslov.text.contexts import padded

SQUARE_SITES = ("scores", "pattern")  # [batch, heads, queries, keys]; every other has positions after the batch


class Activations(Mapping[Place, np.ndarray]):
    """One prompt's values inside the model, by site and layer. `Model.activations` makes them.

    `activations["residual", 3]` is one layer's array, whose shape is what a tap sees without the batch.
    `activations["residual"]` stacks the layers that were kept, the lowest first.

    Attributes:
        ids: The tokens that the model read, with any BOS. Each has a position in the arrays.
        tokens: Their texts.
    """

    def __init__(self, ids: list[int], tokens: list[str], arrays: dict[Place, np.ndarray]) -> None:
        self.ids = ids
        self.tokens = tokens
        self._arrays = arrays

    def __getitem__(self, key: Place | str) -> np.ndarray:
        if key in self._arrays:
            return self._arrays[key]
        of_site = [array for (site, _), array in self._arrays.items() if site == key]
        if not of_site:
            raise KeyError(f"{key!r} was not kept; these activations have {self._contents}")
        if len({array.shape for array in of_site}) > 1:
            raise InputError(f"the layers' {key} differ in shape; take one layer, as in [{key!r}, 0]")
        return np.stack(of_site)

    def __contains__(self, key: object) -> bool:
        return key in self._arrays or any(site == key for site, _ in self._arrays)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Activations) or self._arrays.keys() != other._arrays.keys():
            return False
        return self.ids == other.ids and all(np.array_equal(self[place], other[place]) for place in self)

    def __iter__(self) -> Iterator[Place]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"<Activations of {len(self.ids)} tokens: {self._contents}>"

    @property
    def _contents(self) -> str:
        sites = dict.fromkeys(site for site, _ in self)
        layers = dict.fromkeys(str(layer) for _, layer in self)
        return f"{', '.join(sites)} in layers {', '.join(layers)}"


def chosen_places(
    engine: Engine, sites: str | Collection[str] | None, layers: int | Collection[int] | None
) -> set[Place]:
    """Those of the sites and layers that the model has. A site that none of the layers has is refused."""
    chosen_layers = _chosen_layers(engine.spec.layers, layers)
    places = {(site, layer) for layer in chosen_layers for site in engine.sites_in(layer)}
    if sites is None:
        return places

    chosen_sites = [sites] if isinstance(sites, str) else list(sites)
    if not chosen_sites:
        raise InputError(f"{argument('sites')} is empty; name some, or leave it out to keep them all")
    present = {site for site, _ in places}
    for site in chosen_sites:
        if site not in present:
            where = "" if layers is None else " in those layers"
            choices = ", ".join(choice for choice in SITES if choice in present)
            raise InputError(
                f"under the {engine.name} engine, this model has no site {site!s:.40}{where}; use {choices}"
            )
    return {(site, layer) for site, layer in places if site in chosen_sites}


def _chosen_layers(layer_count: int, layers: int | Collection[int] | None) -> Collection[int]:
    if layers is None:
        return range(layer_count)
    chosen = list(layers) if isinstance(layers, Collection) else [layers]
    if not chosen:
        raise InputError(f"{argument('layers')} is empty; name some, or leave it out to keep them all")
    for layer in chosen:
        if layer not in range(layer_count):
            raise InputError(f"the model has no layer {layer!r:.40}; use 0 to {layer_count - 1}")
    return [int(layer) for layer in chosen]


def read_activations(
    engine: Engine, texts: Sequence[np.ndarray], places: set[Place], tap: Tap | None
) -> list[dict[Place, np.ndarray]]:
    """Run the texts in one pass, and give each one's arrays without its padding, as the tap left them."""
    by_text: list[dict[Place, np.ndarray]] = [{} for _ in texts]

    def edit_and_keep(site: str, layer: int, value: Array) -> Array:
        if watches(tap, site, layer):
            value = apply_tap(tap, site, layer, value)
        if (site, layer) in places:
            for arrays, text, row in zip(by_text, texts, engine.backend.get(value)):
                arrays[site, layer] = _without_padding(site, row, len(text)).copy()
        return value

    if tap is None:
        layers = {layer for _, layer in places}
        keeper = SiteTap({site for site, _ in places}, edit_and_keep, layers)
        engine.show(padded(texts), keeper, last_step=Source("layer", max(layers)).step)
    else:
        sites = {site for site, _ in places} | set(sites_of(tap))
        engine.finals(padded(texts), SiteTap(sites, edit_and_keep))
    return by_text


def _without_padding(site: str, value: np.ndarray, length: int) -> np.ndarray:
    if site in SQUARE_SITES:
        return value[:, :length, :length]
    return value[:length]
