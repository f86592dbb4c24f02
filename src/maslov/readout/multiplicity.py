"""Whether a circuit's own argmax is the model's token, with few products over the whole vocabulary.

One token that beats t refutes a circuit. Likely refuters are the decision's own rivals, and the
tokens that the same head picked before. A neuron's own argmax depends only on the sign of its
activation, so it is found once. What is remembered changes the cost, never the answer.
"""

import numpy as np

from maslov.backend import Array, row_slices
from maslov.model.kernel import Kernel
from maslov.readout.sources import circuit_count, head_count

REMEMBERED = 32  # of each head's latest picks
PRODUCT_ROWS = 256


class OwnArgmax:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        # By sign of activation: none (never filled), positive, negative.
        self._neuron_picks = np.full((3, circuit_count(kernel.spec)), -1, np.int32)
        self._head_picks = np.zeros((head_count(kernel.spec), REMEMBERED), np.int64)

    def of(
        self, writes: Array, circuits: np.ndarray, signs: np.ndarray, wanted: np.ndarray | None = None
    ) -> np.ndarray:
        """Own argmaxes, [decisions, k], of writes [decisions, k, width]; -1 where not `wanted` and not known."""
        backend = self._kernel.backend
        picks = self._neuron_picks[signs, circuits].astype(np.int64)
        rows, slots = np.nonzero((picks < 0) if wanted is None else (picks < 0) & wanted)
        circuit, sign = circuits[rows, slots], signs[rows, slots]
        identity = np.where(sign == 0, -1 - np.arange(len(rows)), 2 * circuit + (sign > 0))
        _, distinct, which = np.unique(identity, return_index=True, return_inverse=True)
        asked = writes[backend.put(rows[distinct]), backend.put(slots[distinct])]
        found = np.zeros(len(distinct), np.int64)
        for part in row_slices(len(distinct), PRODUCT_ROWS):
            found[part] = backend.get(self._kernel.unembed(asked[part]).argmax(1))
        picks[rows, slots] = found = found[which]
        self._remember(circuit, sign, found)
        return picks

    def supports(self, writes: Array, circuits: np.ndarray, signs: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """Which own argmaxes are t: [decisions, k]. `rivals` is [decisions, some] tokens, with t first."""
        backend, unembed = self._kernel.backend, self._kernel.weights.unembed
        count, k, width = writes.shape
        listed, own, best = backend.put(rivals), backend.empty(count, k), backend.empty(count, k)
        for part in backend.pieces(count, rivals.shape[1] * width, scale=2):
            scores = writes[part] @ unembed[listed[part]].swapaxes(1, 2)
            own[part], best[part] = scores[..., 0], backend.xp.amax(scores, -1)
        own_score = backend.get(own)
        standing = own_score >= backend.get(best)
        heads = np.where(standing, circuits, len(self._head_picks))
        for head in np.unique(heads[heads < len(self._head_picks)]).tolist():
            rows, slots = np.nonzero(heads == head)
            earlier = self._head_picks[head].copy()
            scores = backend.get(writes[backend.put(rows), backend.put(slots)] @ unembed[backend.put(earlier)].T)
            beaten = (scores > own_score[rows, slots, None]) & (earlier != rivals[rows, :1])
            standing[rows, slots] = ~beaten.any(1)
        return self.of(writes, circuits, signs, standing) == rivals[:, :1]

    def _remember(self, circuits: np.ndarray, signs: np.ndarray, picks: np.ndarray) -> None:
        active = signs != 0
        self._neuron_picks[signs[active], circuits[active]] = picks[active]
        for head in np.unique(circuits[circuits < len(self._head_picks)]).tolist():
            latest = dict.fromkeys([*picks[circuits == head].tolist(), *self._head_picks[head].tolist()])
            self._head_picks[head] = np.resize(list(latest), REMEMBERED)
