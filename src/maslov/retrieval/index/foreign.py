"""Exchanging indexes with infini-gram: opening one that others made, and writing one for them."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from maslov.core.atomic_files import contents, is_vacant, new_folder, write_json
from maslov.core.backend import row_slices
from maslov.core.errors import InputError, argument
from maslov.core.json_files import read_object
from maslov.retrieval.index.shard import FILE_PATTERN, Shard
from maslov.retrieval.index.suffix_index import Index
from maslov.text.documents import PART, Document
from maslov.text.tokenizer import Tokenizer

NOTE = "maslov.json"  # beside an exported index; the layout itself does not say which tokenizer it is for
ROWS_SAMPLED = 1 << 10  # of each shard, to see that its table is sorted
SNIPPETS = 256  # that are decoded and tokenised again
SNIPPET_LENGTH = 32  # tokens
SNIPPET_EDGE = 4  # tokens at each end, which a cut may change
LEAST_SURVIVING = 0.7  # of the snippets; with the right tokenizer nearly all survive, and with another under half
MOST_GAIN_BACKWARDS = 0.05  # of the snippets; if more survive for being turned round, the index is reversed

# In any language, a few of many tokens are far commoner than the rest.
FEWEST_DISTINCT = 100
LEAST_TOP_SHARE = 0.015
LEAST_TOP_OVER_MEAN = 6


def open_foreign(folder: Path, tokenizer: Tokenizer, trust: bool) -> Index:
    """Open an index, and refuse it if it is seen to be unsorted or, unless it is trusted, for another tokenizer."""
    index = Index.open(folder, tokenizer.rows)
    if not all(_looks_sorted(shard) for shard in index.shards):
        raise InputError(f"the index {folder} is damaged (its table does not sort its tokens); make it again")
    sign = None if trust else _sign_of_another_tokenizer(folder, index, tokenizer)
    if sign is not None:
        raise InputError(
            f"the index {folder} seems to be made with another tokenizer: {sign}; "
            f"give the {argument('model')} that it was made for, or else {argument('trust_index', True)}"
        )
    return index


def _looks_sorted(shard: Shard) -> bool:
    places = shard.places(np.arange(0, len(shard), max(1, len(shard) // ROWS_SAMPLED)))
    words = shard.words(places[places <= shard.last_word_place])
    return len(np.unique(places)) == len(places) and bool((words[1:] >= words[:-1]).all())


def _sign_of_another_tokenizer(folder: Path, index: Index, tokenizer: Tokenizer) -> str | None:
    if (folder / NOTE).is_file():
        is_same = read_object(folder / NOTE).get("tokenizer_fingerprint") == tokenizer.fingerprint
        return None if is_same else f"its {NOTE} has another fingerprint"
    shard = index.shards[0]
    if tokenizer.rows > shard.separator + 1:
        return f"its tokens of {8 * shard.width} bits cannot hold {tokenizer.rows:,} ids"

    # Real text has the ids that its tokenizer would give it again. Made-up ids need not, so they tell nothing.
    starts = range(0, len(shard) - SNIPPET_LENGTH, max(SNIPPET_LENGTH, len(shard) // SNIPPETS))
    snippets = [shard.ids[start : start + SNIPPET_LENGTH] for start in starts]
    if tokenizer.definition is None or not snippets or not _looks_like_language(np.concatenate(snippets)):
        return None
    stretches = [ids for snippet in snippets for ids in _between_separators(snippet, shard.separator)]
    if any(ids.max() >= tokenizer.rows for ids in stretches):
        return "it holds ids that this one lacks"
    stretches = [ids for ids in stretches if len(ids) > 3 * SNIPPET_EDGE]
    forwards = sum(_survives_a_round_trip(ids.tolist(), tokenizer) for ids in stretches)
    backwards = sum(_survives_a_round_trip(ids[::-1].tolist(), tokenizer) for ids in stretches)
    if max(forwards, backwards) < LEAST_SURVIVING * len(stretches):
        return "this one would give its text other ids"
    if backwards - forwards > MOST_GAIN_BACKWARDS * len(stretches):
        raise InputError(f"the index {folder} seems to be reversed, as version 5 is; give one of version 4")
    return None


def _looks_like_language(ids: np.ndarray) -> bool:
    _, counts = np.unique(ids, return_counts=True)
    least_top = max(LEAST_TOP_SHARE * len(ids), LEAST_TOP_OVER_MEAN * counts.mean())
    return len(counts) >= FEWEST_DISTINCT and counts.max() >= least_top


def _between_separators(ids: np.ndarray, separator: int) -> list[np.ndarray]:
    pieces = [piece[piece != separator] for piece in np.split(ids, np.flatnonzero(ids == separator))]
    return [piece for piece in pieces if len(piece)]


def _survives_a_round_trip(ids: list[int], tokenizer: Tokenizer) -> bool:
    middle = ids[SNIPPET_EDGE:-SNIPPET_EDGE]
    again = tokenizer.encode(tokenizer.decode(ids))
    return any(again[start : start + len(middle)] == middle for start in range(len(again)))


def document_parts(index: Index, folder: Path) -> Iterator[Document]:
    """The index's documents in order, without their names. A long one comes in several parts."""
    for shard in index.shards:
        for document in range(shard.documents):
            ids = shard.ids[shard.document_places(document)]
            if not len(ids):
                yield Document("", np.zeros(0, np.int32), from_text=True)
            for part in row_slices(len(ids), PART):
                if ids[part.start : part.stop + 1].max() >= index.vocabulary:
                    raise InputError(
                        f"the index {folder} holds ids that this tokenizer lacks, so it was made with another "
                        f"tokenizer or is damaged; give the {argument('model')} that it was made for"
                    )
                next_id = int(ids[part.stop]) if part.stop < len(ids) else None
                yield Document("", ids[part].astype(np.int32), from_text=True, start=part.start, next_id=next_id)


def export_index(index: Index, tokenizer: Tokenizer, path: Path) -> None:
    """Copy the index to a folder, which replaces an older export."""
    if not is_vacant(path) and not _is_export(path):
        raise InputError(f"{path} holds something other than an exported index; choose a new or empty folder")
    with new_folder(path, replace=True) as draft:
        index.save(draft)
        write_json(draft / NOTE, {"tokenizer_fingerprint": tokenizer.fingerprint})


def _is_export(path: Path) -> bool:
    if not (path / NOTE).is_file():
        return False
    return all(file.name == NOTE or re.fullmatch(FILE_PATTERN, file.name) for file in contents(path))
