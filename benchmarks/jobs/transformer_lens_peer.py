"""TransformerLens's side of each ratio. It runs in that library's own environment, which has no maslov."""

import json
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

from jobs import transformer_lens_measures as measures
from jobs.timing import Answer, timed

MEASURES = {"chunks": measures.stream, "windows": measures.window, "sweep": measures.sweep}
WARMING_TOKENS = 64
HEAD_OUTPUTS = "blocks.0.attn.hook_z"

torch.set_grad_enabled(False)
_lens = cache(measures.Lens)


@cache
def _bridge(model: str) -> TransformerBridge:
    return TransformerBridge.boot_transformers(model, device="cpu", dtype=torch.float32)


def measure(model: str, kind: str, ids: list[int], decisions: int) -> Answer:
    """A survey of chunks or of windows, or a sweep over every head, once the model is warm."""
    lens = _lens(model)
    text = torch.tensor(ids)
    measures.stream(lens, text, WARMING_TOKENS)
    _, seconds = timed(MEASURES[kind], lens, text, decisions)
    return {"n": decisions, "seconds": seconds}


def explain(model: str, prompt: str) -> Answer:
    """Load the model, and measure the decisions of one prompt."""
    lens = _lens(model)
    ids = lens.model.to_tokens(prompt, prepend_bos=False)[0]
    return measures.stream(lens, ids, len(ids))


def _put_head(head: int, corrupt_outputs: Tensor, outputs: Tensor, hook: object) -> Tensor:
    outputs[:, :, head] = corrupt_outputs[:, :, head]
    return outputs


def patch(model: str, pairs: str, patches: int) -> Answer:
    """The seconds to patch every head, and every head at every position, as the library's `patching` module does.

    That makes one pass for each patch, and all cost the same. So only a few are run, and their time is scaled up. Each
    computes logits at the last position alone, which is less than that module computes.
    """
    bridge = _bridge(model)
    rows = [json.loads(line) for line in Path(pairs).read_text(encoding="utf-8").splitlines()]
    clean = bridge.to_tokens([row["clean"] for row in rows], prepend_bos=False)  # [pairs, tokens]
    corrupt = bridge.to_tokens([row["corrupt"] for row in rows], prepend_bos=False)
    _, corrupt_cache = bridge.run_with_cache(corrupt, names_filter=[HEAD_OUTPUTS], logits_to_keep=1)

    def run() -> None:
        for head in range(patches):
            with bridge.hooks(fwd_hooks=[(HEAD_OUTPUTS, partial(_put_head, head, corrupt_cache[HEAD_OUTPUTS]))]):
                bridge(clean, logits_to_keep=1)

    _, seconds = timed(run)
    every_head = seconds / patches * bridge.cfg.n_layers * bridge.cfg.n_heads
    return {"every_head": every_head, "by_position": every_head * clean.shape[1]}
