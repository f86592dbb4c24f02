"""Drafts: hidden folders in which something is written before it gets its name.

A run holds a lock on its draft. The system drops that lock when the run dies, which is how a later run tells a draft
that it may clear from one that is in use.
"""

import hashlib
import platform
import secrets
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

DRAFT = ".maslov-draft-"  # starts a draft's name; the dot hides it from Parquet readers
LOCK = "lock"
MACHINE = "machine"  # a file with the name of the machine that made the draft
NAME_LENGTH = 8  # short, since drafts nest and Windows limits a path to 260 characters
DAY = 24 * 60 * 60  # seconds


class DraftInUseError(Exception):
    """Another run is writing the same thing."""


@contextmanager
def draft_for(name: str, parent: Path) -> Iterator[Path]:
    """An empty folder under `parent`, in which to write what will be called `name`. It is removed afterwards."""
    draft = parent / (DRAFT + short_name(name))
    clear_abandoned_drafts(parent)
    draft.mkdir(exist_ok=True)
    lock = _take(draft)
    try:
        yield _new_workspace(draft)
    finally:
        _remove(draft, lock)


def short_name(name: str) -> str:
    return hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:NAME_LENGTH]


class ScratchFolder:
    """An empty temporary folder, at `path`. It lasts as long as this object, or until the end of a `with` block."""

    def __init__(self) -> None:
        clear_abandoned_drafts(Path(tempfile.gettempdir()))
        draft = Path(tempfile.mkdtemp(prefix=DRAFT))
        self._remove = weakref.finalize(self, _remove, draft, _take(draft))
        self.path = _new_workspace(draft)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *error: object) -> None:
        self._remove()


def clear_abandoned_drafts(parent: Path) -> None:
    """Remove what killed runs left in `parent`. A draft that is in use, or is another user's, stays."""
    from filelock import FileLock

    for draft in parent.glob(f"{DRAFT}*"):
        with suppress(OSError, NotImplementedError):  # a lock that is held is an OSError too
            if draft.is_symlink() or not _lock_can_be_trusted(draft):
                continue
            if draft.is_file():  # as older versions of maslov left them
                draft.unlink()
                continue
            lock = FileLock(draft / LOCK)
            lock.acquire(timeout=0)
            _remove(draft, lock)


def _lock_can_be_trusted(draft: Path) -> bool:
    """Some network file systems keep a lock to its own machine, so another machine's draft is given a day."""
    machine = draft / MACHINE
    if machine.is_file() and machine.read_bytes() == platform.node().encode():
        return True
    last_change = max(path.stat().st_mtime for path in [draft, *draft.rglob("*")])
    return time.time() - last_change > DAY


def _take(draft: Path) -> Any:
    """Lock the draft, and empty it of what a killed run wrote."""
    from filelock import FileLock, Timeout

    lock = FileLock(draft / LOCK, thread_local=False)  # any thread may be the one to collect a `ScratchFolder`
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise DraftInUseError from error
    except (OSError, NotImplementedError):  # a file system without locks can still be written to
        pass
    _remove_workspaces(draft)
    return lock


def _new_workspace(draft: Path) -> Path:
    """Its name is random, so that two runs never share one, even where locks do not work."""
    (draft / MACHINE).write_bytes(platform.node().encode())
    workspace = draft / secrets.token_hex(NAME_LENGTH // 2)
    workspace.mkdir()
    return workspace


def _remove_workspaces(draft: Path) -> bool:
    """Whether they are all gone. Windows keeps a file for as long as it is mapped."""
    workspaces = [path for path in draft.glob("*") if path.name not in (LOCK, MACHINE)]
    for workspace in workspaces:
        shutil.rmtree(workspace, ignore_errors=True)
    return not any(workspace.exists() for workspace in workspaces)


def _remove(draft: Path, lock: Any) -> None:
    """What cannot be removed now stays a draft, for a later run to clear."""
    with suppress(OSError):
        is_empty = _remove_workspaces(draft)
        if is_empty:
            (draft / MACHINE).unlink(missing_ok=True)
        lock.release()  # before its file is removed, which Windows allows only once it is closed
        if is_empty:
            (draft / LOCK).unlink(missing_ok=True)
            draft.rmdir()
