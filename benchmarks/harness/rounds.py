"""Run each suite's rounds, and print its table. Tables go to standard output, and progress to standard error."""

import sys
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from harness.bench import Bench
from harness.figures import Figure, number_text, table
from harness.results import Results, Round


@dataclass(frozen=True)
class Suite:
    name: str
    one_round: Callable[[Bench], Iterable[Figure]]
    needs: str  # beyond maslov's `test` extra and the two texts

    @property
    def summary(self) -> str:
        return self.one_round.__doc__.splitlines()[0]


def run_suites(suites: Iterable[Suite], bench: Bench, results: Results, rounds: int) -> list[str]:
    """Bring each suite up to so many rounds. Returns the names of those that failed, which do not stop the rest."""
    failed = []
    for suite in suites:
        try:
            _run_missing_rounds(suite, bench, results, rounds)
        except Exception:
            traceback.print_exc()
            failed.append(suite.name)
        finally:
            bench.end_suite()
            _print_table(suite, results.of(suite.name))
    return failed


def _run_missing_rounds(suite: Suite, bench: Bench, results: Results, rounds: int) -> None:
    for number in range(len(results.of(suite.name)), rounds):
        print(f"{suite.name}, round {number + 1} of {rounds}", file=sys.stderr)
        bench.round = number
        start = time.perf_counter()
        figures = []
        for figure in suite.one_round(bench):
            print(f"  {figure.what}: {number_text(figure.value)}", file=sys.stderr)
            figures.append(figure)
        results.add(Round(suite.name, time.perf_counter() - start, figures))


def _print_table(suite: Suite, rounds: list[Round]) -> None:
    if not rounds:
        return
    count = "1 round" if len(rounds) == 1 else f"{len(rounds)} rounds"
    seconds = sum(finished.seconds for finished in rounds)
    print(f"## {suite.name}: {count} in {seconds:,.0f} seconds\n")
    print(table(figure for finished in rounds for figure in finished.figures), end="\n\n", flush=True)
