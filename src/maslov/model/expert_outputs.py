"""The second half of a mixture of experts, from its active neurons to its write. Both engines share it.

experts.py explains how the active neurons are laid out.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from maslov.core.backend import Array, Backend
from maslov.model.matrix import Matrix
from maslov.model.spec import Mixture


class ExpertOutputs(ABC):
    """The out matrices of one layer's experts, and what is computed with them."""

    backend: Backend
    mixture: Mixture

    @abstractmethod
    def out_of(self, number: int) -> Matrix:
        """One expert's: [width, its neurons]. The shared expert's number follows the others'."""

    def write(self, activations: Array, chosen: Array) -> Array:
        """[..., active neurons] to [..., width]."""
        by_slot, of_shared = self._split(activations.reshape(-1, self.mixture.active_neurons))
        writes = self.backend.empty(len(by_slot), self.mixture.chosen, self._width)
        for number, rows, slots in self.assignments(chosen):
            writes[rows, slots] = self.out_of(number).apply(by_slot[rows, slots])
        write = writes.sum(1)
        if self.mixture.shared_neurons:
            write += self.out_of(self.mixture.experts).apply(of_shared)
        return write.reshape(*activations.shape[:-1], -1)

    # For attribution and interventions. A *unit* counts among all the layer's neurons, whether active or not.

    def pull_back(self, directions: Array, which: Array, chosen: Array) -> Array:
        """The transpose of `write`, for row i along directions[which[i]]: [rows, active neurons].

        `directions` is [distinct, width]. An expert pulls back each direction that it meets only once.
        """
        backend = self.backend
        pulled = backend.empty(len(which), self.mixture.active_neurons)
        by_slot, of_shared = self._split(pulled)
        for number, rows, slots in self.assignments(chosen):
            met, place_in_met = np.unique(backend.get(which[rows]), return_inverse=True)
            by_direction = self.out_of(number).pull_back(directions[backend.put(met)])  # [met, neurons]
            by_slot[rows, slots] = by_direction[backend.put(place_in_met)]
        if self.mixture.shared_neurons:
            of_shared[:] = self.out_of(self.mixture.experts).pull_back(directions)[which]
        return pulled

    def columns(self, units: np.ndarray) -> Array:
        """What each of these neurons, [units], writes when it is 1: [units, width]."""
        put = self.backend.put
        columns = self.backend.empty(len(units), self._width)
        for number, run in self._every_expert():
            own = np.flatnonzero((units >= run.start) & (units < run.stop))
            if len(own):
                columns[put(own)] = self.out_of(number).columns(put(units[own] - run.start))
        return columns

    def spread(self, activations: Array, chosen: Array) -> Array:
        """[rows, active neurons] as [rows, all neurons], with zeros for the experts that were not chosen."""
        units = active_units(self.mixture, self.backend.get(chosen))
        spread = np.zeros((len(units), self.mixture.all_neurons), np.float32)
        np.put_along_axis(spread, units, self.backend.get(activations), axis=1)
        return self.backend.put(spread)

    def write_spread(self, activations: Array) -> Array:
        """`write`, for activations of any experts: [rows, all neurons] to [rows, width]."""
        write = self.backend.put(np.zeros((len(activations), self._width), np.float32))
        for number, run in self._every_expert():
            if activations[:, run].any():
                write += self.out_of(number).apply(activations[:, run])
        return write

    def pull_back_spread(self, directions: Array) -> Array:
        """The transpose of `write_spread`: [rows, width] to [rows, all neurons]."""
        by_expert = [self.out_of(number).pull_back(directions) for number, _ in self._every_expert()]
        return self.backend.xp.concatenate(by_expert, 1)

    @property
    def _width(self) -> int:
        return self.out_of(0).shape[0]

    def assignments(self, chosen: Array) -> Iterator[tuple[int, Array, Array]]:
        """The number of each expert that was chosen, with the rows that chose it and the slot that it has in each."""
        put = self.backend.put
        choices = self.backend.get(chosen).reshape(-1, self.mixture.chosen)
        for number in np.unique(choices).tolist():
            rows, slots = np.nonzero(choices == number)
            yield number, put(rows), put(slots)

    def _every_expert(self) -> Iterator[tuple[int, slice]]:
        """Its number, and its run of units."""
        mixture = self.mixture
        for number in range(mixture.experts):
            yield number, run_of(number, mixture.neurons)
        if self.mixture.shared_neurons:
            yield mixture.experts, slice(mixture.experts * mixture.neurons, mixture.all_neurons)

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
    place_in_expert = places - slots * mixture.neurons
    return np.take_along_axis(experts, slots, axis=1) * mixture.neurons + place_in_expert


def active_units(mixture: Mixture, chosen: np.ndarray) -> np.ndarray:
    """Which of the layer's neurons are active: [rows, chosen] to [rows, active neurons]."""
    return units_at(mixture, chosen, np.arange(mixture.active_neurons)[None])


def run_of(number: int, length: int) -> slice:
    """One of many runs that are equally long."""
    return slice(number * length, (number + 1) * length)
