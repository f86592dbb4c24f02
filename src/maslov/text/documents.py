"""Documents as token ids.

The result is that of tokenising each text whole. But the library takes about a hundred bytes a character, and one
core a text. So a long text is cut into pieces, at places where a cut is seen to change no token, and the pieces are
tokenised in batches.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np

from maslov.core.errors import InputError
from maslov.text.files import Files, RawDocument, list_files, read_raw_documents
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
class Document:
    """One text file, one row, or one file of ids."""

    name: str  # the file, and for a row its line
    ids: np.ndarray  # [tokens], without special tokens
    from_text: bool  # ids from a file are used as they are, so they never get a BOS


@dataclass(frozen=True)
class _Piece:
    """A stretch of a document that is tokenised by itself. A document of ids has one piece, with no text."""

    document_number: int
    document: RawDocument
    text: str
    repeated_tokens: int  # leading tokens that the piece before it already gave


@dataclass(frozen=True)
class _Cut:
    position: int  # in characters
    overlap_tokens: int  # the tokens of the OVERLAP characters before it


def read_documents(
    tokenizer: Tokenizer, files: Files, field: str = "text", longest: int | None = None
) -> Iterator[Document]:
    """Every document in `files`, empty ones too. `field` names the text in files that have rows.

    A document of over `longest` tokens is cut off there, and nothing after it is read.
    """
    raw_documents = read_raw_documents(list_files(files), field)
    encoded = _encode_pieces(tokenizer, _all_pieces(tokenizer, raw_documents))
    for _, own_pieces in groupby(encoded, key=_document_number):
        parts = []
        length = 0
        for piece, ids in own_pieces:
            parts.append(ids.astype(np.int32))
            length += len(ids)
            raw = piece.document
            too_long = longest is not None and length > longest
            if too_long:
                break
        yield Document(name=raw.name, ids=np.concatenate(parts)[:longest], from_text=isinstance(raw.content, str))
        if too_long:
            return


def first_tokens(tokenizer: Tokenizer, files: Files, field: str, tokens: int | None) -> Iterator[Document]:
    """The documents in `files`, up to `tokens` tokens in all. With None, all of them."""
    documents = read_documents(tokenizer, files, field, longest=tokens)
    if tokens is None:
        yield from documents
        return
    tokens_left = tokens
    for document in documents:
        yield replace(document, ids=document.ids[:tokens_left])
        tokens_left -= len(document.ids)
        if tokens_left <= 0:
            return


def _document_number(encoded: tuple[_Piece, np.ndarray]) -> int:
    piece, _ = encoded
    return piece.document_number


def _all_pieces(tokenizer: Tokenizer, documents: Iterable[RawDocument]) -> Iterator[_Piece]:
    for number, document in enumerate(documents):
        yield from _cut_into_pieces(tokenizer, number, document)


def _cut_into_pieces(tokenizer: Tokenizer, number: int, document: RawDocument) -> Iterator[_Piece]:
    text = document.content if isinstance(document.content, str) else ""
    start = 0
    repeated_tokens = 0
    search_from = PIECE
    while search_from < len(text) - OVERLAP:
        cut = _find_safe_cut(tokenizer, text, search_from)
        if cut is not None:
            yield _Piece(number, document, text=text[start : cut.position], repeated_tokens=repeated_tokens)
            start = cut.position - OVERLAP
            repeated_tokens = cut.overlap_tokens
            search_from = cut.position + PIECE
        elif search_from - start > LONGEST_UNCUT:
            raise InputError(f"{document.name} runs for {LONGEST_UNCUT:,} characters without a break; split it")
        else:
            search_from += PIECE
    yield _Piece(number, document, text=text[start:], repeated_tokens=repeated_tokens)


def _find_safe_cut(tokenizer: Tokenizer, text: str, start: int) -> _Cut | None:
    """A place soon after `start` where the text that follows does not change the tokens before it."""
    likely_cuts = LIKELY_CUT.finditer(text, start, start + PIECE)
    for match in islice(likely_cuts, CUTS_TRIED):
        position = match.start()
        ids_before = tokenizer.encode(text[position - OVERLAP : position])
        ids_across = tokenizer.encode(text[position - OVERLAP : position + OVERLAP])
        if ids_across[: len(ids_before)] == ids_before:
            return _Cut(position, overlap_tokens=len(ids_before))
    return None


def _encode_pieces(tokenizer: Tokenizer, pieces: Iterable[_Piece]) -> Iterator[tuple[_Piece, np.ndarray]]:
    """Each piece with its ids, [tokens], which are checked against the vocabulary."""
    for batch in _batches(pieces):
        # A model without a tokenizer can still read ids, so its engine is not touched unless there is text.
        texts = [piece.text for piece in batch if piece.text]
        encodings = tokenizer.engine.encode_batch_fast(texts, add_special_tokens=False) if texts else []
        unused_encodings = iter(encodings)
        for piece in batch:
            ids: list[object] | np.ndarray
            if isinstance(piece.document.content, list):
                ids = piece.document.content
            elif piece.text:
                ids = np.array(next(unused_encodings).ids[piece.repeated_tokens :], np.int64)
            else:
                ids = np.empty(0, np.int64)
            yield piece, tokenizer.checked(ids, piece.document.name)


def _batches(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    batch = []
    size = 0
    for piece in pieces:
        batch.append(piece)
        length = len(piece.text) if piece.text else len(piece.document.content)
        size += PIECE_OVERHEAD + length
        if size >= BATCH:
            yield batch
            batch = []
            size = 0
    yield batch
