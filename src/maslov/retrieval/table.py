"""One successor table, as sorted arrays that are looked up in batches."""

from dataclasses import dataclass

import numpy as np

from maslov.core.errors import InputError
from maslov.retrieval.keys import ABSENT

DAMAGED = "the store's tables are damaged; copy or make it again"
COLUMNS = {"keys": "<i8", "ends": "<u4", "successors": "<u4", "counts": "<u4", "firsts": "<u4"}


@dataclass(frozen=True, eq=False)
class Table:
    keys: np.ndarray  # [keys], ascending
    ends: np.ndarray  # [keys], where each key's entries end
    successors: np.ndarray  # [entries], a key's ranked by count, ties to the one seen first
    counts: np.ndarray  # [entries]
    firsts: np.ndarray  # [entries], where in the corpus the context ended when the entry was first seen

    def __post_init__(self) -> None:
        entries = int(self.ends[-1]) if len(self.ends) else 0
        if len(self.keys) != len(self.ends) or {len(self.successors), len(self.counts), len(self.firsts)} != {entries}:
            raise ValueError("a table's columns differ in length")

    def entries(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each key's entries start and end; an empty range for a key that is not held."""
        if not len(self.keys):
            return np.zeros_like(keys), np.zeros_like(keys)
        place = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        starts = np.where(place > 0, self.ends[place - 1], 0).astype(np.int64)
        ends = np.where(self.keys[place] == keys, self.ends[place], starts)
        if ((ends < starts) | (ends > len(self.successors))).any():  # checked here, so that a store opens at once
            raise InputError(DAMAGED)
        return starts, ends

    def top(self, keys: np.ndarray, cap: int) -> np.ndarray:
        """[keys, at most cap] successors, padded with -1. There is always one column."""
        starts, ends = self.entries(keys)
        places = starts[:, None] + np.arange(max(1, min(cap, int((ends - starts).max(initial=0)))))
        held = places < ends[:, None]
        top = np.full(places.shape, -1)
        top[held] = self.successors[places[held]]
        if top.max(initial=0) > ABSENT:
            raise InputError(DAMAGED)
        return top
