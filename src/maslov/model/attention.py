"""Causal attention, and the memories that supply keys from earlier passes."""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, Backend, is_accelerator, row_slices
from maslov.model.spec import Spec
from maslov.model.taps import Tap, apply, sites_of

QUERIES_AT_ONCE = 64  # short runs skip most of the masked half of the scores, and stay in cache


@dataclass(frozen=True)
class Attention:
    """One layer's attention during one pass. Key j belongs to position j."""

    backend: Backend
    layer: int
    window: int | None
    tap: Tap | None
    cap: float | None = None

    def __call__(
        self,
        queries: Array,  # [batch, heads, queries, head_width], already scaled
        keys: Array,  # [batch, key_heads, keys, head_width]
        values: Array,  # like keys
        positions: np.ndarray,  # [queries]
        own: tuple[Array, Array] | None = None,
    ) -> Array:
        """The heads' outputs: [batch, queries, heads, head_width].

        `own` holds a key and a value for each query, [batch, key_heads, queries, head_width].
        They stand in, for that query alone, for those at its own position.
        """
        batch, heads, count, width = queries.shape
        whole = any(site in sites_of(self.tap) for site in ("scores", "pattern"))
        in_pieces = not whole and (not is_accelerator(self.backend.device) or count > 8 * QUERIES_AT_ONCE)
        outputs = self.backend.empty(batch, count, heads, width)
        for rows in row_slices(count, QUERIES_AT_ONCE if in_pieces else count):
            here = positions[rows]
            first = 0 if whole or self.window is None else max(0, int(here.min()) - self.window + 1)
            seen = slice(first, int(here.max()) + 1)
            mine = None if own is None else (own[0][:, :, rows], own[1][:, :, rows])
            mixed = self._mix(queries[:, :, rows], keys[:, :, seen], values[:, :, seen], here - first, mine)
            outputs[:, rows] = mixed.swapaxes(1, 2)
        return outputs

    def _mix(
        self, queries: Array, keys: Array, values: Array, places: np.ndarray, own: tuple[Array, Array] | None
    ) -> Array:
        backend = self.backend
        batch, heads, count, width = queries.shape
        key_heads, visible = keys.shape[1:3]
        grouped = (batch, key_heads, heads // key_heads, count, -1)  # neighbouring heads share a key head
        scores = queries.reshape(batch, key_heads, -1, width) @ keys.swapaxes(2, 3)
        scores = scores.reshape(batch, heads, count, visible)
        if own is not None:
            diagonal = (..., backend.put(np.arange(count)), backend.put(places))
            own_scores = backend.dots(queries.reshape(grouped), own[0][:, :, None])
            scores[diagonal] = own_scores.reshape(batch, heads, count)
        if self.cap:
            scores = self.cap * backend.xp.tanh(scores / self.cap)
        self._mask(scores, places)
        scores = apply(self.tap, "scores", self.layer, scores)
        if "scores" in sites_of(self.tap):
            scores = backend.copy(scores)  # the tap may have kept them
        pattern = apply(self.tap, "pattern", self.layer, backend.softmax(scores))
        mixed = (pattern.reshape(batch, key_heads, -1, visible) @ values).reshape(grouped)
        if own is not None:
            change = own[1] - values[:, :, diagonal[2]]
            mixed += pattern[diagonal].reshape(grouped) * change[:, :, None]
        return mixed.reshape(batch, heads, count, width)

    def _mask(self, scores: Array, places: np.ndarray) -> None:
        """With -inf: real scores go below -150,000, so a finite mask would leak the future."""
        first = int(places.min()) + 1 if self.window is None else 0
        behind = places[:, None] - np.arange(first, scores.shape[-1])
        hidden = behind < 0 if self.window is None else (behind < 0) | (behind >= self.window)
        if hidden.any():
            scores[..., first:] += self.backend.put(np.where(hidden, np.float32("-inf"), np.float32(0)))


class Memory:
    """Where a pass finds its keys and values. This one has only the pass's own."""

    length: int | None = None  # of the whole text, where the pass is only a part of it

    def attend(self, attention: Attention, queries: Array, keys: Array, values: Array, positions: np.ndarray) -> Array:
        """`positions` are the keys'. There may be fewer queries, which are then the last ones."""
        return attention(queries, keys, values, positions[-queries.shape[2] :])


class KeyValueCache(Memory):
    """Keeps every position's keys and values, so that a later pass can go on from them."""

    def __init__(self, backend: Backend, spec: Spec, batch: int, capacity: int) -> None:
        shape = (spec.layers, batch, spec.key_heads, capacity, spec.head_width)
        self.keys, self.values = backend.empty(*shape), backend.empty(*shape)
        self.length = capacity

    def attend(self, attention: Attention, queries: Array, keys: Array, values: Array, positions: np.ndarray) -> Array:
        all_keys, all_values = self.keys[attention.layer], self.values[attention.layer]
        new = slice(int(positions[0]), int(positions[-1]) + 1)
        all_keys[:, :, new], all_values[:, :, new] = keys, values
        return super().attend(attention, queries, all_keys, all_values, positions)
