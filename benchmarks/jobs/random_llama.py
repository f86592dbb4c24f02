"""A random bfloat16 checkpoint of Llama-8B's shape. With all 32 layers it takes 16 GB."""

import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np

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


def _shapes(layers: int) -> dict[str, list[int]]:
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


def write(layers: int, out: str) -> None:
    """The safetensors library would need the whole model in memory, so the file is written here."""
    folder = Path(out)
    (folder / "config.json").write_text(json.dumps(LLAMA_8B | {"num_hidden_layers": layers}))
    shapes = _shapes(layers)
    entries = {}
    end = 0
    for name, shape in shapes.items():
        start = end
        end += 2 * math.prod(shape)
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
