"""How closely an altered model follows the real one."""

from dataclasses import dataclass

import numpy as np

from maslov.core.intervals import Bootstrap, Estimate


@dataclass(frozen=True)
class Fidelity:
    """How closely an altered model follows the real one, with 95% intervals.

    Attributes:
        agreement: The share of decisions at which it chooses the real model's token.
        kl: The mean of KL(real || altered), in nats.
    """

    agreement: Estimate
    kl: Estimate


def estimate_fidelity(
    bootstrap: Bootstrap, same_token: np.ndarray, kl: np.ndarray, where: np.ndarray | None = None
) -> Fidelity:
    """Each array is [decisions], and `where` marks the decisions to count."""
    return Fidelity(agreement=bootstrap.share(same_token, where), kl=bootstrap.mean(kl, where, least=0.0))
