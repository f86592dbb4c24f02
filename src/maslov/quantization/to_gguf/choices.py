"""Each tensor's type: what each would cost, and the cheapest set of them that fits the size."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from gguf import GGMLQuantizationType as TensorType

from maslov.checkpoints.gguf.placement import POSITIONS
from maslov.checkpoints.gguf.writer import GgufLayout
from maslov.core.errors import InputError, argument
from maslov.core.lazy_rows import Rows
from maslov.quantization.to_gguf.compensation import round_rows
from maslov.quantization.to_gguf.grids import grids_for
from maslov.quantization.to_gguf.knapsack import Option, cheapest_within
from maslov.quantization.to_gguf.pieces import Piece
from maslov.quantization.to_gguf.sensitivity import Sensitivity

BYTES_IN_A_MEGABYTE = 1_000_000
FEWEST_SAMPLED_ROWS = 64
ROWS_FOR_EACH_SAMPLED = 128  # so an embedding has a larger sample

Costs = dict[str, np.ndarray]  # by a type's name, the KL divergence in nats: each is []


def estimate_costs(weights: Rows, sensitivity: Sensitivity) -> Costs:
    """A sample of the rows is really rounded to each type. A row is drawn as often as its errors are costly."""
    rows, inputs = weights.shape
    total = sensitivity.row_factors.sum()
    count = max(FEWEST_SAMPLED_ROWS, rows // ROWS_FOR_EACH_SAMPLED)
    evenly_spaced = (np.arange(count) + 0.5) * total / count
    drawn, times_drawn = np.unique(np.searchsorted(sensitivity.row_factors.cumsum(), evenly_spaced), return_counts=True)
    sample = weights[drawn]  # [drawn, inputs]

    costs = {}
    for grid in grids_for(inputs):
        errors = sample - round_rows(grid, sample, sensitivity.of_inputs).values()
        costs[grid.type.name] = total * np.average(sensitivity.of_inputs.cost_of(errors), weights=times_drawn)
    return costs


class Budget:
    """The bytes that the tensors with `pieces` may share. Making one refuses a size that cannot be reached."""

    def __init__(self, layout: GgufLayout, pieces: Mapping[str, Sequence[Piece]], megabytes: float) -> None:
        self._tensors = {name: layout.tensors[name] for name in pieces}
        # Learned positions are only looked up, and llama.cpp can do that in float16.
        self._fixed_types = {POSITIONS: TensorType.F16} if POSITIONS in layout.tensors else {}

        smallest_types = {name: grids_for(tensor.shape[-1])[0].type for name, tensor in self._tensors.items()}
        smallest_file = layout.size(self._fixed_types | smallest_types)
        spare = round(megabytes * BYTES_IN_A_MEGABYTE) - smallest_file
        if spare < 0:
            least = math.ceil(smallest_file / BYTES_IN_A_MEGABYTE * 100) / 100
            raise InputError(
                f"the smallest file that maslov can make of this model has {least:.2f} MB; "
                f"give {argument('size', least)} or more"
            )
        self._bytes = spare + sum(tensor.bytes(smallest_types[name]) for name, tensor in self._tensors.items())

    def best_types(self, costs: Mapping[str, Sequence[Costs]]) -> dict[str, TensorType]:
        """`costs` has those of each tensor's pieces. Rounding to float16 is taken to cost nothing."""
        menus = []
        for name, tensor in self._tensors.items():
            menu = [Option(TensorType.F16, tensor.bytes(TensorType.F16), cost=0.0)]
            for grid in grids_for(tensor.shape[-1]):
                cost = sum(float(of_piece[grid.type.name]) for of_piece in costs[name])
                menu.append(Option(grid.type, tensor.bytes(grid.type), cost))
            menus.append(menu)
        chosen = cheapest_within(menus, self._bytes)
        return self._fixed_types | {name: option.value for name, option in zip(self._tensors, chosen)}
