"""Which rows of which tensors make each of maslov's weights. The reader and the writer both follow this."""

from dataclasses import dataclass, replace

import numpy as np

from maslov.checkpoints.gguf.architectures import Architecture
from maslov.model.spec import Spec

EMBEDDING = "token_embd.weight"


@dataclass(frozen=True)
class Place:
    """A run of one tensor's rows. The rows of a vector are its entries."""

    tensor: str
    shape: tuple[int, ...]  # of the whole tensor
    first_row: int
    rows: int
    paired_head_width: int | None = None  # where each head's rows are in llama.cpp's order

    def tensor_rows(self, which: np.ndarray) -> np.ndarray:
        """The rows of the tensor that hold these rows of the run.

        Rope turns row i of a head together with row i + half. Where rows are paired, those lie at 2i and 2i + 1.
        """
        if self.paired_head_width is None:
            return self.first_row + which
        head, row = np.divmod(which, self.paired_head_width)
        side, pair = np.divmod(row, self.paired_head_width // 2)
        return self.first_row + head * self.paired_head_width + 2 * pair + side


Places = tuple[Place, ...]  # their rows, one run after another, make one weight


def placement(architecture: Architecture, spec: Spec) -> dict[str, Places]:
    """The places of all the weights that such a model may have, by maslov's names. Biases are among them."""
    weights = {
        "embed": _whole(EMBEDDING, spec.vocabulary, spec.width),
        "norm": _whole("output_norm.weight", spec.width),
        "unembed": _whole("output.weight", spec.vocabulary, spec.width),
    }
    if spec.rope is None:
        weights["positions"] = _whole("position_embd.weight", spec.context, spec.width)
    for layer in range(spec.layers):
        for name, places in (_attention(architecture, spec) | _mlp(architecture, spec)).items():
            in_layer = [replace(place, tensor=f"blk.{layer}.{place.tensor}") for place in places]
            weights[f"L{layer}.{name}"] = tuple(in_layer)

    for name, places in list(weights.items()):
        if _may_have_bias(architecture, name):
            weights[f"{name}.bias"] = tuple(_bias(place) for place in places)
    return weights


def is_optional(weight: str) -> bool:
    return weight == "unembed" or weight.endswith(".bias")


def _attention(architecture: Architecture, spec: Spec) -> dict[str, Places]:
    weights = {}
    if spec.norm_place != "after":
        weights["attn.norm"] = _whole("attn_norm.weight", spec.width)
    weights["attn.in"] = _queries_keys_values(architecture, spec)
    if spec.query_norm is not None:
        over_all_heads = spec.query_norm == "all"
        query_width = spec.query_width if over_all_heads else spec.head_width
        key_width = spec.key_width if over_all_heads else spec.head_width
        weights["attn.query_norm"] = _whole("attn_q_norm.weight", query_width)
        weights["attn.key_norm"] = _whole("attn_k_norm.weight", key_width)
    weights["attn.out"] = _whole("attn_output.weight", spec.width, spec.query_width)
    if spec.norm_place != "before":
        weights["attn.post_norm"] = _whole("post_attention_norm.weight", spec.width)
    return weights


def _queries_keys_values(architecture: Architecture, spec: Spec) -> Places:
    sizes = (spec.query_width, spec.key_width, spec.key_width)
    if architecture.fuses_attention:
        queries, keys, values = _runs("attn_qkv.weight", sizes, spec.width)
    else:
        (queries,) = _whole("attn_q.weight", spec.query_width, spec.width)
        (keys,) = _whole("attn_k.weight", spec.key_width, spec.width)
        (values,) = _whole("attn_v.weight", spec.key_width, spec.width)
    if architecture.pairs_rows:
        queries = replace(queries, paired_head_width=spec.head_width)
        keys = replace(keys, paired_head_width=spec.head_width)
    return queries, keys, values


def _mlp(architecture: Architecture, spec: Spec) -> dict[str, Places]:
    weights = {}
    if spec.norm_place != "after":
        weights["mlp.norm"] = _whole("ffn_norm.weight", spec.width)
    if architecture.fuses_gate:
        gate, up = _runs("ffn_up.weight", (spec.neurons, spec.neurons), spec.width)
        weights["mlp.gate"] = (gate,)
        weights["mlp.in"] = (up,)
    else:
        if spec.gated:
            weights["mlp.gate"] = _whole("ffn_gate.weight", spec.neurons, spec.width)
        weights["mlp.in"] = _whole("ffn_up.weight", spec.neurons, spec.width)
    weights["mlp.out"] = _whole("ffn_down.weight", spec.width, spec.neurons)
    if spec.norm_place != "before":
        weights["mlp.post_norm"] = _whole("post_ffw_norm.weight", spec.width)
    return weights


def _whole(tensor: str, *shape: int) -> Places:
    return (Place(tensor, shape, first_row=0, rows=shape[0]),)


def _runs(tensor: str, sizes: tuple[int, ...], inputs: int) -> Places:
    """One matrix, cut into runs of so many rows."""
    shape = (sum(sizes), inputs)
    return tuple(Place(tensor, shape, first_row=sum(sizes[:run]), rows=rows) for run, rows in enumerate(sizes))


def _may_have_bias(architecture: Architecture, weight: str) -> bool:
    return f".{weight}".endswith(tuple(f".{ending}" for ending in architecture.biases))


def _bias(place: Place) -> Place:
    return replace(place, tensor=place.tensor.removesuffix("weight") + "bias", shape=place.shape[:1])
