"""Every piece's sensitivity, from one pass forward and one pass back over the calibration text.

Both passes take the whole text through one layer at a time, so only one layer's matrices H and G are ever in memory.
The way forward leaves each layer's input in the work folder. The way back runs each layer again from there.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from maslov.checkpoints.gguf.placement import EMBEDDING
from maslov.core.backend import Array, Backend, row_slices
from maslov.core.errors import InputError
from maslov.core.progress import progress_bar
from maslov.model.backward import Gradients, TapedLayers
from maslov.model.kernel import Kernel
from maslov.model.matrix import DenseMatrix
from maslov.model.model import Model
from maslov.model.source import Source
from maslov.model.state import State
from maslov.model.unembedding import require_finite
from maslov.quantization.to_gguf.calibration import Calibration
from maslov.quantization.to_gguf.choices import estimate_costs
from maslov.quantization.to_gguf.pieces import Piece, PieceWeights, keeps_all_outputs
from maslov.quantization.to_gguf.probes import probes_for
from maslov.quantization.to_gguf.sensitivity import Moments, Observed, Sensitivity
from maslov.quantization.to_gguf.watching import Seen, watched
from maslov.quantization.to_gguf.work_folder import WorkFolder

BATCHES_AT_ONCE = 8  # whose observations are held, and then summed together
LOGIT_ROWS_AT_ONCE = 256

Stream = list[np.ndarray]  # for each batch, [texts, positions, width]: the residual at one place, or its gradient
Observations = dict[Piece, list[Observed]]
BatchStep = Callable[[int], tuple[np.ndarray, Observations]]


class Measurement:
    """`unembedding` names the tensor that makes the logits."""

    def __init__(
        self, model: Model, pieces: Sequence[Piece], unembedding: str, calibration: Calibration, work: WorkFolder
    ) -> None:
        self._model = model
        self._pieces = pieces
        self._calibration = calibration
        self._work = work
        self._layers = model.spec.layers
        self._makers_of_logits = [piece for piece in pieces if piece.tensor == unembedding]
        # One layer is widened at a time, so stored weights need not make the batches take turns.
        self._backend = Backend() if model.device == "cpu" else model.backend

    def run(self, progress: bool) -> None:
        """Take whichever steps the work folder lacks."""
        forward = range(self._layers + 1)
        if not any(self._work.has("gradient", layer) for layer in forward):
            missing = [layer for layer in forward if not self._work.has("residual", layer)]
            with progress_bar("Running", len(forward), "layers", progress, len(forward) - len(missing)) as bar:
                for layer in missing:
                    self._work.save_list("residual", layer, self._input_of(layer))
                    bar.update()
            self._start_back()

        reached = min(layer for layer in forward if self._work.has("gradient", layer))
        with progress_bar("Measuring", self._layers, "layers", progress, self._layers - reached) as bar:
            for layer in reversed(range(reached)):
                self._go_back_through(layer)
                bar.update()
        self._measure_embeddings()

    def _input_of(self, layer: int) -> Stream:
        """One past the last layer, it is what the final norm reads."""
        if layer == 0:
            return self._on_each_batch(lambda batch: self._model.kernel.embed(self._tokens(batch)).residual)
        kernel = self._kernel_for(layer - 1)
        residuals = self._work.load_list("residual", layer - 1)

        def advance(batch: int) -> Array:
            return kernel.advance(self._state(residuals[batch], layer - 1), _last_step(layer - 1)).residual

        return self._on_each_batch(advance)

    def _start_back(self) -> None:
        """From a probe at each decision to the gradient of the last residual."""
        residuals = self._work.load_list("residual", self._layers)
        moments = self._empty_moments(self._makers_of_logits)
        gradients = self._observe(partial(self._back_through_readout, residuals), moments)
        for piece_moments in moments.values():
            self._work.save("moments", "logits", vars(piece_moments))
        self._keep_gradients(self._layers, gradients)

    def _back_through_readout(self, residuals: Stream, batch: int) -> tuple[np.ndarray, Observations]:
        backend = self._backend
        kernel = self._model.kernel
        contexts = self._calibration.batches[batch].contexts
        residual = residuals[batch][contexts.rows, contexts.columns]  # [decisions, width]
        roots = np.sqrt(self._calibration.importances[batch])[:, None]  # [decisions, 1]; a cost is a probe's square
        rng = np.random.default_rng([self._calibration.seed, batch])

        d_residual = np.zeros_like(residuals[batch])
        observed = []
        for part in row_slices(len(contexts), LOGIT_ROWS_AT_ONCE):
            x = backend.put(residual[part])
            finals = kernel.weights.norm(x)
            probes = probes_for(kernel, kernel.unembed(finals), rng)
            probes *= backend.put(roots[part])
            d_x = kernel.weights.norm.pull_back_at(x, kernel.weights.unembed.pull_back(probes))
            d_residual[contexts.rows[part], contexts.columns[part]] = backend.get(d_x)
            observed.append(Observed.of(backend, finals * kernel.spec.logit_scale, probes, keep_gradients=False))
        require_finite(d_residual)
        return d_residual, dict.fromkeys(self._makers_of_logits, observed)

    def _go_back_through(self, layer: int) -> None:
        kernel = self._kernel_for(layer)
        residuals = self._work.load_list("residual", layer)
        d_outputs = self._work.load_list("gradient", layer + 1)
        moments = self._empty_moments([piece for piece in self._pieces if piece.layer == layer])

        def step(batch: int) -> tuple[np.ndarray, Observations]:
            seen = Seen()
            taped = TapedLayers(watched(kernel, layer, seen), self._state(residuals[batch], layer), _last_step(layer))
            d_input = taped.pull_back(self._backend.put(d_outputs[batch]), Gradients())
            observations = {}
            for piece in moments:
                if found := seen.at(piece.weight, piece.rows):
                    inputs, gradients = found
                    observations[piece] = [Observed.of(self._backend, inputs, gradients, self._has_all_outputs(piece))]
            return self._backend.get(d_input), observations

        gradients = self._observe(step, moments)
        for piece in list(moments):
            self._keep_sensitivity(piece, moments.pop(piece))
        self._keep_gradients(layer, gradients)

    def _measure_embeddings(self) -> None:
        """A tied embedding errs in both of its roles, and gets the sum of both kinds of moments.

        That is near the truth, since the tokens that are often read are also those that are often predicted.
        """
        for piece in self._pieces:
            if piece.layer is not None or self._work.has("costs", piece.name):
                continue
            if piece in self._makers_of_logits:
                moments = Moments(**self._work.load("moments", "logits"))
            else:
                moments = self._empty_moments([piece])[piece]
            if piece.tensor == EMBEDDING:
                gradients = self._work.load_list("gradient", 0)
                moments.add(Backend(), [self._lookups(batch, one) for batch, one in enumerate(gradients)])
            self._keep_sensitivity(piece, moments)

    def _lookups(self, batch: int, d_residual: np.ndarray) -> Observed:
        """An error e in a token's row goes straight into the residual, where it costs (g . e)^2.

        That is what it would cost in a matrix that read x = g / |g|, with the gradient |g| at that one row.
        """
        spec = self._model.spec
        gradients = d_residual.reshape(-1, spec.width) * np.float32(spec.embed_scale)  # [tokens, width]
        energies = np.vecdot(gradients, gradients)
        row_energies = np.bincount(self._tokens(batch).ravel(), energies, spec.vocabulary)
        return Observed(gradients, energies, row_energies, gradients=None)

    def _keep_sensitivity(self, piece: Piece, moments: Moments) -> None:
        if not np.isfinite(moments.of_inputs).all():
            raise InputError(f"the gradients at {piece.weight} overflow float32; check the model with maslov verify")
        sensitivity = Sensitivity.of(moments, self._calibration.total_importance)
        self._work.save("sensitivity", piece.name, sensitivity.to_arrays())
        self._work.save("costs", piece.name, estimate_costs(PieceWeights(self._model, piece), sensitivity))

    def _keep_gradients(self, layer: int, gradients: Stream) -> None:
        """This file marks the layer as done. What led to it is then no longer needed."""
        self._work.save_list("gradient", layer, gradients)
        self._work.remove("gradient", layer + 1)
        self._work.remove("residual", layer)

    # Running batches.

    def _on_each_batch(self, step: Callable[[int], Array]) -> Stream:
        batches = range(len(self._calibration.batches))
        return [self._backend.get(result) for result in self._backend.map(step, batches)]

    def _observe(self, step: BatchStep, moments: dict[Piece, Moments]) -> Stream:
        """Add what each batch observes to the moments, always in the same order, and give the batches' gradients."""
        gradients = []
        for group in row_slices(len(self._calibration.batches), BATCHES_AT_ONCE):
            results = list(self._backend.map(step, range(group.start, group.stop)))
            gradients += [gradient for gradient, _ in results]
            for piece, piece_moments in moments.items():
                observed = [one for _, observations in results for one in observations.pop(piece, [])]
                if observed:
                    piece_moments.add(self._backend, observed)
        return gradients

    def _empty_moments(self, pieces: Sequence[Piece]) -> dict[Piece, Moments]:
        return {piece: Moments.empty(len(piece.rows), piece.inputs, self._has_all_outputs(piece)) for piece in pieces}

    def _has_all_outputs(self, piece: Piece) -> bool:
        return keeps_all_outputs(piece, self._model.spec.width)

    def _kernel_for(self, layer: int) -> Kernel:
        """Stored weights would be widened again for every batch, so this layer's are widened once."""
        kernel = self._model.kernel
        if self._model.weights != "stored":
            return kernel
        blocks = []
        for block in kernel.weights.blocks:
            if block.source.layer == layer:
                block = block.with_matrices(lambda matrix: DenseMatrix.of(self._backend, matrix.to_numpy()))
            blocks.append(block)
        return replace(kernel, weights=replace(kernel.weights, blocks=tuple(blocks)))

    def _tokens(self, batch: int) -> np.ndarray:
        return self._calibration.batches[batch].contexts.tokens

    def _state(self, residual: np.ndarray, layer: int) -> State:
        """Before a layer. `residual` is [texts, positions, width]."""
        step = Source("attn", layer).step - 1
        return State(self._backend.put(residual), positions=np.arange(residual.shape[1]), step=step)


def _last_step(layer: int) -> int:
    return Source("mlp", layer).step
