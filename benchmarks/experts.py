"""Measure a survey of a mixture of experts against the bare forward pass of transformers, in alternating rounds.

    python benchmarks/experts.py --holdout book.txt

Run it on a quiet machine, with maslov's `test` extra installed. Granite's float32 weights take 5.3 GB.
"""

import argparse
from pathlib import Path

from harness import Ratios, job

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
CHUNK = 256  # tokens, as the bare forward pass reads them


def one_round(ratios, model, holdout, decisions):
    forward = job("forward", model=model, file=holdout, decisions=decisions)
    ours = job("survey", model=model, files=holdout, store="none", chunk=CHUNK, limit=decisions)
    basis = f"{ours.rate:.3g} against {forward.rate:.3g} decisions a second"
    ratios.add("chunked survey, time over the bare forward pass", forward.rate / ours.rate, "at most 1.5", basis)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--holdout", type=Path, required=True, help="a text file with enough tokens for --chunks")
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--chunks", type=int, default=8, help=f"of {CHUNK} tokens, for each side of a round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ratios = Ratios()
    for _ in range(arguments.rounds):
        one_round(ratios, arguments.model, arguments.holdout, CHUNK * arguments.chunks)
    ratios.show()


if __name__ == "__main__":
    main()
