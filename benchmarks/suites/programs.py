"""Datalog programs and certificates, on Pythia-160M. The commands are timed from launch to exit."""

from collections.abc import Iterator

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import command, job
from suites.shared import PROMPT, PYTHIA_160M, store_for

FACTS = 100_000


def programs(bench: Bench) -> Iterator[Figure]:
    """`export`, `eval` beside clingo, and `certify`."""
    decision = (PROMPT, "--model", PYTHIA_160M, "--store", store_for(bench, PYTHIA_160M))
    program = bench.scratch / "decision.dl"

    def export_and_evaluate() -> float:
        exported = command("export", *decision, "--out", program)()
        evaluated = command("eval", program, "--semiring", "log")()
        return exported.wall + evaluated.wall

    both, explained = bench.alternate(export_and_evaluate, command("explain", *decision))
    yield Figure("The time of `export` and then `eval`, as a multiple of `explain`'s", both / explained.wall, at_most=2)

    theirs, ours, larger = bench.alternate(
        job("closures.by_clingo", facts=FACTS),
        job("closures.by_maslov", facts=FACTS),
        job("closures.by_maslov", facts=10 * FACTS),
    )
    what = f"The time of a transitive closure of {FACTS:,} facts, as a multiple of clingo's"
    yield Figure(what, ours.seconds / theirs.seconds, at_most=10)
    what = "How many times as long a closure of ten times the facts takes"
    yield Figure(what, larger.seconds / ours.seconds, at_most=15)

    certified = command("certify", PROMPT, "--model", PYTHIA_160M, "--level", "head")()
    yield Figure("Seconds for `certify --level head`", certified.wall, at_most=30)
