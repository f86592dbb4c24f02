"""What a suite is given: the texts, a scratch folder, the order of this round, and processes that outlast it."""

import subprocess
import sys
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from harness.processes import BENCHMARKS, ROOT, Measured, Side, ask, background

Value = TypeVar("Value")

PEER_PACKAGES = ("torch==2.13.0", "transformer-lens==4.5.*")


class Bench:
    def __init__(self, train: Path, holdout: Path, scratch: Path, peer_python: Path | None = None) -> None:
        self.train = train
        self.holdout = holdout
        self.scratch = scratch
        self.round = 0
        self._given_peer_python = peer_python
        self._running: dict[Hashable, Any] = {}
        self._stops = ExitStack()

    def alternate(self, *sides: Callable[[], Value]) -> list[Value]:
        """Run the sides one after the other, and backwards in every other round, so that drift favours none.

        The results are always in the order given.
        """
        if self.round % 2 == 0:
            return [side() for side in sides]
        backwards = [side() for side in reversed(sides)]
        return backwards[::-1]

    def resident(self, name: str, /, **arguments: Any) -> Side:
        """A job in a process that stays for the whole suite, so that it imports and loads only once.

        Each module of `jobs` has its own such process. It is for jobs that warm up first, and has no peak memory.
        """
        return self._resident(sys.executable, name, arguments)

    def peer(self, name: str, /, **arguments: Any) -> Side:
        """The same, in the Python that has TransformerLens."""
        return self._resident(self.peer_python, name, arguments)

    def keep(self, key: Hashable, start: Callable[[], AbstractContextManager[Value]]) -> Value:
        """Enter a context on first use, and stay in it until the suite ends."""
        if key not in self._running:
            self._running[key] = self._stops.enter_context(start())
        return self._running[key]

    def end_suite(self) -> None:
        self._running.clear()
        self._stops.close()

    @cached_property
    def peer_python(self) -> Path:
        """Unless one was given, it is in a virtual environment that is made on first use."""
        if self._given_peer_python is not None:
            return self._given_peer_python
        home = ROOT / ".venv-peer"
        if not (home / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            subprocess.run([home / "bin/pip", "install", "-q", *PEER_PACKAGES], check=True)
            (home / "ready").touch()
        return home / "bin/python"

    def _resident(self, python: Path | str, name: str, arguments: dict[str, Any]) -> Side:
        def run() -> Measured:
            module, _, _ = name.partition(".")
            worker = self.keep(module, lambda: background([python, BENCHMARKS / "worker.py"]))
            return ask(worker, name, arguments)

        return run
