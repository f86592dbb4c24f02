"""The logit lens: what the model would predict if it ended after each layer.

    logits after layer l = U norm(embedding + the writes of layers 0 to l)

Unlike in an attribution, the norm is not frozen. Each layer's residual gets the scale that it would get by itself.
"""

import numpy as np

from maslov.explanations.details import RIVALS_KEPT
from maslov.explanations.trace import LensLayer, Rival
from maslov.model.model import Model
from maslov.model.recording import Recording


def lens_of(model: Model, recording: Recording, final_token: int, token: int | None) -> list[LensLayer]:
    """At the recording's last decision. The model picks `final_token` there, and the user asked about `token`."""
    backend = model.backend
    residual = backend.xp.zeros_like(recording.embedding[-1])  # [width]
    after_layer = {}
    for block in model.sources.blocks:
        residual = residual + recording.write(block)[-1]
        after_layer[block.layer] = residual
    residuals = [after_layer[layer] for layer in range(model.spec.layers)]
    finals = recording.final_norm.norm(backend.xp.stack(residuals))  # [layers, width]
    logits = backend.get(model.unembedding.logits(finals)).astype(np.float64)  # [layers, vocabulary]
    return [_lens_layer(model, layer, row, final_token, token) for layer, row in enumerate(logits)]


def _lens_layer(model: Model, layer: int, logits: np.ndarray, final_token: int, token: int | None) -> LensLayer:
    """`logits` is [vocabulary], before any soft-cap."""
    capped = model.unembedding.capped(logits)
    log_probs = capped - np.logaddexp.reduce(capped)
    probs = np.exp(log_probs)

    def rank(token_id: int) -> int:
        return int((logits > logits[token_id]).sum()) + 1

    rivals = []
    for rival in np.argsort(-logits, kind="stable")[:RIVALS_KEPT].tolist():
        label = model.tokenizer.label(rival)
        rivals.append(Rival(rival, label, float(logits[rival]), float(probs[rival]), candidate=None))
    return LensLayer(
        layer=layer,
        token_id=rivals[0].token_id,
        token=rivals[0].token,
        prob=rivals[0].prob,
        entropy=float(-probs @ log_probs),
        rivals=rivals,
        final_rank=rank(final_token),
        final_prob=float(probs[final_token]),
        token_rank=None if token is None else rank(token),
        token_prob=None if token is None else float(probs[token]),
    )
