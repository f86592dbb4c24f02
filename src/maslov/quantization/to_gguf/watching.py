"""A kernel whose matrices keep what they read, and the gradients that are pulled back through them."""

from dataclasses import dataclass, field, replace
from functools import partial

from maslov.core.backend import Array, Backend
from maslov.core.lazy_rows import ALL
from maslov.model.kernel import Kernel
from maslov.model.matrix import Matrix, Selection

Run = tuple[str, range]  # a weight's name, and those of its rows that were used together: all, or one expert's


@dataclass(frozen=True, eq=False)
class Seen:
    """Each array has a row for every token that the run worked on."""

    inputs: dict[Run, Array] = field(default_factory=dict)
    gradients: dict[Run, Array] = field(default_factory=dict)

    def at(self, weight: str, rows: range) -> tuple[Array, Array] | None:
        """The inputs of some of a weight's rows, and their gradients. None for an expert that no token chose."""
        for (name, run), gradients in self.gradients.items():
            if name == weight and rows.start in run:
                return self.inputs[name, run], gradients[:, rows.start - run.start : rows.stop - run.start]
        return None


@dataclass(frozen=True, eq=False)
class WatchedMatrix(Matrix):
    backend: Backend
    matrix: Matrix
    weight: str
    run: range
    seen: Seen

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def rows(self, which: Selection) -> Array:
        return self.matrix.rows(which)

    def outputs(self, part: slice) -> "WatchedMatrix":
        return replace(self, matrix=self.matrix.outputs(part), run=self.run[part])

    def apply(self, x: Array, inputs: slice = ALL) -> Array:
        self.seen.inputs[self.weight, self.run] = x
        return self.matrix.apply(x, inputs)

    def pull_back(self, directions: Array, inputs: slice = ALL) -> Array:
        self.seen.gradients[self.weight, self.run] = directions
        return self.matrix.pull_back(directions, inputs)


def watched(kernel: Kernel, layer: int, seen: Seen) -> Kernel:
    """The kernel, with the matrices of one layer watched. No weight is copied."""

    def watch(names: dict[Matrix, str], matrix: Matrix) -> Matrix:
        return WatchedMatrix(kernel.backend, matrix, names[matrix], range(matrix.shape[0]), seen)

    blocks = []
    for block in kernel.weights.blocks:
        if block.source.layer == layer:
            names = {matrix: name for name, matrix in block.matrices.items()}
            block = block.with_matrices(partial(watch, names))
        blocks.append(block)
    return replace(kernel, weights=replace(kernel.weights, blocks=tuple(blocks)))
