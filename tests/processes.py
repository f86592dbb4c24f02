"""Real processes for the tests that interrupt or distribute a survey."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager


@contextmanager
def running(module, *arguments, **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, **{"stdout": subprocess.DEVNULL, "text": True} | options) as process:
        try:
            yield process
        finally:
            process.kill()


def hear_interrupts():
    """A shell starts background jobs with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def shards_in(folder):
    return len(list(folder.glob("decisions/shard-*")))
