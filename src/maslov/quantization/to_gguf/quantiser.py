"""The three steps from a model to a file: measure, choose the types, and round."""

import math
from collections.abc import Mapping
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType

from maslov.checkpoints.gguf.writer import GgufLayout
from maslov.core.progress import progress_bar
from maslov.model.model import Model
from maslov.model.recorder import FLOAT_BYTES
from maslov.quantization.to_gguf.calibration import Calibration
from maslov.quantization.to_gguf.choices import Budget
from maslov.quantization.to_gguf.compensation import round_matrix
from maslov.quantization.to_gguf.grids import GRIDS, Grid
from maslov.quantization.to_gguf.measurement import Measurement
from maslov.quantization.to_gguf.packing import pack
from maslov.quantization.to_gguf.pieces import PieceWeights, keeps_all_outputs, pieces_of, unembedding_of
from maslov.quantization.to_gguf.sensitivity import Sensitivity
from maslov.quantization.to_gguf.work_folder import WorkFolder


class Quantiser:
    """Making one refuses a model that llama.cpp cannot run, and a size that cannot be reached."""

    def __init__(self, model: Model, megabytes: float, progress: bool) -> None:
        self._model = model
        self._progress = progress
        self.layout = GgufLayout(model)
        by_tensor = {name: pieces_of(tensor) for name, tensor in self.layout.tensors.items()}
        self._pieces = {name: pieces for name, pieces in by_tensor.items() if pieces}
        self._all_pieces = [piece for pieces in self._pieces.values() for piece in pieces]
        self._budget = Budget(self.layout, self._pieces, megabytes)

    def disk_needed(self, calibration: Calibration) -> int:
        """About how many bytes the work folder reaches. The sensitivities take the place of the residuals."""
        spec = self._model.spec
        positions = sum(batch.contexts.tokens.size for batch in calibration.batches)
        residuals = (spec.layers + 2) * positions * spec.width
        triangles = 0
        for piece in self._all_pieces:
            rows = len(piece.rows) if keeps_all_outputs(piece, spec.width) else 0
            triangles += (piece.inputs**2 + rows**2) // 2
        return FLOAT_BYTES * max(residuals, triangles)

    def write(self, path: Path, calibration: Calibration, work: WorkFolder) -> dict[str, TensorType]:
        """Write the file, and give the type of every tensor in it."""
        measurement = Measurement(self._model, self._all_pieces, unembedding_of(self.layout.tensors), calibration, work)
        with self._model.backend.computing():
            measurement.run(self._progress)

        costs = {name: [work.load("costs", piece.name) for piece in own] for name, own in self._pieces.items()}
        types = self._budget.best_types(costs)
        grids = {name: GRIDS[tensor_type] for name, tensor_type in types.items() if tensor_type in GRIDS}
        self._round_missing(grids, work)

        def packed(name: str) -> np.ndarray | None:
            return work.load("rounded", _key(name, grids[name]))["data"] if name in grids else None

        self.layout.write(path, types, packed, self._progress)
        work.remove_every("rounded")
        return self.layout.with_defaults(types)

    def _round_missing(self, grids: Mapping[str, Grid], work: WorkFolder) -> None:
        counts = {name: math.prod(self.layout.tensors[name].shape) for name in grids}
        missing = [name for name, grid in grids.items() if not work.has("rounded", _key(name, grid))]
        done = sum(counts.values()) - sum(counts[name] for name in missing)
        with progress_bar("Rounding", sum(counts.values()), "weights", self._progress, done) as bar:
            bar.unit_scale = True
            for name in missing:
                work.save("rounded", _key(name, grids[name]), {"data": self._rounded(name, grids[name], work)})
                bar.update(counts[name])

    def _rounded(self, name: str, grid: Grid, work: WorkFolder) -> np.ndarray:
        """A tensor's bytes, in the file's order: uint8 [rows, bytes in a row]."""
        data = np.empty(gguf.quant_shape_to_byte_shape(self.layout.tensors[name].flat_shape, grid.type), np.uint8)
        for piece in self._pieces[name]:
            sensitivity = Sensitivity.from_arrays(work.load("sensitivity", piece.name))
            weights = PieceWeights(self._model, piece)
            for rows, rounded in round_matrix(grid, weights, sensitivity.of_inputs, sensitivity.of_outputs):
                data[piece.tensor_rows[rows]] = pack(rounded)
        return data


def _key(tensor: str, grid: Grid) -> str:
    return f"{tensor}.{grid.type.name}"
