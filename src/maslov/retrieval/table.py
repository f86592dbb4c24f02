"""One successor table, as sorted arrays that are looked up in batches."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from maslov.core.errors import InputError
from maslov.retrieval.keys import TOKEN_MASK

NO_TOKEN = -1  # pads a list of successors
DAMAGED = "the store's tables are damaged; copy or make it again"

# Each array's type on disk.
COLUMNS = {"keys": "<i8", "ends": "<u4", "successors": "<u4", "counts": "<u4", "firsts": "<u4"}


@dataclass(frozen=True, eq=False)
class Table:
    """The tokens that followed each key.

    An *entry* is one key with one of its successors. A key's entries lie side by side, the most frequent first.
    A tie goes to the successor that was seen first.
    """

    keys: np.ndarray  # [keys], ascending
    ends: np.ndarray  # [keys], where each key's entries end, and so where the next key's start
    successors: np.ndarray  # [entries]
    counts: np.ndarray  # [entries]
    firsts: np.ndarray  # [entries], where in the corpus the context ended when the entry was first seen

    def __post_init__(self) -> None:
        entry_count = int(self.ends[-1]) if len(self.ends) else 0
        keys_agree = len(self.keys) == len(self.ends)
        entries_agree = len(self.successors) == len(self.counts) == len(self.firsts) == entry_count
        if not (keys_agree and entries_agree):
            raise ValueError("a table's columns differ in length")

    def entries(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find each key's range of entries.

        Args:
            keys: The packed keys to look up, [lookups].

        Returns:
            The starts and the ends, each [lookups]. The range is empty for a key that the table lacks.

        Example:
            starts, ends = store.tables["bi"].entries(np.array([464]))
        """
        if not len(self.keys):
            return np.zeros_like(keys), np.zeros_like(keys)
        nearest = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        starts = np.where(nearest > 0, self.ends[nearest - 1], 0).astype(np.int64)
        ends = np.where(self.keys[nearest] == keys, self.ends[nearest], starts)

        # Damage is looked for in what is read, not in the whole table, so that a store opens at once.
        if ((ends < starts) | (ends > len(self.successors))).any():
            raise InputError(DAMAGED)
        return starts, ends

    def top(self, keys: np.ndarray, cap: int) -> np.ndarray:
        """List each key's most frequent successors.

        Args:
            keys: The packed keys to look up, [lookups].
            cap: The most successors to list for a key.

        Returns:
            Token ids, [lookups, 1 to cap], padded with -1.

        Example:
            successors = store.tables["bi"].top(np.array([464]), cap=8)
        """
        starts, ends = self.entries(keys)
        longest = int((ends - starts).max(initial=0))
        width = max(1, min(cap, longest))
        places = starts[:, None] + np.arange(width)  # [lookups, width]
        is_entry = places < ends[:, None]

        top = np.full(places.shape, NO_TOKEN)
        top[is_entry] = self.successors[places[is_entry]]
        if top.max(initial=0) > TOKEN_MASK:
            raise InputError(DAMAGED)
        return top


def array_name(table_name: str, column: str) -> str:
    """What a store's folder calls a table's column."""
    return f"{table_name}.{column}"


def read_table(arrays: Mapping[str, np.ndarray], name: str) -> Table:
    """One of the tables among the arrays of a store's folder."""
    columns = {column: arrays[array_name(name, column)] for column in COLUMNS}
    return Table(**columns)
