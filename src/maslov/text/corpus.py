"""Documents' ids and names inside a flat folder, as stores and surveys keep them."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from maslov.core.flat_folder import FlatWriter
from maslov.text.documents import Document

# How each field of `Corpus` is stored.
DTYPES = {"tokens": "<u4", "document_ends": "<i8", "from_text": "|u1", "names": "|u1", "name_ends": "<i8"}
BUFFERED_TOKENS = 1 << 18  # held in memory between writes
FINGERPRINT_DIGITS = 16


class CorpusWriter:
    """Writes documents into a flat folder, one at a time. Without a folder, it only counts and fingerprints them.

    Empty documents are counted but take no number, so a blank row changes no result.
    """

    def __init__(self, flat: FlatWriter | None) -> None:
        self.tokens = 0
        self.documents = 0
        self._empty_documents = 0
        self._one_token_documents = 0
        self._name_bytes = 0
        self._digest = hashlib.sha256()
        self._flat = flat
        self._buffers: dict[str, list[Any]] = {name: [] for name in DTYPES}
        self._flushed_tokens = 0

    def add(self, document: Document) -> None:
        length = len(document.ids)
        if length == 0:
            self._empty_documents += 1
            return
        if length == 1:
            self._one_token_documents += 1
        self.documents += 1
        self.tokens += length

        self._digest.update(f"{length},{document.from_text};".encode())
        self._digest.update(document.ids.astype("<u4").data)

        name = np.frombuffer(document.name.encode(errors="backslashreplace"), np.uint8)
        self._name_bytes += len(name)
        self._buffers["tokens"].append(document.ids)
        self._buffers["document_ends"].append([self.tokens])
        self._buffers["from_text"].append([document.from_text])
        self._buffers["names"].append(name)
        self._buffers["name_ends"].append([self._name_bytes])
        if self.tokens - self._flushed_tokens >= BUFFERED_TOKENS:
            self._flush()

    def finish(self) -> dict[str, Any]:
        """Write what is left, and give the counts and a fingerprint that ignores the files' names."""
        self._flush()
        return {
            "tokens": self.tokens,
            "documents": self.documents,
            "empty_documents": self._empty_documents,
            "one_token_documents": self._one_token_documents,
            "fingerprint": self._digest.hexdigest()[:FINGERPRINT_DIGITS],
        }

    def _flush(self) -> None:
        for name, buffer in self._buffers.items():
            if self._flat is not None:
                values = np.concatenate(buffer) if buffer else np.empty(0)
                self._flat.extend(name, values, DTYPES[name])
            buffer.clear()
        self._flushed_tokens = self.tokens


@dataclass(frozen=True, eq=False)
class Corpus:
    """The documents that a `CorpusWriter` wrote, numbered from 0."""

    tokens: np.ndarray  # [tokens], all documents end to end
    document_ends: np.ndarray  # [documents], where each ends in `tokens`
    from_text: np.ndarray  # [documents], 1 for one that was tokenised and 0 for one that came as ids
    names: np.ndarray  # [bytes], all documents' names end to end, in UTF-8
    name_ends: np.ndarray  # [documents], where each ends in `names`

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> "Corpus":
        """The corpus among a flat folder's arrays."""
        return cls(
            tokens=arrays["tokens"],
            document_ends=arrays["document_ends"],
            from_text=arrays["from_text"],
            names=arrays["names"],
            name_ends=arrays["name_ends"],
        )

    def __len__(self) -> int:
        """The number of documents."""
        return len(self.document_ends)

    def check(self, vocabulary: int) -> None:
        """Raise ValueError if the arrays are damaged, or hold an id past the `vocabulary`."""
        lengths = self.lengths()
        if (lengths < 1).any() or lengths.sum() != len(self.tokens):
            raise ValueError("its documents do not add up to its tokens")
        if self.tokens.max(initial=0) >= vocabulary:
            raise ValueError("it holds a token that its tokenizer lacks")

    def lengths(self) -> np.ndarray:
        """How many tokens each document has, [documents]."""
        return np.diff(self.document_ends, prepend=0)

    def ids(self, document: int) -> np.ndarray:
        """The ids of the document with this number, [tokens]."""
        return self.tokens[_span(self.document_ends, document)]

    def name(self, document: int) -> str:
        """The file, and for a row its line, that the document with this number came from."""
        encoded = self.names[_span(self.name_ends, document)]
        return encoded.tobytes().decode(errors="replace")

    def locate(self, offset: int) -> tuple[int, int]:
        """The document that an index into `tokens` falls in, and its position there."""
        document = int(np.searchsorted(self.document_ends, offset, side="right"))
        position = offset - _span(self.document_ends, document).start
        return document, position


def _span(ends: np.ndarray, index: int) -> slice:
    """Where one of several things lies, when they are laid end to end and `ends` says where each ends."""
    start = 0 if index == 0 else int(ends[index - 1])
    return slice(start, int(ends[index]))
