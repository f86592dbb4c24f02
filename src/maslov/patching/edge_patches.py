"""A real rerun with some edges patched, as a tap on the one forward pass.

    what a receiver reads = the residual + the sum, over its patched edges, of (the sender's stand-in - its write)

The writes are this run's own, so a change that a sender has received goes on along the edges that are not patched.
"""

import numpy as np

from maslov.core.backend import Array
from maslov.interventions.edit import Edit
from maslov.model.source import Source
from maslov.model.taps import ATTENTION_INPUT_SITES, SiteTap, block_at, write_site
from maslov.patching.edges import Graph, Receivers
from maslov.patching.splits import ByBlock, Seen


def edge_edit(graph: Graph, replacements: ByBlock, edges: np.ndarray) -> Edit:
    """For a batch of texts, with the `edges` of these numbers patched in every one."""
    sites = {*graph.senders.sites, "attn", *ATTENTION_INPUT_SITES, "mlp_input", "residual"}
    tap = SiteTap(sites, _EdgeTap(graph, replacements, edges))
    return Edit(graph.senders.blocks, tap, needs_every_position=True)


class _EdgeTap:
    """For one pass, from its embedding on."""

    def __init__(self, graph: Graph, replacements: ByBlock, edges: np.ndarray) -> None:
        self._graph = graph
        self._backend = graph.model.backend
        self._replacements = replacements
        self._edges = edges
        self._groups = {(group.site, group.layer): group for group in graph.groups}
        self._seen = Seen()
        self._layer_input: Array = None  # [texts, positions, width]

        # These exist only while the pass runs, since many edits wait in a list.
        self._is_patched = np.zeros((0, 0), bool)  # [receivers, senders]
        self._senders = np.zeros(0, np.int64)  # the numbers of those that have a patched edge
        self._changes: Array = None  # [those senders, texts, positions, width], each one's stand-in less its write

    def __call__(self, site: str, layer: int, value: Array) -> Array | None:
        if site == "embed":
            self._begin(value)
        if site in ("embed", "residual"):
            self._layer_input = value

        block = block_at(site, layer)
        if site in self._graph.senders.sites:
            self._seen.keep(site, layer, value)
        if site == write_site(block):
            self._note_changes(block)

        group = self._groups.get((site, layer))
        if group is None:
            return None
        patched = self._patched(group, value)
        if site == "residual":  # that of the logits, which come last
            self._changes = self._layer_input = None
        return patched

    def _begin(self, embedding: Array) -> None:
        self._is_patched = self._graph.mask(self._edges)
        self._senders = np.flatnonzero(self._is_patched.any(axis=0))
        self._changes = self._backend.empty(len(self._senders), *embedding.shape)

    def _note_changes(self, block: Source) -> None:
        """Once the block has written."""
        numbers = self._graph.senders.numbers_in[block]
        first, stop = np.searchsorted(self._senders, [numbers.start, numbers.stop])
        if stop > first:
            change = self._replacements[block] - self._graph.senders.activations(self._seen, block)
            for place in range(first, stop):
                self._changes[place] = change[:, :, self._senders[place] - numbers.start]
        self._seen.values.clear()

    def _patched(self, group: Receivers, value: Array) -> Array | None:
        """`value` is what the receivers make of the plain residual, or that residual itself."""
        earlier = self._senders[self._senders < group.sender_count]
        is_patched = self._is_patched[group.numbers][:, earlier]  # [receivers, earlier senders]
        receivers = np.flatnonzero(is_patched.any(axis=1))
        if not len(receivers):
            return None
        weights = self._backend.put(is_patched[receivers].astype(np.float32))
        added = weights @ self._changes[: len(earlier)].reshape(len(earlier), -1)
        added = added.reshape(len(receivers), *self._changes.shape[1:])  # [receivers, texts, positions, width]
        if group.site not in ATTENTION_INPUT_SITES:
            return value + added[0]

        attention = self._graph.model.kernel.weights.plain_block(Source("attn", group.layer))
        for head, addition in zip(receivers.tolist(), added):
            read = attention.normed(self._layer_input + addition)
            value[:, :, head] = self._graph.projection(group, head)(read)
        return value
