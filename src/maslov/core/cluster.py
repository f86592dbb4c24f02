"""Dask clusters: starting or joining one, and waiting for its tasks without waiting for ever."""

import importlib.metadata
import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from functools import partial
from importlib.machinery import ModuleSpec
from typing import Any

from maslov.core.errors import InputError, argument, first_line, missing_extra, require_at_least, require_within
from maslov.core.version import __version__

CONNECT_SECONDS = 10
WORKERLESS_SECONDS = 60  # how long a cluster may be without workers, or have only paused ones
RECOUNT_SECONDS = 5  # between counts of the workers, while a job runs
POLL_SECONDS = 0.2  # between counts, while there are none
BATCHES_AHEAD = 4  # for each worker thread
MOST_WORKERS = 1024  # on one machine

log = logging.getLogger("maslov")


def check_cluster(workers: int | None, scheduler: str | None) -> None:
    require_at_least("workers", workers, 1)
    if workers is not None:
        require_within("workers", workers, 1, MOST_WORKERS)
    if workers and scheduler:
        raise InputError(
            f"{argument('workers')} starts a cluster and {argument('scheduler')} joins one; give one or the other"
        )


@contextmanager
def local_cluster(workers: int | None) -> Iterator[str]:
    """Starts a cluster of one-thread workers on loopback, and yields its scheduler's address."""
    distributed = _import_distributed()
    with (
        _without_the_users_script(),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,  # Dask would take the weights for a leak, and restart the worker
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster.scheduler_address


@contextmanager
def _without_the_users_script() -> Iterator[None]:
    """Within this, a new process does not first run the user's script, and with it the job, all over again.

    Python does that so that the script's own functions can be sent to the process, and workers need none of them. It
    leaves out a main module whose spec is named "__main__". This lasts as long as the cluster, which restarts workers.
    """
    main = sys.modules["__main__"]
    own_spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", loader=None)
    try:
        yield
    finally:
        main.__spec__ = own_spec


@contextmanager
def connected(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """Joins the scheduler's cluster, or else starts a local one, and yields its client."""
    with ExitStack() as stack:
        address = scheduler or stack.enter_context(local_cluster(workers))
        client = stack.enter_context(_connect(address))
        stack.enter_context(_sending_large_arrays())

        # Find out at the start what would otherwise fail in the middle of the night.
        _wait_for_a_worker(client)
        _check_versions(client)
        yield client


def _sending_large_arrays() -> Any:
    """Within this, Dask does not warn of a task with large arguments. Workers may have no other way to get them."""
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})


def _import_distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise missing_extra(f"{argument('workers')} or {argument('scheduler')}", "Dask", "cluster") from error
    return distributed


def _connect(address: str) -> Any:
    distributed = _import_distributed()
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        cause = first_line(error)
        raise InputError(f"cannot reach a Dask scheduler at {address} ({cause}); check the address") from error


def _wait_for_a_worker(client: Any) -> None:
    deadline = time.monotonic() + WORKERLESS_SECONDS
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise InputError(f"the cluster has had no worker for {WORKERLESS_SECONDS} s; start one, and run this again")
        time.sleep(POLL_SECONDS)


def _check_versions(client: Any) -> None:
    """The scheduler and every worker must have the client's version of maslov."""
    # By worker address. A worker without maslov gives its exception.
    versions = client.run(importlib.metadata.version, "maslov", on_error="return")
    try:
        versions["the scheduler"] = client.run_on_scheduler(importlib.metadata.version, "maslov")
    except ImportError:
        versions["the scheduler"] = None

    for place, version in versions.items():
        if version != __version__:
            installed = f"maslov {version}" if isinstance(version, str) else "no maslov"
            raise InputError(f"{place} has {installed}; install maslov {__version__} on the scheduler and every worker")


class Paused(IntEnum):
    """Who keeps a task from running."""

    NOBODY = 0
    ITS_WORKER = 1
    ALL_WORKERS = 2


def who_is_paused(key: str, dask_scheduler: Any) -> Paused:
    """Runs on the scheduler, and says who keeps a task from running by being paused.

    Dask pauses a worker that is near its memory limit. A paused worker finishes what it has begun, and begins nothing.
    """
    workers = dask_scheduler.workers.values()
    stuck = [worker for worker in workers if worker not in dask_scheduler.running and not worker.executing]
    if stuck and len(stuck) == len(workers):
        return Paused.ALL_WORKERS
    task = dask_scheduler.tasks.get(key)
    if task is not None and task.processing_on in stuck and dask_scheduler.running:
        return Paused.ITS_WORKER
    return Paused.NOBODY


class ThreadCounter:
    """Keeps count of the cluster's threads as workers come and go, without asking for every batch."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._threads = 1
        self._counted_at = -math.inf

    def batches_to_keep_busy(self) -> int:
        """How many batches should be on the cluster at once."""
        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            self._counted_at = time.monotonic()
            with _failures_as_input_errors():
                self._threads = sum(self._client.nthreads().values())
        return BATCHES_AHEAD * max(1, self._threads)


class PendingTask:
    """A task on the cluster, which is not awaited for ever once the workers are lost or paused."""

    def __init__(self, client: Any, function: Callable[..., Any], *arguments: Any, **placement: Any) -> None:
        self._client = client
        self._submit = partial(client.submit, function, *arguments, pure=False, **placement)
        self._future = self._submit()
        self._paused_since: float | None = None

    def result(self) -> Any:
        with _failures_as_input_errors():
            while True:
                try:
                    return self._future.result(timeout=RECOUNT_SECONDS)
                except TimeoutError:
                    _wait_for_a_worker(self._client)
                    self._deal_with_paused_workers()

    def _deal_with_paused_workers(self) -> None:
        paused = self._client.run_on_scheduler(who_is_paused, self._future.key)
        if paused == Paused.ITS_WORKER:  # Dask would leave the task there, though others are free
            self._future.release()
            self._future = self._submit()

        if paused != Paused.ALL_WORKERS:
            self._paused_since = None
        elif self._paused_since is None:
            self._paused_since = time.monotonic()
            log.warning("Every worker is paused at its memory limit. Waiting up to %g s for one.", WORKERLESS_SECONDS)
        elif time.monotonic() - self._paused_since > WORKERLESS_SECONDS:
            raise InputError(
                f"every worker has been paused at its memory limit for {WORKERLESS_SECONDS} s; "
                "start them with a higher limit, and run this again"
            )

    def cancel(self) -> None:
        self._future.release()


@contextmanager
def _failures_as_input_errors() -> Iterator[None]:
    """Turns the loss of workers, or of the scheduler, into one line that says what to do."""
    from distributed import KilledWorker

    remedy = "finished work is kept, so run the same command again"
    try:
        yield
    except KilledWorker as error:
        raise InputError(f"workers keep dying on one task, perhaps for lack of memory; {remedy}") from error
    except (CancelledError, OSError) as error:
        raise InputError(f"the connection to the scheduler was lost; {remedy}") from error
