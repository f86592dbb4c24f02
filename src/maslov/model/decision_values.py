"""The tap with which both engines record: it keeps each value at the deciding positions alone."""

from collections import defaultdict

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.model.source import Source
from maslov.model.taps import ACTIVATION_SITES, SCALE_SITES, block_at

RECORDED_SITES = (*ACTIVATION_SITES, *SCALE_SITES, "attn", "mlp", "layer", "experts", "expert_weights")


class DecisionValues:
    """Decision i is in the text rows[i], at the column from_end[i], in a pass of `token_count` tokens.

    Counted from the end, a column stays right when the last layer keeps only the last position.
    """

    def __init__(self, backend: Backend, rows: np.ndarray, from_end: np.ndarray, token_count: int) -> None:
        self._places = tuple(backend.put_all(rows, from_end))
        self._count = len(rows)
        self._every_position_decides = self._count == token_count
        self.by_block: dict[Source, dict[str, Array]] = defaultdict(dict)  # and then by site

    def at_decisions(self, value: Array) -> Array:
        """[batch, positions, ...] to [decisions, the rest]. Where every position decides, nothing is copied."""
        chosen = value if self._every_position_decides else value[self._places]
        return chosen.reshape(self._count, -1)

    def keep(self, site: str, layer: int, value: Array) -> None:
        self.by_block[block_at(site, layer)][site] = self.at_decisions(value)

    def of_decisions(self, part: slice) -> dict[Source, dict[str, Array]]:
        """What `by_block` holds of some of the decisions."""
        sliced = {}
        for block, by_site in self.by_block.items():
            sliced[block] = {site: value[part] for site, value in by_site.items()}
        return sliced
