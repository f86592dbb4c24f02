"""Writes that appear whole or not at all."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from maslov.core.errors import InputError

DRAFT = ".maslov-draft-"
HEADERS = ("manifest.json", "run.json")  # moved last, since they say that a folder is whole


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
    draft = path.with_name(f"{DRAFT}{os.getpid()}-{path.name}")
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


def check_replaceable(path: Path, kind: str, is_of_kind: Callable[[], bool]) -> None:
    """Before the work starts: a file can be written here, and would replace nothing but an older one of its kind."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: {path.parent} is no folder that can be written; choose another place")
    try:
        replaceable = not path.exists() or (path.is_file() and (not path.stat().st_size or is_of_kind()))
    except InputError:
        replaceable = False
    if not replaceable:
        raise InputError(f"{path} holds something other than a {kind}; choose another name")


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and all(file.name.startswith(DRAFT) for file in path.iterdir()))


@contextmanager
def new_folder(path: Path, replace: bool = False) -> Iterator[Path]:
    """A draft folder that becomes `path` on success. Without `replace`, `path` must be vacant."""
    target = path.resolve()
    # An empty folder is filled, not replaced: it may be a mount point, or a shell's working directory.
    fill = target.exists() and is_vacant(target)
    with _explaining_failure(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=target if fill else target.parent) as scratch:
            draft, old = Path(scratch, "new"), Path(scratch, "old")
            draft.mkdir()
            yield draft
            if fill:
                for file in sorted(draft.iterdir(), key=lambda file: file.name in HEADERS):
                    file.rename(target / file.name)
                return
            try:
                if replace and target.exists():
                    target.rename(old)
                draft.rename(target)
            except BaseException:
                if old.exists() and not target.exists():
                    old.rename(target)
                raise
