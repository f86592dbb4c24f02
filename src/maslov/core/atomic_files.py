"""Writes that appear whole or not at all. Each goes to a hidden draft first, which is then renamed."""

import errno
import json
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from maslov.core.drafts import DRAFT, DraftInUseError, clear_abandoned_drafts, draft_for, short_name
from maslov.core.errors import InputError
from maslov.core.mapped_files import release_maps

HEADERS = ("manifest.json", "run.json")  # moved in last and out first, since they say that a folder is whole

# What systems and tools put in a folder unasked, in lower case. It does not make the folder taken, and it is kept.
BYSTANDERS = {
    *(".ds_store", ".fseventsd", ".localized", ".spotlight-v100", ".temporaryitems", ".trashes"),  # macOS
    *("$recycle.bin", "desktop.ini", "system volume information", "thumbs.db"),  # Windows
    *(".directory", ".snapshot", "lost+found"),  # Linux and file servers
    *(".gitattributes", ".gitignore", ".gitkeep", ".keep", ".ipynb_checkpoints"),
}
STEPS = ".maslov-steps-"  # starts the name of a folder in which a build keeps its finished steps
BYSTANDER_PREFIXES = (DRAFT, STEPS, "._", ".nfs", ".trash-")

RETRY_PAUSES = (0.0, 0.1, 0.4, 1.5)  # seconds before each further try at a rename that was denied

Move = tuple[Path, Path]  # from and to


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """A stream to a draft file, which becomes `path` if the block ends without an error.

    Each call has a draft of its own, so several runs may write one file at once, and the last to finish wins.
    """
    with _explain_failure(path, "run"), draft_for(secrets.token_hex(), path.parent) as workspace:
        draft = workspace / "new"
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        _rename(draft, path)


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


def contents(folder: Path) -> list[Path]:
    """What someone meant to put in the folder: all but drafts, and the likes of .DS_Store and lost+found."""
    return [path for path in folder.iterdir() if not _is_bystander(path)]


def _is_bystander(path: Path) -> bool:
    name = path.name.lower()
    return name in BYSTANDERS or name.startswith(BYSTANDER_PREFIXES)


def is_vacant(path: Path) -> bool:
    """Whether `path` does not exist, or is a folder without `contents`."""
    if not path.exists():
        return True
    return path.is_dir() and not contents(path)


@contextmanager
def new_folder(path: Path, replace: bool = False, writer: str = "run") -> Iterator[Path]:
    """A draft folder, which becomes `path` if the block ends without an error.

    Without `replace`, the caller has found `path` vacant. `writer` is what a message calls another such caller.
    """
    target = path.resolve()

    def require_still_vacant() -> None:
        if not replace and not is_vacant(target):
            raise DraftInUseError

    with _explain_failure(path, writer):
        target.parent.mkdir(parents=True, exist_ok=True)
        in_place = _must_stay(target)
        if in_place:  # an earlier run may have made its draft beside the folder
            clear_abandoned_drafts(target.parent)
        with draft_for(target.name, target if in_place else target.parent) as workspace:
            require_still_vacant()
            draft = workspace / "new"
            draft.mkdir()
            yield draft

            require_still_vacant()
            backup = workspace / "old"
            if in_place:
                backup.mkdir()
                _move_all(_exchange_of_contents(draft, target, backup))
            elif target.exists():
                _move_all([(target, backup), (draft, target)])
            else:
                _move_all([(draft, target)])


def steps_folder(path: Path) -> Path:
    """Where to keep what goes into the folder `path` from one run to the next. It is beside that folder's draft."""
    target = path.resolve()
    return (target if _must_stay(target) else target.parent) / (STEPS + short_name(target.name))


def _must_stay(folder: Path) -> bool:
    """Whether the folder is to be filled, not replaced. An empty one may be some shell's working directory."""
    if not folder.is_dir():
        return False
    has_bystanders = any(_is_bystander(path) for path in folder.iterdir())
    return has_bystanders or is_vacant(folder) or os.path.ismount(folder) or folder.samefile(os.curdir)


def _exchange_of_contents(draft: Path, target: Path, backup: Path) -> list[Move]:
    leaving = sorted(contents(target), key=lambda path: path.name not in HEADERS)
    arriving = sorted(contents(draft), key=lambda path: path.name in HEADERS)
    moves_out = [(path, backup / path.name) for path in leaving]
    moves_in = [(path, target / path.name) for path in arriving]
    return moves_out + moves_in


def _move_all(moves: list[Move]) -> None:
    """Make the moves in order. If one fails or is interrupted, those that were made are undone."""
    begun = []
    try:
        for source, destination in moves:
            begun.append((source, destination))
            _rename(source, destination)
    except BaseException:
        for source, destination in reversed(begun):
            if not source.exists():
                destination.rename(source)
        raise


def _rename(source: Path, destination: Path) -> None:
    """Windows denies this while a file is mapped or open, be it only for a moment by a virus scanner."""
    for pause in RETRY_PAUSES:
        try:
            source.replace(destination)
            return
        except PermissionError:
            release_maps(source)
            time.sleep(pause)
    source.replace(destination)


@contextmanager
def _explain_failure(path: Path, writer: str) -> Iterator[None]:
    try:
        yield
    except DraftInUseError as error:
        raise InputError(f"another {writer} is writing to {path}; wait for it, or choose another place") from error
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot write {path}: {cause}; {_remedy(error)}, or choose another place") from error


def _remedy(error: OSError) -> str:
    if isinstance(error, PermissionError):
        return "check its permissions, close what has it open"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "make room"
    return "check the name"
