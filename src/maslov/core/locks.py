"""The lock on a folder that a long job fills."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from maslov.core.errors import InputError, argument

LOCK_FILE = ".lock"


@contextmanager
def locked(folder: Path, job: str, place: str = "out") -> Iterator[None]:
    """Keeps other writers out. The system drops the lock when its holder dies, so a killed run leaves none.

    `job` is what a message calls such a writer, and `place` is the argument that named the folder.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK_FILE)
    remedy = f"choose another {argument(place)}"
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"another {job} is writing to {folder}; wait for it, or {remedy}") from error
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; {remedy}") from error

    try:
        yield
    finally:
        lock.release()
