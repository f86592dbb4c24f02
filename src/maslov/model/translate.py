"""From a checkpoint's tensors to maslov's weights, by a family's layout."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from maslov.errors import InputError
from maslov.model.checkpoint import Tensors
from maslov.model.families.layout import Layout, Origin

# Masks and tables that old checkpoints saved. The leading dot keeps `c_attn.bias`, a real weight.
BUFFER = re.compile(r"\.(attn|attention)\.(masked_)?bias$|rotary_emb\.(original_)?inv_freq$")


def own_names(layout: Layout, tensors: Tensors) -> dict[str, list[str]]:
    """For each of maslov's weights, the names that this checkpoint gives its parts."""
    spelled = {name.removeprefix(layout.prefix): name for name in tensors}
    return {ours: [spelled.get(name, name) for name in origin.names] for ours, origin in layout.origins.items()}


def translate(layout: Layout, tensors: Tensors) -> dict[str, np.ndarray]:
    tensors = {name.removeprefix(layout.prefix): read for name, read in tensors.items()}
    origins = dict(layout.origins)
    head = next((name for name in layout.head_names if name in tensors), None)
    if head is None and not layout.tied:
        raise InputError(f"the checkpoint lacks {layout.head_names[0]}; use one saved as a language model")
    if head:
        only_head_saved = layout.tied and origins["embed"].names[0] not in tensors
        origins["embed" if only_head_saved else "unembed"] = Origin((head,))

    wanted = {name for origin in origins.values() for name in origin.names}
    if missing := sorted(wanted - set(tensors)):
        raise InputError(f"the checkpoint lacks the weight {missing[0]}; check that it is whole and unadapted")
    if extra := sorted(name for name in set(tensors) - wanted if not BUFFER.search(name)):
        raise InputError(
            f"the checkpoint has a weight, {extra[0]}, that its config does not call for; "
            "save it as a plain causal language model"
        )

    def read(origin: Origin) -> np.ndarray:
        parts = [tensors[name]() for name in origin.names]
        try:
            parts = [origin.arrange(part) for part in parts]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)
        except ValueError as error:
            raise InputError(f"the weight {origin.names[0]} does not fit the config; check both") from error

    with ThreadPoolExecutor(2) as pool:
        arrays = dict(zip(origins, pool.map(read, origins.values())))
    # transformers, too, keeps a saved head that differs from the embedding it should be tied to.
    if layout.tied and "unembed" in arrays and np.array_equal(arrays["unembed"], arrays["embed"]):
        del arrays["unembed"]
    return arrays
