"""An attention block and an MLP as affine maps, with all that is not linear frozen at its value in one pass.

    attention:  write[query]    = W_out (sum over keys of pattern[query, key] * W_value norm(x[key]))
    MLP:        write[position] = W_out (gates[position] * W_in norm(x[position]))

The pattern, the gates and the norms' scales are frozen. To *pull back* a direction `d` is to apply the transpose of
the linear part, so that `d . write` equals `pull_back(d) . x + d . bias_writes()`. All of it is NumPy, on the host.
"""

from functools import cached_property

import numpy as np

from maslov.core.backend import Backend
from maslov.core.lazy_rows import ALL
from maslov.model.matrix import Selection
from maslov.model.norm import FrozenNorm, Norm
from maslov.model.spec import Spec
from maslov.model.weights import Block
from maslov.theory.tropical.link import Link


class NormedResidual:
    """A residual as its reader sees it: through a frozen norm or, where the reader has no norm, as it is."""

    def __init__(self, norm: Norm | None, residual: np.ndarray) -> None:
        self.normed = residual  # [positions, width]
        self.bias = np.zeros_like(residual[0])  # [width], the part of `normed` that is the norm's bias
        self._frozen_norm: FrozenNorm | None = None
        if norm is not None:
            self.normed, self._frozen_norm = norm.normalise_and_freeze(residual)
            if norm.bias is not None:
                self.bias = norm.bias

    def pull_back(self, directions: np.ndarray, positions: Selection) -> np.ndarray:
        """From after the norm to before it: [rows, width], with one row for each of the `positions`."""
        if self._frozen_norm is None:
            return directions
        return self._frozen_norm.at(positions).pull_back(directions)


class FrozenSublayer:
    """What attention and the MLP share: a norm on the way in, and an out matrix and a post-norm on the way out.

    It reads `residual`, [positions, width], which is the residual as it stood after the step `input_step`.
    """

    def __init__(
        self, spec: Spec, block: Block, residual: np.ndarray, input_step: int, post_norm: FrozenNorm | None
    ) -> None:
        self.source = block.source
        self.step = block.source.step  # at which it writes
        self.input_step = input_step
        self._spec = spec
        self._block = block
        self._input = NormedResidual(block.norm, residual)
        self._post_norm = post_norm

    def _write(self, activations: np.ndarray) -> np.ndarray:
        """From heads or neurons to the write, [positions, width]. A single row stands for every position."""
        write = np.broadcast_to(self._block.out(activations), self._input.normed.shape)
        if self._post_norm is None:
            return write
        return self._post_norm.apply(write)

    def _pull_back_to_activations(self, directions: np.ndarray, positions: Selection, part: slice = ALL) -> np.ndarray:
        """From the write, [rows, width], to the heads' outputs or the neurons, or to a `part` of them."""
        if self._post_norm is not None:
            directions = self._post_norm.at(positions).pull_back(directions)
        return self._block.out.matrix.pull_back(directions, part)


class FrozenMlp(FrozenSublayer):
    """An MLP whose neurons each multiply their input by a fixed factor."""

    @cached_property
    def gates(self) -> np.ndarray:
        """Those factors, [positions, neurons]: f(W_gate x) in a gated MLP, and otherwise f(z) / z for z = W_in x."""
        activate = Backend().activate
        if self._block.gate is not None:
            return activate(self._spec.activation, self._block.gate(self._input.normed))
        before = self._block.into(self._input.normed)
        after = activate(self._spec.activation, before.copy())  # it may work in place
        return np.divide(after, before, out=after, where=before != 0)

    def pull_back(self, directions: np.ndarray, positions: Selection = ALL) -> np.ndarray:
        """From the write to the residual that is read: [rows, width], with one row for each of the `positions`."""
        at_neurons = self._pull_back_to_activations(directions, positions)  # [rows, neurons]
        before_gates = at_neurons * self.gates[positions]
        at_input = self._block.into.matrix.pull_back(before_gates)
        return self._input.pull_back(at_input, positions)

    def pull_back_along(self, direction: np.ndarray, link: Link) -> np.ndarray:
        """One direction, [width], through the MLP at the link's position."""
        return self.pull_back(direction, link.target)

    def bias_writes(self) -> np.ndarray:
        """What the biases alone write: [positions, width]."""
        before_gates = self._block.into(self._input.bias[None])  # [1, neurons]
        return self._write(self.gates * before_gates)


class FrozenAttention(FrozenSublayer):
    """An attention block whose pattern is fixed, so that only its values depend on the residual.

    The heads come in groups of equal size, and those of a group share the values of one key head.
    """

    def __init__(
        self,
        spec: Spec,
        block: Block,
        residual: np.ndarray,
        input_step: int,
        post_norm: FrozenNorm | None,
        pattern: np.ndarray,
    ) -> None:
        super().__init__(spec, block, residual, input_step, post_norm)
        self.pattern = pattern  # [heads, queries, keys]
        self._group_size = spec.heads // spec.key_heads
        self._to_values = block.into.outputs(slice(spec.query_width + spec.key_width, None))

        # The biases are left out, since they start paths of their own.
        values = self._to_values.matrix.apply(self._input.normed - self._input.bias)
        values = values.reshape(len(residual), spec.key_heads, 1, spec.head_width)
        self._values = values.transpose(1, 2, 3, 0)  # [key_heads, 1, head_width, keys]

    def flows(self, directions: np.ndarray, queries: Selection) -> np.ndarray:
        """What each head brings from each key: [heads, rows, keys].

        It is measured along `directions`, [rows, width], which has one row for each of the `queries`.
        """
        at_heads = self._pull_back_to_heads(directions, queries)
        unweighted = self._in_groups(at_heads) @ self._values  # [key_heads, group_size, rows, keys]
        unweighted = unweighted.reshape(self._spec.heads, len(directions), -1)
        return unweighted * self.pattern[:, queries]

    def pull_back(self, directions: np.ndarray) -> np.ndarray:
        """Through every head, from the write at all queries to the residual at all keys: [positions, width]."""
        at_queries = self._pull_back_to_heads(directions, ALL)  # [heads, queries, head_width]
        at_keys = self.pattern.swapaxes(1, 2) @ at_queries  # [heads, keys, head_width]
        at_values = self._in_groups(at_keys).sum(axis=1)  # [key_heads, keys, head_width]
        at_values = at_values.swapaxes(0, 1).reshape(len(directions), -1)  # [keys, key_width]
        at_input = self._to_values.matrix.pull_back(at_values)
        return self._input.pull_back(at_input, ALL)

    def pull_back_along(self, direction: np.ndarray, link: Link) -> np.ndarray:
        """One direction, [width], through one head, from the link's query to its key."""
        assert link.head is not None, "the link goes through an MLP"
        key_head = link.head // self._group_size
        at_value = self._pull_back_to_activations(direction, link.target, self._part_of(link.head))  # [head_width]
        at_value *= self.pattern[link.head, link.target, link.source]
        at_input = self._to_values.matrix.outputs(self._part_of(key_head)).pull_back(at_value)
        return self._input.pull_back(at_input, link.source)

    def bias_writes(self) -> np.ndarray:
        """What the biases alone write: [positions, width]."""
        # They add the same value at every key, and a query's weights sum to 1, so the pattern plays no part.
        values = self._to_values(self._input.bias[None]).reshape(self._spec.key_heads, -1)
        heads = values.repeat(self._group_size, axis=0)  # [heads, head_width]
        return self._write(heads.reshape(1, -1))

    def _pull_back_to_heads(self, directions: np.ndarray, queries: Selection) -> np.ndarray:
        """[rows, width] to [heads, rows, head_width]."""
        at_heads = self._pull_back_to_activations(directions, queries)
        return at_heads.reshape(len(directions), self._spec.heads, -1).swapaxes(0, 1)

    def _in_groups(self, by_head: np.ndarray) -> np.ndarray:
        """[heads, ...] to [key_heads, group_size, ...]."""
        return by_head.reshape(self._spec.key_heads, self._group_size, *by_head.shape[1:])

    def _part_of(self, head: int) -> slice:
        """Where one head lies in a vector that holds the heads side by side."""
        width = self._spec.head_width
        return slice(head * width, (head + 1) * width)
