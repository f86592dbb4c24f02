"""Turns what the user typed into what the Python functions take: a prompt, token ids, names, and name=value pairs."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from maslov.cli.options import CAPS_EXAMPLE
from maslov.cli.output import tell
from maslov.core.errors import InputError
from maslov.core.input_files import decode_utf8, read_text, within_limit

if TYPE_CHECKING:
    from maslov.retrieval.routes import Caps

LONGEST_PROMPT = 1 << 25  # characters

Number = TypeVar("Number", int, float)


def has_prompt(text: str | None, file: str | None, ids: str | None) -> bool:
    """Whether a prompt was given in any of the three ways."""
    return text is not None or file is not None or ids is not None


def prompt_from(text: str | None, file: str | None, ids: str | None) -> str | list[int]:
    """The prompt, which must have been given in exactly one of the three ways."""
    ways = [way for way in (text, file, ids) if way is not None]
    if len(ways) != 1:
        raise InputError("give one prompt: as text, with --file, or with --ids")
    if ids is not None:
        return ids_from(ids)
    if file is not None:
        return _prompt_in_file(file)

    prompt = ways[0]
    if os.path.isfile(prompt):  # noqa: PTH113, since Path raises on a long prompt
        tell("The prompt is the name of a file, and is read as text. To read the file, give --file.")
    return prompt


def optional_prompt_from(text: str | None, file: str | None, ids: str | None) -> str | list[int] | None:
    if not has_prompt(text, file, ids):
        return None
    return prompt_from(text, file, ids)


def _prompt_in_file(file: str) -> str:
    if file == "-":
        with decode_utf8(sys.stdin.buffer, "stdin") as stream:
            text = within_limit(stream.read(LONGEST_PROMPT + 1), "stdin", LONGEST_PROMPT)
    else:
        text = read_text(Path(file), LONGEST_PROMPT)

    # Editors and `echo` end a line with a break, which the user may not mean as part of the prompt.
    is_one_line = text.endswith("\n") and text.count("\n") == 1
    if is_one_line and text.strip():
        tell("The prompt ends with a line break, so the last decision is the one after it.")
    return text


def items_from(text: str) -> list[str]:
    """The items of a list that is written with commas or spaces between them."""
    return text.replace(",", " ").split()


def ids_from(text: str) -> list[int]:
    """From "464,3139,286", or from a list as Python prints it."""
    try:
        return [int(item) for item in items_from(text.strip("[] "))]
    except ValueError as error:
        raise InputError(f"--ids {text!r:.60} is not a list of ids; write it as 464,3139,286") from error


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
