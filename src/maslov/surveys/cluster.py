"""Batches on a Dask cluster.

Token ids go out and columns come back. The client reads the text, routes and writes, so workers
need the model and nothing else, and one that dies costs only the batches that it held.
"""

import importlib.metadata
import logging
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from maslov.checkpoints.load import load
from maslov.core.errors import InputError, first_line, missing_extra, require_at_least
from maslov.core.threads import in_order
from maslov.core.version import __version__
from maslov.model.model import Model
from maslov.readout.reader import Columns
from maslov.surveys.measurer import Measurer
from maslov.surveys.options import SurveyOptions
from maslov.text.contexts import Contexts

Executor = Callable[[Iterable[Contexts]], Generator[Columns, None, None]]

CONNECT_SECONDS = 10
WORKERLESS_SECONDS = 60  # how long a cluster may be without workers
BATCHES_AHEAD = 4  # for each worker thread


@dataclass(frozen=True)
class Recipe:
    """What a worker needs to make the client's `Measurer`."""

    location: str
    revision: str | None
    fingerprint: str
    device: str
    options: SurveyOptions


_loading = threading.Lock()


@lru_cache(maxsize=1)
def _model(location: str, revision: str | None, fingerprint: str, device: str) -> Model:
    model = load(location, revision=revision, device=device)
    if model.fingerprint != fingerprint:
        raise InputError(f"its {location} has other weights than the client's")
    return model


@lru_cache(maxsize=1)
def _measurer(recipe: Recipe) -> Measurer:
    return Measurer(_model(recipe.location, recipe.revision, recipe.fingerprint, recipe.device), recipe.options)


def _measure(recipe: Recipe, contexts: Contexts | None) -> Columns | None:
    """Runs on a worker, which loads the model once. Without contexts, it only loads."""
    from distributed import get_worker

    try:
        with _loading:
            measurer = _measurer(recipe)
    except InputError as error:
        cause = str(error).rpartition(";")[0] or error
        remedy = "every worker needs the same model under the same hub id or path, and the device"
        raise InputError(f"the worker {get_worker().address} cannot load the model: {cause}; {remedy}") from None
    return None if contexts is None else measurer(contexts)


def check_cluster(workers: int | None, scheduler: str | None) -> None:
    require_at_least("workers", workers, 1)
    if workers and scheduler:
        raise InputError("--workers starts a cluster and --scheduler joins one; give one or the other")


def _dask() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise missing_extra("--workers or --scheduler", "Dask", "cluster") from error
    return distributed


@contextmanager
def local_cluster(workers: int | None) -> Iterator[str]:
    """Its scheduler's address."""
    with _dask().LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,  # Dask would take the weights for a leak, and restart the worker
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster.scheduler_address


@contextmanager
def on_cluster(
    model: Model, options: SurveyOptions, device: str, workers: int | None, scheduler: str | None
) -> Iterator[Executor]:
    origin = model.provenance
    if origin.location is None:
        raise InputError("workers cannot reach a live model; write it with maslov.convert, and load the bundle")
    revision = origin.commit if origin.location == origin.checkpoint else None
    recipe = Recipe(origin.location, revision, model.fingerprint, device, options)
    with ExitStack() as stack:
        client = stack.enter_context(_connect(scheduler or stack.enter_context(local_cluster(workers))))
        _prepare_workers(client, recipe)

        def submit(contexts: Contexts) -> _Watched:
            return _Watched(client, client.submit(_measure, recipe, contexts, pure=False))

        yield lambda batches: in_order(submit, batches, _Capacity(client))


def _connect(address: str) -> Any:
    dask = _dask()
    try:
        return dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address} ({first_line(error)}); check the address"
        ) from error


def _prepare_workers(client: Any, recipe: Recipe) -> None:
    """Find out now what would otherwise fail in the middle of the night."""
    _await_workers(client)
    versions = client.run(importlib.metadata.version, "maslov", on_error="return")
    try:
        versions["the scheduler"] = client.run_on_scheduler(importlib.metadata.version, "maslov")
    except ImportError:
        versions["the scheduler"] = None
    for place, version in versions.items():
        if version != __version__:
            has = f"maslov {version}" if isinstance(version, str) else "no maslov"
            raise InputError(f"{place} has {has}; install maslov {__version__} on the scheduler and every worker")
    loading = [
        client.submit(_measure, recipe, None, workers=[worker], allow_other_workers=True, pure=False)
        for worker in client.nthreads()
    ]
    for future in loading:
        _Watched(client, future).result()


def _await_workers(client: Any) -> None:
    deadline = time.monotonic() + WORKERLESS_SECONDS
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise InputError(f"the cluster has had no worker for {WORKERLESS_SECONDS} s; start one, and run this again")
        time.sleep(0.2)


class _Capacity:
    """How many batches to keep in flight, as workers come and go."""

    def __init__(self, client: Any) -> None:
        self._client, self._asked, self._threads = client, -float("inf"), 1

    def __call__(self) -> int:
        if time.monotonic() - self._asked > 5:
            with _explaining_loss():
                self._asked, self._threads = time.monotonic(), sum(self._client.nthreads().values())
        return BATCHES_AHEAD * max(1, self._threads)


@dataclass(frozen=True)
class _Watched:
    """A future that does not wait for ever on a cluster that has lost its workers."""

    client: Any
    future: Any

    def result(self) -> Columns:
        with _explaining_loss():
            while True:
                try:
                    return self.future.result(timeout=5)
                except TimeoutError:
                    _await_workers(self.client)

    def cancel(self) -> None:
        self.future.release()


@contextmanager
def _explaining_loss() -> Iterator[None]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    remedy = "finished shards are kept, so run the same command again"
    try:
        yield
    except KilledWorker as error:
        raise InputError(f"workers keep dying on one batch, perhaps for lack of memory; {remedy}") from error
    except (CancelledError, OSError) as error:
        raise InputError(f"the connection to the scheduler was lost; {remedy}") from error
