"""From a checkpoint's tensors to maslov's weights, by a family's layout.

A layout says which tensors, by their bare names, make each of maslov's weights, such as `L0.mlp.in`. A tensor that is
at fault is blamed by its saved name, since that is the one that the user can look up.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from maslov.checkpoints.families.layout import Arrange, Layout, Origin
from maslov.checkpoints.stacked_rows import StackedRows
from maslov.checkpoints.tensors import Tensors
from maslov.checkpoints.weight_names import saved_names_by_bare_name
from maslov.core.errors import InputError
from maslov.core.halves import is_finite
from maslov.core.lazy_rows import pieces_of
from maslov.model.spec import Spec
from maslov.model.stored import Weight
from maslov.model.weights import weight_shapes

# Masks and tables that old checkpoints saved. The leading dot spares `c_attn.bias`, which is a real weight.
BUFFER = re.compile(r"\.(attn|attention)\.(masked_)?bias$|rotary_emb\.(original_)?inv_freq$")
# The prefix of a head that reinforcement learning leaves, and that no logit reads.
VALUE_HEAD = "v_head."

READER_THREADS = 2


def original_names(layout: Layout, tensors: Tensors) -> dict[str, list[str]]:
    """For each of maslov's weights, the names that this checkpoint saved its parts under."""
    saved_names = saved_names_by_bare_name(layout, tensors)
    return {
        weight: [saved_names.get(bare_name, bare_name) for bare_name in origin.names]
        for weight, origin in layout.origins_among(saved_names).items()
    }


def translate(layout: Layout, tensors: Tensors, as_stored: bool = False) -> dict[str, Weight]:
    """Read all of maslov's weights, by name. A checkpoint with any weight too few or too many is refused.

    With `as_stored`, the matrices are views of the tensors, in any type. Vectors are small, and always float32.
    """
    _refuse_adapters(tensors)
    saved_names = saved_names_by_bare_name(layout, tensors)
    origins = _origins_with_head(layout, saved_names)
    _check_names(origins, saved_names)
    shapes = weight_shapes(layout.spec)

    def read(weight: str) -> Weight:
        origin = origins[weight]
        shapes_of_parts = part_shapes(layout.spec, weight, shapes[weight], len(origin.names))
        runs = []
        for bare_name, shape in zip(origin.names, shapes_of_parts):
            runs += _read_part(tensors, saved_names[bare_name], origin.arrange, shape)
        return StackedRows(runs) if as_stored and len(shapes[weight]) == 2 else _joined(runs)

    # The two largest come first, so that their copies are gone before memory fills.
    arrays = {"embed": read("embed")}
    if "unembed" in origins:
        arrays["unembed"] = read("unembed")
        # A tied model needs no second copy. But a saved head that differs is kept, as it is by transformers.
        if layout.tied and _are_equal(arrays["unembed"], arrays["embed"]):
            del arrays["unembed"]

    others = [weight for weight in origins if weight not in ("embed", "unembed")]
    with ThreadPoolExecutor(READER_THREADS) as pool:
        arrays.update(zip(others, pool.map(read, others)))
    return arrays


def _joined(runs: list[np.ndarray]) -> np.ndarray:
    """A lone run is not copied, unless it is a part of a larger tensor, all of which it would keep in memory."""
    tensor = runs[0].base
    is_a_part = isinstance(tensor, np.ndarray) and tensor.nbytes > runs[0].nbytes
    return runs[0] if len(runs) == 1 and not is_a_part else np.concatenate(runs)


def _are_equal(first: Weight, second: Weight) -> bool:
    return all(map(np.array_equal, pieces_of(first), pieces_of(second)))


def _refuse_adapters(tensors: Tensors) -> None:
    for name in tensors:
        if "lora_" in name:
            raise InputError(
                f"the weight {name} is part of an adapter; give its base, and the adapter as peft saves it"
            )


def _origins_with_head(layout: Layout, saved_names: dict[str, str]) -> dict[str, Origin]:
    """The layout's origins, and that of the unembedding if the checkpoint saved one."""
    origins = dict(layout.origins_among(saved_names))
    saved_heads = [name for name in layout.head_names if name in saved_names]
    has_embedding = origins["embed"].names[0] in saved_names
    if not saved_heads:
        if has_embedding and not layout.tied:  # without the embedding too, the fault is not the head's
            raise InputError(f"the checkpoint lacks {layout.head_names[0]}; use one saved as a language model")
        return origins

    head = Origin((saved_heads[0],))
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
    unexpected = [saved_names[name] for name in saved_names.keys() - wanted if not _is_harmless(name)]
    if missing and unexpected:  # most likely one was renamed
        raise InputError(
            f"the checkpoint lacks the weight {min(missing)}, and has an unknown one, {min(unexpected)}; "
            "save it as a plain causal language model"
        )
    if missing:
        raise InputError(f"the checkpoint lacks the weight {min(missing)}; check that it is whole and unadapted")
    if unexpected:
        raise InputError(
            f"the checkpoint has a weight, {min(unexpected)}, that its config does not call for; "
            "save it as a plain causal language model"
        )


def _is_harmless(bare_name: str) -> bool:
    """Whether leaving this tensor out changes no logit."""
    return BUFFER.search(bare_name) is not None or bare_name.startswith(VALUE_HEAD)


def part_shapes(spec: Spec, weight: str, shape: tuple[int, ...], count: int) -> list[tuple[int, ...]]:
    """The shapes of the `count` arranged tensors whose rows are stacked into a weight of this `shape`."""
    rows = [shape[0] // count] * count
    if ".attn.in" in weight and count == 3:  # queries, keys and values
        rows = [spec.query_width, spec.key_width, spec.key_width]
    return [(part_rows, *shape[1:]) for part_rows in rows]


def _read_part(tensors: Tensors, name: str, arrange: Arrange, shape: tuple[int, ...]) -> list[np.ndarray]:
    """One tensor, arranged as runs of rows, which together must have this `shape`."""
    saved = read_finite(tensors, name)
    if len(shape) == 1:
        saved = saved.astype(np.float32)
    with suppress(IndexError, TypeError, ValueError):  # a tensor of the wrong shape may not even be arranged
        arranged = arrange(saved)
        runs = arranged if isinstance(arranged, list) else [arranged]
        if (sum(map(len, runs)), *runs[0].shape[1:]) == shape:
            return runs
    implied = shape if arrange is np.asarray else "another"
    raise InputError(
        f"the weight {name} has the shape {saved.shape}, but the config implies {implied}; "
        "check that config and weights belong together"
    )


def read_finite(tensors: Tensors, name: str) -> np.ndarray:
    array = tensors[name]()
    if not is_finite(array):
        raise InputError(f"the weight {name} holds NaN or infinity; use a checkpoint from before training diverged")
    return array
