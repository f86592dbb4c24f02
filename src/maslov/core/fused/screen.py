"""Whether a token is the argmax under a write, decided exactly but mostly with bytes.

Round a centred row of the unembedding and a write to a byte for each number, so that u = u' + e and d = d' + f. Then

    u . d  =  u' . d' + e . d + u' . f  <=  u' . d' + |e| |d| + (|u| + |e|) |f|

by the Cauchy-Schwarz inequality. The first term is a product of bytes, which is much faster than one of floats.
A rival whose bound is below the claimed token's logit cannot beat it. The few others are compared in float32.
"""

import numpy as np

from maslov.core.fused.library import call, floats, indices, takes

# As in screen.h and common.h.
GROUP = 4
CLAIMS = 64
CACHE_LINE = 64


class Screen:
    """The unembedding's `rows`, [vocabulary, width], with a copy of them in bytes."""

    def __init__(self, rows: np.ndarray, mean: np.ndarray) -> None:
        vocabulary, width = rows.shape
        self._rows = rows
        self._mean = floats(mean, width)
        self._levels = np.empty((vocabulary, width), np.uint8)
        self._roundings = np.empty((vocabulary, 3), np.float32)
        self.with_vnni = bool(call("has_vnni"))
        call("round_rows", self._levels, self._roundings, rows, self._mean, vocabulary, width)

    @staticmethod
    def is_possible(rows: np.ndarray) -> bool:
        """It needs a processor that multiplies bytes: one with AVX2, or better still AVX-512 VNNI."""
        return takes(rows) and rows.shape[1] % GROUP == 0 and bool(call("can_screen"))

    def unbeaten(self, writes: np.ndarray, tokens: np.ndarray, rivals: slice) -> np.ndarray:
        """For each of [claims, width] `writes`, whether its token beats this run of rivals: [claims].

        A tie goes to the lowest id.
        """
        vocabulary, width = self._rows.shape
        assert takes(writes) and writes.shape[1] == width and np.isfinite(writes).all()
        start, stop, _ = rivals.indices(vocabulary)
        unbeaten = np.ones(len(writes), bool)
        claims = (writes, indices(tokens, len(writes), vocabulary), len(writes))
        table = (self._rows, self._mean, self._levels, self._roundings, width)
        room = np.zeros(CLAIMS * width + CACHE_LINE, np.int8)
        call("screen", unbeaten, *claims, *table, start, stop, self.with_vnni, room)
        return unbeaten
