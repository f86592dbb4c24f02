"""Writing a store's folder from a stream of documents and the tokens that follow each context."""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.errors import InputError, argument
from maslov.core.flat_folder import FlatWriter
from maslov.core.steps import Steps, steps_towards
from maslov.retrieval import counts
from maslov.retrieval.counts import Entries, Run
from maslov.retrieval.index.writer import IndexWriter
from maslov.retrieval.keys import LONGEST_SPAN, NO_KEY, TABLES, closed_mask, histories, keys_of, table_names
from maslov.retrieval.manifest import FINGERPRINT_LENGTH, INDEX_FOLDER, STORE, IndexSummary, Origin, write_manifest
from maslov.retrieval.table import COLUMNS, array_name
from maslov.text.corpus import CorpusWriter
from maslov.text.documents import Document
from maslov.text.tokenizer import Tokenizer

MOST_TOKENS = (1 << 32) - 1  # counts and places are 32-bit
THREADS = 2  # tables that are merged at once
PARTS_A_RUN = 4  # a long document is cut into parts well below a run's size, so that no run overshoots by much


@dataclass(frozen=True)
class Observed:
    """A document or a part of one, and the successor to count after each of its contexts."""

    document: Document
    successors: np.ndarray  # [tokens or fewer], what followed the context that ends at each position
    chunk: int | None = None  # if the model read in chunks, their length: no key may reach back past a chunk's start


@dataclass(frozen=True)
class Recipe:
    """How a store is made, apart from what it counts."""

    tokenizer: Tokenizer
    closed: np.ndarray  # [closed tokens]
    origin: Origin
    borrowed: IndexSummary | None = None  # the index that has the corpus, if the store is to keep no copy
    workers: int | None = None
    scheduler: str | None = None


def write_store(path: Path, observations: Iterable[Observed], recipe: Recipe) -> None:
    """Count the observations into a store's folder at `path`."""
    tokenizer = recipe.tokenizer
    STORE.check_destination(path)  # before a cluster is started
    with (
        steps_towards(path, recipe.workers, recipe.scheduler) as steps,
        STORE.write(path) as flat,
        ExitStack() as stack,
    ):
        corpus = CorpusWriter(None if recipe.borrowed else flat)
        tables = _TablesWriter(flat, recipe.closed, steps)
        own_index = None
        if recipe.origin.kind == "corpus" and not recipe.borrowed:
            own_index = stack.enter_context(IndexWriter(flat.folder / INDEX_FOLDER, tokenizer.rows, steps))

        digest = hashlib.sha256(tokenizer.fingerprint.encode() + recipe.closed.tobytes())
        for observed in observations:
            first_place = corpus.tokens
            corpus.add(observed.document)
            if corpus.tokens > MOST_TOKENS:
                raise too_many_tokens()
            digest.update(observed.successors.astype("<u4").data)
            tables.add(observed, first_place)
            if own_index is not None:
                own_index.add(observed.document)
        if tables.is_empty:
            raise InputError("the files hold no document of two tokens or more; give some text")

        tables.count_waiting()
        index = recipe.borrowed if own_index is None else IndexSummary(own_index.finish())
        tables.finish()
        corpus_summary = corpus.finish()
        flat.add("closed", recipe.closed.astype("<u4"))
        digest.update(corpus_summary["fingerprint"].encode())
        if recipe.borrowed:  # it may hold more than was counted
            digest.update(recipe.borrowed.fingerprint.encode())
        fingerprint = digest.hexdigest()[:FINGERPRINT_LENGTH]
        write_manifest(flat, recipe.origin, corpus_summary, fingerprint, tokenizer, index)


def too_many_tokens() -> InputError:
    return InputError(f"a store holds at most {MOST_TOKENS:,} tokens; use {argument('tokens')}")


def count_run(
    histories: np.ndarray, successors: np.ndarray, places: np.ndarray, closed: np.ndarray
) -> list[np.ndarray]:
    """A step that tallies contexts with their successors for every table.

    The first three arrays are [pairs], and `places` says where in the corpus each context ends.
    """
    is_closed = closed_mask(closed)
    by_table = []
    for name in table_names(closed):
        keys = keys_of(histories, TABLES[name], is_closed)  # [pairs]
        has_key = keys != NO_KEY
        entries = Entries(
            keys=keys[has_key],
            successors=successors[has_key],
            counts=np.ones(int(has_key.sum()), np.uint32),
            firsts=places[has_key],
        )
        by_table.append(entries.tallied())
    return counts.run_arrays(by_table)


class _TablesWriter:
    """Gathers a run's worth of pairs at a time, counts them into every table, and in the end writes the tables."""

    def __init__(self, flat: FlatWriter, closed: np.ndarray, steps: Steps) -> None:
        self._flat = flat
        self._closed = closed
        self._steps = steps
        self._run_files: list[Path] = []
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
                self.count_waiting()

    def count_waiting(self) -> None:
        if not self._waiting:
            return
        columns = (self._histories, self._successors, self._places)
        whole_columns = [np.concatenate(parts) for parts in columns]  # each is [pairs]
        self._run_files.append(self._steps.start(count_run, *whole_columns, self._closed))
        for parts in columns:
            parts.clear()
        self._waiting = 0

    def finish(self) -> None:
        self._steps.wait()
        names = table_names(self._closed)
        runs_by_table = zip(*(Run.all_in(file, len(names)) for file in self._run_files))
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(self._write, names, runs_by_table))  # `list` waits, and raises any error

    def _write(self, name: str, runs: Sequence[Run]) -> None:
        entries_written = 0
        for piece in counts.merge(runs):
            for column, dtype in COLUMNS.items():
                values = getattr(piece, column)
                if column == "ends":  # a piece counts them from its own start
                    values = values + entries_written
                self._flat.extend(array_name(name, column), values, dtype)
            entries_written += len(piece.successors)
