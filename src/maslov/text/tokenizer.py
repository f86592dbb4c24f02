"""A model's vocabulary: text to ids, and ids to labels that are always visible."""

import codecs
import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tokenizers

from maslov.core.errors import InputError, first_line
from maslov.core.flat_folder import TOKENIZER
from maslov.core.input_files import read_text
from maslov.core.json_files import typed
from maslov.text.spelling import byte_level_spelling, sentencepiece_spelling

MOST_ROWS = (1 << 21) - 2  # a store packs three ids, and two markers, into 63 bits
FINGERPRINT_DIGITS = 16
# The setting that lists tokens which no file of the vocabulary holds, and which only a class's default or a name of
# the model's own brought in. The fingerprint leaves them out, so that a store fits with them or without.
IMPLIED_TOKENS = "implied_tokens"


class TokenizerHeader(msgspec.Struct):
    """What a manifest says of the tokenizer that is saved beside it."""

    rows: int
    fingerprint: str
    defined: bool  # whether there is a tokenizer.json
    settings: dict[str, Any]


class Tokenizer:
    """Turns text into a model's token ids, and ids back into text.

    Get one as `model.tokenizer`, or from `maslov.load_tokenizer`.

    Args:
        definition: The text of a tokenizer.json. Without one, only ids can be used.
        rows: How many rows the model's embedding has. There may be more rows than tokens.
        settings: The chat template and the special tokens' texts, under their names in tokenizer_config.json.
        parsed: The `tokenizers.Tokenizer` of `definition`, if it is at hand, which saves parsing it again.

    Attributes:
        definition: As given.
        rows: As given. Every id is below it.
        settings: As given, or empty.

    Example:
        >>> tokenizer = maslov.load_tokenizer("gpt2")
        >>> tokenizer.texts(tokenizer.encode("The cat sat"))
        ['The', ' cat', ' sat']
    """

    def __init__(
        self, definition: str | None, rows: int, settings: dict[str, Any] | None = None, parsed: Any = None
    ) -> None:
        if not 1 < rows <= MOST_ROWS:
            raise InputError(f"a vocabulary of {rows:,} is not supported; the limit is {MOST_ROWS:,}")
        self.definition = definition
        self.rows = rows
        self.settings = settings or {}
        self._parsed = parsed
        self._labels: dict[int, str] = {}

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the definition, if there is one, into a folder as tokenizer.json.

        Args:
            folder: A folder that exists.

        Returns:
            The rest of what `restore` needs, as plain JSON values for the caller to keep.

        Example:
            >>> saved = tokenizer.save(Path("."))
        """
        if self.definition is not None:
            (folder / TOKENIZER).write_text(self.definition, encoding="utf-8")
        header = TokenizerHeader(
            rows=self.rows,
            fingerprint=self.fingerprint,
            defined=self.definition is not None,
            settings=self.settings,
        )
        return msgspec.structs.asdict(header)

    @classmethod
    def restore(cls, folder: Path, saved: dict[str, Any]) -> "Tokenizer":
        """Read a tokenizer that `save` wrote.

        Args:
            folder: The folder that `save` was given.
            saved: What `save` returned.

        Returns:
            A tokenizer that gives the same ids as the saved one.

        Example:
            >>> same = maslov.Tokenizer.restore(Path("."), tokenizer.save(Path(".")))
        """
        header = typed(saved, TokenizerHeader, folder)
        definition = read_text(folder / TOKENIZER) if header.defined else None
        return cls(definition, header.rows, header.settings)

    @cached_property
    def engine(self) -> Any:
        """The `tokenizers.Tokenizer` that does the work. It is parsed when it is first needed."""
        if self.definition is None:
            raise InputError(
                "there is no tokenizer.json to read text with; give ids, or add one with transformers' "
                "save_pretrained, which also converts a tokenizer.model"
            )
        engine = self._parsed
        if engine is None:
            engine = _parse_definition(self.definition)
        engine.no_truncation()
        engine.no_padding()
        engine.encode_special_tokens = "split_special_tokens" in self.settings
        return engine

    @cached_property
    def fingerprint(self) -> str:
        """A short digest. Two tokenizers share it when each id means the same token, however they were saved."""
        if self.definition is None:
            return f"ids-{self.rows}"
        vocabulary = self.engine.get_vocab()
        pieces = sorted(vocabulary.keys() - self.settings.get(IMPLIED_TOKENS, ()))
        ids = np.array([vocabulary[piece] for piece in pieces], "<u4")  # [pieces]
        digest = hashlib.sha256("\0".join(pieces).encode())
        digest.update(ids.data)
        return digest.hexdigest()[:FINGERPRINT_DIGITS]

    @cached_property
    def bos(self) -> tuple[int, ...]:
        """The ids of the special tokens that the tokenizer puts before any text: a BOS, or nothing."""
        if self.definition is None:
            return ()
        encoding = self.engine.encode("a")
        leading_specials = list(takewhile(bool, encoding.special_tokens_mask))
        return tuple(self.checked(encoding.ids[: len(leading_specials)], "the start of every text").tolist())

    @cached_property
    def eos(self) -> tuple[int, ...]:
        """The ids of the special tokens that the tokenizer puts after any text: most often nothing."""
        if self.definition is None:
            return ()
        encoding = self.engine.encode("a")
        trailing_specials = list(takewhile(bool, reversed(encoding.special_tokens_mask)))
        return tuple(encoding.ids[len(encoding.ids) - len(trailing_specials) :])

    def encode(self, text: str, special_tokens: bool = False) -> list[int]:
        """Tokenise a whole text.

        Args:
            text: The text.
            special_tokens: Whether to add the tokens that the model expects around a text, such as a BOS.

        Returns:
            The token ids.

        Example:
            >>> ids = tokenizer.encode("The cat sat", special_tokens=True)
        """
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError("the text is not valid Unicode; give it as UTF-8") from error
        return self.engine.encode(text, add_special_tokens=special_tokens).ids

    def encode_as_typed(self, text: str) -> list[int]:
        """Tokenise text that continues another, without the space that some tokenizers put before a whole text.

        Args:
            text: The continuation, with its own leading space if it has one.

        Returns:
            The token ids, so that "cat" and " cat" differ.

        Example:
            >>> ids = tokenizer.encode_as_typed(" Paris")
        """
        ids = self.encode(text)
        spelled = b"".join(self.spelling(token_id) for token_id in ids)
        if spelled == text.encode():
            return ids

        # Put a line end in front, to take the added space, and then drop its tokens.
        line_end_ids = self.encode("\n")
        joined_ids = self.encode("\n" + text)
        if joined_ids[: len(line_end_ids)] == line_end_ids:
            return joined_ids[len(line_end_ids) :]
        return ids

    def checked(self, ids: Sequence[Any] | np.ndarray, origin: object) -> np.ndarray:
        """Check that every id is a whole number that has an embedding row, or raise InputError.

        Args:
            ids: What should be token ids.
            origin: Where they came from, for the error to name.

        Returns:
            The ids as an int64 array, [tokens].

        Example:
            >>> tokenizer.checked([464, 3797], "the prompt")
            array([ 464, 3797])
        """
        is_integer_vector = isinstance(ids, np.ndarray) and ids.dtype.kind in "iu" and ids.ndim == 1
        if not is_integer_vector:
            for value in ids:
                if isinstance(value, bool) or not isinstance(value, int | np.integer):
                    raise InputError(f"{origin} holds {value!r:.40}; token ids must be whole numbers")
        array = np.asarray(ids)
        out_of_range = (array < 0) | (array >= self.rows)
        if out_of_range.any():
            raise self._out_of_range(int(array[out_of_range.argmax()]), origin)
        return array.astype(np.int64, copy=False)

    def spelling(self, token_id: int) -> bytes:
        """Give the bytes that a token stands for.

        Args:
            token_id: The token.

        Returns:
            Its UTF-8 bytes, which may be only part of a character. An id that has no token is spelled `<id 7>`.

        Example:
            >>> maslov.load_tokenizer("gpt2").spelling(3797)
            b' cat'
        """
        piece = None if self.definition is None else self.engine.id_to_token(token_id)
        if piece is None:
            return f"<id {token_id}>".encode()
        if token_id in self._added_ids:  # an added token is kept as its plain text
            return piece.encode()
        if self._is_byte_level:
            return byte_level_spelling(piece)
        return sentencepiece_spelling(piece)

    def label(self, token_id: int) -> str:
        r"""Give the text of one token by itself.

        Args:
            token_id: The token.

        Returns:
            Its text. A byte that is only part of a character is written out, as in \xf0.

        Example:
            >>> maslov.load_tokenizer("gpt2").label(3797)
            ' cat'
        """
        if token_id not in self._labels:
            self._labels[token_id] = self.spelling(token_id).decode(errors="backslashreplace")
        return self._labels[token_id]

    def texts(self, ids: Iterable[int]) -> list[str]:
        """Give each token's share of the text that the tokens make together.

        Args:
            ids: The tokens, in order.

        Returns:
            One string a token. A character that is split over several tokens goes to the last of them.

        Example:
            >>> maslov.load_tokenizer("gpt2").texts([464, 3797])
            ['The', ' cat']
        """
        decoder = codecs.getincrementaldecoder("utf-8")(errors="backslashreplace")
        texts = [decoder.decode(self.spelling(int(token_id))) for token_id in ids]
        if texts:
            texts[-1] += decoder.decode(b"", final=True)  # the bytes of a character that was never finished
        return texts

    def decode(self, ids: Iterable[int]) -> str:
        """Turn token ids back into text.

        Args:
            ids: The tokens, in order.

        Returns:
            Their text, special tokens included.

        Example:
            >>> maslov.load_tokenizer("gpt2").decode([464, 3797])
            'The cat'
        """
        return "".join(self.texts(ids))

    def _out_of_range(self, token_id: int, origin: object) -> InputError:
        fault = f"token id {token_id} in {origin} is out of range"
        if self.definition is not None and 0 <= token_id < self.engine.get_vocab_size():
            return InputError(
                f"{fault}: the tokenizer has {self.label(token_id)!r:.40}, but the model has only {self.rows:,} rows; "
                "use the model's own tokenizer, or resize its embedding"
            )
        return InputError(f"{fault}; use ids from 0 to {self.rows - 1}")

    @cached_property
    def _added_ids(self) -> set[int]:
        return set(self.engine.get_added_tokens_decoder())

    @cached_property
    def _is_byte_level(self) -> bool:
        return is_byte_level(self.engine)


def is_byte_level(engine: Any) -> bool:
    """Whether a `tokenizers.Tokenizer` has a byte-level vocabulary."""
    for stage in (engine.decoder, engine.pre_tokenizer):
        # A stage's state is its JSON, which also shows the stages inside a sequence.
        if stage is not None and b'"ByteLevel"' in stage.__getstate__():
            return True
    return False


def _parse_definition(definition: str) -> Any:
    try:
        return tokenizers.Tokenizer.from_str(definition)
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"tokenizer.json is damaged ({first_line(error)}); fetch it again") from error
