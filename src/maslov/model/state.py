"""Where a forward pass stands between two blocks, and the two savings that depend on it.

*Once a token.* Until something has mixed positions, a position's residual depends on its token alone. So the first
layer's matrices run once for each distinct token.

*Last position only.* Where only the last position decides, the last layer works at that position alone. Every
earlier layer must still work at all of them, to supply keys and values.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from maslov.core.backend import Array, Backend, is_accelerator
from maslov.model.attention import Memory

ALL_POSITIONS = slice(None)
LAST_POSITION = slice(-1, None)


@dataclass(frozen=True, eq=False)
class BlockInput:
    """The residual that a block reads."""

    residual: Array  # [batch, positions, width]
    tokens: np.ndarray | None  # [batch, positions], while the residual depends on nothing else

    def at(self, positions: slice) -> "BlockInput":
        tokens = None if self.tokens is None else self.tokens[:, positions]
        return BlockInput(self.residual[:, positions], tokens)

    def of_texts(self, backend: Backend, texts: np.ndarray, length: int) -> "BlockInput":
        tokens = None if self.tokens is None else self.tokens[texts, :length]
        return BlockInput(self.residual[backend.put(texts), :length], tokens)

    def once_a_token(self, backend: Backend, compute: Callable[[Array], Array]) -> Array:
        """Apply `compute`, which treats each position apart from the others: [batch, positions, its outputs]."""
        if self.tokens is None or is_accelerator(backend.device):  # there the transfers would cost more
            return compute(self.residual)
        _, first_places, which = np.unique(self.tokens, return_index=True, return_inverse=True)
        rows = self.residual.reshape(self.tokens.size, -1)  # [batch * positions, width]
        computed = compute(rows[backend.put(first_places)])  # [distinct tokens, outputs]
        return computed[backend.put(which)]


@dataclass(frozen=True, eq=False)
class State:
    """A pass that has run up to some block. Advancing never changes a state, so it can be resumed many times."""

    residual: Array  # [batch, positions, width]
    positions: np.ndarray  # [positions], their places in the text
    step: int = 0  # of the last block that wrote, so 0 after the embedding
    memory: Memory = field(default_factory=Memory)  # where attention finds its keys and values
    tokens: np.ndarray | None = None  # [batch, positions], while the residual depends on nothing else
    # In a model whose MLP runs beside attention: between the two, what the attention read.
    parallel_input: BlockInput | None = None

    @property
    def next_input(self) -> BlockInput:
        """What the next block reads."""
        return self.parallel_input or BlockInput(self.residual, self.tokens)

    @property
    def text_length(self) -> int:
        """Of the whole text, which may be longer than this pass."""
        return self.memory.length or int(self.positions.max()) + 1

    def plus(self, write: Array, kept: slice, shares_input: bool) -> "State":
        """After the next block has written at the `kept` positions. With `shares_input`, the block after it reads
        what it read."""
        return State(
            residual=self.residual[:, kept] + write,
            positions=self.positions[kept],
            step=self.step + 1,
            memory=self.memory,
            parallel_input=self.next_input if shares_input else None,
        )

    def of_texts(self, backend: Backend, texts: np.ndarray, length: int) -> "State":
        """A batch whose row i is a copy of the first `length` positions of the text texts[i]."""
        own = BlockInput(self.residual, self.tokens).of_texts(backend, texts, length)
        parallel_input = None if self.parallel_input is None else self.parallel_input.of_texts(backend, texts, length)
        memory = self.memory.of_texts(texts)
        return State(own.residual, self.positions[:length], self.step, memory, own.tokens, parallel_input)
