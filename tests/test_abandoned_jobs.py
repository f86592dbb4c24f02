"""A long job on a thread stops once nobody waits for it."""

import threading
from unittest.mock import MagicMock

import pytest

from maslov.core.cancellation import current_signal
from maslov.core.threads import map_on_cores


def test_ctrl_c_cancels_the_jobs_that_are_running():
    two_cores = MagicMock(lib_controllers=[MagicMock(num_threads=2)])
    started = threading.Event()
    cancelled = []

    def work(job):
        if job == "interrupted":
            started.wait(timeout=30)
            raise KeyboardInterrupt
        started.set()
        cancelled.append(current_signal.get().wait(timeout=30))

    with pytest.raises(KeyboardInterrupt):
        list(map_on_cores(work, ["interrupted", "long"], two_cores))
    assert cancelled == [True]
