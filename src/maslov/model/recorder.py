"""Where an engine meets the readout: a batch of contexts in, and recordings out."""

from collections.abc import Iterator

import numpy as np

from maslov.model.attention import KeyValueCache
from maslov.model.model import Model
from maslov.model.recording import Recording
from maslov.model.spec import Spec
from maslov.model.taps import Tap
from maslov.text.contexts import Contexts

FLOAT_BYTES = 4
VECTORS_READ = 48  # about how many the readout holds for a decision: its top circuits' writes, and its rivals' rows
FEWEST_POSITIONS = 272  # so that a chunk of the default length always fits, with its BOS
MOST_POSITIONS = 8192


def positions_at_once(spec: Spec, batch_bytes: int) -> int:
    """How many positions, each of them a decision, fit in a device's budget for a batch."""
    neurons = sum(spec.active_neurons_in(layer) for layer in range(spec.layers))
    recorded = neurons + spec.layers * (spec.query_width + 2 * spec.width)
    attributions = neurons + spec.layers * spec.heads
    largest = max(attributions, spec.vocabulary)  # a survey lets go of the logits before it makes the attributions
    floats = recorded + largest + VECTORS_READ * spec.width
    return int(np.clip(batch_bytes // (FLOAT_BYTES * floats), FEWEST_POSITIONS, MOST_POSITIONS))


def record(
    model: Model,
    contexts: Contexts,
    span: int | None = None,
    keys: KeyValueCache | None = None,
    tap: Tap | None = None,
) -> Iterator[Recording]:
    """Run the model, and say what each source did at each decision.

    Contexts longer than `span` positions give several recordings, in order. `keys`, from the engine's `room_for_keys`,
    is filled with the contexts' keys and values, for interventions at the deciding position. Those cannot follow
    a `tap`.
    """
    span = span or positions_at_once(model.spec, model.backend.batch_bytes())
    if tap is None:
        return model.forward.record(contexts, span, keys)
    assert keys is None
    return model.forward.record_tapped(contexts, span, tap)
