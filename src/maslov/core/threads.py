"""Batches on threads. NumPy's elementwise work is single-threaded, so this beats threaded BLAS."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from threading import Event
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from maslov.core.cancellation import cancelled_by

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_THREADS = 4  # each holds a batch's activations, so further cores go to BLAS instead
JOBS_A_THREAD = 2  # one that runs and one that waits, so that no thread stands idle


def in_order(submit: Callable[[Job], Any], jobs: Iterable[Job], ahead: Callable[[], int]) -> Generator[Any, None, None]:
    """Turn each job into a future with `submit`, and give their results in the jobs' order.

    At most `ahead()` futures are pending at once, which bounds the memory. It is asked anew for each job, since a
    cluster may grow or shrink. Futures that are left when the caller stops are cancelled.
    """
    pending: deque[Any] = deque()
    try:
        for job in jobs:
            pending.append(submit(job))
            while len(pending) >= ahead():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def loaded_blas() -> ThreadpoolController:
    """The BLAS libraries that this process has loaded. Finding them takes some milliseconds."""
    return ThreadpoolController().select(user_api="blas")


@cache
def numpys_blas() -> ThreadpoolController:
    """For frequent jobs that use only NumPy, whose library is loaded from the start."""
    return loaded_blas()


def cores_of(blas: ThreadpoolController) -> int | None:
    """How many cores a matrix product would use now, or None for a library that does not say."""
    return min((library.num_threads for library in blas.lib_controllers), default=None)


def map_on_cores(
    work: Callable[[Job], Result], jobs: Iterable[Job], blas: ThreadpoolController
) -> Generator[Result, None, None]:
    """Like `map`, but on the cores that `blas` would use, so that OMP_NUM_THREADS limits both."""
    cores = cores_of(blas) or 1

    # Look at the first few jobs: where there are fewer jobs than cores, BLAS keeps the spare cores.
    later_jobs = iter(jobs)
    first_jobs = list(islice(later_jobs, min(cores, MOST_THREADS)))
    threads = len(first_jobs)
    all_jobs = chain(first_jobs, later_jobs)

    if threads < 2:
        yield from map(work, all_jobs)
        return
    abandoned = Event()

    def run(job: Job) -> Result:
        with cancelled_by(abandoned):
            return work(job)

    with blas.limit(limits=cores // threads), ThreadPoolExecutor(threads) as pool:
        most_pending = JOBS_A_THREAD * threads
        try:
            yield from in_order(lambda job: pool.submit(run, job), all_jobs, ahead=lambda: most_pending)
        finally:
            abandoned.set()  # the pool waits for running jobs, so after Ctrl-C a long one must stop by itself
