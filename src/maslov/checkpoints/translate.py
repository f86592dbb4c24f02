"""From a checkpoint's tensors to maslov's weights, by a family's layout."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from maslov.checkpoints.families.layout import Layout, Origin
from maslov.checkpoints.tensors import Tensors
from maslov.core.errors import InputError

# Masks and tables that old checkpoints saved. The leading dot keeps `c_attn.bias`, a real weight.
BUFFER = re.compile(r"\.(attn|attention)\.(masked_)?bias$|rotary_emb\.(original_)?inv_freq$")
WRAPPERS = r"(_orig_mod\.|module\.)*"  # that compiled and distributed training leave
VALUE_HEAD = re.compile(r"v_head\.")  # that reinforcement learning leaves, and no logit reads


def _spellings(layout: Layout, tensors: Tensors) -> dict[str, str]:
    """The checkpoint's names, by the layout's."""
    read = (name for name in tensors if not (layout.unread and re.match(layout.unread, name)))
    return {re.sub(f"^{WRAPPERS}({layout.prefix})?", "", name): name for name in read}


def own_names(layout: Layout, tensors: Tensors) -> dict[str, list[str]]:
    """For each of maslov's weights, the names that this checkpoint gives its parts."""
    spelled = _spellings(layout, tensors)
    return {ours: [spelled.get(name, name) for name in origin.names] for ours, origin in layout.origins.items()}


def translate(layout: Layout, tensors: Tensors) -> dict[str, np.ndarray]:
    spelled, origins = _spellings(layout, tensors), dict(layout.origins)
    head = next((name for name in layout.head_names if name in spelled), None)
    if adapter := next((name for name in tensors if "lora_" in name), None):
        raise InputError(f"the weight {adapter} is part of an adapter; merge it into the model first")
    if head is None and not layout.tied:
        raise InputError(f"the checkpoint lacks {layout.head_names[0]}; use one saved as a language model")
    if head:
        only_head_saved = layout.tied and origins["embed"].names[0] not in spelled
        origins["embed" if only_head_saved else "unembed"] = Origin((head,))

    wanted = {name for origin in origins.values() for name in origin.names}
    if missing := sorted(wanted - set(spelled)):
        raise InputError(f"the checkpoint lacks the weight {missing[0]}; check that it is whole and unadapted")
    if extra := sorted(name for name in set(spelled) - wanted if not (BUFFER.search(name) or VALUE_HEAD.match(name))):
        raise InputError(
            f"the checkpoint has a weight, {extra[0]}, that its config does not call for; "
            "save it as a plain causal language model"
        )

    def finite(name: str) -> np.ndarray:
        array = tensors[name]()
        if not np.isfinite([array.min(initial=0), array.max(initial=0)]).all():
            raise InputError(f"the weight {name} holds NaN or infinity; use a checkpoint from before training diverged")
        return array

    def read(origin: Origin) -> np.ndarray:
        parts = [finite(spelled[name]) for name in origin.names]
        try:
            parts = [origin.arrange(part) for part in parts]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)
        except ValueError as error:
            raise InputError(f"the weight {origin.names[0]} does not fit the config; check both") from error

    # The two largest come first, so that their copies are gone before memory fills.
    arrays = {name: read(origins[name]) for name in ("embed", "unembed") if name in origins}
    # transformers, too, keeps a saved head that differs from the embedding it should be tied to.
    if layout.tied and "unembed" in arrays and np.array_equal(arrays["unembed"], arrays["embed"]):
        del arrays["unembed"], origins["unembed"]
    rest = [name for name in origins if name not in arrays]
    with ThreadPoolExecutor(2) as pool:
        return arrays | dict(zip(rest, pool.map(read, map(origins.__getitem__, rest))))
