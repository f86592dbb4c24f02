"""Turning fieldrun's store.json into a store's tables, and back. `maslov.fieldrun.store` describes the file."""

import hashlib
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.json_files import reading_fields
from maslov.fieldrun.store import (
    NGRAM_SECTIONS,
    SKELETON_SECTION,
    FieldrunStore,
    SuccessorLists,
    read_fieldrun_store,
    write_fieldrun_store,
)
from maslov.retrieval.keys import OPEN, TABLES, TableKind, pack, unpack
from maslov.retrieval.manifest import FINGERPRINT_LENGTH, STORE, Origin, write_manifest
from maslov.retrieval.table import COLUMNS, Table, array_name
from maslov.text.corpus import CorpusWriter
from maslov.text.tokenizer import Tokenizer

OPEN_LETTER = "O"  # how a skeleton's key spells an open-class token
KEYS_AT_ONCE = 1 << 16


def import_store(source: Path, path: Path) -> None:
    """Write the store.json at `source` as a store's folder at `path`."""
    saved = read_fieldrun_store(source)
    closed = np.unique(np.array(saved.closed_ids or [], np.int64))
    digest = hashlib.sha256(closed.tobytes())
    largest_id = int(closed.max(initial=1))

    with reading_fields(source), STORE.write(path) as flat:
        for name, lists in _lists_by_table(saved).items():
            key_tokens = _parse_keys(lists, TABLES[name].span)
            table = _table(pack(key_tokens), list(lists.values()))
            for column, dtype in COLUMNS.items():
                values = getattr(table, column).astype(dtype)
                flat.add(array_name(name, column), values)
                digest.update(values.data)
            largest_in_keys = int(key_tokens[key_tokens != OPEN].max(initial=0))
            largest_id = max(largest_id, largest_in_keys, int(table.successors.max(initial=0)))
        flat.add("closed", closed.astype("<u4"))

        # The file has no text. So the corpus is empty, and the tokenizer knows only how many ids there must be.
        write_manifest(
            flat,
            origin=Origin(kind="fieldrun"),
            corpus=CorpusWriter(flat).finish(),
            fingerprint=digest.hexdigest()[:FINGERPRINT_LENGTH],
            tokenizer=Tokenizer(None, largest_id + 1),
        )


def _lists_by_table(saved: FieldrunStore) -> dict[str, SuccessorLists]:
    """Each table's lists, with every key spelled as ids between commas. The fingerprint depends on their order."""
    tables: dict[str, SuccessorLists] = {
        "quad": saved.quad or {},
        "tri": saved.tri or {},
        "bi": saved.bi or {},
        "uni": {"": saved.uni},
        "grammar3": {},
        "grammar2": {},
    }
    for key, successors in (saved.skel or {}).items():
        span, _, skeleton = key.partition(":")
        ids = skeleton.replace("/", ",").replace(OPEN_LETTER, str(OPEN))
        tables[f"grammar{span}"][ids] = successors
    return tables


def _parse_keys(lists: SuccessorLists, span: int) -> np.ndarray:
    """The ids in each key: [keys, span]."""
    if span == 0 or not lists:
        return np.zeros((len(lists), span), np.int64)
    if any(key.count(",") != span - 1 for key in lists):
        raise ValueError(f"a key does not have {span} ids")
    spelled_ids = ",".join(lists).split(",")  # of all the keys, so that NumPy parses them in one call
    tokens = np.array(spelled_ids, np.int64).reshape(len(lists), span)
    if ((tokens < 0) | (tokens > OPEN)).any():
        raise ValueError("a key's id is out of range")
    return tokens


def _table(keys: np.ndarray, lists: list[list[int]]) -> Table:
    """The table in which each of [keys] has its list of successors."""
    order = np.argsort(keys)
    sorted_lists = [lists[place] for place in order.tolist()]
    successors = np.array(list(chain.from_iterable(sorted_lists)), np.int64)
    ends = np.cumsum([len(ranked) for ranked in sorted_lists], dtype=np.int64)
    unknown = np.zeros_like(successors)
    return Table(keys=keys[order], ends=ends, successors=successors, counts=unknown, firsts=unknown)


def export_tables(tables: Mapping[str, Table], closed: np.ndarray, path: Path) -> None:
    """Write a store's tables and its closed class, [closed tokens], as a store.json."""
    sections = {name: _pieces(tables, name) for name in NGRAM_SECTIONS}
    if len(closed):
        sections[SKELETON_SECTION] = chain(_pieces(tables, "grammar3"), _pieces(tables, "grammar2"))
    write_fieldrun_store(path, uni=tables["uni"].successors.tolist(), closed_ids=closed.tolist(), sections=sections)


def _pieces(tables: Mapping[str, Table], name: str) -> Iterator[SuccessorLists]:
    """One table's lists, some keys at a time."""
    table = tables[name]
    kind = TABLES[name]
    for part in row_slices(len(table.keys), KEYS_AT_ONCE):
        keys = table.keys[part]
        starts, ends = table.entries(keys)
        offset = int(starts[0])
        successors = table.successors[offset : ends[-1]].tolist()  # once for the piece, which is faster than by key

        piece = {}
        for tokens, start, end in zip(unpack(keys, kind.span).tolist(), starts.tolist(), ends.tolist()):
            piece[_spell_key(tokens, kind)] = successors[start - offset : end - offset]
        yield piece


def _spell_key(tokens: list[int], kind: TableKind) -> str:
    ids = [OPEN_LETTER if token == OPEN else str(token) for token in tokens]
    if kind.skeleton:
        return f"{kind.span}:" + "/".join(ids)
    return ",".join(ids)
