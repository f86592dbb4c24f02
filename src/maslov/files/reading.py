"""Text and JSON from users' files, with every failure as an InputError."""

import gzip
import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from maslov.errors import InputError, first_line

PathLike = str | os.PathLike[str]

MOST_CHARACTERS = 1 << 28  # in one file that is read whole, or in one row
MOST_SETTINGS = 1 << 26  # characters in a config, a manifest, an index, a plan or a certificate


@contextmanager
def decoding(stream: IO[bytes] | gzip.GzipFile, name: object) -> Iterator[IO[str]]:
    """UTF-8 without its BOM, and with every kind of line end as a line feed."""
    try:
        yield io.TextIOWrapper(stream, encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text; save it again as UTF-8") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {first_line(error)}") from error


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    try:
        stream = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    with stream, decoding(stream, path) as text:
        yield text


def within_limit(text: str, name: object, most: int = MOST_CHARACTERS) -> str:
    if len(text) > most:
        raise _too_long(name, most)
    return text


def _too_long(name: object, most: int) -> InputError:
    return InputError(f"{name} is over the limit of {most:,} characters or bytes; split it, or check the path")


def read_text(path: Path, most: int = MOST_CHARACTERS) -> str:
    with open_text(path) as stream:
        if path.stat().st_size > most:
            raise _too_long(path, most)
        return within_limit(stream.read(most + 1), path, most)


def parse_json(text: str, name: object) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to read; flatten it") from error
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON ({first_line(error)}); mend or replace it") from error


def read_object(path: Path, most: int = MOST_SETTINGS) -> dict[str, Any]:
    value = parse_json(read_text(path, most), path)
    if not isinstance(value, dict):
        raise InputError(f"{path} does not hold a JSON object; mend or replace it")
    return value


@contextmanager
def reading_fields(path: Path) -> Iterator[None]:
    """Around code that takes apart a JSON file which maslov wrote."""
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{path} is damaged ({cause}); copy or make it again") from error


def require_types(fields: dict[str, Any], *kinds: tuple[Any, str]) -> None:
    """Each kind is a type, and the names that must have it. For use under `reading_fields`."""
    for kind, names in kinds:
        if wrong := [name for name in names.split() if not isinstance(fields[name], kind)]:
            raise TypeError(f"{wrong[0]} is {fields[wrong[0]]!r:.40}")


def check_format(header: dict[str, Any], kind: str, newest: int, path: Path) -> None:
    if header.get("format") != f"maslov-{kind}":
        raise InputError(f"{path} is not a maslov {kind}; check the path")
    version = header.get("format_version")
    if version not in range(1, newest + 1):
        raise InputError(f"{path} has format version {version!r}, and this maslov reads up to {newest}; upgrade it")
    with reading_fields(path):
        json.dumps(header, allow_nan=False)  # maslov writes no NaN, so one is damage
