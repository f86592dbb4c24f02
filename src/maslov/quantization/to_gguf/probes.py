"""The gradients with which the backward pass starts.

A small change d in a decision's logits costs the KL divergence 1/2 d^T F d, where F = diag(p) - p p^T is the Fisher
information of its probabilities p. A *probe* is a random z whose covariance is F, so the mean of (z . d)^2 is d^T F d.

The gradient of the loss on a token drawn from p is such a z. This one has the same covariance and far less noise:

    z = u - p sum(u),   where each entry of u is the root of its probability, with a random sign
"""

import numpy as np

from maslov.core.backend import Array
from maslov.model.kernel import Kernel


def probes_for(kernel: Kernel, logits: Array, rng: np.random.Generator) -> Array:
    """`logits` is [decisions, vocabulary], before any soft-cap. It is overwritten with the probes."""
    backend = kernel.backend
    cap = kernel.spec.logit_cap
    for part in backend.pieces(*logits.shape, scale=4):
        capped = kernel.capped(logits[part])
        cap_slope = None if cap is None else 1 - (capped / cap) ** 2
        probabilities = backend.softmax(capped)
        signs = rng.integers(2, size=tuple(probabilities.shape), dtype=np.int8) * 2 - 1
        probes = backend.xp.sqrt(probabilities)
        probes *= backend.put(signs)
        probabilities *= probes.sum(1)[:, None]
        probes -= probabilities
        logits[part] = probes if cap_slope is None else probes * cap_slope
    return logits
