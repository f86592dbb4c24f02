"""Every edge's effect, predicted from three forward passes and one backward pass.

    estimate = (the sender's stand-in - its clean write) . (the gap's gradient with respect to what the receiver reads)

summed over positions. So one product gives the edges from all senders to all the receivers of a layer.
"""

import numpy as np

from maslov.core.backend import Array
from maslov.model.backward import BackwardPass, Gradients, through_norm
from maslov.model.source import Source
from maslov.patching.batches import Batch
from maslov.patching.edges import Graph, Receivers
from maslov.patching.part_way import part_way
from maslov.patching.stand_ins import Run, StandIns


def estimate_edges(graph: Graph, stand_ins: StandIns, batch: Batch) -> np.ndarray:
    """[texts, edges]."""
    model = graph.model
    senders = graph.senders
    replacements, corrupt = stand_ins.of(batch)
    clean = Run.of(senders, batch, batch.clean.tokens)
    backward = BackwardPass(model.kernel, batch.clean, part_way(senders, clean, corrupt))
    gradients = backward.run(batch.directions)

    texts, positions = batch.clean.tokens[:, batch.start :].shape
    changes = model.backend.empty(texts, senders.count, positions, model.spec.width)
    for block, numbers in senders.numbers_in.items():
        changes[:, numbers] = (replacements.pop(block) - senders.activations(clean.seen, block)).swapaxes(1, 2)
    changes = changes.reshape(texts, senders.count, -1)

    estimates = []
    for group in graph.groups:
        d_read = _read_gradients(graph, group, backward, gradients, batch.start).reshape(texts, len(group), -1)
        by_edge = d_read @ changes[:, : group.sender_count].swapaxes(1, 2)  # [texts, receivers, senders]
        estimates.append(model.backend.get(by_edge).reshape(texts, -1))
    return np.concatenate(estimates, axis=1)


def _read_gradients(graph: Graph, group: Receivers, backward: BackwardPass, gradients: Gradients, start: int) -> Array:
    """With respect to the residual as each receiver alone reads it: [texts, receivers, positions from start, width]."""
    model = graph.model
    if group.site == "residual":
        return gradients.of_writes[model.sources.blocks[-1]][:, None, start:]
    d_value = gradients.of_inputs[group.site, group.layer][:, start:]
    if group.site == "mlp_input":
        return d_value[:, None]

    by_head = [graph.projection(group, head).pull_back(d_value[:, :, head]) for head in range(len(group))]
    norm = model.kernel.weights.plain_block(Source("attn", group.layer)).norm
    residual = backward.layers.layer_input(group.layer)[:, None, start:]
    return through_norm(norm, residual, model.backend.xp.stack(by_head, 1))
