"""Documents' ids and names inside a flat folder, as stores and surveys keep them."""

import hashlib
import tempfile
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np

from maslov.core.flat_folder import FlatWriter
from maslov.text.documents import Document

# How each field of `Corpus` is stored.
DTYPES = {"tokens": "<u4", "document_ends": "<i8", "from_text": "|u1", "names": "|u1", "name_ends": "<i8"}
REPLY_DTYPES = {"reply_starts": "<i8", "reply_ends": "<i8"}  # only where replies were looked for
BUFFERED_TOKENS = 1 << 18  # held in memory between writes
FINGERPRINT_DIGITS = 16


class CorpusWriter:
    """Writes documents into a flat folder, one part at a time. Without a folder, it only counts and fingerprints them.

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
        self._earlier_parts: IO[bytes] | None = None  # of a long document, whose digest begins with its length

    def add(self, part: Document) -> None:
        if part.stop == 0:
            self._empty_documents += 1
            return
        self.tokens += len(part.ids)
        self._buffers["tokens"].append(part.ids)
        if part.is_last_part:
            self._digest_document(part)
            self._end_document(part)
        else:
            self._earlier_parts = self._earlier_parts or tempfile.TemporaryFile(prefix="maslov-")  # noqa: SIM115
            self._earlier_parts.write(part.ids.astype("<u4").data)
        if self.tokens - self._flushed_tokens >= BUFFERED_TOKENS:
            self._flush()

    def _digest_document(self, last_part: Document) -> None:
        self._digest.update(f"{last_part.stop},{last_part.from_text};".encode())
        if self._earlier_parts is not None:
            with self._earlier_parts as earlier:
                earlier.seek(0)
                for block in iter(partial(earlier.read, BUFFERED_TOKENS), b""):
                    self._digest.update(block)
            self._earlier_parts = None
        self._digest.update(last_part.ids.astype("<u4").data)
        if last_part.replies is not None:
            self._digest.update(last_part.replies.astype("<i8").tobytes())

    def _end_document(self, last_part: Document) -> None:
        self.documents += 1
        if last_part.stop == 1:
            self._one_token_documents += 1

        name = np.frombuffer(last_part.name.encode(errors="backslashreplace"), np.uint8)
        self._name_bytes += len(name)
        self._buffers["document_ends"].append([self.tokens])
        self._buffers["from_text"].append([last_part.from_text])
        self._buffers["names"].append(name)
        self._buffers["name_ends"].append([self._name_bytes])
        if last_part.replies is not None:
            replies = last_part.replies + (self.tokens - last_part.stop)  # as indices into all the tokens
            self._buffers.setdefault("reply_starts", []).append(replies[:, 0])
            self._buffers.setdefault("reply_ends", []).append(replies[:, 1])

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
                self._flat.extend(name, values, (DTYPES | REPLY_DTYPES)[name])
            buffer.clear()
        self._flushed_tokens = self.tokens


@dataclass(frozen=True, eq=False)
class Corpus:
    """The documents that a `CorpusWriter` wrote, numbered from 0."""

    tokens: np.ndarray  # [tokens], all documents end to end
    document_ends: np.ndarray  # [documents], where each ends in `tokens`
    from_text: np.ndarray  # [documents], 1 for one that was tokenised and 0 for ids or a conversation
    names: np.ndarray  # [bytes], all documents' names end to end, in UTF-8
    name_ends: np.ndarray  # [documents], where each ends in `names`
    reply_starts: np.ndarray | None = None  # [replies], where each starts in `tokens`, if they were looked for
    reply_ends: np.ndarray | None = None  # [replies]

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> "Corpus":
        """The corpus among a flat folder's arrays."""
        return cls(
            tokens=arrays["tokens"],
            document_ends=arrays["document_ends"],
            from_text=arrays["from_text"],
            names=arrays["names"],
            name_ends=arrays["name_ends"],
            reply_starts=arrays.get("reply_starts"),
            reply_ends=arrays.get("reply_ends"),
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
