"""Every per-decision measure, from a recording."""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.core.defaults import CONVENTIONS
from maslov.core.errors import require_choice
from maslov.model.kernel import require_finite
from maslov.model.model import Model
from maslov.readout import attribution
from maslov.readout.conventions import ratio, score
from maslov.readout.facets import distances_to, nearest_facets
from maslov.readout.multiplicity import OwnArgmax
from maslov.readout.recording import Recording
from maslov.readout.sources import circuit_names

RIVALS = 16  # highest logits that are tried as refuters

Columns = dict[str, np.ndarray]  # each [decisions]; a masked array, or None in an object array, is null


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The columns of a recording's decisions, and the parts that they were made from."""

    columns: Columns
    logits: Array  # [decisions, vocabulary]
    log_partition: np.ndarray  # [decisions], after any soft-cap
    rivals: np.ndarray  # [decisions, some] tokens by logit, t first
    blocks: np.ndarray  # [decisions, blocks + 1] attributions, `bias` last
    block_pivotalities: np.ndarray  # the same shape
    circuits: np.ndarray  # [decisions, k] top circuits
    circuit_attributions: np.ndarray  # [decisions, k]
    circuit_pivotalities: np.ndarray  # [decisions, k]
    circuit_writes: Array  # [decisions, k, width], after the final norm
    own_argmaxes: np.ndarray | None  # [decisions, k]


class Reader:
    """One serves a whole survey, from several threads: it remembers circuits' own argmaxes."""

    def __init__(self, model: Model, convention: str = "centred") -> None:
        require_choice("convention", convention, CONVENTIONS)
        self.kernel, self.backend, self.unembedding = model.kernel, model.backend, model.unembedding
        self.convention = convention
        self._own = OwnArgmax(model.kernel)

    def read(self, recording: Recording, own_argmaxes: bool = False) -> Anatomy:
        """Finding every top circuit's own argmax costs far more than asking whether it is t."""
        kernel, backend, centred = self.kernel, self.backend, self.convention == "centred"
        logits = kernel.unembed(recording.final)
        rivals, log_partition, columns = self._competition(logits)
        tokens, runners_up = backend.put(rivals[:, 0]), backend.put(rivals[:, 1])
        towards = self.unembedding.directions(tokens, centred)
        rival = self.unembedding.directions(runners_up, centred)
        between = self.unembedding.rows[tokens] - self.unembedding.rows[runners_up]
        lengths = (backend.dots(towards, towards) * backend.dots(rival, rival)) ** 0.5
        columns["coherence"] = ratio(backend.get(backend.dots(towards, rival)), backend.get(lengths))

        blocks = attribution.block_attributions(kernel, recording, towards)
        pivotalities = attribution.block_attributions(kernel, recording, between)
        shift = backend.get(recording.final @ self.unembedding.mean) if centred else 0
        columns["reconstruction_error"] = abs(blocks.sum(1) - (columns["logit"] - shift))
        columns |= _block_sparsity(pivotalities[:, :-1], pivotalities[:, -1])

        distinct, which = np.unique(rivals[:, 0], return_inverse=True)
        directions = self.unembedding.directions(backend.put(distinct), centred)
        every = attribution.circuit_attributions(kernel, recording, directions, backend.put(which))
        scored = score(kernel, recording, every, self.convention)
        top = backend.get(backend.take(every, backend.put(scored.top)) * recording.scale).astype(np.float64)
        del every
        writes, signs = attribution.circuit_writes(kernel, recording, scored.top)
        writes = attribution.after_norm(kernel, recording, writes)
        top_pivotalities = backend.get(backend.dots(writes, between[:, None])).astype(np.float64)
        own = self._own.of(writes, scored.top, signs) if own_argmaxes else None
        supports = self._own.supports(writes, scored.top, signs, rivals) if own is None else own == rivals[:, :1]
        columns |= {
            "pr": scored.pr,
            "pr_signed": scored.pr_signed,
            "mu": supports.sum(1),
            "top_source": np.array(circuit_names(kernel.spec, scored.top[:, 0]), object),
            "top_dla": top[:, 0],
            "top_pivotality": top_pivotalities[:, 0],
            "top_supports": supports[:, 0],
        }
        return Anatomy(
            columns, logits, log_partition, rivals, blocks, pivotalities, scored.top, top, top_pivotalities, writes, own
        )

    def _competition(self, logits: Array) -> tuple[np.ndarray, np.ndarray, Columns]:
        """The rivals, the log of the softmax's denominator, and the columns that need only logits."""
        backend, capped, everyone = self.backend, self.kernel.capped, np.arange(len(logits))
        top = backend.top(logits, RIVALS)
        values = backend.take(logits, top)
        host_values, rivals = backend.get(values).astype(np.float64), backend.get(top)
        require_finite(host_values)
        rivals = np.take_along_axis(rivals, np.lexsort((rivals, -host_values)), 1)  # ties to the lowest id
        mass = backend.empty(len(logits))
        for part in backend.pieces(*logits.shape, scale=2):
            shifted = capped(logits[part]) - capped(values[part, :1])
            mass[part] = backend.xp.exp(shifted, out=shifted).sum(1)
        total = backend.get(mass).astype(np.float64)
        require_finite(total)
        tokens, runners_up = rivals[:, 0], rivals[:, 1]
        bounds = distances_to(backend, self.unembedding, logits, everyone, tokens, runners_up)
        distances, facets = nearest_facets(backend, self.unembedding, logits, tokens, runners_up, bounds)
        columns = {
            "token_id": tokens,
            "runner_up_id": runners_up,
            "logit": host_values[:, 0],
            "prob": 1 / total,
            "margin": host_values[:, 0] - host_values[:, 1],
            "normalised_margin": bounds,
            "facet_distance": distances,
            "facet_id": facets,
        }
        return rivals, capped(host_values[:, 0]) + np.log(total), columns


def _block_sparsity(pivotalities: np.ndarray, bias: np.ndarray) -> Columns:
    positive = pivotalities.clip(min=0)
    # By what is left, not against the margin: where all blocks help, their sum is the margin, and noise would decide.
    smaller = np.pad(np.sort(positive, 1)[:, :-1].cumsum(1), ((0, 0), (1, 0)))[:, ::-1]
    enough = smaller + (pivotalities.clip(max=0).sum(1) + bias)[:, None] < 0
    return {
        "block_pr": ratio(positive.sum(1) ** 2, (positive**2).sum(1)),
        "blocks_to_flip": np.ma.masked_array(enough.argmax(1) + 1, ~enough.any(1)),
    }
