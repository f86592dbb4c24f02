"""Which rows of which tensors make each of maslov's weights. The reader and the writer both follow this."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from maslov.checkpoints.gguf.architectures import Architecture
from maslov.model.spec import Mixture, Spec

EMBEDDING = "token_embd.weight"
UNEMBEDDING = "output.weight"
POSITIONS = "position_embd.weight"


@dataclass(frozen=True)
class Run:
    """A run of one tensor's rows. The rows of a vector are its entries. In a stack of experts, each has such a run."""

    tensor: str
    shape: tuple[int, ...]  # of the whole tensor: [rows], [rows, inputs] or [experts, rows, inputs]
    first_row: int
    rows: int
    paired_head_width: int | None = None  # where each head's rows are in llama.cpp's order

    def tensor_rows(self, which: np.ndarray, experts: np.ndarray) -> np.ndarray:
        """Where the tensor holds these rows of the run, each for its expert. All three are [rows].

        Rope turns row i of a head together with row i + half. Where rows are paired, those lie at 2i and 2i + 1.
        """
        if self.paired_head_width is not None:
            head, row = np.divmod(which, self.paired_head_width)
            side, pair = np.divmod(row, self.paired_head_width // 2)
            which = head * self.paired_head_width + 2 * pair + side
        rows_of_an_expert = self.shape[1] if len(self.shape) == 3 else 0
        return experts * rows_of_an_expert + self.first_row + which


@dataclass(frozen=True)
class Place:
    """Where one weight is. Its rows are those of each run in turn, and then the same for the next expert."""

    runs: tuple[Run, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        """The weight's."""
        tensor_shape = self.runs[0].shape
        rows = sum(run.rows for run in self.runs)
        if len(tensor_shape) == 3:
            experts, _, inputs = tensor_shape
            return experts * rows, inputs
        return rows, *tensor_shape[1:]

    @property
    def tensors(self) -> list[str]:
        return list(dict.fromkeys(run.tensor for run in self.runs))

    def find(self, which: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """For each run: its tensor, a mask of those of the weight's rows `which` that it holds, and where."""
        experts, rows = np.divmod(which, sum(run.rows for run in self.runs))
        for run in self.runs:
            is_here = (rows >= 0) & (rows < run.rows)
            yield run.tensor, is_here, run.tensor_rows(rows[is_here], experts[is_here])
            rows = rows - run.rows

    def each_run(self) -> Iterator[tuple[Run, range, np.ndarray]]:
        """Each run of each expert, the weight's rows that it holds, and where its tensor holds them."""
        first = 0
        for expert in range(self.shape[0] // sum(run.rows for run in self.runs)):
            for run in self.runs:
                yield run, range(first, first + run.rows), run.tensor_rows(np.arange(run.rows), np.array(expert))
                first += run.rows


def placement(architecture: Architecture, spec: Spec) -> dict[str, Place]:
    """The places of all the weights that such a model may have, by maslov's names. Biases are among them."""
    weights = {
        "embed": [_whole(EMBEDDING, spec.vocabulary, spec.width)],
        "norm": [_whole("output_norm.weight", spec.width)],
        "unembed": [_whole(UNEMBEDDING, spec.vocabulary, spec.width)],
    }
    if spec.rope is None:
        weights["positions"] = [_whole(POSITIONS, spec.context, spec.width)]
    in_each_layer = _norms(spec) | _attention(architecture, spec)
    in_each_layer |= _mlp(architecture, spec) if spec.mixture is None else _experts(spec.mixture, spec.width)
    for layer in range(spec.layers):
        for name, runs in in_each_layer.items():
            weights[f"L{layer}.{name}"] = [replace(run, tensor=f"blk.{layer}.{run.tensor}") for run in runs]

    for name, runs in list(weights.items()):
        if _may_have_bias(architecture, name):
            weights[f"{name}.bias"] = [_bias(run) for run in runs]
    return {name: Place(tuple(runs)) for name, runs in weights.items()}


def is_optional(weight: str) -> bool:
    return weight == "unembed" or weight.endswith(".bias")


def _norms(spec: Spec) -> dict[str, list[Run]]:
    weights = {}
    if spec.norm_place != "after":
        weights["attn.norm"] = [_whole("attn_norm.weight", spec.width)]
        weights["mlp.norm"] = [_whole("ffn_norm.weight", spec.width)]
    if spec.norm_place != "before":
        weights["attn.post_norm"] = [_whole("post_attention_norm.weight", spec.width)]
        weights["mlp.post_norm"] = [_whole("post_ffw_norm.weight", spec.width)]
    if spec.query_norm is not None:
        over_all_heads = spec.query_norm == "all"
        query_width = spec.query_width if over_all_heads else spec.head_width
        key_width = spec.key_width if over_all_heads else spec.head_width
        weights["attn.query_norm"] = [_whole("attn_q_norm.weight", query_width)]
        weights["attn.key_norm"] = [_whole("attn_k_norm.weight", key_width)]
    return weights


def _attention(architecture: Architecture, spec: Spec) -> dict[str, list[Run]]:
    if architecture.fuses_attention:
        sizes = (spec.query_width, spec.key_width, spec.key_width)
        queries, keys, values = _cut("attn_qkv.weight", sizes, spec.width)
    else:
        queries = _whole("attn_q.weight", spec.query_width, spec.width)
        keys = _whole("attn_k.weight", spec.key_width, spec.width)
        values = _whole("attn_v.weight", spec.key_width, spec.width)
    if architecture.pairs_rows:
        queries = replace(queries, paired_head_width=spec.head_width)
        keys = replace(keys, paired_head_width=spec.head_width)
    return {
        "attn.in": [queries, keys, values],
        "attn.out": [_whole("attn_output.weight", spec.width, spec.query_width)],
    }


def _mlp(architecture: Architecture, spec: Spec) -> dict[str, list[Run]]:
    if architecture.fuses_gate:
        gate, up = _cut("ffn_up.weight", (spec.neurons, spec.neurons), spec.width)
    else:
        gate = _whole("ffn_gate.weight", spec.neurons, spec.width)
        up = _whole("ffn_up.weight", spec.neurons, spec.width)
    weights = {"mlp.gate": [gate]} if spec.gated else {}
    return weights | {"mlp.in": [up], "mlp.out": [_whole("ffn_down.weight", spec.width, spec.neurons)]}


def _experts(mixture: Mixture, width: int) -> dict[str, list[Run]]:
    weights = {
        "mlp.router": [_whole("ffn_gate_inp.weight", mixture.experts, width)],
        "mlp.experts.in": [
            _whole("ffn_gate_exps.weight", mixture.experts, mixture.neurons, width),
            _whole("ffn_up_exps.weight", mixture.experts, mixture.neurons, width),
        ],
        "mlp.experts.out": [_whole("ffn_down_exps.weight", mixture.experts, width, mixture.neurons)],
    }
    if mixture.shared_neurons:
        weights["mlp.shared.router"] = [_whole("ffn_gate_inp_shexp.weight", 1, width)]
        weights["mlp.shared.gate"] = [_whole("ffn_gate_shexp.weight", mixture.shared_neurons, width)]
        weights["mlp.shared.in"] = [_whole("ffn_up_shexp.weight", mixture.shared_neurons, width)]
        weights["mlp.shared.out"] = [_whole("ffn_down_shexp.weight", width, mixture.shared_neurons)]
    return weights


def _whole(tensor: str, *shape: int) -> Run:
    return Run(tensor, shape, first_row=0, rows=shape[1] if len(shape) == 3 else shape[0])


def _cut(tensor: str, sizes: tuple[int, ...], inputs: int) -> list[Run]:
    """One matrix, cut into runs of so many rows."""
    shape = (sum(sizes), inputs)
    return [Run(tensor, shape, first_row=sum(sizes[:number]), rows=rows) for number, rows in enumerate(sizes)]


def _may_have_bias(architecture: Architecture, weight: str) -> bool:
    return f".{weight}".endswith(tuple(f".{ending}" for ending in architecture.biases))


def _bias(run: Run) -> Run:
    return replace(run, tensor=run.tensor.removesuffix("weight") + "bias", shape=run.shape[:1])
