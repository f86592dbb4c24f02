"""The sides of a ratio: jobs and commands that run in other processes."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).resolve().parents[1]
ROOT = BENCHMARKS.parent
QUIET = {"HF_HUB_VERBOSITY": "error", "TQDM_DISABLE": "1", "PYTHONWARNINGS": "ignore"}
BYTES_IN_A_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024
SETTLING = 0.2  # seconds, for which the threads of a process that has finished its work may go on spinning


@dataclass(frozen=True)
class Measured:
    result: dict[str, Any]  # what the job returned, or what the command printed with --json
    wall: float | None = None  # seconds from launch to exit, where it had a process of its own
    peak: int | None = None  # that process's largest resident size, in bytes

    @property
    def seconds(self) -> float:
        """Of the work alone, without starting or loading."""
        return self.result["seconds"]

    @property
    def rate(self) -> float:
        return self.result["n"] / self.seconds


Side = Callable[[], Measured]  # nothing runs until it is called


def job(name: str, /, **arguments: Any) -> Side:
    """A function of `jobs`, such as "surveys.survey", in a new process, so that its peak memory is its own."""
    return job_in(sys.executable, {}, name, **arguments)


def job_in(python: Path | str, variables: Mapping[str, object], name: str, /, **arguments: Any) -> Side:
    """The same in another Python, or with other environment variables."""

    def run() -> Measured:
        printed, wall, peak = _run_to_the_end([python, BENCHMARKS / "worker.py"], variables, _request(name, arguments))
        return Measured(json.loads(printed), wall, peak)

    return run


def command(*arguments: object, variables: Mapping[str, object] | None = None) -> Side:
    """One of maslov's commands."""

    def run() -> Measured:
        printed, wall, peak = _run_to_the_end([sys.executable, "-m", "maslov", *arguments], variables or {}, "")
        return Measured(json.loads(printed) if "--json" in arguments else {}, wall, peak)

    return run


@contextmanager
def background(words: list[object], variables: Mapping[str, object] | None = None) -> Iterator[subprocess.Popen[str]]:
    """A process that does not outlast the block, even if the run is stopped."""
    with _start(words, variables or {}) as process:
        try:
            yield process
        finally:
            process.kill()


def ask(worker: subprocess.Popen[str], name: str, arguments: dict[str, Any]) -> Measured:
    """Run a job in a worker that is already running, and leave it idle."""
    worker.stdin.write(_request(name, arguments))
    worker.stdin.flush()
    answer = worker.stdout.readline()
    if not answer:
        raise subprocess.CalledProcessError(worker.wait(), name)
    time.sleep(SETTLING)
    return Measured(json.loads(answer))


def _request(name: str, arguments: dict[str, Any]) -> str:
    return json.dumps({"job": name, "arguments": arguments}, default=str) + "\n"


def _start(words: list[object], variables: Mapping[str, object]) -> subprocess.Popen[str]:
    environment = os.environ | QUIET | {name: str(value) for name, value in variables.items()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([str(word) for word in words], env=environment, text=True, **pipes)


def _run_to_the_end(words: list[object], variables: Mapping[str, object], request: str) -> tuple[str, float, int]:
    """What it printed, the seconds from launch to exit, and its peak memory in bytes."""
    start = time.perf_counter()
    with background(words, variables) as process:
        process.stdin.write(request)
        process.stdin.close()
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), request.strip() or process.args)
    return printed, wall, usage.ru_maxrss * BYTES_IN_A_PEAK_UNIT
