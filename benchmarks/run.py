"""Measure maslov's speed and memory, and print each figure beside its target.

    python benchmarks/run.py --train novels/ --holdout book.txt

A suite measures a few figures in each of its rounds. The two sides of a ratio run one after the other, and swap places
from round to round. Each suite's table gives the median and the range, with a miss in bold. A miss is not a failure:
the exit status is 1 only if a suite could not run, or the run was stopped.

Run it in a clone, on a quiet machine, with maslov's `test` extra installed. All the suites together take hours, so the
slowest come last.
"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from harness.bench import Bench
from harness.results import Results
from harness.rounds import run_suites
from suites import SUITES


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--train", type=Path, metavar="DIR", help="a folder of text files, with over a million tokens")
    add("--holdout", type=Path, metavar="FILE", help="a text file that is not among them, with over 40,000 tokens")
    add("--list", action="store_true", help="list the suites and what each needs, and run none")
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES), metavar="NAME", help="run these, in this order")
    add("--rounds", type=int, default=5, help="of each suite (default: 5); with 0, only print what --results holds")
    add("--results", type=Path, metavar="FILE", help="add each round to this JSON Lines file, and skip those it holds")
    add("--peer-python", type=Path, metavar="PATH", help="a Python with TransformerLens 4.5 (default: make .venv-peer)")
    add("--scratch", type=Path, metavar="DIR", help="where temporary files go: a folder on a disk, not one in memory")
    arguments = parser.parse_args()

    if arguments.list or arguments.rounds == 0:
        return arguments
    if arguments.rounds < 0:
        parser.error("--rounds cannot be negative")
    if arguments.train is None or not arguments.train.is_dir():
        parser.error("--train must name a folder of text files")
    if arguments.holdout is None or not arguments.holdout.is_file():
        parser.error("--holdout must name a text file")
    return arguments


def list_suites() -> None:
    print("| Suite | What it measures | What it needs |\n|---|---|---|")
    for suite in SUITES.values():
        print(f"| `{suite.name}` | {suite.summary} | {suite.needs} |")


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        list_suites()
        return 0

    suites = [SUITES[name] for name in arguments.suites]
    results = Results(arguments.results)
    with tempfile.TemporaryDirectory(prefix="maslov-benchmarks-", dir=arguments.scratch) as scratch:
        bench = Bench(arguments.train, arguments.holdout, Path(scratch), arguments.peer_python)
        failed = run_suites(suites, bench, results, arguments.rounds)
    if failed:
        print(f"These suites failed: {', '.join(failed)}.", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` also leaves no process or file behind
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Stopped. With --results, the same command goes on from the last finished round.")
