"""fieldrun's store.json, read and written as plain data.

The file ranks the successors of each key. It has no counts, no corpus and no tokenizer:

    {"uni": [9, 4], "quad": {"1,2,3": [7]}, "tri": {}, "bi": {}, "closed_ids": [5], "skel": {"2:5/O": [8]}}

An n-gram's key is its ids. A skeleton's key is its length and then its ids, with an O for each open-class token.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from maslov.core.atomic_files import check_replaceable, new_file
from maslov.core.errors import InputError
from maslov.core.input_files import MOST_CHARACTERS
from maslov.core.json_files import read_object, typed
from maslov.text.tokenizer import MOST_ROWS

NGRAM_SECTIONS = ("quad", "tri", "bi")
SKELETON_SECTION = "skel"

# fieldrun's usual settings for its induction rule. They are the only ones that maslov's rule agrees with.
INDUCTION_SETTINGS = {"min_induction_match": 3, "min_induction_accept": 2}

TokenId = Annotated[int, msgspec.Meta(ge=0, lt=MOST_ROWS)]
SuccessorLists = dict[str, list[TokenId]]  # each key's successors, the most frequent first


class FieldrunStore(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The contents of a store.json. All but `uni` may be absent or null."""

    min_induction_match: int | None = None
    min_induction_accept: int | None = None
    uni: list[TokenId]  # the most frequent tokens
    closed_ids: list[TokenId] | None = None
    quad: SuccessorLists | None = None
    tri: SuccessorLists | None = None
    bi: SuccessorLists | None = None
    skel: SuccessorLists | None = None


def read_fieldrun_store(path: Path) -> FieldrunStore:
    """Read a store.json, or the store inside a bundle's manifest."""
    document: Any = read_object(path, MOST_CHARACTERS)
    if document.get("format") == "fieldrun-bundle":
        document = document.get("store")
    if not isinstance(document, dict) or not document.get("uni"):
        raise InputError(f"{path} is not a store: it has no \"uni\"; give a store's folder or fieldrun's store.json")

    store = typed(document, FieldrunStore, path)
    for setting, usual in INDUCTION_SETTINGS.items():
        value = getattr(store, setting)
        if value not in (None, usual):
            raise InputError(f"{path} has {setting} {value!r:.20}, which is not supported; use {usual}")
    return store


def write_fieldrun_store(
    path: Path, uni: list[int], closed_ids: list[int], sections: Mapping[str, Iterable[SuccessorLists]]
) -> None:
    """Write a store.json.

    Each of the large sections, such as "quad", comes in pieces. A piece is written before the next is asked for,
    because a whole table would take many times its size as Python objects.
    """
    check_replaceable(path, "fieldrun store", lambda: _is_fieldrun_store(path))
    head = FieldrunStore(
        min_induction_match=INDUCTION_SETTINGS["min_induction_match"],
        min_induction_accept=INDUCTION_SETTINGS["min_induction_accept"],
        uni=uni,
        closed_ids=closed_ids or None,
    )
    with new_file(path) as stream:
        unclosed_head = json.dumps(msgspec.to_builtins(head)).removesuffix("}")
        stream.write(unclosed_head.encode())
        for name, pieces in sections.items():
            stream.write(f',\n"{name}":'.encode())
            _write_as_one_object(stream, pieces)
        stream.write(b"}\n")


def _is_fieldrun_store(path: Path) -> bool:
    document = read_object(path, MOST_CHARACTERS)
    return all(section in document for section in ("uni", *NGRAM_SECTIONS))


def _write_as_one_object(stream: IO[bytes], pieces: Iterable[SuccessorLists]) -> None:
    stream.write(b"{")
    for number, piece in enumerate(pieces):
        if number > 0:
            stream.write(b",")
        stream.write(msgspec.json.encode(piece)[1:-1])  # without its own braces
    stream.write(b"}")
