"""The bare forward pass: `transformers` computing logits in float32, with no gradients and no cache, warmed up."""

import json
from functools import cache
from pathlib import Path

import torch
import transformers

import maslov
from jobs.timing import Answer, timed


@cache
def _load(model: str) -> torch.nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()


@torch.no_grad()
def _seconds_for(model: str, batches: torch.Tensor, **options: int) -> float:
    """`batches` is [batches, texts, tokens]."""
    network = _load(model)

    def run(some_batches: torch.Tensor) -> None:
        for batch in some_batches:
            network(batch, use_cache=False, **options)

    run(batches[:1])
    _, seconds = timed(run, batches)
    return seconds


def chunks(model: str, file: str, tokens: int, chunk: int) -> Answer:
    """The logits of every token, one chunk at a time."""
    ids = maslov.load_tokenizer(model).encode(Path(file).read_text(encoding="utf-8"))[:tokens]
    return {"n": len(ids), "seconds": _seconds_for(model, torch.tensor(ids).reshape(-1, 1, chunk))}


def clean_prompts(model: str, pairs: str) -> Answer:
    """One batch of the pairs' clean prompts, with logits only at their ends."""
    tokenizer = maslov.load_tokenizer(model)
    lines = Path(pairs).read_text(encoding="utf-8").splitlines()
    prompts = [tokenizer.encode(json.loads(line)["clean"]) for line in lines]
    return {"n": len(prompts), "seconds": _seconds_for(model, torch.tensor([prompts]), logits_to_keep=1)}
