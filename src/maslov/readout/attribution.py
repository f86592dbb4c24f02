"""Direct attribution: how much of a logit, or of a margin, each source wrote.

Along a direction u in the unembedding's space, a source that writes d gets  c = u . final_norm(d),  with the norm's
scale frozen. For u = U_t that is its *attribution*; for u = U_t - U_v, its *pivotality*.

Building d for every head and neuron would cost too much. So u is pulled back instead, through the final norm and
each block's out matrix, to where it meets the activations.
"""

import numpy as np

from maslov.core import fused
from maslov.core.backend import Array
from maslov.model.matrix import Selection
from maslov.model.recording import MixtureRecord, Recording, SublayerRecord
from maslov.model.source import Source
from maslov.model.unembedding import Unembedding


def logit_parts(recording: Recording, unembedding: Unembedding, tokens: Array, centred: bool) -> np.ndarray:
    """Each block's part of the logits of `tokens`, [decisions]. The result is [decisions, blocks + 1], `bias` last."""
    parts = block_parts(recording, unembedding.directions(tokens, centred), unembedding.biases(tokens, centred))
    return recording.backend.get(parts).astype(np.float64)


def lead_parts(recording: Recording, unembedding: Unembedding, tokens: Array, rivals: Selection) -> np.ndarray:
    """The same for the tokens' leads over `rivals`, of which there is one for each decision, or one for all."""
    parts = block_parts(recording, unembedding.differences(tokens, rivals), unembedding.head_start(tokens, rivals))
    return recording.backend.get(parts).astype(np.float64)


def block_parts(recording: Recording, directions: Array, logit_biases: Array | float) -> Array:
    """The same on the device, along [decisions, width] `directions`. `logit_biases` is [decisions], or 0."""
    backend = recording.backend
    pulled = recording.final_norm.pull_back(directions)
    parts = [backend.dots(write, pulled) for write in recording.writes]
    bias = recording.final_norm.norm.bias
    of_norm = backend.xp.zeros_like(parts[0]) if bias is None else directions @ bias
    parts.append(of_norm + logit_biases)
    return backend.xp.stack(parts, 1)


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
            attributions[:, places] = worth * sublayer.scaled_activations
        elif sublayer.source.is_attention:
            worth = sublayer.pull_back(pulled)[which]
            attributions[:, places] = _summed_by_head(recording, sublayer, worth)
        else:
            worths = sublayer.pull_back(pulled)  # [distinct, neurons]
            _multiply(sublayer.scaled_activations, worths, which, out=attributions[:, places])
    return attributions


def _multiply(activations: Array, worths: Array, which: Array, out: Array) -> None:
    if fused.takes(activations):
        fused.multiply_rows(activations, worths, which, out)
    else:
        out[...] = activations * worths[which]


def expert_attributions(recording: Recording, sublayer: MixtureRecord, directions: Array) -> np.ndarray:
    """Along each decision's own direction, [decisions, width]. The result has the shape of the experts' weights."""
    backend = recording.backend
    mixture = sublayer.block.mixture
    pulled = recording.final_norm.pull_back(directions)
    worth = sublayer.pull_back(pulled, backend.arange(0, len(recording)))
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
