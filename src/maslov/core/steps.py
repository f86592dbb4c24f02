"""The slow steps of a build: they run on threads or on a cluster, and their results outlast a run that is killed.

A step is a function of arrays. Its result is kept in a file that is named by a digest of all that went into it. So a
later run that comes to the same step finds it done, and a run on other input can never take it for its own.
"""

import hashlib
import logging
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.atomic_files import new_file, steps_folder
from maslov.core.cluster import PendingTask, connected
from maslov.core.version import __version__

THREADS = 2  # steps that run at once without a cluster
MOST_AT_ONCE = 64  # on a cluster, since this process holds each one's arrays

Step = Callable[..., list[np.ndarray]]

log = logging.getLogger("maslov")


class Steps:
    """Starts steps, and waits for them. With a Dask `client`, its workers run them and need no shared disk."""

    def __init__(self, folder: Path, client: Any, pool: ThreadPoolExecutor, at_once: int) -> None:
        self._folder = folder
        self._client = client
        self._pool = pool
        self._at_once = at_once
        self._pending: deque[Future[None]] = deque()
        self._started: set[Path] = set()

    def start(self, step: Step, *arguments: np.ndarray) -> Path:
        """The file that will hold the step's arrays end to end, once `wait` returns."""
        file = self._folder / f"{step.__name__}-{_digest_of(arguments)}"
        if file not in self._started and not file.exists():
            self.wait(but_for=self._at_once - 1)
            self._started.add(file)
            self._pending.append(self._pool.submit(self._run, file, step, arguments))
        return file

    def wait(self, but_for: int = 0) -> None:
        """Wait for all steps but the latest few, and raise the error of any that failed."""
        while len(self._pending) > but_for:
            self._pending.popleft().result()

    def _run(self, file: Path, step: Step, arguments: tuple[np.ndarray, ...]) -> None:
        arrays = step(*arguments) if self._client is None else PendingTask(self._client, step, *arguments).result()
        self._folder.mkdir(exist_ok=True)
        with new_file(file) as stream:
            for array in arrays:
                stream.write(array.data)


def _digest_of(arguments: tuple[np.ndarray, ...]) -> str:
    digest = hashlib.sha256(__version__.encode())  # another release may compute a step in another way
    for array in arguments:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


@contextmanager
def steps_towards(path: Path, workers: int | None = None, scheduler: str | None = None) -> Iterator[Steps]:
    """The steps that go into the folder `path`. Their files are removed once the block ends without an error."""
    folder = steps_folder(path)
    if folder.is_dir():
        log.info("An earlier build of %s did not finish. The steps that it did finish are used again.", path)
    with ExitStack() as stack:
        client = None
        at_once = THREADS
        if workers or scheduler:
            client = stack.enter_context(connected(workers, scheduler))
            at_once = min(MOST_AT_ONCE, sum(client.nthreads().values()) + 1)  # one travels while the others run
        pool = stack.enter_context(ThreadPoolExecutor(at_once))
        yield Steps(folder, client, pool, at_once)
    shutil.rmtree(folder, ignore_errors=True)
