"""Counting a table in bounded memory, by an external merge sort.

Entries arrive in batches. Each batch is sorted and written to disk as a *run*. The runs are then merged one range of
keys at a time, and the ranges are chosen so that each holds about as many entries as a run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from maslov.retrieval.table import Table

RUN = 1 << 20  # entries sorted at once
SAMPLES_A_RUN = 256  # keys remembered from a full run, to choose the ranges
MOST_UNTALLIED_RUNS = 4  # how many runs' worth of entries a merge may gather before it tallies them
WORD_BITS = 64

# A run holds its columns one after another, in this order and with these types.
RUN_COLUMNS = {"keys": "<i8", "successors": "<u4", "counts": "<u4", "firsts": "<u4"}


@dataclass(frozen=True)
class Entries:
    """Sightings of a key with a successor. The same pair may be listed many times, until they are tallied."""

    keys: np.ndarray  # [entries]
    successors: np.ndarray  # [entries]
    counts: np.ndarray  # [entries]
    firsts: np.ndarray  # [entries], where in the corpus the pair was first seen

    @classmethod
    def join(cls, parts: list["Entries"]) -> "Entries":
        return cls(
            keys=np.concatenate([part.keys for part in parts]),
            successors=np.concatenate([part.successors for part in parts]),
            counts=np.concatenate([part.counts for part in parts]),
            firsts=np.concatenate([part.firsts for part in parts]),
        )

    def tallied(self) -> "Entries":
        """The entries sorted by key, with each pair of key and successor listed once."""
        if not len(self.keys):
            return self
        order = _sorting_order(self.successors, self.keys)
        keys = self.keys[order]
        successors = self.successors[order]
        pair_starts = np.flatnonzero(_differs_from_previous(keys) | _differs_from_previous(successors))
        return Entries(
            keys=keys[pair_starts],
            successors=successors[pair_starts],
            counts=np.add.reduceat(self.counts[order], pair_starts, dtype=np.uint32),
            firsts=np.minimum.reduceat(self.firsts[order], pair_starts),
        )

    def ranked(self) -> Table:
        """Tallied entries as a table: each key's successors by count, with ties to the one seen first."""
        starts_key = _differs_from_previous(self.keys)  # [entries]
        ends_key = np.append(starts_key[1:], True)

        # Most long keys have one successor. Only the entries that share their key need sorting.
        shared = np.flatnonzero(~(starts_key & ends_key))
        key_numbers = np.cumsum(starts_key[shared])
        counts = self.counts[shared]
        rarity = counts.max(initial=0) - counts
        order = np.arange(len(self.keys))
        order[shared] = shared[_sorting_order(self.firsts[shared], rarity, key_numbers)]

        starts = np.flatnonzero(starts_key)  # [keys]
        boundaries = np.append(starts, len(order))
        return Table(
            keys=self.keys[starts],
            ends=boundaries[1:],
            successors=self.successors[order],
            counts=self.counts[order],
            firsts=self.firsts[order],
        )


def _differs_from_previous(values: np.ndarray) -> np.ndarray:
    """True where a stretch of equal values starts. Both arrays are [entries]."""
    differs = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


def _sorting_order(*columns: np.ndarray) -> np.ndarray:
    """What `np.lexsort` gives, several times faster, for [entries] columns of non-negative integers.

    As there, the last column matters most. NumPy sorts values far faster than it sorts indices, so this is a radix
    sort whose passes sort plain 64-bit words. A word has one digit of an entry in its high bits, and the entry's
    present place in its low bits. The place keeps each pass stable, and tells afterwards where the entry came from.
    """
    places = np.arange(len(columns[0]), dtype=np.uint64)
    place_bits = len(places).bit_length()

    def sort_by(digit: np.ndarray) -> np.ndarray:
        words = digit | places
        words.sort()
        words &= (1 << place_bits) - 1
        return words.view(np.int64)

    lowest_digit, *higher_digits = _radix_digits(columns, place_bits)
    order = sort_by(lowest_digit)
    for digit in higher_digits:
        order = order[sort_by(digit[order])]
    return order


def _radix_digits(columns: Sequence[np.ndarray], place_bits: int) -> list[np.ndarray]:
    """The columns' bits end to end, cut into [entries] words whose lowest `place_bits` stay empty."""
    entry_count = len(columns[0])
    digits = [np.zeros(entry_count, np.uint64)]
    next_bit = place_bits  # the lowest free bit of the last digit
    for column in columns:
        unplaced = column.astype(np.uint64)
        unplaced_bits = int(column.max(initial=0)).bit_length()
        while unplaced_bits:
            if next_bit == WORD_BITS:
                digits.append(np.zeros(entry_count, np.uint64))
                next_bit = place_bits
            digits[-1] |= unplaced << next_bit  # bits that do not fit fall off the top, and go in the next digit
            placed_bits = min(unplaced_bits, WORD_BITS - next_bit)
            unplaced >>= placed_bits
            unplaced_bits -= placed_bits
            next_bit += placed_bits
    return digits


def run_arrays(by_table: list[Entries]) -> list[np.ndarray]:
    """What a run's file holds end to end: how many tallied entries each table has, and then each table's columns."""
    sizes = np.array([len(entries.keys) for entries in by_table], "<i8")
    columns = [
        np.asarray(getattr(entries, column), dtype) for entries in by_table for column, dtype in RUN_COLUMNS.items()
    ]
    return [sizes, *columns]


@dataclass(frozen=True)
class Run:
    """One table's tallied entries in a run's file."""

    file: Path
    size: int  # in entries
    offsets: dict[str, int]  # the byte at which each column starts

    @classmethod
    def all_in(cls, file: Path, tables: int) -> list["Run"]:
        """Each table's part of a file that holds `run_arrays`."""
        sizes = np.fromfile(file, "<i8", count=tables)
        runs = []
        offset = sizes.nbytes
        for size in sizes.tolist():
            offsets = {}
            for column, dtype in RUN_COLUMNS.items():
                offsets[column] = offset
                offset += size * np.dtype(dtype).itemsize
            runs.append(cls(file, size, offsets))
        return runs

    def sampled_keys(self) -> np.ndarray:
        stride = max(1, RUN // SAMPLES_A_RUN)
        return self._read_column("keys", 0, self.size)[::stride].copy()  # a view would keep the whole run in memory

    def read(self, start: int, stop: int) -> Entries:
        columns = {column: self._read_column(column, start, stop) for column in RUN_COLUMNS}
        return Entries(**columns)

    def boundaries(self, splitters: np.ndarray) -> np.ndarray:
        """Where each range of keys starts in this run, and where the last ends: [splitters + 2]."""
        keys = self._read_column("keys", 0, self.size)
        return np.concatenate([[0], np.searchsorted(keys, splitters), [self.size]])

    def _read_column(self, column: str, start: int, stop: int) -> np.ndarray:
        dtype = np.dtype(RUN_COLUMNS[column])
        offset = self.offsets[column] + start * dtype.itemsize
        return np.fromfile(self.file, dtype, count=stop - start, offset=offset)


def merge(runs: Sequence[Run]) -> Iterator[Table]:
    """One table in pieces, by ascending key. Each piece counts its `ends` from its own start."""
    sampled_keys = np.sort(np.concatenate([run.sampled_keys() for run in runs]))
    splitters = np.unique(sampled_keys[SAMPLES_A_RUN::SAMPLES_A_RUN])  # the keys at which a range starts
    boundaries = np.array([run.boundaries(splitters) for run in runs])  # [runs, ranges + 1]
    for index in range(len(splitters) + 1):
        yield _tally_range(runs, starts=boundaries[:, index], stops=boundaries[:, index + 1]).ranked()


def _tally_range(runs: Sequence[Run], starts: np.ndarray, stops: np.ndarray) -> Entries:
    """Tally one range of keys, which lies between `starts` and `stops` in each run. Both are [runs]."""
    parts: list[Entries] = []
    untallied = 0
    for run, start, stop in zip(runs, starts, stops):
        parts.append(run.read(start, stop))
        untallied += stop - start
        # A range cannot split a key, so one common key can bring a great many entries from every run.
        if untallied > MOST_UNTALLIED_RUNS * RUN:
            parts = [Entries.join(parts).tallied()]
            untallied = 0
    if len(parts) == 1:
        return parts[0]
    return Entries.join(parts).tallied()
