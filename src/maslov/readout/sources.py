"""Names and numbers of sources. Circuits are numbered heads first, layer by layer, then neurons."""

import numpy as np

from maslov.model.spec import Spec
from maslov.model.weights import sublayer_names


def block_names(spec: Spec) -> list[str]:
    """Block 0 is `embed`, and block step + 1 is what that step of the kernel writes."""
    return ["embed", *sublayer_names(spec)]


def head_count(spec: Spec) -> int:
    return spec.layers * spec.heads


def circuit_count(spec: Spec) -> int:
    return spec.layers * (spec.heads + spec.neurons)


def circuits_of(spec: Spec, step: int) -> slice:
    """The numbers of one sublayer's circuits."""
    layer, is_mlp = divmod(step, 2)
    start = head_count(spec) + layer * spec.neurons if is_mlp else layer * spec.heads
    return slice(start, start + (spec.neurons if is_mlp else spec.heads))


def locate(spec: Spec, circuits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each circuit's step, and its index within that sublayer."""
    neuron = circuits - head_count(spec)
    steps = np.where(neuron < 0, 2 * (circuits // spec.heads), 2 * (neuron // spec.neurons) + 1)
    return steps, np.where(neuron < 0, circuits % spec.heads, neuron % spec.neurons)


def circuit_names(spec: Spec, circuits: np.ndarray) -> list[str]:
    steps, units = locate(spec, circuits)
    return [f"L{step // 2}.{'HN'[step % 2]}{unit}" for step, unit in zip(steps.tolist(), units.tolist())]
