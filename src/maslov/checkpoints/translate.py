"""From a checkpoint's tensors to maslov's weights, by a family's layout.

A weight has up to three names here. Its saved name is the checkpoint's, such as `model.layers.0.mlp.up_proj.weight`.
Its bare name lacks the prefixes that vary from one checkpoint to the next, and is what a layout lists:
`layers.0.mlp.up_proj.weight`. And maslov's own name for it is `L0.mlp.in`.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from maslov.checkpoints.families.layout import Layout, Origin
from maslov.checkpoints.tensors import Tensors
from maslov.core.errors import InputError

# Prefixes that compiled and distributed training leave.
TRAINING_PREFIXES = r"(_orig_mod\.|module\.)*"
# Masks and tables that old checkpoints saved. The leading dot spares `c_attn.bias`, which is a real weight.
BUFFER = re.compile(r"\.(attn|attention)\.(masked_)?bias$|rotary_emb\.(original_)?inv_freq$")
# The prefix of a head that reinforcement learning leaves, and that no logit reads.
VALUE_HEAD = "v_head."

READER_THREADS = 2


def original_names(layout: Layout, tensors: Tensors) -> dict[str, list[str]]:
    """For each of maslov's weights, the names that this checkpoint saved its parts under."""
    saved_names = _saved_names(layout, tensors)
    return {
        weight: [saved_names.get(bare_name, bare_name) for bare_name in origin.names]
        for weight, origin in layout.origins_among(saved_names).items()
    }


def translate(layout: Layout, tensors: Tensors) -> dict[str, np.ndarray]:
    """Read all of maslov's weights, by name. A checkpoint with any weight too few or too many is refused."""
    _refuse_adapters(tensors)
    saved_names = _saved_names(layout, tensors)
    origins = _origins_with_head(layout, saved_names)
    _check_names(origins, saved_names)
    read = partial(_read_weight, tensors, saved_names)

    # The two largest come first, so that their copies are gone before memory fills.
    arrays = {"embed": read(origins.pop("embed"))}
    if "unembed" in origins:
        arrays["unembed"] = read(origins.pop("unembed"))
        # A tied model needs no second copy. But a saved head that differs is kept, as it is by transformers.
        if layout.tied and np.array_equal(arrays["unembed"], arrays["embed"]):
            del arrays["unembed"]

    with ThreadPoolExecutor(READER_THREADS) as pool:
        arrays.update(zip(origins, pool.map(read, origins.values())))
    return arrays


def _saved_names(layout: Layout, tensors: Tensors) -> dict[str, str]:
    """The saved name for each bare name, of the weights that belong to the language model."""
    prefixes = re.compile(f"^{TRAINING_PREFIXES}({layout.prefix})?")
    saved_names = {}
    for saved_name in tensors:
        if layout.unread and re.match(layout.unread, saved_name):
            continue
        bare_name = prefixes.sub("", saved_name)
        saved_names[bare_name] = saved_name
    return saved_names


def _refuse_adapters(tensors: Tensors) -> None:
    for name in tensors:
        if "lora_" in name:
            raise InputError(f"the weight {name} is part of an adapter; merge it into the model first")


def _origins_with_head(layout: Layout, saved_names: dict[str, str]) -> dict[str, Origin]:
    """The layout's origins, and that of the unembedding if the checkpoint saved one."""
    origins = dict(layout.origins_among(saved_names))
    saved_heads = [name for name in layout.head_names if name in saved_names]
    if not saved_heads:
        if not layout.tied:
            raise InputError(f"the checkpoint lacks {layout.head_names[0]}; use one saved as a language model")
        return origins

    head = Origin((saved_heads[0],))
    has_embedding = origins["embed"].names[0] in saved_names
    if layout.tied and not has_embedding:  # a tied pair may be saved under either of its names
        origins["embed"] = head
    else:
        origins["unembed"] = head
    return origins


def _check_names(origins: dict[str, Origin], saved_names: dict[str, str]) -> None:
    wanted: set[str] = set()
    for origin in origins.values():
        wanted.update(origin.names)

    missing = wanted - saved_names.keys()
    if missing:
        raise InputError(f"the checkpoint lacks the weight {min(missing)}; check that it is whole and unadapted")
    unexpected = [name for name in saved_names.keys() - wanted if not _is_harmless(name)]
    if unexpected:
        raise InputError(
            f"the checkpoint has a weight, {min(unexpected)}, that its config does not call for; "
            "save it as a plain causal language model"
        )


def _is_harmless(bare_name: str) -> bool:
    """Whether leaving this tensor out changes no logit."""
    return BUFFER.search(bare_name) is not None or bare_name.startswith(VALUE_HEAD)


def _read_weight(tensors: Tensors, saved_names: dict[str, str], origin: Origin) -> np.ndarray:
    parts = [_read_finite(tensors, saved_names[bare_name]) for bare_name in origin.names]
    try:
        parts = [origin.arrange(part) for part in parts]
        if len(parts) == 1:  # concatenating would copy it
            return parts[0]
        return np.concatenate(parts)
    except ValueError as error:
        raise InputError(f"the weight {origin.names[0]} does not fit the config; check both") from error


def _read_finite(tensors: Tensors, name: str) -> np.ndarray:
    array = tensors[name]()
    # Any NaN or infinity shows in the extremes, and finding those takes no array of the weight's size.
    extremes = [array.min(initial=0), array.max(initial=0)]
    if not np.isfinite(extremes).all():
        raise InputError(f"the weight {name} holds NaN or infinity; use a checkpoint from before training diverged")
    return array
