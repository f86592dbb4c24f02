"""Patch heads with TransformerLens 4.5, as its own `patching` module does: one forward pass for each patch.

Every such pass costs the same. So only the first few are run, and their time is scaled up to all the patches. Each
computes logits at the last position alone, which is less than that module computes.

The last line printed is JSON: the seconds for every head, and for every head at every position.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import torch
from transformer_lens.model_bridge import TransformerBridge

PATCHES_RUN = 6
HEAD_OUTPUTS = "blocks.0.attn.hook_z"


def put_head(head, corrupt_outputs, outputs, hook):
    outputs[:, :, head] = corrupt_outputs[:, :, head]
    return outputs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("pairs", type=Path, help="JSON Lines, with prompts of one length")
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    model = TransformerBridge.boot_transformers(arguments.model, device="cpu", dtype=torch.float32)
    pairs = [json.loads(line) for line in arguments.pairs.read_text(encoding="utf-8").splitlines()]
    clean = model.to_tokens([pair["clean"] for pair in pairs], prepend_bos=False)
    corrupt = model.to_tokens([pair["corrupt"] for pair in pairs], prepend_bos=False)
    _, corrupt_cache = model.run_with_cache(corrupt, names_filter=[HEAD_OUTPUTS], logits_to_keep=1)

    start = time.perf_counter()
    for head in range(PATCHES_RUN):
        with model.hooks(fwd_hooks=[(HEAD_OUTPUTS, partial(put_head, head, corrupt_cache[HEAD_OUTPUTS]))]):
            model(clean, logits_to_keep=1)
    seconds_a_patch = (time.perf_counter() - start) / PATCHES_RUN

    every_head = seconds_a_patch * model.cfg.n_layers * model.cfg.n_heads
    print(json.dumps({"every_head": every_head, "by_position": every_head * clean.shape[1]}))


if __name__ == "__main__":
    main()
