"""What each of an adapter's tensors is, by its name."""

import re
from dataclasses import dataclass

from maslov.checkpoints.weight_names import without_wrappers

PEFT_PREFIX = "base_model.model."
# How the names of a language model's parameters may begin. That varies with the class, and with its release.
MODEL_PREFIX = re.compile(r"^((model|transformer|gpt_neox|language_model)\.)*")
HEAD = "lm_head"
OLDER_HEAD = "embed_out"  # of GPT-NeoX

# The part that a tensor plays, by the end of its name. Any other tensor is a parameter that was saved whole.
ROLES = {
    ".lora_A.weight": "A",  # [rank, inputs]
    ".lora_B.weight": "B",  # [outputs, rank]
    ".lora_B.bias": "B bias",  # [outputs]
    ".lora_embedding_A": "embedding A",  # [rank, rows]
    ".lora_embedding_B": "embedding B",  # [width, rank]
    ".lora_magnitude_vector": "magnitude",  # [outputs], or [width] for an embedding
    ".lora_magnitude_vector.weight": "magnitude",
    ".token_adapter.trainable_tokens_delta": "token rows",  # [trained tokens, width]
}
WHOLE = "whole"

# Within a module, peft keeps the base's own parameters under these names, and a trained copy under the last.
ORIGINAL = ("base_layer", "original_module", "token_adapter")
COPY = "modules_to_save"


@dataclass(frozen=True)
class TensorName:
    target: str  # the module that it changes, as the base names it; for a tensor that is `WHOLE`, the parameter
    role: str
    depth: int  # where a module has several adapted parameters, each one's change wraps the one before it
    is_original: bool  # it is marked as the base's own, though the adapter saved it


def parse(saved_name: str) -> TensorName:
    name = saved_name.removeprefix(PEFT_PREFIX)
    ending = next((ending for ending in ROLES if name.endswith(ending)), "")
    parts = name.removesuffix(ending).split(".")
    target = without_wrappers(".".join(part for part in parts if part not in (*ORIGINAL, COPY)))
    return TensorName(
        target=target.removeprefix(PEFT_PREFIX),
        role=ROLES.get(ending, WHOLE),
        depth=parts.count("base_layer"),
        is_original=any(part in ORIGINAL for part in parts),
    )


def bare(name: str) -> str:
    """A module's or a parameter's name, the same whichever class or release of transformers gave it."""
    first, dot, rest = MODEL_PREFIX.sub("", name).partition(".")
    return (HEAD if first == OLDER_HEAD else first) + dot + rest
