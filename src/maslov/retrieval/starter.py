"""Which store a call uses: the one given, none, or the model's starter store."""

import logging
import os
from pathlib import Path

from maslov.core import defaults
from maslov.core.errors import InputError, argument
from maslov.core.input_files import PathLike
from maslov.model.model import Model, require_loaded
from maslov.retrieval.store import Store

StoreLike = Store | PathLike | None  # None means the starter store, and "none" means no store

RECIPE = 1  # raise it when the way of sampling changes, so that stores in the cache are not mistaken for new ones
STARTER_NAME = "the starter store"

log = logging.getLogger("maslov")


def resolve_store(model: Model, store: StoreLike, progress: bool = True) -> Store | None:
    """Open the store that a `store` argument means, and check that it fits the model."""
    if store == "none":
        return None
    if store is None:
        return starter_store(model, progress)
    opened = store if isinstance(store, Store) else Store.load(store)
    opened.check_fits(model.tokenizer)
    return opened


def starter_store(model: Model, progress: bool = True) -> Store:
    """Get the small store that stands in when a call is given none.

    It is captured from the model's own samples on first use. It is then kept in the cache, which is the folder
    that MASLOV_CACHE names, or else `maslov` in the user's cache folder.

    Args:
        model: The model whose greedy tokens the store counts.
        progress: Whether to show a progress bar while it is captured.

    Returns:
        The model's starter store.

    Example:
        store = maslov.starter_store(model)
    """
    require_loaded(model)
    name = f"{model.fingerprint}-{model.tokenizer.fingerprint}-{defaults.STARTER_TOKENS}-v{RECIPE}"
    path = cache_folder() / "stores" / name
    cached = _open_cached(path)
    if cached is not None:
        return cached
    return _capture_into_cache(model, path, progress)


def cache_folder() -> Path:
    chosen = os.environ.get("MASLOV_CACHE")
    if chosen:
        return Path(chosen).expanduser()
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(user_cache) / "maslov"


def _open_cached(path: Path) -> Store | None:
    try:
        return Store(path, STARTER_NAME)
    except InputError:  # absent or damaged: either way it can be captured again
        return None


def _capture_into_cache(model: Model, path: Path, progress: bool) -> Store:
    import shutil

    from filelock import FileLock

    lock = FileLock(path.with_suffix(".lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        cause = error.strerror or error
        raise InputError(
            f"cannot write the cache {path.parent}: {cause}; set MASLOV_CACHE, or give {argument('store')}"
        ) from error

    try:
        cached = _open_cached(path)  # another process may have captured it while this one waited for the lock
        if cached is not None:
            return cached
        log.info("Capturing a starter store from %s's own samples. This happens once.", model.name)
        shutil.rmtree(path, ignore_errors=True)
        Store.capture(model, out=path, progress=progress)
        return Store(path, STARTER_NAME)
    finally:
        lock.release()
