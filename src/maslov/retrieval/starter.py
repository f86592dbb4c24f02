"""Which store a call uses: the one given, none, or the model's starter store."""

import logging
import os
from pathlib import Path

from maslov.core import defaults
from maslov.core.errors import InputError
from maslov.core.input_files import PathLike
from maslov.model.model import Model
from maslov.retrieval.store import Store

StoreLike = Store | PathLike | None  # None is the starter store, and "none" no store

RECIPE = 1  # raised when the way of sampling changes, so that cached stores are not mistaken for new ones
STARTER = "the starter store"

log = logging.getLogger("maslov")


def cache_folder() -> Path:
    if chosen := os.environ.get("MASLOV_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "maslov"


def resolve_store(model: Model, store: StoreLike, progress: bool = True) -> Store | None:
    if store == "none":
        return None
    if store is None:
        return starter_store(model, progress)
    opened = store if isinstance(store, Store) else Store.load(store)
    opened.check_fits(model.tokenizer)
    return opened


def starter_store(model: Model, progress: bool = True) -> Store:
    """Captured from the model's own samples on first use, then cached."""
    name = f"{model.fingerprint}-{model.tokenizer.fingerprint}-{defaults.STARTER_TOKENS}-v{RECIPE}"
    path = cache_folder() / "stores" / name
    return _cached(path) or _capture(model, path, progress)


def _cached(path: Path) -> Store | None:
    try:
        return Store(path, STARTER)
    except InputError:  # absent or damaged: either way it can be captured again
        return None


def _capture(model: Model, path: Path, progress: bool) -> Store:
    import shutil

    from filelock import FileLock

    lock = FileLock(path.with_suffix(".lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()  # a second first run waits here, then finds the store made
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot write the cache {path.parent}: {cause}; set MASLOV_CACHE, or give --store") from error
    try:
        if store := _cached(path):
            return store
        log.info("Capturing a starter store from %s's own samples. This happens once.", model.name)
        shutil.rmtree(path, ignore_errors=True)
        Store.capture(model, out=path, progress=progress)
        return Store(path, STARTER)
    finally:
        lock.release()
