"""fieldrun's store.json: ranked successors, with no counts, corpus or tokenizer."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.atomic_files import check_replaceable, new_file
from maslov.core.backend import row_slices
from maslov.core.errors import InputError
from maslov.core.input_files import MOST_CHARACTERS
from maslov.core.json_files import read_object, reading_fields
from maslov.retrieval.keys import ABSENT, BITS, OPEN, TABLES
from maslov.retrieval.store_writer import STORE
from maslov.retrieval.table import COLUMNS, Table
from maslov.text.corpus import CorpusWriter
from maslov.text.tokenizer import MOST_ROWS, Tokenizer

KIND = "fieldrun"
INDUCTION = {"min_induction_match": 3, "min_induction_accept": 2}
GRAMS = ("quad", "tri", "bi")


def _store_in(source: Path) -> dict[str, Any]:
    """A bundle's manifest may hold one."""
    saved: Any = read_object(source, MOST_CHARACTERS)
    saved = saved.get("store") if saved.get("format") == "fieldrun-bundle" else saved
    if not isinstance(saved, dict) or not saved.get("uni"):
        raise InputError(f"{source} is not a store: it has no \"uni\"; give a store's folder or fieldrun's store.json")
    return saved


def import_store(source: Path, path: Path) -> None:
    """Write it as a store's folder."""
    saved = _store_in(source)
    for setting, usual in INDUCTION.items():
        if saved.get(setting, usual) != usual:
            raise InputError(f"{source} has {setting} {saved[setting]!r:.20}, which is not supported; use {usual}")
    with reading_fields(source), STORE.write(path) as flat:
        closed = np.unique(_ids(saved.get("closed_ids") or []))
        lists = {name: saved.get(name) or {} for name in GRAMS} | {"uni": {"": saved["uni"]}}
        skeletons: dict[str, dict[str, Any]] = {"grammar3": {}, "grammar2": {}}
        for key, ranked in (saved.get("skel") or {}).items():
            span, _, tokens = key.partition(":")
            skeletons[f"grammar{span}"][tokens.replace("/", ",").replace("O", str(OPEN))] = ranked
        digest, largest = hashlib.sha256(closed.tobytes()), int(closed.max(initial=1))
        for name, successors in (lists | skeletons).items():
            table, tokens = _table(successors, TABLES[name].span)
            largest = max(largest, tokens, int(table.successors.max(initial=0)))
            for column, dtype in COLUMNS.items():
                flat.add(f"{name}.{column}", values := getattr(table, column).astype(dtype))
                digest.update(values.data)
        flat.add("closed", closed.astype("<u4"))
        flat.header.update(kind=KIND, model=None, seed=None, corpus=CorpusWriter(flat).finish())
        flat.header.update(
            fingerprint=digest.hexdigest()[:16], tokenizer=Tokenizer(None, largest + 1).save(flat.folder)
        )


def _ids(values: list[Any]) -> np.ndarray:
    if type(values) is not list or not all(type(value) is int and 0 <= value < MOST_ROWS for value in values):
        raise ValueError(f"token ids must be listed as whole numbers below {MOST_ROWS:,}")
    return np.array(values, np.int64)


def _table(lists: Mapping[str, list[int]], span: int) -> tuple[Table, int]:
    """The table, and the largest token in its keys."""
    if span and any(key.count(",") != span - 1 for key in lists):
        raise ValueError(f"a key does not have {span} ids")
    tokens = np.array(",".join(lists).split(",") if span and lists else [], np.int64).reshape(len(lists), span)
    if ((tokens < 0) | (tokens > OPEN)).any():
        raise ValueError("a key's id is out of range")
    keys = tokens @ (1 << BITS * np.arange(span)[::-1])
    order, rows = np.argsort(keys), list(lists.values())
    ranked = [rows[place] for place in order.tolist()]
    successors, ends = _ids(list(chain.from_iterable(ranked))), np.cumsum([len(row) for row in ranked], dtype=np.int64)
    unknown = np.zeros_like(successors)
    return Table(keys[order], ends, successors, unknown, unknown), int(tokens[tokens != OPEN].max(initial=0))


def export_tables(tables: Mapping[str, Table], closed: np.ndarray, path: Path) -> None:
    check_replaceable(path, "fieldrun store", lambda: {"uni", *GRAMS} <= read_object(path, MOST_CHARACTERS).keys())
    head = (
        INDUCTION
        | {"uni": tables["uni"].successors.tolist()}
        | ({"closed_ids": closed.tolist()} if len(closed) else {})
    )
    groups = {name: [name] for name in GRAMS} | ({"skel": ["grammar3", "grammar2"]} if len(closed) else {})
    with new_file(path) as stream:
        stream.write(json.dumps(head).removesuffix("}").encode())
        for group, names in groups.items():
            stream.write(f',\n"{group}":{{'.encode())
            for number, entries in enumerate(piece for name in names for piece in _entries(name, tables[name])):
                stream.write(("," * bool(number) + json.dumps(entries, separators=(",", ":"))[1:-1]).encode())
            stream.write(b"}")
        stream.write(b"}\n")


def _entries(name: str, table: Table) -> Iterator[dict[str, list[int]]]:
    kind = TABLES[name]
    opening, between = (f"{kind.span}:", "/") if kind.skeleton else ("", ",")
    for part in row_slices(len(table.keys), 1 << 16):
        tokens = (table.keys[part, None] >> BITS * np.arange(kind.span)[::-1] & ABSENT).tolist()
        starts, ends = table.entries(table.keys[part])
        successors = table.successors[starts[0] : ends[-1]].tolist()
        yield {
            opening + between.join("O" if token == OPEN else str(token) for token in key): successors[start:end]
            for key, start, end in zip(tokens, (starts - starts[0]).tolist(), (ends - starts[0]).tolist())
        }
