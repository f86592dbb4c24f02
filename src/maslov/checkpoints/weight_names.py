"""A checkpoint's weights under their bare names, whatever held the model when it was saved.

A weight's saved name is the checkpoint's, such as `module.model.layers.0._orig_mod.mlp.up_proj.weight`. Its bare name
lacks all that varies from one checkpoint to the next, and is what a layout lists: `layers.0.mlp.up_proj.weight`.
"""

import re
from collections.abc import Iterable

import numpy as np

from maslov.checkpoints.families.layout import Layout
from maslov.checkpoints.tensors import Tensors
from maslov.core.errors import InputError

# A wrapper keeps what it wraps under one of these names. It may wrap the whole model or any part.
WRAPPERS = (
    "_orig_mod",  # torch.compile
    "module",  # DataParallel, DistributedDataParallel and DeepSpeed
    "_fsdp_wrapped_module",
    "_checkpoint_wrapped_module",  # activation checkpointing
    "base_layer",  # peft
)


def without_wrappers(saved_name: str) -> str:
    return ".".join(part for part in saved_name.split(".") if part not in WRAPPERS)


def saved_names_by_bare_name(layout: Layout, tensors: Tensors) -> dict[str, str]:
    """The saved name for each bare name, of the weights that belong to the language model."""
    unwrapped_names = {saved_name: without_wrappers(saved_name) for saved_name in tensors}
    holder = _holder_prefix(layout, unwrapped_names.values())

    saved_names: dict[str, str] = {}
    for saved_name, unwrapped_name in unwrapped_names.items():
        name = unwrapped_name.removeprefix(holder)
        if layout.unread and re.match(layout.unread, name):
            continue
        bare_name = re.sub(f"^({layout.prefix})", "", name)
        if bare_name in saved_names:
            _require_same(tensors, saved_names[bare_name], saved_name)
        saved_names[bare_name] = saved_name
    return saved_names


def _holder_prefix(layout: Layout, names: Iterable[str]) -> str:
    """What a module that holds the whole model puts before its names, such as peft's `base_model.model.`.

    A trainer's own module may use any word, so this is read off the embedding's name. A tied checkpoint may have
    only the head's.
    """
    shortest_first = sorted(names, key=len)
    for bare_name in (layout.origins["embed"].names[0], *layout.head_names):
        pattern = re.compile(rf"(?P<holder>([^.]+\.)*?)({layout.prefix})?{re.escape(bare_name)}")
        for name in shortest_first:
            match = pattern.fullmatch(name)
            if match:
                return match["holder"]
    return ""


def _require_same(tensors: Tensors, first_name: str, second_name: str) -> None:
    if not np.array_equal(tensors[first_name](), tensors[second_name](), equal_nan=True):
        raise InputError(f"the checkpoint has both {first_name} and {second_name}, and they differ; keep only one")
