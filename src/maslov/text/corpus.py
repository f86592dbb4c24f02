"""Documents' ids and names inside a flat folder, as stores and surveys keep them."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from maslov.core.flat_folder import FlatWriter
from maslov.text.documents import Document

ARRAYS = {"tokens": "<u4", "document_ends": "<i8", "from_text": "|u1", "names": "|u1", "name_ends": "<i8"}
BUFFERED_TOKENS = 1 << 18


class CorpusWriter:
    """Empty documents are counted but take no number, so a blank row changes no result."""

    def __init__(self, flat: FlatWriter | None) -> None:
        """Without `flat`, it only counts and fingerprints."""
        self._flat = flat
        self.tokens = self.documents = self.empty = self.one_token = 0
        self._name_bytes = self._flushed = 0
        self._digest = hashlib.sha256()
        self._buffers: dict[str, list[Any]] = {name: [] for name in ARRAYS}

    def add(self, document: Document) -> None:
        length = len(document.ids)
        if length == 0:
            self.empty += 1
            return
        name = np.frombuffer(document.name.encode(errors="backslashreplace"), np.uint8)
        self.tokens += length
        self.documents += 1
        self.one_token += length == 1
        self._name_bytes += len(name)
        self._digest.update(f"{length},{document.from_text};".encode())
        self._digest.update(document.ids.astype("<u4").data)
        parts = (document.ids, [self.tokens], [document.from_text], name, [self._name_bytes])
        for buffer, part in zip(self._buffers.values(), parts):
            buffer.append(part)
        if self.tokens - self._flushed >= BUFFERED_TOKENS:
            self._flush()

    def finish(self) -> dict[str, Any]:
        """The counts, and a fingerprint that ignores the files' names."""
        self._flush()
        return {
            "tokens": self.tokens,
            "documents": self.documents,
            "empty_documents": self.empty,
            "one_token_documents": self.one_token,
            "fingerprint": self._digest.hexdigest()[:16],
        }

    def _flush(self) -> None:
        for name, buffer in self._buffers.items():
            if self._flat:
                self._flat.extend(name, np.concatenate(buffer) if buffer else [], ARRAYS[name])
            buffer.clear()
        self._flushed = self.tokens


@dataclass(frozen=True, eq=False)
class Corpus:
    tokens: np.ndarray  # [tokens], all documents end to end
    document_ends: np.ndarray  # [documents]
    from_text: np.ndarray  # [documents]
    names: np.ndarray  # [bytes], UTF-8 end to end
    name_ends: np.ndarray  # [documents]

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> "Corpus":
        return cls(**{name: arrays[name] for name in ARRAYS})

    def __len__(self) -> int:
        return len(self.document_ends)

    def check(self, vocabulary: int) -> None:
        if (self.lengths() < 1).any() or self.lengths().sum() != len(self.tokens):
            raise ValueError("its documents do not add up to its tokens")
        if self.tokens.max(initial=0) >= vocabulary:
            raise ValueError("it holds a token that its tokenizer lacks")

    def lengths(self) -> np.ndarray:
        return np.diff(self.document_ends, prepend=0)

    def ids(self, document: int) -> np.ndarray:
        return self.tokens[_span(self.document_ends, document)]

    def name(self, document: int) -> str:
        return self.names[_span(self.name_ends, document)].tobytes().decode(errors="replace")

    def locate(self, offset: int) -> tuple[int, int]:
        """The document and position of an index into `tokens`."""
        document = int(np.searchsorted(self.document_ends, offset, "right"))
        return document, offset - _span(self.document_ends, document).start


def _span(ends: np.ndarray, index: int) -> slice:
    return slice(int(ends[index - 1]) if index else 0, int(ends[index]))
