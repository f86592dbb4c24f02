"""Measure a survey through the transformers engine against the bare forward pass, in alternating rounds.

    python benchmarks/engines.py --holdout book.txt

Run it on a quiet machine, with maslov's `test` extra installed.
"""

import argparse
from pathlib import Path

from harness import Ratios, job

MODELS = ["EleutherAI/pythia-160m", "HuggingFaceTB/SmolLM2-135M-Instruct"]
CHUNK = 256  # tokens, as the bare forward pass reads them


def one_round(ratios, model, holdout, decisions):
    forward = job("forward", model=model, file=holdout, decisions=decisions)
    ours = job("hooked_survey", model=model, files=holdout, chunk=CHUNK, limit=decisions)
    # Nearly all of a survey's time beyond the forward pass goes on the measures, which both engines share.
    native = job("survey", model=model, files=holdout, store="none", chunk=CHUNK, limit=decisions)
    basis = f"{ours.rate:.3g} against {forward.rate:.3g} decisions a second, and {native.rate:.3g} natively"
    ratios.add(f"{model}, a survey's time over the bare forward pass", forward.rate / ours.rate, "at most 1.6", basis)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--holdout", type=Path, required=True, help="a text file with enough tokens for --chunks")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--chunks", type=int, default=32, help=f"of {CHUNK} tokens, for each side of a round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ratios = Ratios()
    for _ in range(arguments.rounds):
        for model in arguments.models:
            one_round(ratios, model, arguments.holdout, CHUNK * arguments.chunks)
    ratios.show()


if __name__ == "__main__":
    main()
