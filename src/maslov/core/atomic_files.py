"""Writes that appear whole or not at all. Each goes to a hidden draft first, which is then renamed."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from maslov.core.errors import InputError

DRAFT = ".maslov-draft-"  # starts a draft's name; the dot hides it from Parquet readers
HEADERS = ("manifest.json", "run.json")  # moved last, since they say that a folder is whole


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """A stream to a draft file, which becomes `path` if the block ends without an error."""
    draft = path.with_name(f"{DRAFT}{os.getpid()}-{path.name}")
    with _explain_failure(path):
        try:
            with draft.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    """Write strict JSON, which has no NaN or infinity."""
    with new_file(path) as stream:
        text = json.dumps(value, indent=1, allow_nan=False)
        stream.write(text.encode() + b"\n")


def check_replaceable(path: Path, kind: str, is_of_kind: Callable[[], bool]) -> None:
    """Refuse a `path` that cannot be written, or where writing would destroy anything but an older file of this kind.

    Call it before the work starts, so that no long job ends in a refusal.
    """
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: {path.parent} is no folder that can be written; choose another place")
    if path.exists() and not _is_empty_or_of_kind(path, is_of_kind):
        raise InputError(f"{path} holds something other than a {kind}; choose another name")


def _is_empty_or_of_kind(path: Path, is_of_kind: Callable[[], bool]) -> bool:
    if not path.is_file():
        return False
    if path.stat().st_size == 0:
        return True
    try:
        return is_of_kind()
    except InputError:  # a file that cannot be read as this kind is not of it
        return False


def is_vacant(path: Path) -> bool:
    """Whether `path` does not exist, or is a folder that holds nothing but drafts."""
    if not path.exists():
        return True
    return path.is_dir() and all(file.name.startswith(DRAFT) for file in path.iterdir())


@contextmanager
def new_folder(path: Path, replace: bool = False) -> Iterator[Path]:
    """A draft folder, which becomes `path` if the block ends without an error.

    Without `replace`, `path` must be vacant.
    """
    target = path.resolve()
    # An empty folder is filled, not replaced: it may be a mount point, or a shell's working directory.
    fill_in_place = target.exists() and is_vacant(target)
    scratch_parent = target if fill_in_place else target.parent
    with _explain_failure(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=scratch_parent) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            yield draft
            if fill_in_place:
                _move_contents(draft, target)
            elif replace and target.exists():
                _swap_in(draft, target, backup=Path(scratch, "old"))
            else:
                draft.rename(target)


def _move_contents(draft: Path, target: Path) -> None:
    headers_last = sorted(draft.iterdir(), key=lambda file: file.name in HEADERS)
    for file in headers_last:
        file.rename(target / file.name)


def _swap_in(draft: Path, target: Path, backup: Path) -> None:
    """Replace the folder `target`. If that fails or is interrupted halfway, the old folder is put back."""
    try:
        target.rename(backup)
        draft.rename(target)
    except BaseException:
        if backup.exists() and not target.exists():
            backup.rename(target)
        raise


@contextmanager
def _explain_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot write {path}: {cause}; make room or choose another place") from error
