"""Each head's distance from hard attention, measured on the plain pass.

A hard head reads the value of its top key alone. Where several keys tie for the top, it reads their mean.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from maslov.core.backend import Array
from maslov.model.attention import Attention, Memory
from maslov.model.model import Model
from maslov.model.source import Source
from maslov.model.taps import SiteTap
from maslov.text.batch import Batch

# What is summed over queries, in the order of `_query_measures` and `_sharpness`.
MEASURES = ("count", "top_weight", "gap", "entropy", "squared_error", "squared_output")
TINY_WEIGHT = np.float32(1e-30)  # keeps the log of a masked key's weight finite


@dataclass(frozen=True)
class Sharpness:
    """How near one head is to hard attention, over some queries. Over no queries, each measure is None.

    Attributes:
        n: How many queries were measured. One that sees a single key has no choice, and is left out.
        top_weight: The mean weight of the top key.
        gap: The mean gap between the two highest scores.
        entropy: The weights' mean entropy, as a share of the most that it could be: 0 is hard, and 1 is uniform.
        hard_error: The root mean square of the hard output less the soft one, over that of the soft output.
    """

    n: int
    top_weight: float | None
    gap: float | None
    entropy: float | None
    hard_error: float | None


@dataclass(frozen=True)
class HeadRow(Sharpness):
    """One head, with the fields of `Sharpness` over all its queries.

    Attributes:
        name: Such as "L3.H2".
        layer: Counted from 0.
        head: Which head of its layer it is, counted from 0.
        sink_share: The share of queries whose top key is the first token, the attention sink.
        off_sink: The same measures over the other queries.
    """

    name: str
    layer: int
    head: int
    sink_share: float
    off_sink: Sharpness


@dataclass(frozen=True, eq=False)
class HeadPass:
    """What one head computed over one batch, on the host."""

    scores: np.ndarray  # [texts, queries, keys], -inf where masked
    pattern: np.ndarray  # the same shape: their softmax
    values: np.ndarray  # [texts, keys, head_width]
    outputs: np.ndarray  # [texts, queries, head_width]


class HeadWatcher(Memory):
    """Watches the plain pass over one batch, and sums each head's measures over the deciding queries.

    It is a memory, not a tap, because no tap sees the values.
    """

    def __init__(self, model: Model, batch: Batch) -> None:
        spec = model.spec
        contexts = batch.contexts
        text_count = len(contexts.tokens)
        self._model = model
        self._first_decisions = np.searchsorted(contexts.rows, np.arange(text_count))  # [texts]
        self._is_deciding = np.zeros(contexts.tokens.shape, bool)  # [texts, queries]
        self._is_deciding[contexts.rows, contexts.columns] = True

        self.sums = np.zeros((spec.layers, spec.heads, len(MEASURES)))
        self.off_sink_sums = np.zeros_like(self.sums)
        self._write_changes = np.zeros((text_count, spec.layers, spec.heads))

    def attend(self, attention: Attention, queries: Array, keys: Array, values: Array, positions: np.ndarray) -> Array:
        get = self._model.backend.get
        seen: dict[str, np.ndarray] = {}

        def keep(site: str, layer: int, value: Array) -> None:
            seen[site] = get(value)  # [texts, heads, queries, keys]

        tapped = replace(attention, tap=SiteTap(("scores", "pattern"), keep))
        outputs = super().attend(tapped, queries, keys, values, positions)

        host_outputs = get(outputs)  # [texts, queries, heads, head_width]
        host_values = get(values)  # [texts, key_heads, keys, head_width]
        spec = self._model.spec
        heads_per_key_head = spec.heads // spec.key_heads
        block = Source("attn", attention.layer)
        for unit in range(spec.heads):
            computed = HeadPass(
                scores=seen["scores"][:, unit],
                pattern=seen["pattern"][:, unit],
                values=host_values[:, unit // heads_per_key_head],
                outputs=host_outputs[:, :, unit],
            )
            self._measure(block, unit, computed)
        return outputs

    def write_changes(self, chosen: np.ndarray) -> np.ndarray:
        """The summed squares of the change in each head's write, were it hard: [layers, heads].

        `chosen` marks the decisions to sum over, [decisions]. It must take or leave each text as a whole.
        """
        chosen_texts = chosen[self._first_decisions]
        return self._write_changes[chosen_texts].sum(0)

    def _measure(self, block: Source, unit: int, computed: HeadPass) -> None:
        spec = self._model.spec
        layer = block.layer
        _, query_count, _ = computed.scores.shape
        window = spec.windows[layer] or spec.context
        visible_keys = np.minimum(np.arange(1, query_count + 1), window)  # [queries]

        top_scores = computed.scores.max(-1)  # [texts, queries]
        is_top = computed.scores == top_scores[..., None]  # [texts, queries, keys]
        top_counts = is_top.sum(-1)  # [texts, queries]
        hard_outputs = is_top.astype(np.float32) @ computed.values / top_counts[..., None].astype(np.float32)
        changes = hard_outputs - computed.outputs  # [texts, queries, head_width]

        best_other_scores = np.where(is_top, -np.inf, computed.scores).max(-1)
        gaps = np.where(top_counts > 1, 0, top_scores - best_other_scores)  # [texts, queries]
        measures = _query_measures(computed, gaps, changes, visible_keys)

        is_counted = self._is_deciding & (visible_keys > 1)  # [texts, queries]
        is_off_sink = is_counted & ~is_top[..., 0]
        self.sums[layer, unit] = measures[:, is_counted].sum(1)
        self.off_sink_sums[layer, unit] = measures[:, is_off_sink].sum(1)
        self._write_changes[:, layer, unit] = (self._squared_writes(block, unit, changes) * is_counted).sum(1)

    def _squared_writes(self, block: Source, unit: int, outputs: np.ndarray) -> np.ndarray:
        """The squared length of what a head writes for each of [..., head_width]."""
        head_width = self._model.spec.head_width
        out_matrix = self._model.host_weights.plain_block(block).out.matrix
        columns = out_matrix.columns(slice(unit * head_width, (unit + 1) * head_width))  # [head_width, width]
        gram = columns @ columns.T  # [head_width, head_width], which spares making each write at its full width
        return np.vecdot(outputs @ gram, outputs)


def _query_measures(computed: HeadPass, gaps: np.ndarray, changes: np.ndarray, visible_keys: np.ndarray) -> np.ndarray:
    """[MEASURES, texts, queries]. `changes` are the hard outputs less the soft ones."""
    pattern = computed.pattern
    entropies = -np.vecdot(pattern, np.log(pattern + TINY_WEIGHT))
    uniform_entropies = np.log(np.maximum(visible_keys, 2))  # a query with one key is never counted
    return np.array(
        [
            np.ones_like(gaps),
            pattern.max(-1),
            gaps,
            entropies / uniform_entropies,
            np.vecdot(changes, changes),
            np.vecdot(computed.outputs, computed.outputs),
        ]
    )


def head_rows(model: Model, watchers: Sequence[HeadWatcher]) -> list[HeadRow]:
    """A row for each head, over all the watchers' batches."""
    sums = np.sum([watcher.sums for watcher in watchers], 0)  # [layers, heads, MEASURES]
    off_sink_sums = np.sum([watcher.off_sink_sums for watcher in watchers], 0)

    rows = []
    for head in model.sources.heads:
        assert head.unit is not None
        overall = _sharpness(sums[head.layer, head.unit])
        off_sink = _sharpness(off_sink_sums[head.layer, head.unit])
        row = HeadRow(
            **asdict(overall),
            name=head.name,
            layer=head.layer,
            head=head.unit,
            sink_share=1 - off_sink.n / overall.n if overall.n else 0.0,
            off_sink=off_sink,
        )
        rows.append(row)
    return rows


def _sharpness(sums: np.ndarray) -> Sharpness:
    """From one head's sums over queries, [MEASURES]."""
    count, top_weight, gap, entropy, squared_error, squared_output = sums.tolist()
    if count == 0:
        return Sharpness(n=0, top_weight=None, gap=None, entropy=None, hard_error=None)
    return Sharpness(
        n=int(count),
        top_weight=top_weight / count,
        gap=gap / count,
        entropy=entropy / count,
        hard_error=(squared_error / squared_output) ** 0.5 if squared_output else 0,
    )
