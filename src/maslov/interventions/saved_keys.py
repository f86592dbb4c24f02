"""Attention for a pass that reruns only deciding positions, and reads the rest of each context from saved keys."""

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.model.attention import Attention, KeyValueCache, Memory, OwnKeys


class SavedKeys(Memory):
    """For a pass of shape [1, rows], in which row i stands in for position columns[i] of text texts[i].

    Attention wants the same query positions in every text. So the rows are dealt into a grid, [texts, slots], in
    which each position has as many slots as any one text needs there.
    """

    def __init__(self, backend: Backend, cache: KeyValueCache, texts: np.ndarray, columns: np.ndarray) -> None:
        self._cache = cache
        self.length = cache.length
        self._texts = slice(int(texts.min()), int(texts.max()) + 1)

        position_count = int(columns.max()) + 1
        turns = _count_earlier_equals(texts * position_count + columns)  # [rows]
        slot_counts = np.zeros(position_count, np.int64)  # for each position
        np.maximum.at(slot_counts, columns, turns + 1)
        first_slots = np.cumsum(slot_counts) - slot_counts
        self._slot_positions = np.repeat(np.arange(position_count), slot_counts)  # [slots]

        row_texts = texts - self._texts.start
        row_slots = first_slots[columns] + turns
        # A spare slot runs row 0 again, and its result is thrown away.
        grid = np.zeros((self._texts.stop - self._texts.start, len(self._slot_positions)), np.int64)
        grid[row_texts, row_slots] = np.arange(len(texts))
        self._grid = backend.put(grid)
        self._row_places = (backend.put(row_texts), backend.put(row_slots))

    def attend(self, attention: Attention, queries: Array, keys: Array, values: Array, positions: np.ndarray) -> Array:
        saved_keys = self._cache.keys[attention.layer, self._texts]
        saved_values = self._cache.values[attention.layer, self._texts]
        own = OwnKeys(self._dealt(keys), self._dealt(values))
        outputs = attention(self._dealt(queries), saved_keys, saved_values, self._slot_positions, own)
        return outputs[self._row_places][None]

    def _dealt(self, x: Array) -> Array:
        """[1, heads, rows, head_width] to [texts, heads, slots, head_width]."""
        by_row = x[0].swapaxes(0, 1)
        return by_row[self._grid].swapaxes(1, 2)


def _count_earlier_equals(values: np.ndarray) -> np.ndarray:
    """For each entry of a vector, how many before it have the same value."""
    order = np.argsort(values, kind="stable")
    in_order = values[order]
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - np.searchsorted(in_order, in_order)
    return counts
