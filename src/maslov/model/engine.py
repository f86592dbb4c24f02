"""An engine runs a model. There are two: maslov's own kernel, and `transformers` under hooks.

Whatever works on every model asks only this of it. The few analyses that need more, such as attention patterns or
other weights, use `Model.kernel`, and so refuse the other engine.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Protocol

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.model.architecture import Architecture
from maslov.model.attention import KeyValueCache
from maslov.model.expert_outputs import ExpertOutputs
from maslov.model.matrix import Linear, Matrix
from maslov.model.norm import Norm
from maslov.model.recording import Recording
from maslov.model.source import Source
from maslov.model.source_index import SourceIndex
from maslov.model.taps import Tap
from maslov.model.unembedding import soft_cap
from maslov.text.contexts import Contexts


class Reading(Protocol):
    """A batch of texts that the model reads a few tokens at a time."""

    def read(self, tokens: np.ndarray) -> Array:
        """Take in [batch, positions], and give the logits after the last of them: [batch, vocabulary]."""


class Engine(ABC):
    """Use it inside `backend.computing()`. Tokens are [batch, positions], padded on the right."""

    name: str  # native or transformers
    spec: Architecture
    sources: SourceIndex
    backend: Backend
    final_norm: Norm
    unembed: Linear  # from the final residual to the logits

    @abstractmethod
    def finals(self, tokens: np.ndarray, tap: Tap | None = None, edited: Collection[Source] | None = None) -> Array:
        """The residual after the final norm: [batch, positions, width].

        Where the tap changes only some blocks, `edited` may say which, to save work.
        """

    @abstractmethod
    def show(self, tokens: np.ndarray, tap: Tap, last_step: int) -> None:
        """Run at least as far as `last_step`, for a tap that only looks."""

    @abstractmethod
    def write_gradients(
        self, contexts: Contexts, directions: Array, tap: Tap | None = None, edited: Collection[Source] | None = None
    ) -> dict[Source, Array]:
        """Run forward and then backward, for texts that each make one decision. `directions` is [batch, width].

        By block, it gives the gradient of directions[i] . final[i] with respect to the block's write: [batch,
        positions, width]. A tap may edit the writes, and the gradient passes that as it would an added constant.
        `edited` is as for `finals`. Where it is empty the tap only looks, and may then look at any site.
        """

    @abstractmethod
    def record(self, contexts: Contexts, span: int, keys: KeyValueCache | None) -> Iterator[Recording]:
        """What each source did at each decision, in order, for at most `span` positions of a text at a time.

        `keys` comes from `room_for_keys`, and is filled on the way.
        """

    @abstractmethod
    def record_tapped(self, contexts: Contexts, span: int, tap: Tap) -> Iterator[Recording]:
        """The same under a user's tap, `span` decisions at a time. The tap sees the whole texts, in one pass."""

    @abstractmethod
    def reading(self, batch: int, capacity: int, tap: Tap | None = None) -> Reading:
        """For `batch` texts that will grow to `capacity` tokens."""

    @abstractmethod
    def room_for_keys(self, batch: int, length: int) -> KeyValueCache | None:
        """What `record` fills for interventions at the deciding position. None where they use no saved keys."""

    @abstractmethod
    def sites_in(self, layer: int) -> set[str]:
        """Those at which a tap is called in this layer."""

    @abstractmethod
    def has_bias(self, bias: Source) -> bool:
        """Whether the model has this source, such as `L3.mlp.bias` or `bias`."""

    @abstractmethod
    def expert_outputs(self, block: Source) -> ExpertOutputs:
        """Of a block that is a mixture of experts."""

    @abstractmethod
    def out_matrix(self, block: Source) -> Matrix:
        """Of a block that has heads or neurons, and is no mixture."""

    @abstractmethod
    def post_norm(self, block: Source) -> Norm | None:
        """The norm between a block's heads or neurons and the residual, if it has one."""

    def logits(self, tokens: np.ndarray, tap: Tap | None = None) -> Array:
        """Before any soft-cap: [batch, positions, vocabulary]."""
        return self.unembed(self.finals(tokens, tap))

    def capped(self, logits: Array) -> Array:
        """The logits as the softmax sees them."""
        return soft_cap(self.backend, logits, self.spec.logit_cap)


def length_to_read(spec: Architecture, contexts: Contexts, columns: np.ndarray) -> int:
    """How much of the texts decisions at these columns need. A long text stays long, so that it keeps its rope."""
    is_long = contexts.tokens.shape[1] > spec.long_after
    return max(int(columns.max()), spec.long_after if is_long else 0) + 1
