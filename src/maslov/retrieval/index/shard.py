"""One shard of an index, in infini-gram's layout. Its files have no header, and are little-endian.

| File of shard N | Holds |
|---|---|
| `tokenized.N` | The ids, of 1, 2 or 4 bytes each. A *separator*, whose bytes are all 0xFF, precedes each document. |
| `table.N` | The suffix array: the byte offset of every token, sorted by the bytes from there on. |
| `offset.N` | The byte offset of each document's separator, in 8 bytes. |
| `metadata.N`, `metaoff.N` | A line of JSON for each document, and where each line starts. They may be absent. |

A *place* is an index into a shard's tokens, and a *row* is an index into its table. The table is sorted by raw bytes
and not by id. So searches work on *codes*: a token's code is its bytes read as a big-endian number.
A *word* is the 8 bytes from a place on, read in the same way, so that one comparison covers several tokens.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

REQUIRED_FILES = ("tokenized", "table", "offset")
OPTIONAL_FILES = ("metadata", "metaoff")
FILE_PATTERN = rf"({'|'.join(REQUIRED_FILES + OPTIONAL_FILES)})\.[0-9]+"
TOKEN_WIDTHS = (4, 2, 1)  # in bytes
WORD_BYTES = 8
END = -1  # the code past a shard's end, which sorts before every other
MOST_SIGNPOSTS = 1 << 17
DOCUMENTS_SAMPLED = 256  # to tell the width of a token


def file_name(kind: str, number: int) -> str:
    return f"{kind}.{number}"


def map_files(folder: Path, number: int) -> dict[str, np.ndarray]:
    """The [bytes] of each of a shard's files, by kind. They are read from the disk only when they are used."""
    kinds: tuple[str, ...] = REQUIRED_FILES
    if all((folder / file_name(kind, number)).exists() for kind in OPTIONAL_FILES):
        kinds += OPTIONAL_FILES
    return {kind: np.asarray(np.memmap(folder / file_name(kind, number), np.uint8, mode="r")) for kind in kinds}


class Shard:
    """Whole documents, and their suffixes in sorted order. Files that do not fit together raise ValueError.

    Attributes:
        files: The [bytes] of each file, by kind.
        width: The bytes of a token.
        separator: The separator's id, which is also its code, and is above every other.
        ids: The ids, [places].
        codes: The same bytes as codes, [places].
        documents: How many documents there are.
        last_word_place: The last place that has a whole word.
    """

    def __init__(self, files: Mapping[str, np.ndarray]) -> None:
        self.files = files
        tokenized = files["tokenized"]
        self._offsets = files["offset"].view("<i8")  # [documents]
        self.documents = len(self._offsets)
        self.width = _token_width(tokenized, self._offsets)
        self.separator = (1 << (8 * self.width)) - 1
        self.ids = tokenized.view(f"<u{self.width}")
        self.codes = tokenized.view(f">u{self.width}")
        self._entry_parts = _entry_parts(files["table"], rows=len(self.ids))

        # Words overlap, so that one starts at each token. The last few tokens have none.
        whole = tokenized if len(tokenized) >= WORD_BYTES else np.resize(tokenized, WORD_BYTES)
        word_count = (len(whole) - WORD_BYTES) // self.width + 1
        self._words = np.ndarray((word_count,), "<u8", buffer=whole, strides=(self.width,))
        self.last_word_place = len(self.ids) - WORD_BYTES // self.width

    def __len__(self) -> int:
        """The number of places, and so of rows."""
        return len(self.ids)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where the suffix in each row starts. A damaged entry still gives a place in the shard."""
        (_, lowest_part), *higher_parts = self._entry_parts
        offsets = lowest_part[rows].astype(np.int64)
        for shift, part in higher_parts:
            offsets |= part[rows].astype(np.int64) << shift
        return np.minimum(offsets // self.width, len(self) - 1)

    def words(self, places: np.ndarray) -> np.ndarray:
        """The 8 bytes from each place on, as a number that sorts as they do. It is wrong past `last_word_place`."""
        return self._words[np.minimum(places, len(self._words) - 1)].byteswap()

    @cached_property
    def signposts(self) -> tuple[np.ndarray, np.ndarray]:
        """The words in some evenly spaced rows, [signposts], which spare a search most of its steps.

        It also gives those rows, between -1 and the number of rows: [signposts + 2].
        """
        rows = np.arange(0, len(self), len(self) // MOST_SIGNPOSTS + 1)
        places = self.places(rows)
        has_word = places <= self.last_word_place
        return self.words(places[has_word]), np.concatenate([[-1], rows[has_word], [len(self)]])

    def codes_at(self, places: np.ndarray) -> np.ndarray:
        """The code at each place, or END past the shard's end."""
        codes = self.codes.take(places, mode="clip").astype(np.int64)
        return np.where(places < len(self), codes, END)

    def documents_at(self, places: np.ndarray) -> np.ndarray:
        """The number of the document that each place is in."""
        return np.searchsorted(self._offsets, places * self.width, side="right") - 1

    def document_places(self, document: int) -> slice:
        """Where a document's tokens lie, without its separator."""
        start = int(self._offsets[document]) // self.width + 1
        is_last = document + 1 == self.documents
        return slice(start, len(self) if is_last else int(self._offsets[document + 1]) // self.width)

    def name(self, document: int) -> str | None:
        """The file that a document came from, with its line if it was a row. It is None if that was not kept."""
        with suppress(LookupError, RecursionError, TypeError, ValueError):  # an index's metadata may be anything
            line_starts = self.files["metaoff"].view("<i8")
            stop = line_starts[document + 1] if document + 1 < len(line_starts) else None
            fields = json.loads(self.files["metadata"][line_starts[document] : stop].tobytes())
            name = f"{fields['path']}:{fields['linenum'] + 1}" if "linenum" in fields else str(fields["path"])
            return name.encode(errors="backslashreplace").decode()
        return None


def _token_width(tokenized: np.ndarray, offsets: np.ndarray) -> int:
    """No file says how wide a token is, but every document starts with that many bytes of 0xFF."""
    sampled = offsets[:: max(1, len(offsets) // DOCUMENTS_SAMPLED)]
    if offsets[0] != 0 or sampled.min() < 0 or max(sampled.max(), offsets[-1]) >= len(tokenized):
        raise ValueError("its documents do not lie in its tokens")
    for width in TOKEN_WIDTHS:
        first_bytes = tokenized.take(sampled[:, None] + np.arange(width), mode="clip")  # [sampled, width]
        if len(tokenized) % width == 0 and (first_bytes == 0xFF).all():
            return width
    raise ValueError("its documents do not start with a separator")


def _entry_parts(table: np.ndarray, rows: int) -> list[tuple[int, np.ndarray]]:
    """NumPy has no integer of 3 or 5 bytes, so entries are read in parts: each part's lowest bit, and its [rows]."""
    entry_bytes, left_over = divmod(len(table), rows)
    if left_over or not 1 <= entry_bytes < WORD_BYTES:
        raise ValueError("its table does not have one entry for each token")
    parts = []
    offset = 0
    for size in (4, 2, 1):
        if entry_bytes & size:
            parts.append((8 * offset, np.ndarray((rows,), f"<u{size}", table, offset, strides=(entry_bytes,))))
            offset += size
    return parts
