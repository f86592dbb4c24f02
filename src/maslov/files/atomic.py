"""Writes that appear whole or not at all."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from maslov.errors import InputError


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot write {path}: {cause}; make room or choose another place") from error


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """The draft's name starts with a dot, which hides it from Parquet readers."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    with _explaining_failure(path):
        try:
            with draft.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with new_file(path) as stream:
        stream.write(json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


@contextmanager
def new_folder(path: Path, replace: bool = False) -> Iterator[Path]:
    """A draft folder that becomes `path` on success. Without `replace`, `path` must be vacant."""
    target = path.resolve()
    with _explaining_failure(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.draft-", dir=target.parent) as scratch:
            draft, old = Path(scratch, "new"), Path(scratch, "old")
            draft.mkdir()
            yield draft
            if replace and not is_vacant(target):
                target.rename(old)
            try:
                draft.rename(target)
            except BaseException:
                if old.exists() and not target.exists():
                    shutil.move(old, target)
                raise
