"""Measure `survey --need` and `recite` against the bare forward pass of transformers, in alternating rounds.

    python benchmarks/context.py --holdout book.txt

Run it on a quiet machine, with maslov's `test` extra installed.
"""

import argparse
from pathlib import Path

from harness import Ratios, job

CHUNK = 256  # tokens, as the bare forward pass reads them


def one_round(ratios, model, holdout, decisions):
    forward = job("forward", model=model, file=holdout, decisions=decisions)
    need = job("survey", model=model, files=holdout, store="none", chunk=CHUNK, limit=decisions, need=True)
    audit = job("recite", model=model, files=holdout, chunk=CHUNK, limit=decisions)
    # An audit does less than a survey, so it is held to a survey's target.
    for name, ours, target in (("a survey with --need", need, "at most 15"), ("recite", audit, "at most 1.25")):
        basis = f"{ours.rate:.3g} against {forward.rate:.3g} tokens a second"
        ratios.add(f"{name}, time over the bare forward pass", forward.rate / ours.rate, target, basis)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--holdout", type=Path, required=True, help="a text file with enough tokens for --chunks")
    parser.add_argument("--model", default="EleutherAI/pythia-70m")
    parser.add_argument("--chunks", type=int, default=16, help=f"of {CHUNK} tokens, for each side of a round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ratios = Ratios()
    for _ in range(arguments.rounds):
        one_round(ratios, arguments.model, arguments.holdout, CHUNK * arguments.chunks)
    ratios.show()


if __name__ == "__main__":
    main()
