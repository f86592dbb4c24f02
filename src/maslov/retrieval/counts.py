"""Counting a table in bounded memory: sorted runs go to disk, and are merged a range of keys at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from maslov.retrieval.table import Table

RUN = 1 << 20  # entries sorted at once
SAMPLES_A_RUN = 256  # keys remembered from a full run, to choose the ranges


@dataclass(frozen=True)
class Entries:
    """Four columns, each [entries]."""

    keys: np.ndarray
    successors: np.ndarray
    counts: np.ndarray
    firsts: np.ndarray

    @classmethod
    def join(cls, parts: list["Entries"]) -> "Entries":
        return cls(*(np.concatenate(column) for column in zip(*(part.columns() for part in parts))))

    def columns(self) -> tuple[np.ndarray, ...]:
        return self.keys, self.successors, self.counts, self.firsts

    def tallied(self) -> "Entries":
        """Sorted by key, with each pair of key and successor once."""
        if not len(self.keys):
            return self
        order = _sorting_order(self.successors, self.keys)
        keys, successors = self.keys[order], self.successors[order]
        starts = np.flatnonzero(_changes(keys) | _changes(successors))
        counts = np.add.reduceat(self.counts[order], starts, dtype=np.uint32)
        firsts = np.minimum.reduceat(self.firsts[order], starts)
        return Entries(keys[starts], successors[starts], counts, firsts)

    def ranked(self) -> Table:
        """Of tallied entries: each key's by count, ties to the one seen first."""
        new_key = _changes(self.keys)
        order = np.arange(len(new_key))
        shared = np.flatnonzero(~(new_key & np.append(new_key[1:], True)))  # most long keys have one successor
        counts = self.counts[shared]
        rarity = counts.max(initial=0) - counts
        order[shared] = shared[_sorting_order(self.firsts[shared], rarity, np.cumsum(new_key[shared]))]
        starts = np.flatnonzero(new_key)
        ends = np.append(starts[1:], len(order))[: len(starts)]
        return Table(self.keys[starts], ends, self.successors[order], self.counts[order], self.firsts[order])


def _sorting_order(*columns: np.ndarray) -> np.ndarray:
    """`np.lexsort` for non-negative integers, several times faster.

    NumPy sorts values far faster than it sorts indices. So each pass sorts integers that hold
    the next bits of the columns above each entry's present place.
    """
    places = np.arange(len(columns[0]), dtype=np.uint64)
    low = len(places).bit_length()
    digits, free = [np.zeros_like(places)], 64 - low
    for column in columns:
        rest, width = column.astype(np.uint64), int(column.max(initial=0)).bit_length()
        while width:
            if not free:
                digits.append(np.zeros_like(places))
                free = 64 - low
            digits[-1] |= rest << (64 - free)
            taken = min(width, free)
            rest >>= taken
            width, free = width - taken, free - taken
    order: np.ndarray | None = None
    for digit in digits:
        moved = (np.sort((digit if order is None else digit[order]) | places) & ((1 << low) - 1)).view(np.int64)
        order = moved if order is None else order[moved]
    assert order is not None
    return order


def _changes(values: np.ndarray) -> np.ndarray:
    changes = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes


class TableCounter:
    def __init__(self, scratch: Path) -> None:
        self._file = scratch
        self._runs: list[tuple[int, int]] = []  # offset in bytes, entries
        self._samples: list[np.ndarray] = []

    def add(self, entries: Entries) -> None:
        run = entries.tallied()
        with self._file.open("ab") as stream:
            self._runs.append((stream.tell(), len(run.keys)))
            for column in run.columns():
                stream.write(column.data)
        self._samples.append(run.keys[:: max(1, RUN // SAMPLES_A_RUN)].copy())

    def merge(self) -> Iterator[Table]:
        """The table in pieces, by ascending key. Each piece counts its `ends` from its own start."""
        splitters = np.unique(np.sort(np.concatenate(self._samples))[SAMPLES_A_RUN::SAMPLES_A_RUN])
        bounds = [
            np.concatenate([[0], np.searchsorted(self._read(offset, "<i8", 0, size), splitters), [size]])
            for offset, size in self._runs
        ]
        for piece in range(len(splitters) + 1):
            parts: list[Entries] = []
            unmerged = 0
            for (offset, size), bound in zip(self._runs, bounds):
                start, stop = bound[piece : piece + 2]
                rest = (self._read(offset + size * skip, "<u4", start, stop) for skip in (8, 12, 16))
                parts.append(Entries(self._read(offset, "<i8", start, stop), *rest))
                unmerged += stop - start
                if unmerged > 4 * RUN:  # one common key can fill a range from every run
                    parts, unmerged = [Entries.join(parts).tallied()], 0
            yield (parts[0] if len(parts) == 1 else Entries.join(parts).tallied()).ranked()
        self._file.unlink()

    def _read(self, offset: int, dtype: str, start: int, stop: int) -> np.ndarray:
        return np.fromfile(self._file, dtype, stop - start, offset=offset + start * np.dtype(dtype).itemsize)
