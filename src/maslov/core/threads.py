"""Batches on threads. NumPy's elementwise work is single-threaded, so this beats threaded BLAS."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_LANES = 4  # each lane holds a batch's activations, so further cores go to BLAS instead


def in_order(submit: Callable[[Job], Any], jobs: Iterable[Job], ahead: Callable[[], int]) -> Generator[Any, None, None]:
    """The results of the futures that `submit` makes, with at most `ahead()` of them pending."""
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


def map_on_cores(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
    """`map`, on the cores that BLAS would use, so that OMP_NUM_THREADS limits both."""
    blas = ThreadpoolController().select(user_api="blas")
    cores = min((library["num_threads"] for library in blas.info()), default=1)
    jobs = iter(jobs)
    first = list(islice(jobs, min(cores, MOST_LANES)))
    lanes = len(first)
    if lanes < 2:
        yield from map(work, chain(first, jobs))
        return
    with blas.limit(limits=cores // lanes), ThreadPoolExecutor(lanes) as pool:
        yield from in_order(lambda job: pool.submit(work, job), chain(first, jobs), lambda: 2 * lanes)
