"""Writing a store's folder from a stream of documents and the tokens that follow each context."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.errors import InputError
from maslov.core.flat_folder import FlatFormat, FlatWriter
from maslov.retrieval import counts as counting
from maslov.retrieval.counts import Entries, TableCounter
from maslov.retrieval.keys import TABLES, closed_mask, histories, keys_of
from maslov.retrieval.table import COLUMNS
from maslov.text.corpus import CorpusWriter
from maslov.text.documents import Document
from maslov.text.tokenizer import Tokenizer

STORE = FlatFormat("store", 1)
MOST_TOKENS = (1 << 32) - 1  # counts and places are 32-bit


@dataclass(frozen=True)
class Observed:
    document: Document
    successors: np.ndarray  # [tokens or fewer], what followed the context that ends at each position
    chunk: int | None = None  # where the model read in chunks, no key may reach back past a chunk's start


def write_store(
    path: Path, tokenizer: Tokenizer, observations: Iterable[Observed], closed: np.ndarray, origin: dict[str, Any]
) -> None:
    with STORE.write(path) as flat, ThreadPoolExecutor(2) as pool:
        corpus, tables = CorpusWriter(flat), _Tables(flat, closed, pool)
        digest = hashlib.sha256(tokenizer.fingerprint.encode() + closed.tobytes())
        for observed in observations:
            start = corpus.tokens
            corpus.add(observed.document)
            if corpus.tokens > MOST_TOKENS:
                raise InputError(f"a store holds at most {MOST_TOKENS:,} tokens; use --tokens")
            digest.update(observed.successors.astype("<u4").data)
            tables.add(observed, start)
        if not tables.pairs:
            raise InputError("the files hold no document of two tokens or more; give some text")
        tables.finish()
        counts = corpus.finish()
        digest.update(counts["fingerprint"].encode())
        flat.add("closed", closed.astype("<u4"))
        flat.header.update(origin, corpus=counts, fingerprint=digest.hexdigest()[:16])
        flat.header["tokenizer"] = tokenizer.save(flat.folder)


class _Tables:
    def __init__(self, flat: FlatWriter, closed: np.ndarray, pool: ThreadPoolExecutor) -> None:
        self._flat, self._closed, self._pool = flat, closed_mask(closed), pool
        names = [name for name, kind in TABLES.items() if len(closed) or not kind.skeleton]
        self._counters = {name: TableCounter(flat.folder / f"{name}.runs") for name in names}
        self._waiting: list[tuple[np.ndarray, ...]] = []
        self.pairs = self._counted = 0

    def add(self, observed: Observed, offset: int) -> None:
        ids, successors = observed.document.ids, observed.successors
        for part in row_slices(len(successors), observed.chunk or counting.RUN // 4):
            before = 0 if observed.chunk else min(2, part.start)
            history = histories(ids[part.start - before : part.stop])[before:]
            places = np.arange(offset + part.start, offset + part.stop, dtype=np.uint32)
            self._waiting.append((history, successors[part].astype(np.uint32), places))
            self.pairs += len(places)
            if self.pairs - self._counted >= counting.RUN:
                self._count()

    def _count(self) -> None:
        history, successors, places = (np.concatenate(column) for column in zip(*self._waiting))
        self._waiting, self._counted = [], self.pairs

        def count(name: str) -> None:
            keys = keys_of(history, TABLES[name], self._closed)
            held = keys >= 0
            ones = np.ones(int(held.sum()), np.uint32)
            self._counters[name].add(Entries(keys[held], successors[held], ones, places[held]))

        list(self._pool.map(count, self._counters))

    def finish(self) -> None:
        if self._waiting:
            self._count()
        list(self._pool.map(self._write, self._counters))

    def _write(self, name: str) -> None:
        written = 0
        for piece in self._counters[name].merge():
            for column, dtype in COLUMNS.items():
                values = getattr(piece, column)
                self._flat.extend(f"{name}.{column}", values + written if column == "ends" else values, dtype)
            written += len(piece.successors)
