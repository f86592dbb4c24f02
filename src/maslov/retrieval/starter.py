"""Which store a call uses: the one given, none, or the model's starter store."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from maslov.core import defaults
from maslov.core.errors import InputError, argument
from maslov.core.input_files import PathLike
from maslov.model.model import Model, require_loaded
from maslov.retrieval.grammar import closed_ids
from maslov.retrieval.manifest import Origin
from maslov.retrieval.shipped_samples import shipped_samples
from maslov.retrieval.store import Store
from maslov.retrieval.store_writer import Recipe, write_store

StoreLike = Store | PathLike | None  # None means the starter store, and "none" means no store

RECIPE = 1  # raise it when the way of sampling changes, so that stores in the cache are not mistaken for new ones
STARTER_SEED = 0
STARTER_NAME = "the starter store"
QUIET_WAIT = 1  # seconds that a run waits for another before it says so

log = logging.getLogger("maslov")


def resolve_store(model: Model, store: StoreLike, progress: bool = True) -> Store | None:
    """Open the store that a `store` argument means, and check that it fits the model."""
    if store == "none":
        return None
    if store is None:
        return starter_store(model, progress)
    opened = store if isinstance(store, Store) else Store.load(store)
    opened.check_fits(model.tokenizer, model.name)
    return opened


def starter_store(model: Model, progress: bool = True) -> Store:
    """Get the small store that stands in when a call is given none.

    It is captured from the model's own samples on first use. Those of the default model come with the package, and
    only need counting. It is then kept in the cache, which is the folder that MASLOV_CACHE names, or else `maslov` in
    the user's cache folder.

    Args:
        model: The model whose greedy tokens the store counts.
        progress: Whether to show a progress bar while it is captured.

    Returns:
        The model's starter store.

    Example:
        store = maslov.starter_store(model)
    """
    require_loaded(model)
    path = _path_in_cache(model)
    cached = _open_cached(path)
    if cached is not None:
        return cached
    with _lock_on(path):
        cached = _open_cached(path)  # another run may have made it while this one waited for the lock
        if cached is not None:
            return cached
        shutil.rmtree(path, ignore_errors=True)
        _write_starter(model, path, progress)
        return Store(path, STARTER_NAME)


def needs_capture(model: Model) -> bool:
    """Whether `starter_store` would be slow, since the model has still to be sampled."""
    return _open_cached(_path_in_cache(model)) is None and shipped_samples(starter_key(model)) is None


def starter_key(model: Model) -> str:
    """All that a starter store depends on. It is the name of the store's folder in the cache."""
    return f"{model.fingerprint}-{model.tokenizer.fingerprint}-{defaults.STARTER_TOKENS}-v{RECIPE}"


def cache_folder() -> Path:
    chosen = os.environ.get("MASLOV_CACHE")
    if chosen:
        return Path(chosen).expanduser()
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(user_cache) / "maslov"


def _path_in_cache(model: Model) -> Path:
    return cache_folder() / "stores" / starter_key(model)


def _open_cached(path: Path) -> Store | None:
    try:
        return Store(path, STARTER_NAME)
    except InputError:  # absent or damaged: either way it can be captured again
        return None


def _write_starter(model: Model, path: Path, progress: bool) -> None:
    samples = shipped_samples(starter_key(model))
    if samples is None:
        log.info(
            "Capturing a starter store from %s's own samples, to give routes. This happens once; %s skips it.",
            model.name,
            argument("store", "none"),
        )
        Store.capture(model, out=path, seed=STARTER_SEED, progress=progress)
        return
    closed = closed_ids(model.tokenizer, closed=None, grammar=True)
    origin = Origin(kind="captured", model=model.name, seed=STARTER_SEED)
    write_store(path, samples.observations(), Recipe(model.tokenizer, closed, origin))


@contextmanager
def _lock_on(path: Path) -> Iterator[None]:
    """Within this, no other run makes the store at `path`."""
    from filelock import FileLock, Timeout

    lock = FileLock(path.with_suffix(".lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=QUIET_WAIT)
        except Timeout:
            log.info("Waiting for another run to make the starter store; %s skips it.", argument("store", "none"))
            lock.acquire()
    except OSError as error:
        cause = error.strerror or error
        raise InputError(
            f"cannot write the cache {path.parent}: {cause}; set MASLOV_CACHE, or give {argument('store')}"
        ) from error

    try:
        yield
    finally:
        lock.release()
