"""Stopping a job that nobody waits for. A job stops when its progress bar moves, or at `stop_if_cancelled`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

current_signal: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class CancelledError(BaseException):
    """Like KeyboardInterrupt, it is no Exception, so that no handler on the way takes it for a fault."""


@contextmanager
def cancelled_by(signal: threading.Event) -> Iterator[None]:
    """Within this, a job raises CancelledError at its next step of progress, once `signal` is set."""
    token = current_signal.set(signal)
    try:
        yield
    finally:
        current_signal.reset(token)


def stop_if_cancelled() -> None:
    """For a step of a job that has no progress bar."""
    signal = current_signal.get()
    if signal is not None and signal.is_set():
        raise CancelledError
