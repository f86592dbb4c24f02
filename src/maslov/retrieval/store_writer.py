"""Writing a store's folder from a stream of documents and the tokens that follow each context."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.errors import InputError, argument
from maslov.core.flat_folder import FlatWriter
from maslov.retrieval import counts
from maslov.retrieval.counts import Entries, TableCounter
from maslov.retrieval.index.suffix_index import Index
from maslov.retrieval.index.writer import ShardWriter, write_tables
from maslov.retrieval.keys import LONGEST_SPAN, NO_KEY, TABLES, closed_mask, histories, keys_of, table_names
from maslov.retrieval.manifest import FINGERPRINT_LENGTH, INDEX_FOLDER, STORE, IndexSummary, Origin, write_manifest
from maslov.retrieval.table import COLUMNS, array_name
from maslov.text.corpus import CorpusWriter
from maslov.text.documents import Document
from maslov.text.tokenizer import Tokenizer

MOST_TOKENS = (1 << 32) - 1  # counts and places are 32-bit
THREADS = 2  # tables that are sorted at once
PARTS_A_RUN = 4  # a long document is cut into parts well below a run's size, so that no run overshoots by much


@dataclass(frozen=True)
class Observed:
    """A document or a part of one, and the successor to count after each of its contexts."""

    document: Document
    successors: np.ndarray  # [tokens or fewer], what followed the context that ends at each position
    chunk: int | None = None  # if the model read in chunks, their length: no key may reach back past a chunk's start


def write_store(
    path: Path, tokenizer: Tokenizer, observations: Iterable[Observed], closed: np.ndarray, origin: Origin
) -> None:
    """Count the observations into a store's folder at `path`. `closed` is the closed class, [closed tokens]."""
    with STORE.write(path) as flat, ThreadPoolExecutor(THREADS) as pool, ExitStack() as stack:
        shards = None
        if origin.kind == "corpus":
            shards = stack.enter_context(ShardWriter(flat.folder / INDEX_FOLDER, tokenizer.rows))
        corpus = CorpusWriter(flat)
        tables = _TablesWriter(flat, closed, pool)
        digest = hashlib.sha256(tokenizer.fingerprint.encode() + closed.tobytes())
        for observed in observations:
            first_place = corpus.tokens
            corpus.add(observed.document)
            if shards is not None:
                shards.add(observed.document)
            if corpus.tokens > MOST_TOKENS:
                raise InputError(f"a store holds at most {MOST_TOKENS:,} tokens; use {argument('tokens')}")
            digest.update(observed.successors.astype("<u4").data)
            tables.add(observed, first_place)
        if tables.is_empty:
            raise InputError("the files hold no document of two tokens or more; give some text")

        tables.finish()
        corpus_summary = corpus.finish()
        flat.add("closed", closed.astype("<u4"))
        digest.update(corpus_summary["fingerprint"].encode())
        index = None
        if shards is not None:
            shards.close()
            write_tables(shards)
            index = IndexSummary(Index.open(shards.folder, tokenizer.rows).fingerprint)
        write_manifest(flat, origin, corpus_summary, digest.hexdigest()[:FINGERPRINT_LENGTH], tokenizer, index)


@dataclass(frozen=True)
class _Pairs:
    """Contexts with their successors, before any table has cut its keys from them."""

    histories: np.ndarray  # [pairs]
    successors: np.ndarray  # [pairs]
    places: np.ndarray  # [pairs], where in the corpus each context ends


class _TablesWriter:
    """Gathers a run's worth of pairs at a time, counts them into every table, and in the end writes the tables."""

    def __init__(self, flat: FlatWriter, closed: np.ndarray, pool: ThreadPoolExecutor) -> None:
        self._flat = flat
        self._is_closed = closed_mask(closed)
        self._pool = pool
        self._counters = {name: TableCounter(flat.folder / f"{name}.runs") for name in table_names(closed)}
        self.is_empty = True

        # The pairs that wait to be counted, as a list of parts for each column.
        self._histories: list[np.ndarray] = []
        self._successors: list[np.ndarray] = []
        self._places: list[np.ndarray] = []
        self._waiting = 0
        self._last_ids = np.empty(0, np.int32)  # of the part before

    def add(self, observed: Observed, first_place: int) -> None:
        """`first_place` is where in the corpus the observed tokens begin."""
        document = observed.document
        part_length = observed.chunk or counts.RUN // PARTS_A_RUN
        for part in row_slices(len(observed.successors), part_length):
            # A part's first histories reach back into the part before, unless the model read it as a fresh chunk.
            is_fresh = observed.chunk or document.start + part.start == 0
            ids = document.ids[part] if is_fresh else np.concatenate([self._last_ids, document.ids[part]])
            overlap = 0 if is_fresh else len(self._last_ids)
            self._last_ids = ids[-(LONGEST_SPAN - 1) :]
            self._histories.append(histories(ids)[overlap:])
            self._successors.append(observed.successors[part].astype(np.uint32))
            self._places.append(np.arange(first_place + part.start, first_place + part.stop, dtype=np.uint32))

            self.is_empty = False
            self._waiting += part.stop - part.start
            if self._waiting >= counts.RUN:
                self._count_waiting()

    def finish(self) -> None:
        if self._waiting:
            self._count_waiting()
        list(self._pool.map(self._write, self._counters))

    def _count_waiting(self) -> None:
        pairs = _Pairs(
            histories=np.concatenate(self._histories),
            successors=np.concatenate(self._successors),
            places=np.concatenate(self._places),
        )
        self._histories.clear()
        self._successors.clear()
        self._places.clear()
        self._waiting = 0
        list(self._pool.map(partial(self._count, pairs), self._counters))  # `list` waits, and raises any error

    def _count(self, pairs: _Pairs, name: str) -> None:
        keys = keys_of(pairs.histories, TABLES[name], self._is_closed)  # [pairs]
        has_key = keys != NO_KEY
        entries = Entries(
            keys=keys[has_key],
            successors=pairs.successors[has_key],
            counts=np.ones(int(has_key.sum()), np.uint32),
            firsts=pairs.places[has_key],
        )
        self._counters[name].add(entries)

    def _write(self, name: str) -> None:
        entries_written = 0
        for piece in self._counters[name].merge():
            for column, dtype in COLUMNS.items():
                values = getattr(piece, column)
                if column == "ends":  # a piece counts them from its own start
                    values = values + entries_written
                self._flat.extend(array_name(name, column), values, dtype)
            entries_written += len(piece.successors)
