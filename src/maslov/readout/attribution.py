"""Direct attribution: how much of a logit, or of a margin, each source wrote.

Along a direction u in the unembedding's space, a source that writes d gets  c = u . final_norm(d),  with the norm's
scale frozen. For u = U_t that is its *attribution*; for u = U_t - U_v, its *pivotality*.

Building d for every head and neuron would cost too much. So u is pulled back instead, through the final norm and
each block's out matrix, to where it meets the activations.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.model.matrix import Selection
from maslov.model.recording import MixtureRecord, Recording, SublayerRecord
from maslov.model.source import Source
from maslov.model.unembedding import Unembedding


@dataclass(frozen=True, eq=False)
class CircuitWrites:
    """Some heads and neurons of each decision, with what they wrote."""

    circuits: np.ndarray  # [decisions, k], their numbers
    writes: Array  # [decisions, k, width], after the final norm
    signs: np.ndarray  # [decisions, k], of a neuron's activation; 0 for a head


def logit_parts(recording: Recording, unembedding: Unembedding, tokens: Array, centred: bool) -> np.ndarray:
    """Each block's part of the logits of `tokens`, [decisions]. The result is [decisions, blocks + 1], `bias` last."""
    return _block_parts(recording, unembedding.directions(tokens, centred), unembedding.biases(tokens, centred))


def lead_parts(recording: Recording, unembedding: Unembedding, tokens: Array, rivals: Selection) -> np.ndarray:
    """The same for the tokens' leads over `rivals`, of which there is one for each decision, or one for all."""
    head_start = unembedding.biases(tokens, centred=False) - unembedding.biases(rivals, centred=False)
    return _block_parts(recording, unembedding.differences(tokens, rivals), head_start)


def _block_parts(recording: Recording, directions: Array, logit_biases: Array | float) -> np.ndarray:
    """Along each decision's own direction, [decisions, width]. `logit_biases` is [decisions], or 0."""
    backend = recording.backend
    pulled = recording.final_norm.pull_back(directions)
    parts = [backend.dots(write, pulled) for write in recording.writes]
    bias = recording.final_norm.norm.bias
    of_norm = backend.xp.zeros_like(parts[0]) if bias is None else directions @ bias
    parts.append(of_norm + logit_biases)
    return backend.get(backend.xp.stack(parts, 1)).astype(np.float64)


def tap_parts(recording: Recording, directions: Array) -> dict[Source, np.ndarray]:
    """Of each block's part along [decisions, width] `directions`, what a tap itself added: [decisions]."""
    backend = recording.backend
    pulled = recording.final_norm.pull_back(directions)
    parts = {}
    for block, added in recording.tapped.items():
        parts[block] = backend.get(backend.dots(added, pulled)).astype(np.float64)
    return parts


def unscaled_circuit_attributions(recording: Recording, directions: Array, which: Array) -> Array:
    """Every head and neuron, for decision i along directions[which[i]]: [decisions, places].

    Decisions share tokens, so each distinct direction, [distinct, width], is pulled back only once. The final
    norm's scale is left out. It is one positive factor for each decision, so it changes no rank and no ratio.
    """
    backend = recording.backend
    pulled = recording.final_norm.norm.pull_back_unscaled(directions)
    attributions = backend.empty(len(recording), recording.place_count)
    for sublayer in recording.sublayers:
        places = recording.places[sublayer.source]
        # `worth` is [decisions, activations]: what one unit of each adds.
        if isinstance(sublayer, MixtureRecord):
            worth = sublayer.pull_back(pulled, which)
            backend.xp.multiply(worth, sublayer.scaled_activations, out=attributions[:, places])
        elif sublayer.source.is_attention:
            worth = sublayer.pull_back(pulled)[which]
            attributions[:, places] = _summed_by_head(recording, sublayer, worth)
        else:
            worth = sublayer.pull_back(pulled)[which]
            backend.xp.multiply(worth, sublayer.scaled_activations, out=attributions[:, places])
    return attributions


def expert_attributions(recording: Recording, sublayer: MixtureRecord, directions: Array) -> np.ndarray:
    """Along each decision's own direction, [decisions, width]. The result has the shape of the experts' weights."""
    backend = recording.backend
    mixture = sublayer.block.mixture
    pulled = recording.final_norm.pull_back(directions)
    worth = sublayer.pull_back(pulled, backend.put(np.arange(len(recording))))
    by_neuron = backend.get(worth * sublayer.scaled_activations).astype(np.float64)  # [decisions, active neurons]
    first_neurons = mixture.neurons * np.arange(sublayer.weights.shape[1])
    return np.add.reduceat(by_neuron, first_neurons, axis=1)


def head_attributions(recording: Recording, directions: Array) -> list[np.ndarray]:
    """Along each decision's own direction, [decisions, width]. For each layer, [decisions, its heads]."""
    backend = recording.backend
    pulled = recording.final_norm.pull_back(directions)
    layers = [np.zeros((len(recording), 0))] * (recording.sources.blocks[-1].layer + 1)
    for sublayer in recording.sublayers:
        if isinstance(sublayer, SublayerRecord) and sublayer.source.is_attention:
            by_head = _summed_by_head(recording, sublayer, sublayer.pull_back(pulled))
            layers[sublayer.source.layer] = backend.get(by_head)
    return layers


def _summed_by_head(recording: Recording, sublayer: SublayerRecord, worth: Array) -> Array:
    """Each activation times its worth, [decisions, heads * head_width], summed to [decisions, heads]."""
    by_head = (len(recording), recording.sources.units_in(sublayer.source), -1)
    return recording.backend.dots(worth.reshape(by_head), sublayer.scaled_activations.reshape(by_head))


def circuit_writes(recording: Recording, places: np.ndarray) -> CircuitWrites:
    """The vectors of a few circuits of each decision, given by their places in the recording: [decisions, k]."""
    backend = recording.backend
    circuits = recording.circuits_at(places)
    count, k = circuits.shape

    # One entry for each pair of a decision and a circuit, so that a block serves all its entries at once.
    decisions = np.repeat(np.arange(count), k)
    steps, units = recording.sources.locate(circuits.ravel())
    writes = backend.empty(count * k, recording.final.shape[1])
    strengths = backend.put(np.zeros(count * k, np.float32))
    for step in np.unique(steps).tolist():
        sublayer = recording.sublayer(recording.sources.block_of_step(step))
        entries = np.flatnonzero(steps == step)
        activations = sublayer.scaled_activations
        if isinstance(sublayer, SublayerRecord) and sublayer.source.is_attention:
            head_width = activations.shape[1] // recording.sources.units_in(sublayer.source)
            for head in np.unique(units[entries]).tolist():
                of_head = entries[units[entries] == head]
                inputs = slice(head * head_width, (head + 1) * head_width)
                outputs = activations[backend.put(decisions[of_head]), inputs]
                writes[backend.put(of_head)] = sublayer.with_gain(sublayer.out.matrix.apply(outputs, inputs))
        else:
            neurons, which = np.unique(units[entries], return_inverse=True)
            if isinstance(sublayer, MixtureRecord):
                columns = sublayer.with_gain(sublayer.block.columns(neurons))
            else:
                columns = sublayer.with_gain(sublayer.out.matrix.columns(backend.put(neurons)))
            own_places = places.ravel()[entries] - recording.places[sublayer.source].start
            strength = activations[backend.put(decisions[entries]), backend.put(own_places)]
            writes[backend.put(entries)] = columns[backend.put(which)] * strength[:, None]
            strengths[backend.put(entries)] = strength

    return CircuitWrites(
        circuits=circuits,
        writes=recording.final_norm.apply(writes.reshape(count, k, -1)),
        signs=np.sign(backend.get(strengths)).astype(np.int8).reshape(count, k),
    )
