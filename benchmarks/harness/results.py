"""The finished rounds, which a JSON Lines file may keep from one run to the next."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.figures import Figure


@dataclass(frozen=True)
class Round:
    suite: str
    seconds: float  # which the whole round took, with whatever it had to prepare
    figures: list[Figure]


class Results:
    """A file holds the rounds of one version of maslov on one machine. After a change to either, name a new one."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._rounds: list[Round] = []
        if path is None:
            return
        path.touch()  # a file that cannot be written should fail now, and not after a round
        for line in path.read_text(encoding="utf-8").splitlines():
            saved = json.loads(line)
            figures = [Figure(**figure) for figure in saved["figures"]]
            self._rounds.append(Round(saved["suite"], saved["seconds"], figures))

    def of(self, suite: str) -> list[Round]:
        return [finished for finished in self._rounds if finished.suite == suite]

    def add(self, finished: Round) -> None:
        self._rounds.append(finished)
        if self._path is not None:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(finished)) + "\n")
