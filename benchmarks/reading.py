"""Measure the memory and the time that reading a corpus takes, in each form of file.

    python benchmarks/reading.py --train novels/

Run it on a quiet machine. It saves the folder's paragraphs in every form, once and ten times over.
"""

import argparse
import tempfile
from pathlib import Path

from harness import Ratios, job

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # only its tokenizer and its chat template are used


def memory(ratios, small, large):
    once = job("read_as_ids", model=MODEL, file=small)
    ten_times = job("read_as_ids", model=MODEL, file=large)
    basis = f"{ten_times.peak / 1e6:.0f} against {once.peak / 1e6:.0f} MB"
    ratios.add(f"{small.name}: peak memory on ten times the file", ten_times.peak / once.peak, "at most 1.5", basis)


def time_share(ratios, file, store):
    reading = job("read", file=file)
    building = job("build", model=MODEL, files=file, out=store)
    basis = f"{reading.seconds:.2f} of {building.seconds:.2f} s"
    ratios.add(f"{file.name}: reading's share of store build", reading.seconds / building.seconds, "at most 0.5", basis)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", type=Path, required=True, help="a folder of text files, 1M tokens or more")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    ratios = Ratios()
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch, "small")
        large = Path(scratch, "large")
        job("save_forms", model=MODEL, files=arguments.train, out=small, copies=1)
        job("save_forms", model=MODEL, files=arguments.train, out=large, copies=10)
        files = sorted(small.iterdir())
        for file in files:  # memory does not drift, so it is measured once
            memory(ratios, file, large / file.name)
        for _ in range(arguments.rounds):
            for file in files:
                time_share(ratios, file, Path(scratch, "store"))
    ratios.show()


if __name__ == "__main__":
    main()
