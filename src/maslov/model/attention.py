"""Causal attention, and the memories that supply it with keys and values from earlier passes."""

from dataclasses import dataclass

import numpy as np

from maslov.core import fused
from maslov.core.backend import Array, Backend, is_accelerator, row_slices
from maslov.model.spec import Spec
from maslov.model.taps import Tap, apply_tap, watches

QUERIES_AT_ONCE = 64  # short runs skip most of the masked half of the scores, and stay in cache
RUNS_ON_AN_ACCELERATOR = 8  # up to this many runs, an accelerator is quicker with all the queries at once


@dataclass(frozen=True, eq=False)
class OwnKeys:
    """A key and a value for each query. For that query alone, they stand in for those at its own position."""

    keys: Array  # [batch, key_heads, queries, head_width]
    values: Array  # the same shape

    def of_queries(self, run: slice) -> "OwnKeys":
        return OwnKeys(self.keys[:, :, run], self.values[:, :, run])


@dataclass(frozen=True)
class Attention:
    """One layer's attention during one pass. Key j belongs to position j."""

    backend: Backend
    layer: int
    window: int | None  # how many keys a query sees, its own included
    tap: Tap | None
    cap: float | None = None  # a soft-cap on the scores

    def __call__(
        self,
        queries: Array,  # [batch, heads, queries, head_width], already scaled
        keys: Array,  # [batch, key_heads, keys, head_width]
        values: Array,  # like keys
        positions: np.ndarray,  # [queries]
        own: OwnKeys | None = None,
    ) -> Array:
        """The heads' outputs: [batch, queries, heads, head_width]."""
        batch, heads, count, head_width = queries.shape
        outputs = self.backend.empty(batch, count, heads, head_width)
        for run in row_slices(count, self._queries_at_once(count)):
            visible = self._keys_visible_from(positions[run])
            mixed = self._mix(
                queries[:, :, run],
                keys[:, :, visible],
                values[:, :, visible],
                places=positions[run] - visible.start,
                own=None if own is None else own.of_queries(run),
            )
            outputs[:, run] = mixed.swapaxes(1, 2)
        return outputs

    def _mix(self, queries: Array, keys: Array, values: Array, places: np.ndarray, own: OwnKeys | None) -> Array:
        """softmax(q k) v: [batch, heads, queries, head_width]. Query i stands where key places[i] does."""
        backend = self.backend
        batch, heads, count, head_width = queries.shape
        _, key_heads, key_count, _ = keys.shape
        by_key_head = (batch, key_heads, heads // key_heads, count, -1)  # neighbouring heads share a key head

        scores = queries.reshape(batch, key_heads, -1, head_width) @ keys.swapaxes(2, 3)
        scores = scores.reshape(batch, heads, count, key_count)
        if own is not None:
            own_places = backend.put(places)
            diagonal = (..., backend.arange(0, count), own_places)
            own_scores = backend.dots(queries.reshape(by_key_head), own.keys[:, :, None])
            scores[diagonal] = own_scores.reshape(batch, heads, count)

        pattern = self._pattern(scores, places)

        mixed = pattern.reshape(batch, key_heads, -1, key_count) @ values
        mixed = mixed.reshape(by_key_head)
        if own is not None:
            value_changes = own.values - values[:, :, own_places]
            mixed += pattern[diagonal].reshape(by_key_head) * value_changes[:, :, None]
        return mixed.reshape(batch, heads, count, head_width)

    def pull_back(
        self, queries: Array, keys: Array, values: Array, positions: np.ndarray, d_outputs: Array
    ) -> tuple[Array, Array, Array]:
        """From the gradient of the heads' outputs to those of the queries, the keys and the values.

        Every array here is [batch, positions, its heads, head_width], as a tap sees it.
        """
        xp = self.backend.xp
        batch, count, heads, head_width = queries.shape
        key_heads = keys.shape[2]

        def by_key_head(x: Array) -> Array:
            """To [batch, key_heads, rows, head_width], where the rows are those of all the heads that share it."""
            return x.swapaxes(1, 2).reshape(batch, key_heads, -1, head_width)

        d_queries = xp.zeros_like(queries)
        d_keys = xp.zeros_like(keys)
        d_values = xp.zeros_like(values)
        for run in row_slices(count, self._queries_at_once(count)):
            visible = self._keys_visible_from(positions[run])
            q = by_key_head(queries[:, run])
            k = by_key_head(keys[:, visible])
            v = by_key_head(values[:, visible])
            d_mixed = by_key_head(d_outputs[:, run])

            scores = q @ k.swapaxes(2, 3)  # [batch, key_heads, rows, keys]
            cap_slope = 1 - xp.tanh(scores / self.cap) ** 2 if self.cap else 1
            by_head = scores.reshape(batch, heads, -1, scores.shape[-1])
            pattern = self._pattern(by_head, positions[run] - visible.start).reshape(scores.shape)

            # Through the softmax, a key counts by how far it is above the weighted mean.
            d_pattern = d_mixed @ v.swapaxes(2, 3)
            d_scores = pattern * (d_pattern - self.backend.dots(d_pattern, pattern)[..., None]) * cap_slope

            d_queries[:, run] = (d_scores @ k).reshape(batch, heads, -1, head_width).swapaxes(1, 2)
            d_keys[:, visible] += (d_scores.swapaxes(2, 3) @ q).swapaxes(1, 2)
            d_values[:, visible] += (pattern.swapaxes(2, 3) @ d_mixed).swapaxes(1, 2)
        return d_queries, d_keys, d_values

    def _pattern(self, scores: Array, places: np.ndarray) -> Array:
        """From raw scores to weights that sum to 1, both [batch, heads, queries, keys]."""
        if self.cap:
            scores = self.cap * self.backend.xp.tanh(scores / self.cap)
        if fused.takes(scores) and not watches(self.tap, "scores", self.layer):
            fused.causal_softmax(scores, places, self.window)
            return apply_tap(self.tap, "pattern", self.layer, scores)

        self._mask(scores, places)
        scores = apply_tap(self.tap, "scores", self.layer, scores)
        if watches(self.tap, "scores", self.layer):
            scores = self.backend.copy(scores)  # the tap may have kept them, and the softmax overwrites
        return apply_tap(self.tap, "pattern", self.layer, self.backend.softmax(scores))

    def _mask(self, scores: Array, places: np.ndarray) -> None:
        """Hide the future, and what lies before the window. Real scores go below -150,000, so only -inf will do."""
        backend = self.backend
        # Without a window, every query sees the keys up to the earliest query's own.
        first = int(places.min()) + 1 if self.window is None else 0
        is_one_run = (np.diff(places) == 1).all()  # as in any whole pass; then nothing is sent to the device
        queries = backend.arange(int(places[0]), int(places[-1]) + 1) if is_one_run else backend.put(places)
        distance_back = queries[:, None] - backend.arange(first, scores.shape[-1])  # [queries, keys from the first]
        hidden = distance_back < 0
        if self.window is not None:
            hidden |= distance_back >= self.window
        backend.hide(scores[..., first:], hidden)

    @property
    def _tap_needs_whole_pattern(self) -> bool:
        return watches(self.tap, "scores", self.layer) or watches(self.tap, "pattern", self.layer)

    def _queries_at_once(self, count: int) -> int:
        if self._tap_needs_whole_pattern:
            return count
        if is_accelerator(self.backend.device) and count <= RUNS_ON_AN_ACCELERATOR * QUERIES_AT_ONCE:
            return count
        return QUERIES_AT_ONCE

    def _keys_visible_from(self, positions: np.ndarray) -> slice:
        end = int(positions.max()) + 1
        if self.window is None or self._tap_needs_whole_pattern:
            return slice(0, end)
        return slice(max(0, int(positions.min()) - self.window + 1), end)


class Memory:
    """Where a pass finds its keys and values. This one has only the pass's own."""

    length: int | None = None  # of the whole text, where the pass is only a part of it

    def attend(self, attention: Attention, queries: Array, keys: Array, values: Array, positions: np.ndarray) -> Array:
        """Shapes are those of `Attention`. `positions` are the keys'; fewer queries are the last ones."""
        query_count = queries.shape[2]
        return attention(queries, keys, values, positions[-query_count:])

    def of_texts(self, texts: np.ndarray) -> "Memory":
        """For a branch of this pass, whose row i is a copy of the text texts[i]."""
        return Memory()


class KeyValueCache(Memory):
    """Keeps every position's keys and values, so that a later pass can go on from them."""

    def __init__(self, backend: Backend, spec: Spec, batch: int, capacity: int) -> None:
        shape = (spec.layers, batch, spec.key_heads, capacity, spec.head_width)
        self.keys = backend.empty(*shape)
        self.values = backend.empty(*shape)
        self.length = capacity

    def attend(self, attention: Attention, queries: Array, keys: Array, values: Array, positions: np.ndarray) -> Array:
        all_keys = self.keys[attention.layer]
        all_values = self.values[attention.layer]
        new = slice(int(positions[0]), int(positions[-1]) + 1)
        all_keys[:, :, new] = keys
        all_values[:, :, new] = values
        return super().attend(attention, queries, all_keys, all_values, positions)
