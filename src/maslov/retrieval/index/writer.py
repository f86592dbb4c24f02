"""Writing an index: first the documents, cut into shards, and then each shard's suffix array."""

import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from maslov.core.backend import row_slices
from maslov.retrieval.index.shard import file_name
from maslov.text.documents import Document

SHARD_BYTES = 1 << 27  # of tokens; sorting takes about 8 times as much memory
ENTRIES_AT_ONCE = 1 << 22
SORTED_BYTES = 3  # of each token at most; no id needs a fourth, so that byte changes no order
DOCUMENT_FILES = ("tokenized", "offset", "metadata", "metaoff")


def token_width(vocabulary: int) -> int:
    """The bytes of a token. The highest value is the separator's."""
    return 2 if vocabulary < 1 << 16 else 4


class ShardWriter(ExitStack):
    """Writes every file of an index but the tables. A shard ends with the document that fills it.

    Attributes:
        shards: How many shards have been begun.
    """

    def __init__(self, folder: Path, vocabulary: int) -> None:
        super().__init__()
        folder.mkdir()
        self.folder = folder
        self.width = token_width(vocabulary)
        self.shards = 0
        self._open_shard()

    def _open_shard(self) -> None:
        self.close()
        paths = {kind: self.folder / file_name(kind, self.shards) for kind in DOCUMENT_FILES}
        self._files = {kind: self.enter_context(path.open("wb")) for kind, path in paths.items()}
        self._bytes = dict.fromkeys(DOCUMENT_FILES, 0)
        self.shards += 1

    def add(self, part: Document) -> None:
        """Empty documents are left out, as they are from a store's corpus."""
        if part.stop == 0:
            return
        if part.start == 0:
            self._begin_document(part.name)
        self._write("tokenized", part.ids.astype(f"<u{self.width}").tobytes())

    def _begin_document(self, name: str) -> None:
        if self._bytes["tokenized"] >= SHARD_BYTES:
            self._open_shard()
        self._write("offset", self._bytes["tokenized"].to_bytes(8, "little"))
        self._write("metaoff", self._bytes["metadata"].to_bytes(8, "little"))
        self._write("metadata", json.dumps({"path": name}).encode() + b"\n")
        self._write("tokenized", b"\xff" * self.width)

    def _write(self, kind: str, data: bytes) -> None:
        self._bytes[kind] += self._files[kind].write(data)


def suffix_table(tokenized: np.ndarray, width: int) -> np.ndarray:
    """The [bytes] of a shard's table, from the [bytes] of its tokens."""
    from pydivsufsort import divsufsort

    sorted_width = min(width, SORTED_BYTES)
    text = np.require(tokenized.reshape(-1, width)[:, :sorted_width], requirements=["C", "W"]).ravel()
    starts = divsufsort(text)  # [bytes], with the suffixes that start inside a token too
    entry_bytes = max(1, -(-(len(tokenized) - 1).bit_length() // 8))

    table = np.empty(len(tokenized) // width * entry_bytes, np.uint8)
    filled = 0
    for part in row_slices(len(starts), ENTRIES_AT_ONCE):
        places, within_token = np.divmod(starts[part], sorted_width)
        offsets = places[within_token == 0].astype("<i8") * width
        entries = offsets.view(np.uint8).reshape(-1, 8)[:, :entry_bytes].ravel()
        table[filled : filled + len(entries)] = entries
        filled += len(entries)
    return table


def write_tables(shards: ShardWriter) -> None:
    """Sort each shard, once its other files are closed."""
    for number in range(shards.shards):
        tokenized = np.fromfile(shards.folder / file_name("tokenized", number), np.uint8)
        suffix_table(tokenized, shards.width).tofile(shards.folder / file_name("table", number))
