"""What an error in a matrix costs, as KL divergence from the model's own predictions.

At each token the matrix reads some x, and the backward pass brings it a gradient g (see probes.py). To second order,
and leaving out how the errors at different tokens combine, an error E in the matrix costs

    KL = 1/2 the mean over decisions of (g . E x)^2

That is taken to factor into one matrix for the inputs and one for the outputs, as in Tseng et al. (2025):

    KL = 1/2 trace(G E H E^T),   G = sum(g g^T) / decisions,   H = sum(|g|^2 x x^T) / sum(|g|^2)

So a token with huge activations, such as a text's first, counts only as far as the predictions depend on it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from maslov.core.backend import Array, Backend
from maslov.quantization.to_gguf.compensation import slabs
from maslov.quantization.to_gguf.feedback import Feedback, costliest_first, costliest_groups_first

# H and G are damped, since the text that the file will meet is not the calibration text. With few tokens for their
# size, they are damped more.
INPUT_DAMPING = 0.25
OUTPUT_DAMPING = 1.0
DAMPING_FOR_FEW_TOKENS = 0.3
ROUNDING_GUARD = 1e-4  # a share of the diagonal, which keeps a matrix positive definite in float32

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Observed:
    """One matrix at some tokens, on the device."""

    weighted_inputs: Array  # [tokens, inputs], x |g|
    token_energies: Array  # [tokens], |g|^2
    row_energies: Array  # [rows], the sum over the tokens of g^2
    gradients: Array | None  # [tokens, rows], kept only where all of G is wanted

    @classmethod
    def of(cls, backend: Backend, inputs: Array, gradients: Array, keep_gradients: bool) -> "Observed":
        energies = backend.dots(gradients, gradients)
        row_energies = backend.xp.einsum("tr,tr->r", gradients, gradients)
        kept = backend.copy(gradients) if keep_gradients else None
        return cls(inputs * energies[:, None] ** 0.5, energies, row_energies, kept)


@dataclass(eq=False)
class Moments:
    """The sums over tokens from which H and G are made."""

    of_inputs: np.ndarray  # [inputs, inputs]
    of_outputs: np.ndarray  # [rows, rows], or [0, 0] where only its diagonal is wanted
    row_energies: np.ndarray  # [rows], that diagonal
    energy_squares: np.ndarray  # [], the sum of |g|^4

    @classmethod
    def empty(cls, rows: int, inputs: int, all_outputs: bool) -> "Moments":
        outputs = rows if all_outputs else 0
        of_inputs = np.zeros((inputs, inputs), np.float32)
        return cls(of_inputs, np.zeros((outputs, outputs), np.float32), np.zeros(rows), np.zeros(()))

    def add(self, backend: Backend, observations: list[Observed]) -> None:
        """Several batches at once, since one large product is quicker than many small ones."""
        inputs = backend.xp.concatenate([observed.weighted_inputs for observed in observations])
        self.of_inputs += backend.get(inputs.T @ inputs)
        if self.of_outputs.size:
            gradients = backend.xp.concatenate([observed.gradients for observed in observations])
            self.of_outputs += backend.get(gradients.T @ gradients)
        for observed in observations:
            self.row_energies += backend.get(observed.row_energies)
            self.energy_squares += np.square(backend.get(observed.token_energies), dtype=np.float64).sum()


@dataclass(frozen=True, eq=False)
class Sensitivity:
    of_inputs: Feedback  # from H
    of_outputs: Feedback | None  # from G, where all of it was measured
    row_factors: np.ndarray  # [rows]: a row's error e costs this times e^T H e, once later rows have made up for it

    @classmethod
    def of(cls, moments: Moments, decisions: float) -> "Sensitivity":
        """It overwrites the moments, which may be large."""
        energy = moments.row_energies.sum()
        if energy == 0:  # as in an expert that was never chosen; its weights are rounded to the nearest
            identity = np.eye(len(moments.of_inputs), dtype=np.float32)
            return cls(Feedback.of(identity, np.arange(len(identity))), None, moments.row_energies)
        effective_tokens = energy**2 / moments.energy_squares  # tokens that count unequally tell less

        curvature = moments.of_inputs
        curvature /= energy
        _damp(curvature, np.full(len(curvature), _typical(curvature.diagonal())), INPUT_DAMPING, effective_tokens)
        of_inputs = Feedback.of(curvature, costliest_groups_first(curvature))
        if not moments.of_outputs.size:
            return cls(of_inputs, None, moments.row_energies / (2 * decisions))

        curvature = moments.of_outputs
        own = curvature.diagonal()
        _damp(curvature, own + ROUNDING_GUARD * own.mean(), OUTPUT_DAMPING, effective_tokens)
        of_outputs = Feedback.of(curvature, costliest_first(curvature))
        row_factors = np.empty(len(curvature))
        for slab in slabs(len(curvature), feed_back=True):
            row_factors[of_outputs.order[slab]] = of_outputs.pivots_without_feedback_in(slab)
        return cls(of_inputs, of_outputs, row_factors / (2 * decisions))

    def to_arrays(self) -> Arrays:
        arrays = {"row_factors": self.row_factors} | _feedback_arrays(self.of_inputs, "inputs")
        if self.of_outputs is not None:
            arrays |= _feedback_arrays(self.of_outputs, "outputs")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Sensitivity":
        of_outputs = _feedback_from(arrays, "outputs") if "outputs_order" in arrays else None
        return cls(_feedback_from(arrays, "inputs"), of_outputs, arrays["row_factors"])


def _typical(variances: np.ndarray) -> float:
    """The median, since a few inputs are huge. Those that were always zero, as a dead neuron is, are left out."""
    live = variances[variances > 0]
    return float(np.median(live)) if len(live) else 1.0


def _damp(curvature: np.ndarray, diagonal: np.ndarray, least_damping: float, tokens: float) -> None:
    """Move it part of the way towards a diagonal matrix, in place."""
    damping = least_damping + DAMPING_FOR_FEW_TOKENS * len(curvature) / tokens
    own = curvature.diagonal()
    np.fill_diagonal(curvature, own + ROUNDING_GUARD * own + damping * diagonal)
    curvature /= 1 + damping


def _feedback_arrays(feedback: Feedback, side: str) -> Arrays:
    """Only L's triangle is kept, which halves the room on the disk."""
    triangle, _ = lapack.strttp(feedback.lower.T)
    return {f"{side}_order": feedback.order, f"{side}_triangle": triangle, f"{side}_pivots": feedback.pivots}


def _feedback_from(arrays: Arrays, side: str) -> Feedback:
    order = arrays[f"{side}_order"]
    upper, _ = lapack.stpttr(len(order), arrays[f"{side}_triangle"])
    return Feedback(order, upper.T, arrays[f"{side}_pivots"])
