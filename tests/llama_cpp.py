"""llama.cpp's programs, as a reference. Each runs on one thread."""

import json
import os
import re
import shutil
import subprocess

import gguf
import numpy as np
import pytest

# .ci/run sets the variable, so that these tests are never skipped there.
needed = pytest.mark.skipif(
    not shutil.which("llama-perplexity") and not os.environ.get("MASLOV_NEEDS_LLAMA_CPP"),
    reason="llama.cpp is not on the path",
)


def run(program, *arguments):
    finished = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, errors="replace")
    assert finished.returncode == 0, finished.stderr[-3000:]
    return finished.stdout, finished.stderr


def text_file(model, text):
    path = model.with_suffix(".txt")
    path.write_bytes(text.encode())
    return path


def ids(model, text):
    out, _ = run("llama-tokenize", "-m", model, "-f", text_file(model, text), "--ids", "--no-escape", "--log-disable")
    return json.loads(out)


def ids_and_logits(model, text):
    """The keys and values stay float32, as in maslov."""
    results = model.with_suffix(".results")
    exactly = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-fit", "off"]
    run("llama-results", "-m", model, "-f", text_file(model, text), "-o", results, "-t", 1, *exactly)
    tensors = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(results).tensors}
    return tensors["tokens"].tolist(), tensors["logits"].reshape(len(tensors["tokens"]), -1)


def perplexity(model, text, chunk, chunks):
    sizes = ["-c", chunk, "-b", chunk, "--chunks", chunks, "-t", 1, "--no-warmup", "-fit", "off"]
    out, err = run("llama-perplexity", "-m", model, "-f", text_file(model, text), *sizes)
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", out + err)[1])


def perplexity_by_maslov(model, text, chunk, chunks):
    """As llama.cpp defines it: over the second half of each chunk, whose first token gives way to any BOS."""
    all_ids = model.tokenizer.encode(text, special_tokens=True)
    losses = []
    for start in range(0, chunks * chunk, chunk):
        ids = all_ids[start : start + chunk]
        ids[: len(model.tokenizer.bos)] = model.tokenizer.bos
        logits = model.logits(ids)[chunk // 2 : -1].astype(np.float64)
        targets = ids[chunk // 2 + 1 :]
        losses.extend(np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(targets)), targets])
    return float(np.exp(np.mean(losses)))


def quantize(model, file_type, *options):
    out = model.with_name(f"{model.stem}-{file_type}.gguf")
    run("llama-quantize", *options, model, out, file_type, 1)
    return out
