"""Counting a table in bounded memory: sorted runs go to disk, and are merged a range of keys at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from maslov.store.keys import BITS
from maslov.store.table import Table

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
        if self.keys.max() < 1 << 2 * BITS:
            pairs = self.keys << BITS | self.successors
            order = np.argsort(pairs)
            pairs = pairs[order]
        else:  # three tokens fill the integer, so their rank stands in for them
            order = np.argsort(self.keys)
            pairs = np.cumsum(_changes(self.keys[order])) << BITS | self.successors[order]
            again = np.argsort(pairs)
            order, pairs = order[again], pairs[again]
        starts = np.flatnonzero(_changes(pairs))
        counts = np.add.reduceat(self.counts[order], starts, dtype=np.uint32)
        firsts = np.minimum.reduceat(self.firsts[order], starts)
        return Entries(self.keys[order[starts]], self.successors[order[starts]], counts, firsts)

    def ranked(self) -> Table:
        """Of tallied entries: each key's by count, ties to the one seen first."""
        new_key = _changes(self.keys)
        merit = (~self.counts).astype(np.uint64) << np.uint64(32) | self.firsts
        by_merit = np.argsort(merit)
        places = np.cumsum(new_key)[by_merit] << 32 | np.arange(len(merit))
        order = by_merit[np.sort(places) & 0xFFFFFFFF]
        starts = np.flatnonzero(new_key)
        ends = np.append(starts[1:], len(order))[: len(starts)]
        return Table(self.keys[starts], ends, self.successors[order], self.counts[order], self.firsts[order])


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
