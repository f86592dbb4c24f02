"""The models, inputs and sides that several suites use. What is cached is made once in a run."""

from functools import cache
from pathlib import Path
from typing import Any

from harness.bench import Bench
from harness.processes import Measured, Side, job

PYTHIA_70M = "EleutherAI/pythia-70m"
PYTHIA_160M = "EleutherAI/pythia-160m"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = {PYTHIA_70M: "Pythia-70M", PYTHIA_160M: "Pythia-160M", SMOLLM: "SmolLM2-135M"}

PROMPT = "The capital of France is"
CHUNK = 256  # tokens
WINDOW = 64  # tokens
MB = 1e6
GB = 1e9


@cache
def store_for(bench: Bench, model: str) -> Path:
    """A store of the training texts."""
    if model == PYTHIA_160M:  # the Pythias have one tokenizer
        return store_for(bench, PYTHIA_70M)
    path = bench.scratch / f"store-{NAMES[model]}"
    job("stores.build", model=model, files=bench.train, out=path)()
    return path


@cache
def ids_of(file: Path, model: str) -> list[int]:
    return job("models.tokenise", model=model, file=file)().result["ids"]


@cache
def facts_of(model: str) -> dict[str, int]:
    return job("models.load", model=model)().result


def gigabytes_beyond_weights(measured: Measured, model: str) -> float:
    return (measured.peak - facts_of(model)["weight_bytes"]) / GB


def comma_separated(ids: list[int]) -> str:
    return ",".join(map(str, ids))


def chunked_survey(bench: Bench, model: str, decisions: int, **options: Any) -> Side:
    """Of the held-out text, with every default column and a store of the training texts, unless options say not."""
    options.setdefault("files", bench.holdout)
    if "store" not in options:
        options["store"] = store_for(bench, model)
    return job("surveys.survey", model=model, chunk=CHUNK, limit=decisions, **options)


def forward_pass(bench: Bench, model: str, tokens: int) -> Side:
    """The bare forward pass. Every chunk costs it the same, so it may read fewer than the other side does."""
    return bench.resident("forward.chunks", model=model, file=bench.holdout, tokens=tokens, chunk=CHUNK)


def transformer_lens(bench: Bench, model: str, kind: str, decisions: int) -> Side:
    """The same measures in TransformerLens. `kind` is "chunks", "windows" or "sweep"."""
    ids = ids_of(bench.holdout, model)[: decisions + WINDOW]
    return bench.peer("transformer_lens_peer.measure", model=model, kind=kind, ids=ids, decisions=decisions)
