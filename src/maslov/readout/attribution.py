"""Direct attribution through the frozen final norm. No vector is built for a circuit until it is a top one."""

import numpy as np

from maslov.core.backend import Array
from maslov.model.kernel import Kernel
from maslov.readout.recording import Recording
from maslov.readout.sources import circuit_count, circuits_of, locate


def before_norm(kernel: Kernel, directions: Array) -> Array:
    """Directions [rows, width], pulled back through the final norm, all but its scale."""
    return kernel.centre(directions * kernel.weights.norm.gain)


def block_attributions(kernel: Kernel, recording: Recording, directions: Array) -> np.ndarray:
    """Along each decision's own direction: [decisions, blocks + 1], with `bias` last."""
    backend, bias = kernel.backend, kernel.weights.norm.bias
    pulled = before_norm(kernel, directions) * recording.scale
    parts = [backend.dots(write, pulled) for write in recording.writes]
    parts.append(parts[0] * 0 if bias is None else directions @ bias)
    return backend.get(backend.xp.stack(parts, 1)).astype(np.float64)


def circuit_attributions(kernel: Kernel, recording: Recording, directions: Array, which: Array) -> Array:
    """Every head and neuron, for decision i along directions[which[i]]: [decisions, circuits].

    Decisions share tokens, so each direction goes back through the output matrices only once.
    The norm's scale is left out: it is one positive factor a decision.
    """
    spec, backend = kernel.spec, kernel.backend
    pulled, count = before_norm(kernel, directions), len(which)
    attributions = backend.empty(count, circuit_count(spec))
    for step, block in enumerate(kernel.weights.blocks):
        table, activations = (block.post_gain(pulled) @ block.out.weight)[which], recording.scaled(step)
        if step % 2:
            backend.xp.multiply(table, activations, out=attributions[:, circuits_of(spec, step)])
        else:
            by_head = (count, spec.heads, spec.head_width)
            attributions[:, circuits_of(spec, step)] = backend.dots(
                table.reshape(by_head), activations.reshape(by_head)
            )
    return attributions


def head_attributions(kernel: Kernel, recording: Recording, directions: Array) -> np.ndarray:
    """Along each decision's own direction: [decisions, layers, heads]."""
    backend, by_head = kernel.backend, (len(directions), kernel.spec.heads, -1)
    pulled = before_norm(kernel, directions) * recording.scale
    layers = [
        backend.dots(
            *(x.reshape(by_head) for x in (block.post_gain(pulled) @ block.out.weight, recording.scaled(step)))
        )
        for step, block in list(enumerate(kernel.weights.blocks))[::2]
    ]
    return backend.get(backend.xp.stack(layers, 1))


def circuit_writes(kernel: Kernel, recording: Recording, circuits: np.ndarray) -> tuple[Array, np.ndarray]:
    """What `circuits` [decisions, k] add to the residual, [decisions, k, width], and the sign of each
    neuron's activation, [decisions, k], which is 0 for a head."""
    spec, backend = kernel.spec, kernel.backend
    count, k = circuits.shape
    steps, units = locate(spec, circuits.ravel())
    writes, strengths = backend.empty(count * k, spec.width), backend.put(np.zeros(count * k, np.float32))
    for step in np.unique(steps).tolist():
        block, activations = kernel.weights.blocks[step], recording.scaled(step)
        weight = block.out.weight
        places = np.flatnonzero(steps == step)
        if step % 2:
            distinct, which = np.unique(units[places], return_inverse=True)
            strength = activations[backend.put(places // k), backend.put(units[places])]
            columns = block.post_gain(weight.T[backend.put(distinct)])
            writes[backend.put(places)] = columns[backend.put(which)] * strength[:, None]
            strengths[backend.put(places)] = strength
            continue
        for head in np.unique(units[places]).tolist():
            mine, part = (places[units[places] == head], slice(head * spec.head_width, (head + 1) * spec.head_width))
            writes[backend.put(mine)] = block.post_gain(activations[backend.put(mine // k), part] @ weight[:, part].T)
    return writes.reshape(count, k, -1), np.sign(backend.get(strengths)).astype(np.int8).reshape(count, k)


def after_norm(kernel: Kernel, recording: Recording, writes: Array) -> Array:
    """Writes [decisions, k, width] as the unembedding sees them."""
    seen = kernel.centre(writes) * kernel.weights.norm.gain
    seen *= recording.scale[:, :, None]
    return seen
