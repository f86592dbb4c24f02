"""Tokenising texts of any length, with the result of tokenising each one whole.

The library takes about a hundred bytes a character, and one core a text. So a long text is cut into pieces, at places
where a cut is seen to change no token, and the pieces are tokenised in batches.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from maslov.core.errors import InputError
from maslov.text.tokenizer import Tokenizer

# These are counted in characters.
PIECE = 1 << 15  # about how long a piece is
BATCH = 1 << 19  # tokenised in one call
PIECE_OVERHEAD = 64  # what a piece adds to its batch besides its text, so that empty rows fill a batch too
OVERLAP = 256  # the text before a cut that the next piece reads again, and whose tokens it then drops
LONGEST_UNCUT = 1 << 24  # a text that runs longer without a safe cut is refused

# Where a cut is likely to be safe: at a space or line end after a word, or just after a line end or punctuation.
LIKELY_CUT = re.compile(r"(?<=\S)[ \n]|(?<=[\n,;\u3002])(?=\S)")
CUTS_TRIED = 8  # in one stretch of text, before the search moves on


@dataclass(frozen=True)
class Stretch:
    """Consecutive tokens of a document, of no particular length."""

    name: str  # the document's
    ids: np.ndarray  # [tokens], checked against the vocabulary
    is_last: bool  # of its document


@dataclass(frozen=True)
class _Piece:
    name: str
    text: str
    repeated_tokens: int  # leading tokens that the piece before it already gave
    is_last: bool


@dataclass(frozen=True)
class _Cut:
    position: int  # in characters
    overlap_tokens: int  # the tokens of the OVERLAP characters before it


def tokenise(tokenizer: Tokenizer, texts: Iterable[tuple[str, Iterable[str]]]) -> Iterator[Stretch]:
    """The tokens of each text in turn, without special ones. A text is its name and its blocks."""
    pieces = (piece for name, blocks in texts for piece in _cut_into_pieces(tokenizer, name, blocks))
    for batch in _batches(pieces):
        # A model without a tokenizer can still read empty rows, so its engine is not touched unless there is text.
        filled = [piece.text for piece in batch if piece.text]
        encodings = iter(tokenizer.engine.encode_batch_fast(filled, add_special_tokens=False) if filled else [])
        for piece in batch:
            ids = np.array(next(encodings).ids[piece.repeated_tokens :] if piece.text else [], np.int64)
            yield Stretch(piece.name, tokenizer.checked(ids, piece.name), piece.is_last)


def _cut_into_pieces(tokenizer: Tokenizer, name: str, blocks: Iterable[str]) -> Iterator[_Piece]:
    text = ""  # what has been read, from the start of the next piece
    repeated_tokens = 0
    search_from = PIECE
    for block in blocks:
        text += block
        start = 0
        while search_from < len(text) - OVERLAP:
            cut = _find_safe_cut(tokenizer, text, search_from)
            if cut is not None:
                yield _Piece(name, text[start : cut.position], repeated_tokens, is_last=False)
                start = cut.position - OVERLAP
                repeated_tokens = cut.overlap_tokens
                search_from = cut.position + PIECE
            elif search_from - start > LONGEST_UNCUT:
                raise InputError(f"{name} runs for {LONGEST_UNCUT:,} characters without a break; split it")
            else:
                search_from += PIECE
        text = text[start:]
        search_from -= start
    yield _Piece(name, text, repeated_tokens, is_last=True)


def _find_safe_cut(tokenizer: Tokenizer, text: str, start: int) -> _Cut | None:
    """A place soon after `start` where the text that follows does not change the tokens before it."""
    stop = min(start + PIECE, len(text) - OVERLAP)
    for match in islice(LIKELY_CUT.finditer(text, start, stop), CUTS_TRIED):
        position = match.start()
        ids_before = tokenizer.encode(text[position - OVERLAP : position])
        ids_across = tokenizer.encode(text[position - OVERLAP : position + OVERLAP])
        if ids_across[: len(ids_before)] == ids_before:
            return _Cut(position, overlap_tokens=len(ids_before))
    return None


def _batches(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    batch = []
    size = 0
    for piece in pieces:
        batch.append(piece)
        size += PIECE_OVERHEAD + len(piece.text)
        if size >= BATCH:
            yield batch
            batch = []
            size = 0
    yield batch
