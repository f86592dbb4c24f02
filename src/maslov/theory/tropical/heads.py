"""Each head's distance from hard attention, measured on the plain pass."""

from dataclasses import dataclass, replace

import numpy as np

from maslov.core.backend import Array
from maslov.model.attention import Attention, Memory
from maslov.model.model import Model
from maslov.model.source import Source
from maslov.model.taps import SiteTap
from maslov.text.batch import Batch

MEASURES = ("count", "top_weight", "gap", "entropy", "error", "size")


@dataclass(frozen=True)
class Sharpness:
    """Means over queries; None over none."""

    n: int
    top_weight: float | None
    gap: float | None  # between the two highest scores
    entropy: float | None  # over the log of the visible keys: 0 is hard, 1 uniform
    hard_error: float | None  # the root mean square of hard less soft output, over that of the soft output


@dataclass(frozen=True)
class HeadRow(Sharpness):
    name: str
    layer: int
    head: int
    sink_share: float  # of queries whose top key is the first token
    off_sink: Sharpness  # over the other queries


class HeadWatcher(Memory):
    """Sums over each text's queries. One that sees a single key has no choice, and is left out."""

    def __init__(self, model: Model, batch: Batch) -> None:
        spec, contexts = model.spec, batch.contexts
        self.model, self.deciding = model, np.zeros(contexts.tokens.shape, bool)
        self.deciding[contexts.rows, contexts.columns] = True
        texts = len(contexts.tokens)
        self.sums = np.zeros((2, len(MEASURES), spec.layers, spec.heads))  # over all queries, then off the sink
        self.write_changes = np.zeros((texts, spec.layers, spec.heads))  # squared, were the head hard
        self.first_decisions = np.searchsorted(contexts.rows, np.arange(texts))

    def attend(self, attention: Attention, queries: Array, keys: Array, values: Array, positions: np.ndarray) -> Array:
        get, seen = self.model.backend.get, []
        tap = SiteTap(("scores", "pattern"), lambda site, layer, value: seen.append(value))
        outputs = super().attend(replace(attention, tap=tap), queries, keys, values, positions)
        scores, pattern, soft, host_values = get(seen[0]), get(seen[1]), get(outputs), get(values)
        group = scores.shape[1] // host_values.shape[1]
        for head in range(scores.shape[1]):
            arrays = scores[:, head], pattern[:, head], host_values[:, head // group], soft[:, :, head]
            self._add(attention.layer, head, *arrays)
        return outputs

    def _add(
        self, layer: int, head: int, scores: np.ndarray, pattern: np.ndarray, values: np.ndarray, soft: np.ndarray
    ) -> None:
        """Scores and pattern are [texts, queries, keys]; values and soft outputs [texts, positions, head_width]."""
        spec, top = self.model.spec, scores.max(-1, keepdims=True)
        visible = np.minimum(np.arange(1, scores.shape[1] + 1), spec.windows[layer] or spec.context)
        tops = scores == top
        ties = tops.sum(-1)
        change = tops.astype(np.float32) @ values / ties[..., None].astype(np.float32) - soft
        entropy = -np.vecdot(pattern, np.log(pattern + np.float32(1e-30))) / np.log(np.maximum(visible, 2))
        gap = np.where(ties > 1, 0, top[..., 0] - np.where(tops, -np.inf, scores).max(-1))
        measures = np.array(
            [np.ones_like(gap), pattern.max(-1), gap, entropy, np.vecdot(change, change), np.vecdot(soft, soft)]
        )
        counted = self.deciding & (visible > 1)
        for sums, where in zip(self.sums, (counted, counted & ~tops[..., 0])):
            sums[:, layer, head] = measures[:, where].sum(1)
        out = (
            self.model.host_weights.block(Source("attn", layer))
            .out.matrix.columns(slice(head * spec.head_width, (head + 1) * spec.head_width))
            .T
        )
        self.write_changes[:, layer, head] = (np.vecdot(change @ (out.T @ out), change) * counted).sum(1)


def head_rows(watchers: list[HeadWatcher]) -> list[HeadRow]:
    every, off_sink = np.sum([watcher.sums for watcher in watchers], 0)
    rows = []
    for layer, head in np.ndindex(every.shape[1:]):
        whole, apart = _sharpness(*every[:, layer, head].tolist()), _sharpness(*off_sink[:, layer, head].tolist())
        share = 1 - apart.n / whole.n if whole.n else 0.0
        rows.append(
            HeadRow(**vars(whole), name=f"L{layer}.H{head}", layer=layer, head=head, sink_share=share, off_sink=apart)
        )
    return rows


def _sharpness(count: float, top_weight: float, gap: float, entropy: float, error: float, size: float) -> Sharpness:
    if not count:
        return Sharpness(0, None, None, None, None)
    return Sharpness(int(count), top_weight / count, gap / count, entropy / count, (error / size) ** 0.5 if size else 0)
