"""A model's vocabulary: text to ids, and ids to labels that are always visible."""

import codecs
import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from maslov.core.errors import InputError, first_line
from maslov.core.flat_folder import TOKENIZER
from maslov.core.input_files import read_text

MOST_ROWS = (1 << 21) - 2  # a store packs three ids, and two markers, into 63 bits


def _byte_of_character() -> dict[str, int]:
    """Byte-level vocabularies spell visible bytes as themselves, and the rest from U+0100 on."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = sorted(set(range(256)) - set(visible))
    return {chr(byte): byte for byte in visible} | {chr(256 + i): byte for i, byte in enumerate(hidden)}


BYTE_OF_CHARACTER = _byte_of_character()
BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


class Tokenizer:
    """`rows` counts the model's embedding rows, which may be more than the tokens.

    `definition` is the text of a tokenizer.json; without one, only ids can be used.
    `settings` holds the chat template and the special tokens' texts. `parsed` saves parsing the definition again.
    """

    def __init__(
        self, definition: str | None, rows: int, settings: dict[str, Any] | None = None, parsed: Any = None
    ) -> None:
        if not 1 < rows <= MOST_ROWS:
            raise InputError(f"a vocabulary of {rows:,} is not supported; the limit is {MOST_ROWS:,}")
        self.definition, self.rows, self.settings = definition, rows, settings or {}
        self._parsed = parsed
        self._labels: dict[int, str] = {}

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the definition into `folder`, and return what `restore` needs beside it."""
        if self.definition is not None:
            (folder / TOKENIZER).write_text(self.definition, encoding="utf-8")
        return {
            "rows": self.rows,
            "fingerprint": self.fingerprint,
            "defined": self.definition is not None,
            "settings": self.settings,
        }

    @classmethod
    def restore(cls, folder: Path, saved: dict[str, Any]) -> "Tokenizer":
        definition = read_text(folder / TOKENIZER) if saved["defined"] else None
        return cls(definition, saved["rows"], dict(saved["settings"]))

    @cached_property
    def engine(self) -> Any:
        """The `tokenizers.Tokenizer`."""
        if self.definition is None:
            raise InputError(
                "there is no tokenizer.json to read text with; give ids, or add one with transformers' "
                "save_pretrained, which also converts a tokenizer.model"
            )
        try:
            engine = self._parsed or tokenizers.Tokenizer.from_str(self.definition)
        except Exception as error:  # the library raises nothing narrower
            raise InputError(f"tokenizer.json is damaged ({first_line(error)}); fetch it again") from error
        engine.no_truncation()
        engine.no_padding()
        engine.encode_special_tokens = "split_special_tokens" in self.settings
        return engine

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two tokenizers when each id means the same token, however the file was saved."""
        if self.definition is None:
            return f"ids-{self.rows}"
        vocabulary = self.engine.get_vocab()
        pieces = sorted(vocabulary)
        digest = hashlib.sha256("\0".join(pieces).encode())
        digest.update(np.array([vocabulary[piece] for piece in pieces], "<u4").data)
        return digest.hexdigest()[:16]

    @cached_property
    def bos(self) -> tuple[int, ...]:
        """The special tokens that the tokenizer puts before any text: a BOS, or nothing."""
        if self.definition is None:
            return ()
        encoding = self.engine.encode("a")
        added = [*encoding.special_tokens_mask, 0].index(0)
        return tuple(encoding.ids[:added])

    def encode(self, text: str, special_tokens: bool = False) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError("the text is not valid Unicode; give it as UTF-8") from error
        return self.engine.encode(text, add_special_tokens=special_tokens).ids

    def encode_as_typed(self, text: str) -> list[int]:
        """`text` as a continuation: without the space that some tokenizers put before a whole text."""
        plain = self.encode(text)
        if b"".join(map(self.spelling, plain)) == text.encode():
            return plain
        anchor, joined = self.encode("\n"), self.encode("\n" + text)
        return joined[len(anchor) :] if joined[: len(anchor)] == anchor else plain

    def checked(self, ids: Sequence[Any] | np.ndarray, origin: object) -> np.ndarray:
        """`ids` as an array, once each is known to have an embedding row."""
        if not isinstance(ids, np.ndarray) or ids.dtype.kind not in "iu" or ids.ndim != 1:
            for value in ids:
                if isinstance(value, bool) or not isinstance(value, int | np.integer):
                    raise InputError(f"{origin} holds {value!r:.40}; token ids must be whole numbers")
        array = np.asarray(ids)
        if (outside := (array < 0) | (array >= self.rows)).any():
            bad = array[outside.argmax()]
            raise InputError(f"token id {bad} in {origin} is out of range; use ids from 0 to {self.rows - 1}")
        return array.astype(np.int64, copy=False)

    def spelling(self, token_id: int) -> bytes:
        """A token's bytes, which may be part of a character."""
        piece = None if self.definition is None else self.engine.id_to_token(token_id)
        if piece is None:
            return f"<id {token_id}>".encode()
        if token_id in self._added:
            return piece.encode()
        if self._byte_level:
            return b"".join(bytes([BYTE_OF_CHARACTER[c]]) if c in BYTE_OF_CHARACTER else c.encode() for c in piece)
        if byte := BYTE_TOKEN.fullmatch(piece):
            return bytes.fromhex(byte[1])
        return piece.replace("\u2581", " ").encode()

    def label(self, token_id: int) -> str:
        """A token's text. Bytes that are only part of a character read as \\xf0."""
        if token_id not in self._labels:
            self._labels[token_id] = self.spelling(token_id).decode(errors="backslashreplace")
        return self._labels[token_id]

    def texts(self, ids: Iterable[int]) -> list[str]:
        """Each token's share of the whole text. A split character goes to its last token."""
        decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        texts = [decoder.decode(self.spelling(int(token_id))) for token_id in ids]
        if texts:
            texts[-1] += decoder.decode(b"", final=True)
        return texts

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self.texts(ids))

    @cached_property
    def _added(self) -> set[int]:
        return set(self.engine.get_added_tokens_decoder())

    @cached_property
    def _byte_level(self) -> bool:
        parts = (self.engine.decoder, self.engine.pre_tokenizer)
        return any(part is not None and b'"ByteLevel"' in part.__getstate__() for part in parts)
