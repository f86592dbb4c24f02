"""A weight that stays as its file stores it, with an adapter's low-rank changes beside it."""

from dataclasses import dataclass

import numpy as np

from maslov.checkpoints.adapters.low_rank import LowRank
from maslov.core.lazy_rows import ALL, Indices
from maslov.model.stored import StoredWeight


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedWeight(StoredWeight):
    """Each piece is changed as it is widened, so the base stays mapped."""

    base: StoredWeight
    changes: tuple[LowRank, ...]  # each is `measured`

    @classmethod
    def of(cls, base: StoredWeight, changes: list[LowRank]) -> "AdaptedWeight":
        return cls(base, tuple(change.measured(base.widen) for change in changes))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    def widen(self, rows: Indices, inputs: Indices = ALL) -> np.ndarray:
        piece = np.array(self.base.widen(rows, inputs))  # a copy, since the base's may be a view of its file
        which = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        for change in self.changes:
            change.make(piece, which, inputs)
        return piece
