"""Turns what the user typed into what the Python functions take: a corpus, a store, ids, names, a size or pairs."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from maslov.cli.options import CAPS_EXAMPLE
from maslov.core.errors import InputError

if TYPE_CHECKING:
    from maslov.retrieval.routes import Caps
    from maslov.retrieval.starter import StoreLike
    from maslov.text.files import TextFiles

Number = TypeVar("Number", int, float)

MILLIONS_OF_BYTES = {"k": 1e-3, "m": 1.0, "g": 1e3, "ki": 2**10 / 1e6, "mi": 2**20 / 1e6, "gi": 2**30 / 1e6}
SIZE = re.compile(r"(?P<number>.*?)(?:(?P<unit>[kmg]i?)b?)?", re.IGNORECASE | re.ASCII | re.DOTALL)


def corpus_from(
    paths: list[Path] | None, field: str | None, encoding: str | None, read_as: str | None
) -> "TextFiles | None":
    """The files of a corpus that a command may go without."""
    from maslov.text.files import TextFiles

    return TextFiles(paths, field=field, encoding=encoding, read_as=read_as) if paths else None


def store_from(text: str | None) -> "StoreLike":
    """A path is opened at once, so that a wrong one is refused before the slow loading of a model."""
    from maslov.retrieval.store import Store

    return text if text is None or text == "none" else Store.load(text)


def items_from(text: str) -> list[str]:
    """The items of a list that is written with commas or spaces between them."""
    return text.replace(",", " ").split()


def ids_from(text: str) -> list[int]:
    """From "464,3139,286", or from a list as Python prints it."""
    try:
        return [int(item) for item in items_from(text.strip("[] "))]
    except ValueError as error:
        raise InputError(f"--ids {text!r:.60} is not a list of ids; write it as 464,3139,286") from error


def size_from(text: str) -> float:
    """In millions of bytes, from "90", "90MB", "1.5G" or "2GiB"."""
    parts = SIZE.fullmatch(text)
    assert parts is not None  # the pattern matches any text
    unit = (parts["unit"] or "m").lower()
    try:
        return float(parts["number"]) * MILLIONS_OF_BYTES[unit]
    except ValueError as error:
        raise InputError(f"--size {text!r:.60} is not a size; write it as 90MB or 1.5GB") from error


def source_names_from(values: list[str] | None) -> list[str]:
    """Each of an option's values may itself list several names, with commas."""
    names = []
    for value in values or []:
        names += value.split(",")
    return names


def caps_from(text: str | None) -> "Caps":
    from maslov.retrieval.routes import Caps

    return Caps(**pairs_from(text, int, flag="--caps", example=CAPS_EXAMPLE))


def pairs_from(text: str | None, number: Callable[[str], Number], *, flag: str, example: str) -> dict[str, Number]:
    """From "name=value,name=value". The names must be among those of `example`."""
    refusal = f"cannot read {flag} {text!r:.60}; write it as {example}"
    try:
        pairs = _parse_pairs(text or "", number)
    except ValueError as error:
        raise InputError(refusal) from error
    known = _parse_pairs(example, number)
    if any(name not in known for name in pairs):
        raise InputError(refusal)
    return pairs


def _parse_pairs(text: str, number: Callable[[str], Number]) -> dict[str, Number]:
    pairs = {}
    for item in items_from(text):
        name, value = item.split("=")
        pairs[name] = number(value)
    return pairs
