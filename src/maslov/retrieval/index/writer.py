"""Writing an index: the documents, cut into shards, and each shard's suffix array."""

import json
import math
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.errors import InputError
from maslov.core.steps import Steps
from maslov.retrieval.index.shard import file_name
from maslov.retrieval.index.suffix_index import Index
from maslov.text.documents import Document

SHARD_BYTES = 1 << 27  # of tokens; sorting takes about 5 times as much memory
ENTRIES_AT_ONCE = 1 << 22
SORTED_BYTES = 3  # of each token at most; no id needs a fourth, so that byte changes no order
DOCUMENT_FILES = ("tokenized", "offset", "metadata", "metaoff")


def token_width(vocabulary: int) -> int:
    """The bytes of a token. The highest value is the separator's."""
    return 2 if vocabulary < 1 << 16 else 4


class IndexWriter(ExitStack):
    """Takes documents with `add`, and sorts each shard as a step. A shard ends with the document that fills it."""

    def __init__(self, folder: Path, vocabulary: int, steps: Steps) -> None:
        super().__init__()
        folder.mkdir()
        self._folder = folder
        self._vocabulary = vocabulary
        self._width = token_width(vocabulary)
        self._steps = steps
        self._tables: list[Path] = []  # the step's file for each shard that has ended
        self._open_shard()

    def _open_shard(self) -> None:
        paths = {kind: self._folder / file_name(kind, len(self._tables)) for kind in DOCUMENT_FILES}
        self._files = {kind: self.enter_context(path.open("wb")) for kind, path in paths.items()}
        self._bytes = dict.fromkeys(DOCUMENT_FILES, 0)

    def _end_shard(self) -> None:
        self.close()  # the shard's files; the stack can then take the next shard's
        tokenized = self._folder / file_name("tokenized", len(self._tables))
        tokens = np.fromfile(tokenized, np.uint8).reshape(-1, self._width)  # [places, width]
        tokens = np.ascontiguousarray(tokens[:, :SORTED_BYTES])
        self._tables.append(self._steps.start(suffix_table, tokens, np.array([self._width])))

    def finish(self) -> str:
        """Wait for the tables and put them in place. It gives the index's fingerprint."""
        self._end_shard()
        self._steps.wait()
        for number, table in enumerate(self._tables):
            shutil.copyfile(table, self._folder / file_name("table", number))
        return Index.open(self._folder, self._vocabulary).fingerprint

    def add(self, part: Document) -> None:
        """Empty documents are left out, as they are from a store's corpus."""
        if part.stop == 0:
            return
        if part.start == 0:
            self._begin_document(part.name)
        self._write("tokenized", part.ids.astype(f"<u{self._width}").tobytes())

    def _begin_document(self, name: str) -> None:
        if self._bytes["tokenized"] >= SHARD_BYTES:
            self._end_shard()
            self._open_shard()
        self._write("offset", self._bytes["tokenized"].to_bytes(8, "little"))
        self._write("metaoff", self._bytes["metadata"].to_bytes(8, "little"))
        self._write("metadata", json.dumps({"path": name}).encode() + b"\n")
        self._write("tokenized", b"\xff" * self._width)

    def _write(self, kind: str, data: bytes) -> None:
        self._bytes[kind] += self._files[kind].write(data)


def suffix_table(tokens: np.ndarray, widths: np.ndarray) -> list[np.ndarray]:
    """The [bytes] of a shard's table, from its `tokens`, which are [places, sorted bytes].

    `widths` is [1] and holds a token's full width, since a step takes only arrays.
    """
    from pydivsufsort import divsufsort

    place_count, sorted_width = tokens.shape
    width = int(widths[0])
    largest_offset = place_count * width - 1
    entry_bytes = math.ceil(largest_offset.bit_length() / 8)
    try:
        starts = divsufsort(np.require(tokens, requirements="W").ravel())  # with those that start inside a token
    except MemoryError as error:
        raise InputError(f"sorting {place_count:,} tokens at once needs more memory; split the longest file") from error

    table = starts.view(np.uint8)  # entries take no more room than what they are made from, so they overwrite it
    filled = 0
    for part in row_slices(len(starts), ENTRIES_AT_ONCE):
        places, within_token = np.divmod(starts[part], sorted_width)
        offsets = places[within_token == 0].astype("<i8") * width
        offset_bytes = offsets.view(np.uint8).reshape(-1, 8)  # [entries, 8], the lowest first
        entries = offset_bytes[:, :entry_bytes].ravel()
        table[filled : filled + len(entries)] = entries
        filled += len(entries)
    return [table[:filled]]
