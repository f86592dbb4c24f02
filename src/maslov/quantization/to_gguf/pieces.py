"""A model's matrices, cut into the *pieces* that are measured and rounded as a whole.

A piece lies in one of maslov's weights and in one of the file's tensors. So the queries, the keys and the values are
three pieces even where they are one tensor, and each expert's matrices are pieces of their own.
"""

from dataclasses import dataclass

import numpy as np

from maslov.checkpoints.gguf.placement import EMBEDDING, UNEMBEDDING
from maslov.checkpoints.gguf.writer import PlannedTensor
from maslov.core.lazy_rows import ALL, Indices, LazyRows
from maslov.model.model import Model
from maslov.quantization.to_gguf.grids import grids_for

MOST_ROWS_OVER_WIDTH = 2  # so attention's matrices and an MLP's out matrix are in, and its wide ones are out


@dataclass(frozen=True, eq=False)
class Piece:
    weight: str  # by maslov's name, such as L3.mlp.out
    rows: range  # of that weight
    inputs: int
    tensor: str
    tensor_rows: np.ndarray  # [rows], where the tensor holds each

    @property
    def name(self) -> str:
        return f"{self.tensor}.{self.tensor_rows.min()}"

    @property
    def layer(self) -> int | None:
        """None for the embedding and the unembedding."""
        return None if self.tensor in (EMBEDDING, UNEMBEDDING) else int(self.tensor.split(".")[1])


def pieces_of(tensor: PlannedTensor) -> list[Piece]:
    """There are none in a tensor that is never quantised, or whose rows no type can hold."""
    inputs = tensor.shape[-1]
    if not tensor.is_quantisable or not grids_for(inputs):
        return []
    pieces = []
    for weight, place in tensor.weights.items():
        for run, rows, tensor_rows in place.each_run():
            if run.tensor == tensor.name:
                pieces.append(Piece(weight, rows, inputs, tensor.name, tensor_rows))
    return pieces


def unembedding_of(tensors: dict[str, PlannedTensor]) -> str:
    """The tensor that makes the logits."""
    return UNEMBEDDING if UNEMBEDDING in tensors else EMBEDDING


def keeps_all_outputs(piece: Piece, width: int) -> bool:
    """Whether all of its matrix G is measured. For a piece with many rows, only the diagonal is."""
    return piece.layer is not None and len(piece.rows) <= MOST_ROWS_OVER_WIDTH * width


class PieceWeights(LazyRows):
    """The values that a piece is rounded from.

    Taking one vector from every row of the unembedding changes no probability, and smaller weights are rounded more
    finely. So it is centred, unless it is the embedding too, or a soft-cap comes after it.
    """

    def __init__(self, model: Model, piece: Piece) -> None:
        self._weight = model.arrays[piece.weight]
        self._piece = piece
        self._centre = np.zeros(piece.inputs, np.float32)
        if piece.tensor == UNEMBEDDING and model.spec.logit_cap is None:
            self._centre = model.backend.get(model.unembedding.mean) / np.float32(model.spec.logit_scale)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._piece.rows), self._piece.inputs

    def widen(self, rows: Indices, inputs: Indices = ALL) -> np.ndarray:
        chosen = np.arange(self._piece.rows.start, self._piece.rows.stop)[rows]
        return (self._weight[chosen] - self._centre)[:, inputs]
