"""What the readout needs from a forward pass, kept by a tap at the deciding places alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from maslov.core.backend import Array, batch_bytes, row_slices
from maslov.model.attention import KeyValueCache
from maslov.model.kernel import Kernel
from maslov.model.spec import Spec
from maslov.model.taps import CIRCUIT_SITES, SCALE_SITES, WRITE_SITES, SiteTap
from maslov.readout.sources import circuit_count
from maslov.text.contexts import Contexts


@dataclass(frozen=True, eq=False)
class Recording:
    decisions: slice  # which of the batch's
    activations: list[Array]  # for each step, [decisions, heads * head_width] or [decisions, neurons]
    writes: list[Array]  # for each block, [decisions, width]
    final: Array  # [decisions, width], after the final norm
    scale: Array  # [decisions, 1], by which that norm multiplied
    cache: KeyValueCache | None
    write_scales: list[Array] = field(default_factory=list)  # for each step, [decisions, 1], of any post-norm

    def scaled(self, step: int) -> Array:
        """The activations, times the post-norm's frozen scale. With its gain, the write is linear in these."""
        return self.activations[step] * self.write_scales[step] if self.write_scales else self.activations[step]


def positions_at_once(spec: Spec, device: str) -> int:
    """How many positions, each of them a decision, fit in the device's budget for a batch."""
    recorded = spec.layers * (spec.query_width + spec.neurons + 2 * spec.width)
    floats = recorded + circuit_count(spec) + spec.vocabulary
    return int(np.clip(batch_bytes(device) // (4 * floats), 272, 8192))  # a chunk and its BOS always fit


def record(kernel: Kernel, contexts: Contexts, span: int | None = None, keep_keys: bool = False) -> Iterator[Recording]:
    """Run the contexts. Where they are longer than `span`, they run and are given a span at a time."""
    batch, length = contexts.tokens.shape
    span = span or positions_at_once(kernel.spec, kernel.backend.device)
    cache = kernel.cache(batch, length) if keep_keys or length > span else None
    pieces = -(-length // span)
    for part in row_slices(length, -(-length // pieces)):
        inside = np.flatnonzero((contexts.columns >= part.start) & (contexts.columns < part.stop))
        if len(inside):
            yield _record(kernel, contexts, part, inside, cache)
        else:
            kernel.advance(kernel.embed(contexts.tokens[:, part], cache=cache, start=part.start), last_only=True)


def _record(
    kernel: Kernel, contexts: Contexts, part: slice, inside: np.ndarray, cache: KeyValueCache | None
) -> Recording:
    backend, tokens = kernel.backend, contexts.tokens[:, part]
    assert inside[-1] - inside[0] + 1 == len(inside), "long texts that decide throughout come one to a batch"
    from_end = contexts.columns[inside] - part.stop  # which stays right when the last layer keeps one position
    places = (backend.put(contexts.rows[inside]), backend.put(from_end))
    activations: list[Array] = []
    writes: list[Array] = []
    scales: list[Array] = []

    def deciding(value: Array) -> Array:
        return (value if len(inside) == tokens.size else value[places]).reshape(len(inside), -1)

    def keep(site: str, layer: int, value: Array) -> None:
        (activations if site in CIRCUIT_SITES else scales if site in SCALE_SITES else writes).append(deciding(value))

    state = kernel.embed(tokens, cache=cache, start=part.start)
    writes.append(deciding(state.residual))
    tap = SiteTap((*CIRCUIT_SITES, *WRITE_SITES, *SCALE_SITES), keep)
    state = kernel.advance(state, tap=tap, last_only=bool((from_end == -1).all()))
    final, scale = kernel.normalise(kernel.weights.norm, deciding(state.residual))
    return Recording(slice(int(inside[0]), int(inside[-1]) + 1), activations, writes, final, scale, cache, scales)
