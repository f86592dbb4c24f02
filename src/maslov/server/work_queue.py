"""The one thread that computes, and the short queue of work that waits for it."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from maslov.core.cancellation import CancelledError, cancelled_by

MOST_WAITING = 8


class QueueFullError(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Work:
    run: Callable[[], None]  # it deals with its own errors
    give_up: Callable[[], None]  # called in its place, or after it was cut short
    unwanted: threading.Event = field(default_factory=threading.Event)


class WorkQueue:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[Work] = deque()
        self._running: Work | None = None
        self._is_closed = False
        self._thread = threading.Thread(target=self._compute, name="maslov-compute", daemon=True)
        self._thread.start()

    def status(self) -> dict[str, bool | int]:
        with self._changed:
            return {"busy": self._running is not None, "waiting": len(self._waiting)}

    def submit(self, work: Work) -> None:
        with self._changed:
            if self._is_closed:
                work.give_up()
                return
            if len(self._waiting) >= MOST_WAITING:
                raise QueueFullError
            self._waiting.append(work)
            self._changed.notify()

    def cancel(self, work: Work) -> None:
        """Work that waits gives up its place at once. Work that runs stops at its next step of progress."""
        work.unwanted.set()
        with self._changed, suppress(ValueError):
            self._waiting.remove(work)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            while self._waiting:
                self._waiting.popleft().give_up()
            if self._running is not None:
                self._running.unwanted.set()
            self._changed.notify()
        self._thread.join()

    def _compute(self) -> None:
        while (work := self._next()) is not None:
            try:
                with cancelled_by(work.unwanted):
                    work.run()
            except CancelledError:
                work.give_up()

    def _next(self) -> Work | None:
        with self._changed:
            self._running = None
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            if not self._is_closed:
                self._running = self._waiting.popleft()
            return self._running
