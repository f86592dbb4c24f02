"""Measure weights that are kept as stored: the memory that they take, and the time that widening them costs.

    python benchmarks/weights.py --holdout book.txt

It surveys Pythia-1B in both forms, in alternating rounds. Then it writes a random bfloat16 model of Llama-8B's shape,
explains a prompt with it, and deletes it. With all 32 layers that file takes 16 GB. Run it on a quiet machine.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

from harness import Ratios, job, maslov
from maslov.checkpoints.checkpoint import Checkpoint

PYTHIA = "EleutherAI/pythia-1b"
CHUNK = 256  # tokens
PROMPT = "The cat and the dog sat by the door, and then the dog looked at the"
PROMPT_TOKENS = 32  # for the random model, which has no tokenizer
POOL = 1 << 22  # random weights, of which the random model repeats stretches
LLAMA_8B = {
    "model_type": "llama",
    "dtype": "bfloat16",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rope_theta": 500000.0,
    "tie_word_embeddings": False,
}


def file_bytes(model):
    return sum(file.stat().st_size for file in Checkpoint.find(str(model), revision=None).weight_files())


def against_float32(ratios, model, holdout, decisions):
    size = file_bytes(model)
    options = {"model": model, "files": holdout, "store": "none", "chunk": CHUNK, "limit": decisions}
    widened = job("survey", weights="float32", **options)
    stored = job("survey", weights="stored", **options)
    explained = maslov("explain", PROMPT, "--model", model, "--store", "none", "--weights", "stored")

    basis = f"{stored.rate:.3g} against {widened.rate:.3g} decisions a second"
    ratios.add("survey, time over that with float32", widened.rate / stored.rate, "at most 1.2", basis)
    basis = f"{stored.peak / 1e9:.2f} GB, against {widened.peak / 1e9:.2f} GB with float32"
    ratios.add("survey, peak memory over the file", stored.peak / size, "at most 1.3", basis)
    basis = f"{explained.peak / 1e9:.2f} GB, for a file of {size / 1e9:.2f} GB"
    ratios.add("explain, peak memory over the file", explained.peak / size, "at most 1.3", basis)


def llama_shapes(layers):
    rows, width, neurons = (LLAMA_8B[name] for name in ("vocab_size", "hidden_size", "intermediate_size"))
    key_width = width // LLAMA_8B["num_attention_heads"] * LLAMA_8B["num_key_value_heads"]
    in_a_layer = {
        "input_layernorm": [width],
        "self_attn.q_proj": [width, width],
        "self_attn.k_proj": [key_width, width],
        "self_attn.v_proj": [key_width, width],
        "self_attn.o_proj": [width, width],
        "post_attention_layernorm": [width],
        "mlp.gate_proj": [neurons, width],
        "mlp.up_proj": [neurons, width],
        "mlp.down_proj": [width, neurons],
    }
    shapes = {"model.embed_tokens": [rows, width], "model.norm": [width], "lm_head": [rows, width]}
    for layer in range(layers):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in in_a_layer.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def write_random_llama(folder, layers):
    """The safetensors library would need the whole model in memory, so the file is written here."""
    (folder / "config.json").write_text(json.dumps(LLAMA_8B | {"num_hidden_layers": layers}))
    shapes = llama_shapes(layers)
    entries = {}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        entries[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)

    rng = np.random.default_rng(0)
    pool = (0.02 * rng.standard_normal(2 * POOL, np.float32)).astype(ml_dtypes.bfloat16)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for shape in shapes.values():
            if len(shape) == 1:  # a norm's gain
                file.write(np.ones(shape, ml_dtypes.bfloat16).tobytes())
                continue
            for left in range(math.prod(shape), 0, -POOL):
                start = rng.integers(POOL)
                file.write(pool[start : start + min(left, POOL)].tobytes())


def large_model(ratios, layers, scratch):
    ids = np.random.default_rng(0).integers(LLAMA_8B["vocab_size"], size=PROMPT_TOKENS)
    prompt = ["--ids", ",".join(map(str, ids))]
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        write_random_llama(Path(folder), layers)
        size = file_bytes(folder)
        explained = maslov("explain", *prompt, "--model", folder, "--store", "none", "--weights", "stored")
    basis = f"{explained.wall:.0f} s from launch to exit, for a file of {size / 1e9:.2f} GB"
    ratios.add(f"explain on {layers} layers of Llama-8B, peak memory, GB", explained.peak / 1e9, "at most 24", basis)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--holdout", type=Path, help="a text file to survey; without one, there are no surveys")
    parser.add_argument("--model", default=PYTHIA, help="the model to survey: a hub id or a folder")
    parser.add_argument("--chunks", type=int, default=8, help=f"of {CHUNK} tokens, for each side of a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layers", type=int, default=32, help="of the random model; 0 leaves it out")
    parser.add_argument("--scratch", type=Path, help="where to write it: a folder on a disk, not one in memory")
    arguments = parser.parse_args()
    ratios = Ratios()
    for _ in range(arguments.rounds if arguments.holdout else 0):
        against_float32(ratios, arguments.model, arguments.holdout, CHUNK * arguments.chunks)
    if arguments.layers:
        large_model(ratios, arguments.layers, arguments.scratch)
    ratios.show()


if __name__ == "__main__":
    main()
