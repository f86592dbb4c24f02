"""The time and the memory of `quantize --gguf`, from launch to exit. `gguf_quality.py` says how good the files are."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import Measured, command
from suites.shared import GB, SMOLLM

SMALL = ("--model", SMOLLM, "--size", 90)
LARGE = ("--model", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "--size", 1000, "--sample", 4096)


def quantize(bench: Bench) -> Iterator[Figure]:
    """Making a GGUF file of SmolLM2-135M."""
    made = _quantize(bench, SMALL)
    yield Figure("Minutes to make a GGUF file of SmolLM2-135M", made.wall / 60, at_most=10)
    yield Figure("Its peak memory, in GB", made.peak / GB)


def quantize_large(bench: Bench) -> Iterator[Figure]:
    """Making a GGUF file of SmolLM2-1.7B."""
    made = _quantize(bench, LARGE)
    yield Figure("Minutes to make a GGUF file of SmolLM2-1.7B, with `--sample 4096`", made.wall / 60)
    yield Figure("Its peak memory, in GB", made.peak / GB, at_most=8.8)  # twice its float16 size, and 2 GB more


def _quantize(bench: Bench, options: tuple[object, ...]) -> Measured:
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        return command("quantize", bench.train, "--gguf", Path(folder, "model.gguf"), *options)()
