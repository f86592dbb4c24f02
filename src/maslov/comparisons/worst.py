"""The decisions at which two models differ most, in their contexts."""

from dataclasses import dataclass

import numpy as np

WORST_KEPT = 50
CONTEXT_TOKENS_KEPT = 24


@dataclass(frozen=True)
class ChangedDecision:
    """One decision of a comparison.

    Attributes:
        document: The number of its document.
        name: That document's file, and its row if it is one.
        position: The index, in that document, of the context's last token.
        context: The end of the text that the models saw.
        next_token: The text's own next token, or None where the document ends.
        token_a: The token that model A picks.
        token_b: The token that model B picks. It may be the same, if B is only more or less sure of it.
        prob_a: The probability that A gives its own token.
        prob_b: The probability that B gives that same token.
        kl: The KL divergence from A's probabilities to B's, in nats.
        margin: How far A's token leads its runner-up.
        route: The route of A's token, or None without a store.
        block: The block whose write changed most, or None if none did or the models differ in shape.
    """

    document: int
    name: str
    position: int
    context: str
    next_token: str | None
    token_a: str
    token_b: str
    prob_a: float
    prob_b: float
    kl: float
    margin: float
    route: str | None
    block: str | None


def worst_rows(kl: np.ndarray) -> np.ndarray:
    """The rows of the highest KL, highest first. None has a KL of zero. `kl` is [decisions]."""
    highest = np.argsort(-kl, kind="stable")[:WORST_KEPT]
    return highest[kl[highest] > 0]


def lost_rows(agrees: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """The rows in which B picks another token, those that A was surest of first. Both are [decisions]."""
    changed = np.flatnonzero(~agrees)
    return changed[np.argsort(-margins[changed], kind="stable")[:WORST_KEPT]]
