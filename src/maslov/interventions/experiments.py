"""Ablations as data, so that hundreds can run as the rows of one batch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from maslov.core.backend import Array
from maslov.core.errors import InputError
from maslov.model.kernel import Kernel
from maslov.model.spec import Spec
from maslov.model.taps import CIRCUIT_SITES, SCALE_SITES, SiteTap
from maslov.readout.sources import block_names, locate

SCOPES = ("all", "position")
WHOLE = -1  # in place of a unit: every circuit of the block
SOURCE = re.compile(r"L(\d{1,9})\.(?:(attn|mlp)|([HN])(\d{1,9}))", re.IGNORECASE | re.ASCII)

Source = tuple[int, int]  # a block (0 is `embed`), and a head or neuron within it


def parse_source(spec: Spec, name: str) -> Source:
    if name.strip().lower() == "embed":
        return 0, WHOLE
    if match := SOURCE.fullmatch(name.strip()):
        layer, is_mlp = int(match[1]), (match[2] or match[3]).lower() in ("mlp", "n")
        block, unit = 1 + 2 * layer + is_mlp, int(match[4] or WHOLE)
        if layer < spec.layers and unit < units_of(spec, block):
            return block, unit
    last = spec.layers - 1
    raise InputError(
        f"unknown source {name!r:.60}; use a head (L0.H0 to L{last}.H{spec.heads - 1}), a neuron (L0.N0 to "
        f"L{last}.N{spec.neurons - 1}) or a block (embed, L0.attn to L{last}.mlp)"
    )


def source_name(spec: Spec, source: Source) -> str:
    block, unit = source
    return block_names(spec)[block] if unit == WHOLE else f"L{(block - 1) // 2}.{'NH'[block % 2]}{unit}"


def units_of(spec: Spec, block: int) -> int:
    return 1 if block == 0 else spec.heads if block % 2 else spec.neurons


def every(spec: Spec, kind: str) -> list[Source]:
    """All heads, or all blocks."""
    if kind == "head":
        return [(1 + 2 * layer, head) for layer in range(spec.layers) for head in range(spec.heads)]
    return [(block, WHOLE) for block in range(1 + 2 * spec.layers)]


def sources_of(spec: Spec, circuits: np.ndarray) -> np.ndarray:
    """Circuits' numbers [...] as sources [..., 2]."""
    steps, units = locate(spec, circuits)
    return np.stack([steps + 1, units], -1)


def stages(spec: Spec) -> list[range]:
    """Blocks in order, grouped where neither reads the other."""
    size = 2 if spec.parallel else 1
    return [range(1), *(range(block, block + size) for block in range(1, 1 + 2 * spec.layers, size))]


@dataclass(frozen=True, eq=False)
class Experiments:
    """Experiment i ablates sources[i] together, for the decision decisions[i]."""

    decisions: np.ndarray  # [experiments]
    sources: np.ndarray  # [experiments, some, 2]; one with fewer repeats a source
    # For a block, what takes its circuits' place: [positions or 1, activations]. Where absent, zero.
    fills: Mapping[int, Array] = field(default_factory=dict)

    @classmethod
    def on_one_decision(cls, sets: Sequence[Sequence[Source]]) -> "Experiments":
        most = max(map(len, sets))
        return cls(np.zeros(len(sets), np.int64), np.array([np.resize(one, (most, 2)) for one in sets]))

    def __len__(self) -> int:
        return len(self.decisions)

    def __getitem__(self, rows: slice | np.ndarray) -> "Experiments":
        return replace(self, decisions=self.decisions[rows], sources=self.sources[rows])

    def first_blocks(self) -> np.ndarray:
        return self.sources[..., 0].min(1)

    def touching(self, block: int) -> np.ndarray:
        return np.flatnonzero((self.sources[..., 0] == block).any(1))

    def edited(self, kernel: Kernel, block: int, activations: Array) -> Array:
        """A copy of a block's activations, [experiments, positions, ...], with the ablated circuits replaced."""
        backend, count = kernel.backend, units_of(kernel.spec, block)
        rows, slots = np.nonzero(self.sources[..., 0] == block)
        named = np.zeros((len(self), count + 1), bool)
        named[rows, self.sources[rows, slots, 1]] = True  # WHOLE lands in the extra column
        ablated = backend.put(named[:, :-1] | named[:, -1:])[:, None, :, None]
        positions = activations.shape[1]
        fill = self.fills[block][-positions:] if block in self.fills else None
        standing_in = 0.0 if fill is None else fill.reshape(len(fill), count, -1)
        by_unit = activations.reshape(len(self), positions, count, -1)
        return backend.xp.where(ablated, standing_in, by_unit).reshape(activations.shape)

    def rewritten(
        self, kernel: Kernel, block: int, activations: Array, writes: Array, items: np.ndarray, scales: Array = None
    ) -> Array:
        """What `block` writes in each experiment, [experiments, positions, width], while its input is unedited.

        `activations` and `writes` are the unedited [items, positions, ...]; experiment i belongs to items[i].
        `scales`, [items, positions, 1], freeze a post-norm.
        """
        put = kernel.backend.put
        result = writes[put(items)]
        if len(rows := self.touching(block)):
            edited = self[rows].edited(kernel, block, activations[put(items[rows])])
            frozen = None if scales is None else SiteTap(SCALE_SITES, lambda *_: scales[put(items[rows])])
            result[put(rows)] = kernel.write(block - 1, edited, frozen) if block else edited
        return result

    def tap(self, kernel: Kernel) -> SiteTap:
        """For a pass whose rows, in order, are these experiments."""

        def ablate(site: str, layer: int, value: Array) -> Array | None:
            block = 1 + 2 * layer + (site == "neurons")
            if not len(rows := self.touching(block)):
                return None
            by_row, touched = value.reshape(len(self), -1, *value.shape[2:]), kernel.backend.put(rows)
            by_row[touched] = self[rows].edited(kernel, block, by_row[touched])
            return by_row.reshape(value.shape)

        return SiteTap(CIRCUIT_SITES, ablate)
