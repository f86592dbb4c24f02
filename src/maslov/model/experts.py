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

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from maslov.core.backend import Array, Backend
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
class MixtureBlock:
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
            gate=self.all_into.outputs(_run(2 * number, neurons)),
            into=self.all_into.outputs(_run(2 * number + 1, neurons)),
            out=self.all_out.outputs(_run(number, self._width)),
        )

    # The forward pass.

    def choose(self, logits: Array) -> Array:
        """From [..., experts] to the numbers of the chosen experts, the lowest first: [..., chosen]."""
        best = self.backend.top(logits.reshape(-1, self.mixture.experts), self.mixture.chosen)
        # In the order of their logits, rounding could make two experts swap slots.
        in_order = np.sort(self.backend.get(best), axis=1)
        return self.backend.put(in_order).reshape(*logits.shape[:-1], -1)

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
        for expert, rows, slots in self._assignments(chosen):
            neurons = expert.neurons(inputs[rows], activation)
            neurons *= weights[rows, slots][:, None]
            by_slot[rows, slots] = neurons
        if self.shared is not None:
            of_shared[:] = self.shared.neurons(inputs, activation) * weights[:, -1:]
        return activations.reshape(*x.shape[:-1], -1)

    def write(self, activations: Array, chosen: Array) -> Array:
        """[..., active neurons] to [..., width]."""
        by_slot, of_shared = self._split(activations.reshape(-1, self.mixture.active_neurons))
        writes = self.backend.empty(len(by_slot), self.mixture.chosen, self._width)
        for expert, rows, slots in self._assignments(chosen):
            writes[rows, slots] = expert.out.apply(by_slot[rows, slots])
        write = writes.sum(1)
        if self.shared is not None:
            write += self.shared.out.apply(of_shared)
        return write.reshape(*activations.shape[:-1], -1)

    # For attribution and interventions. A *unit* counts among all the layer's neurons, whether active or not.

    def pull_back(self, directions: Array, which: Array, chosen: Array) -> Array:
        """The transpose of `write`, for row i along directions[which[i]]: [rows, active neurons].

        `directions` is [distinct, width]. An expert pulls back each direction that it meets only once.
        """
        backend = self.backend
        worth = backend.empty(len(which), self.mixture.active_neurons)
        by_slot, of_shared = self._split(worth)
        for expert, rows, slots in self._assignments(chosen):
            met, turns = np.unique(backend.get(which[rows]), return_inverse=True)
            by_slot[rows, slots] = expert.out.pull_back(directions[backend.put(met)])[backend.put(turns)]
        if self.shared is not None:
            of_shared[:] = self.shared.out.pull_back(directions)[which]
        return worth

    def columns(self, units: np.ndarray) -> Array:
        """What each of these neurons, [units], writes when it is 1: [units, width]."""
        put = self.backend.put
        columns = self.backend.empty(len(units), self._width)
        for expert, run in self._every_expert():
            own = np.flatnonzero((units >= run.start) & (units < run.stop))
            if len(own):
                columns[put(own)] = expert.out.columns(put(units[own] - run.start))
        return columns

    def spread(self, activations: Array, chosen: Array) -> Array:
        """[rows, active neurons] as [rows, all neurons], with zeros for the experts that were not chosen."""
        put = self.backend.put
        units = active_units(self.mixture, self.backend.get(chosen))
        spread = np.zeros((len(units), self.mixture.all_neurons), np.float32)
        np.put_along_axis(spread, units, self.backend.get(activations), axis=1)
        return put(spread)

    def write_spread(self, activations: Array) -> Array:
        """`write`, for activations of any experts: [rows, all neurons] to [rows, width]."""
        write = self.backend.put(np.zeros((len(activations), self._width), np.float32))
        for expert, run in self._every_expert():
            if activations[:, run].any():
                write += expert.out.apply(activations[:, run])
        return write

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

    def _assignments(self, chosen: Array) -> Iterator[tuple[Expert, Array, Array]]:
        """Each expert that was chosen at all, with the rows that chose it and the slot that it has in each."""
        put = self.backend.put
        choices = self.backend.get(chosen).reshape(-1, self.mixture.chosen)
        for number in np.unique(choices).tolist():
            rows, slots = np.nonzero(choices == number)
            yield self.expert(number), put(rows), put(slots)

    def _every_expert(self) -> Iterator[tuple[Expert, slice]]:
        """With its run of units."""
        mixture = self.mixture
        for number in range(mixture.experts):
            yield self.expert(number), _run(number, mixture.neurons)
        if self.shared is not None:
            yield self.shared, slice(mixture.experts * mixture.neurons, mixture.all_neurons)

    def _split(self, activations: Array) -> tuple[Array, Array]:
        """Views of [rows, active neurons]: [rows, chosen, neurons], and the shared expert's [rows, its neurons]."""
        routed = self.mixture.chosen * self.mixture.neurons
        by_slot = activations[:, :routed].reshape(len(activations), self.mixture.chosen, -1)
        return by_slot, activations[:, routed:]


def units_at(mixture: Mixture, chosen: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Which of the layer's neurons stand at some places among the active ones.

    `chosen` is [rows, chosen]. `places` is [rows, some] or [1, some], and the result [rows, some].
    """
    # The shared expert counts as one more slot, however long it is.
    experts = np.pad(chosen, ((0, 0), (0, 1)), constant_values=mixture.experts)
    slots = np.minimum(places // mixture.neurons, mixture.chosen)
    return places + (np.take_along_axis(experts, slots, axis=1) - slots) * mixture.neurons


def active_units(mixture: Mixture, chosen: np.ndarray) -> np.ndarray:
    """Which of the layer's neurons are active: [rows, chosen] to [rows, active neurons]."""
    return units_at(mixture, chosen, np.arange(mixture.active_neurons)[None])


def _run(number: int, length: int) -> slice:
    """One of many runs that are equally long."""
    return slice(number * length, (number + 1) * length)
