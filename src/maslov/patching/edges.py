"""The graph of what reads what.

A *sender* writes to the residual: the embedding, a head or an MLP. A *receiver* reads it: a head's query, key or
value, an MLP, or the logits. An *edge* joins a sender to a receiver that runs later. Patching an edge makes that one
receiver read the sender's stand-in, while every other receiver reads what the sender really wrote.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maslov.core.backend import Array
from maslov.model.matrix import Linear
from maslov.model.model import Model
from maslov.model.source import Source
from maslov.model.taps import SCALE_SITES, scale_site, write_site
from maslov.patching.splits import Seen, Split

LOGITS = "logits"
INPUT_NAMES = {"queries": "query", "keys": "key", "values": "value"}


class Senders(Split):
    """A sender's activations are its write, so their size is the residual's width."""

    kind = "edge"
    sites = ("embed", "heads", *SCALE_SITES, "mlp")

    def __init__(self, model: Model) -> None:
        super().__init__(model, list(model.sources.blocks))

    def count_in(self, block: Source) -> int:
        return self.model.spec.heads if block.is_attention else 1

    @property
    def floats_a_token(self) -> int:
        return self.count * self.model.spec.width

    def sources_in(self, block: Source) -> list[Source]:
        return [block.circuit(head) for head in range(self.count_in(block))] if block.is_attention else [block]

    def activations(self, seen: Seen, block: Source) -> Array:
        if not block.is_attention:
            return seen.values[block, write_site(block)][:, :, None]

        spec = self.model.spec
        weights = self.model.kernel.weights.plain_block(block)
        outputs = seen.values[block, "heads"]  # [texts, positions, heads, head_width]
        writes = self.model.backend.empty(*outputs.shape[:3], spec.width)
        for head in range(spec.heads):
            own_inputs = slice(head * spec.head_width, (head + 1) * spec.head_width)
            write = weights.out.matrix.apply(outputs[:, :, head].reshape(-1, spec.head_width), own_inputs)
            writes[:, :, head] = write.reshape(*outputs.shape[:2], -1)
        if weights.post_norm is None:
            return writes
        return weights.post_norm.apply_unscaled(writes * seen.values[block, scale_site(block)][..., None])


@dataclass(frozen=True)
class Receivers:
    """Those that a tap sees together: a layer's queries, keys or values, its MLP, or the logits."""

    site: str  # queries, keys, values or mlp_input; for the logits, the last layer's residual
    layer: int
    numbers: slice  # among all the receivers
    sender_count: int  # they read the senders with numbers below this

    def __len__(self) -> int:
        return self.numbers.stop - self.numbers.start


@dataclass(frozen=True)
class EdgeName:
    """As in `EdgeEffect`."""

    source: str
    target: str
    input: str | None


class Graph:
    """The edges are numbered receiver by receiver, and within a receiver by their senders."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.senders = Senders(model)
        self.groups: list[Receivers] = []
        spec = model.spec
        for layer in range(spec.layers):
            before_attention = self.senders.numbers_in[Source("attn", layer)].start
            before_mlp = before_attention if spec.parallel else self.senders.numbers_in[Source("mlp", layer)].start
            self._add("queries", layer, spec.heads, before_attention)
            self._add("keys", layer, spec.key_heads, before_attention)
            self._add("values", layer, spec.key_heads, before_attention)
            self._add("mlp_input", layer, 1, before_mlp)
        self._add("residual", spec.layers - 1, 1, self.senders.count)

        self._group_of = [group for group in self.groups for _ in range(len(group))]  # for each receiver
        sender_counts = np.array([group.sender_count for group in self._group_of])
        self.is_edge = np.arange(self.senders.count) < sender_counts[:, None]  # [receivers, senders]
        self.receiver_of, self.sender_of = np.nonzero(self.is_edge)  # each [edges]
        self.count = len(self.sender_of)

    def _add(self, site: str, layer: int, count: int, sender_count: int) -> None:
        start = self.groups[-1].numbers.stop if self.groups else 0
        self.groups.append(Receivers(site, layer, slice(start, start + count), sender_count))

    def mask(self, edges: np.ndarray) -> np.ndarray:
        """From some edges' numbers to [receivers, senders]."""
        mask = np.zeros_like(self.is_edge)
        mask[self.receiver_of[edges], self.sender_of[edges]] = True
        return mask

    def projection(self, group: Receivers, head: int) -> Linear:
        """What makes one head's query, key or value from the normalised residual."""
        spec = self.model.spec
        offsets = {"queries": 0, "keys": spec.query_width, "values": spec.query_width + spec.key_width}
        start = offsets[group.site] + head * spec.head_width
        attention = self.model.kernel.weights.plain_block(Source("attn", group.layer))
        return attention.into.outputs(slice(start, start + spec.head_width))

    def owners(self, receiver: int) -> range:
        """The numbers of the senders whose input this receiver is. The logits have none."""
        group = self._group_of[receiver]
        if group.site == "residual":
            return range(0)
        numbers = self.senders.numbers_in[Source("attn" if group.site in INPUT_NAMES else "mlp", group.layer)]
        share = (numbers.stop - numbers.start) // len(group)  # several heads may share a key and a value
        first = numbers.start + (receiver - group.numbers.start) * share
        return range(first, first + share)

    def name(self, edge: int) -> EdgeName:
        receiver = int(self.receiver_of[edge])
        owners = [self.sender_sources[number] for number in self.owners(receiver)]
        target = owners[0].name if owners else LOGITS
        if len(owners) > 1:
            target += f"-H{owners[-1].unit}"
        source = self.sender_sources[self.sender_of[edge]].name
        return EdgeName(source, target, INPUT_NAMES.get(self._group_of[receiver].site))

    @cached_property
    def sender_sources(self) -> list[Source]:
        return self.senders.sources

    def connected(self, edges: np.ndarray) -> np.ndarray:
        """Those of `edges` that lie on a path, made of `edges`, from the embedding to the logits."""
        in_order = np.sort(edges)  # so an edge comes after all those into its sender
        ends = [
            (edge, int(self.sender_of[edge]), self.owners(int(self.receiver_of[edge]))) for edge in in_order.tolist()
        ]

        fed = {0}  # the senders that the embedding reaches
        for _, sender, owners in ends:
            if sender in fed:
                fed.update(owners)

        heard: set[int] = set()  # the senders that reach the logits
        kept = []
        for edge, sender, owners in reversed(ends):
            if sender in fed and (not owners or heard.intersection(owners)):
                heard.add(sender)
                kept.append(edge)
        return np.array(kept[::-1], np.int64)
