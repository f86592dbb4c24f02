"""JSON from files, as plain values or as typed documents, with every failure as an InputError."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from maslov.core.errors import InputError, first_line
from maslov.core.input_files import read_text

Document = TypeVar("Document")
Count = Annotated[int, msgspec.Meta(ge=0)]  # for a field of a typed document

MOST_SETTINGS = 1 << 26  # characters in a config, a manifest, an index, a plan or a certificate
FILES_THAT_NAME_A_KIND = ("run.json", "audit.json", "manifest.json", "reproduction.json")


def parse_json(text: str, name: object) -> Any:
    """Parse JSON text. `name` is what an error calls it."""
    try:
        return json.loads(text)
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to read; flatten it") from error
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON ({first_line(error)}); mend or replace it") from error


def read_object(path: Path, most: int = MOST_SETTINGS) -> dict[str, Any]:
    """The JSON object that a file of at most `most` characters holds."""
    text = read_text(path, most)
    value = parse_json(text, path)
    if not isinstance(value, dict):
        raise InputError(f"{path} does not hold a JSON object; mend or replace it")
    return value


def plain_number(number: Any) -> Any:
    """One of NumPy's numbers as Python's own, since JSON cannot hold it."""
    return number.item() if isinstance(number, np.generic) else number


def typed(value: object, kind: type[Document], path: object) -> Document:
    """Parsed JSON as an instance of `kind`, a dataclass, Struct or TypedDict, with every field's type checked."""
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, RecursionError, UnicodeEncodeError) as error:  # the last, at a lone surrogate
        raise InputError(f"{path} is damaged ({first_line(error)}); copy or make it again") from error


@contextmanager
def reading_fields(path: Path) -> Iterator[None]:
    """Within this, an error that a wrong value could cause is reported as damage to the file at `path`."""
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{path} is damaged ({cause}); copy or make it again") from error


def check_format(header: dict[str, Any], kind: str, newest: int, path: Path) -> None:
    """Refuse the header of a file that is not of this `kind`, or whose version is past `newest`."""
    if header.get("format") != f"maslov-{kind}":
        raise _of_another_kind(path, kind, _kind_of(header))
    version = header.get("format_version")
    if version not in range(1, newest + 1):
        raise InputError(f"{path} has format version {version!r}, and this maslov reads up to {newest}; upgrade it")
    with reading_fields(path):
        json.dumps(header, allow_nan=False)  # maslov writes no NaN, so one is damage


def require_header(folder: Path, name: str, kind: str) -> None:
    """Refuse a folder that lacks the file `name`, which every one of this `kind` has. Say what it is instead."""
    if (folder / name).is_file():
        return
    for other_name in FILES_THAT_NAME_A_KIND:
        try:
            its_kind = _kind_of(read_object(folder / other_name))
        except InputError:  # it is absent, or another program's
            continue
        if its_kind is not None:
            raise _of_another_kind(folder, kind, its_kind)
    raise InputError(f"{folder} is not a maslov {kind}: it has no {name}; check the path")


def _kind_of(header: dict[str, Any]) -> str | None:
    named = re.fullmatch(r"maslov-([a-z]{1,20})", str(header.get("format")))
    return named[1] if named else None


def _of_another_kind(path: Path, kind: str, its_kind: str | None) -> InputError:
    if its_kind is None:
        return InputError(f"{path} is not a maslov {kind}; check the path")
    return InputError(f"{path} is not a maslov {kind}, but a maslov {its_kind}; give the path of the {kind}")
