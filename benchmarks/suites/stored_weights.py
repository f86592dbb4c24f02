"""`--weights stored`: the memory that it takes, and the time that widening costs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import command, job
from suites.shared import GB, chunked_survey, comma_separated

PYTHIA_1B = "EleutherAI/pythia-1b"
DECISIONS = 512
PROMPT = "The cat and the dog sat by the door, and then the dog looked at the"
STORED = ("--store", "none", "--weights", "stored")
LLAMA_LAYERS = 32
LLAMA_IDS = list(range(0, 128_000, 4000))  # from all over its vocabulary, since it has no tokenizer


def weights(bench: Bench) -> Iterator[Figure]:
    """Pythia-1B with `--weights stored`, beside float32."""
    file_bytes = _file_bytes(PYTHIA_1B)
    widened, stored = bench.alternate(
        chunked_survey(bench, PYTHIA_1B, DECISIONS, store="none", loading={"weights": "float32"}),
        chunked_survey(bench, PYTHIA_1B, DECISIONS, store="none", loading={"weights": "stored"}),
    )
    explained = command("explain", PROMPT, "--model", PYTHIA_1B, *STORED)()
    what = "Peak memory of `explain` on Pythia-1B, as a multiple of the file"
    yield Figure(what, explained.peak / file_bytes, at_most=1.3)
    yield Figure("The same for a survey", stored.peak / file_bytes, at_most=1.3)
    yield Figure("That survey's time, as a multiple of float32's", stored.seconds / widened.seconds, at_most=1.2)


def llama_8b(bench: Bench) -> Iterator[Figure]:
    """A random model of Llama-8B's shape, with `--weights stored`."""
    model = bench.keep("llama", lambda: _random_llama(bench))
    explained = command("explain", "--ids", comma_separated(LLAMA_IDS), "--model", model, *STORED)()
    what = f"Peak memory in GB, to explain {len(LLAMA_IDS)} tokens with a random bfloat16 model of Llama-8B's shape"
    yield Figure(what, explained.peak / GB, at_most=24)


@cache
def _file_bytes(model: str) -> int:
    return job("models.file_size", model=model)().result["bytes"]


@contextmanager
def _random_llama(bench: Bench) -> Iterator[str]:
    """It is too large to stay on the disk after its suite."""
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        job("random_llama.write", layers=LLAMA_LAYERS, out=folder)()
        yield folder
