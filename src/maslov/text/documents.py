"""Documents as token ids.

The result is that of tokenising each text whole. But the library takes about a hundred bytes a
character and one core a text, so long texts are cut, where a cut is seen to change no token.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np

from maslov.core.errors import InputError
from maslov.text.files import Files, RawDocument, list_files, read_raw_documents
from maslov.text.tokenizer import Tokenizer

PIECE = 1 << 15  # characters
BATCH = 1 << 19  # characters tokenised in one call
OVERLAP = 256  # characters before a cut that the next piece reads again, and then drops
LONGEST_UNCUT = 1 << 24
CUT = re.compile(r"(?<=\S)[ \n]|(?<=[\n,;\u3002])(?=\S)")


@dataclass(frozen=True)
class Document:
    name: str
    ids: np.ndarray  # [tokens], without special tokens
    from_text: bool  # ids from a file are used as they are, so they never get a BOS


@dataclass(frozen=True)
class _Piece:
    number: int  # of its document
    source: RawDocument
    text: str
    repeated: int = 0  # leading tokens that the piece before it already gave


def read_documents(
    tokenizer: Tokenizer, files: Files, field: str = "text", longest: int | None = None
) -> Iterator[Document]:
    """Every document, empty ones too. One of over `longest` tokens is cut there, and is the last."""
    sources = read_raw_documents(list_files(files), field)
    pieces = (piece for number, source in enumerate(sources) for piece in _pieces(tokenizer, number, source))
    for _, group in groupby(_encode(tokenizer, pieces), lambda encoded: encoded[0].number):
        parts, length = [], 0
        for piece, ids in group:
            source = piece.source
            parts.append(ids.astype(np.int32))
            length += len(ids)
            if longest is not None and length > longest:
                break
        yield Document(source.name, np.concatenate(parts)[:longest], isinstance(source.content, str))
        if longest is not None and length > longest:
            return


def first_tokens(tokenizer: Tokenizer, files: Files, field: str, tokens: int | None) -> Iterator[Document]:
    """The documents, up to `tokens` tokens in all."""
    for document in read_documents(tokenizer, files, field, tokens):
        yield replace(document, ids=document.ids[:tokens])
        if tokens is not None and (tokens := tokens - len(document.ids)) <= 0:
            return


def _pieces(tokenizer: Tokenizer, number: int, source: RawDocument) -> Iterator[_Piece]:
    text = source.content if isinstance(source.content, str) else ""
    start, repeated, target = 0, 0, PIECE
    while target < len(text) - OVERLAP:
        if found := _safe_cut(tokenizer, text, target):
            cut, overlap = found
            yield _Piece(number, source, text[start:cut], repeated)
            start, repeated, target = cut - OVERLAP, overlap, cut
        elif target - start > LONGEST_UNCUT:
            raise InputError(f"{source.name} runs for {LONGEST_UNCUT:,} characters without a break; split it")
        target += PIECE
    yield _Piece(number, source, text[start:], repeated)


def _safe_cut(tokenizer: Tokenizer, text: str, start: int) -> tuple[int, int] | None:
    """A place where what follows leaves the tokens before it alone, and how many tokens the overlap has."""
    for match in islice(CUT.finditer(text, start, start + PIECE), 8):
        cut = match.start()
        before = tokenizer.encode(text[cut - OVERLAP : cut])
        if tokenizer.encode(text[cut - OVERLAP : cut + OVERLAP])[: len(before)] == before:
            return cut, len(before)
    return None


def _encode(tokenizer: Tokenizer, pieces: Iterable[_Piece]) -> Iterator[tuple[_Piece, np.ndarray]]:
    for batch in _batches(pieces):
        texts = [piece.text for piece in batch if piece.text]
        encodings = iter(tokenizer.engine.encode_batch_fast(texts, add_special_tokens=False) if texts else [])
        for piece in batch:
            content = piece.source.content
            ids = np.array(next(encodings).ids[piece.repeated :] if piece.text else [], np.int64)
            yield piece, tokenizer.checked(content if isinstance(content, list) else ids, piece.source.name)


def _batches(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += 64 + len(piece.text or piece.source.content)
        if size >= BATCH:
            yield batch
            batch, size = [], 0
    yield batch
