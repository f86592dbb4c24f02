"""Configs, programs and other UTF-8 files, with every failure as an InputError. A corpus is read in `text/files`."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from maslov.core.errors import InputError, first_line

PathLike = str | os.PathLike[str]

MOST_CHARACTERS = 1 << 28  # in one file that is read whole, or in one row


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open a UTF-8 file, which may be gzipped, without its BOM, and with every kind of line end as a line feed."""
    with _open_bytes(path) as stream:
        try:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text; save it again as UTF-8") from error
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot read {path}: {first_line(error)}; copy or fetch it again") from error


def _open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    try:
        if path.suffix.lower() == ".gz":
            return gzip.open(path)
        return path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error


def within_limit(text: str, name: object, most: int = MOST_CHARACTERS) -> str:
    """Give `text` back, unless it has over `most` characters."""
    if len(text) > most:
        raise _too_long(name, most)
    return text


def _too_long(name: object, most: int) -> InputError:
    return InputError(f"{name} is over the limit of {most:,} characters or bytes; split it, or check the path")


def read_text(path: Path, most: int = MOST_CHARACTERS) -> str:
    """All of a text file. One of over `most` characters is refused without being read to its end."""
    with open_text(path) as stream:
        if path.stat().st_size > most:
            raise _too_long(path, most)
        text = stream.read(most + 1)  # the size on disk says little of a gzipped file or a pipe
        return within_limit(text, path, most)
