"""A mixture of experts: an MLP that is many small ones, of which a router chooses a few at each position.

    logits  = W_router x
    chosen  = the experts with the largest logits
    weights = softmax(logits), at the chosen experts
    neurons = weight * f(W_gate x) * W_in x,  for each chosen expert
    write   = the sum of W_out neurons,       over the chosen experts

A *shared* expert, where there is one, works at every position with the weight sigmoid(w . x).

Only the *active* neurons are computed and kept: those of the chosen experts, one expert after another, and then the
shared expert's. So an array of activations means something only beside `chosen`. A *slot* is a place in `chosen`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from maslov.core.backend import Array, Backend
from maslov.model.expert_outputs import ExpertOutputs, run_of
from maslov.model.matrix import Linear, Matrix, change_as_saved, without_scale
from maslov.model.norm import Norm
from maslov.model.source import Source
from maslov.model.spec import Mixture


@dataclass(frozen=True, eq=False)
class Expert:
    """A gated MLP without biases."""

    gate: Matrix  # [neurons, width]
    into: Matrix  # [neurons, width]
    out: Matrix  # [width, neurons]

    def neurons(self, x: Array, activation: str) -> Array:
        """f(W_gate x) * W_in x: [rows, width] to [rows, neurons]."""
        neurons = self.gate.backend.activate(activation, self.gate.apply(x))
        neurons *= self.into.apply(x)
        return neurons


@dataclass(frozen=True, eq=False)
class MixtureBlock(ExpertOutputs):
    """The weights of an MLP that is a mixture of experts, and what is computed with them."""

    source: Source
    backend: Backend
    mixture: Mixture
    norm: Norm  # of what it reads
    router: Linear  # [experts, width]
    all_into: Matrix  # [experts * 2 * neurons, width]: for each expert in turn, its gate matrix and its in matrix
    all_out: Matrix  # [experts * width, neurons]: each expert's out matrix in turn
    shared: Expert | None
    shared_router: Linear | None  # [1, width]

    def expert(self, number: int) -> Expert:
        """One of the experts that the router chooses among. Nothing is copied."""
        neurons = self.mixture.neurons
        return Expert(
            gate=self.all_into.outputs(run_of(2 * number, neurons)),
            into=self.all_into.outputs(run_of(2 * number + 1, neurons)),
            out=self.out_of(number),
        )

    def out_of(self, number: int) -> Matrix:
        if self.shared is not None and number == self.mixture.experts:
            return self.shared.out
        return self.all_out.outputs(run_of(number, self._width))

    # The forward pass.

    def choose(self, logits: Array) -> Array:
        """From [..., experts] to the numbers of the chosen experts, the lowest first: [..., chosen]."""
        ranked = (-logits.reshape(-1, self.mixture.experts)).argsort(axis=1, stable=True)  # a tie goes to the lowest
        best = ranked[:, : self.mixture.chosen]
        # In the order of their logits, rounding could make two experts swap slots.
        in_order = self.backend.take(best, best.argsort(axis=1))
        return in_order.reshape(*logits.shape[:-1], -1)

    def weigh(self, x: Array, logits: Array, chosen: Array) -> Array:
        """The chosen experts' weights, and last the shared expert's: [..., chosen] or [..., chosen + 1]."""
        backend = self.backend
        logits = logits.reshape(-1, self.mixture.experts)
        chosen = chosen.reshape(-1, self.mixture.chosen)
        if self.mixture.renormalised:
            weights = backend.softmax(backend.take(logits, chosen))
        else:
            weights = backend.take(backend.softmax(backend.copy(logits)), chosen)
        weights = weights.reshape(*x.shape[:-1], -1)
        if self.shared_router is None:
            return weights
        shared_weight = (1 + backend.xp.tanh(self.shared_router(x) / 2)) / 2  # a sigmoid that cannot overflow
        return backend.xp.concatenate([weights, shared_weight], -1)

    def neurons(self, x: Array, chosen: Array, weights: Array, activation: str) -> Array:
        """The active neurons, each times its expert's weight: [..., width] to [..., active neurons]."""
        inputs = x.reshape(-1, self._width)
        weights = weights.reshape(len(inputs), -1)
        activations = self.backend.empty(len(inputs), self.mixture.active_neurons)
        by_slot, of_shared = self._split(activations)
        for number, rows, slots in self.assignments(chosen):
            neurons = self.expert(number).neurons(inputs[rows], activation)
            neurons *= weights[rows, slots][:, None]
            by_slot[rows, slots] = neurons
        if self.shared is not None:
            of_shared[:] = self.shared.neurons(inputs, activation) * weights[:, -1:]
        return activations.reshape(*x.shape[:-1], -1)

    # For the backward pass.

    def pull_back_weights(self, logits: Array, chosen: Array, weights: Array, d_weights: Array) -> Array:
        """From the gradient of what `weigh` gave, [rows, chosen (+ 1)], to that of its input: [rows, width]."""
        backend = self.backend
        routed = slice(self.mixture.chosen)
        rows = backend.arange(0, len(chosen))[:, None]
        weighted = d_weights[:, routed] * weights[:, routed]  # [rows, chosen]

        # A logit raises its own expert's weight, and lowers those of all that share its softmax.
        if self.mixture.renormalised:
            shares = backend.xp.zeros_like(logits)
            shares[rows, chosen] = weights[:, routed]
        else:
            shares = backend.softmax(backend.copy(logits))
        d_logits = -shares * weighted.sum(1)[:, None]
        d_logits[rows, chosen] += weighted

        d_input = self.router.pull_back(d_logits)
        if self.shared_router is not None:
            shared_weight = weights[:, -1:]
            d_input += self.shared_router.pull_back(d_weights[:, -1:] * shared_weight * (1 - shared_weight))
        return d_input

    @property
    def matrices(self) -> dict[str, Matrix]:
        """The experts' matrices as they were saved, by the names of their arrays. The routers are not among them."""
        parts = {"experts.in": self.all_into, "experts.out": self.all_out}
        if self.shared is not None:
            parts |= {"shared.gate": self.shared.gate, "shared.in": self.shared.into, "shared.out": self.shared.out}
        return {f"{self.source}.{part}": without_scale(matrix) for part, matrix in parts.items()}

    def with_matrices(self, change: Callable[[Matrix], Matrix]) -> "MixtureBlock":
        """A copy with `change` made to each of `matrices`."""
        shared = self.shared
        if shared is not None:
            shared = Expert(change(shared.gate), change(shared.into), change_as_saved(shared.out, change))
        all_out = change_as_saved(self.all_out, change)
        return replace(self, all_into=change(self.all_into), all_out=all_out, shared=shared)

    @property
    def _width(self) -> int:
        return self.all_into.shape[1]
