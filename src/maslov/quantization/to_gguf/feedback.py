"""How errors that were already made are made up for, by the weights that are rounded later.

Errors e cost e^T H e, for a symmetric H. Factor it as H = L^T D L, with L lower triangular and ones on its diagonal:

    cost = the sum over j of  D_j (e_j + the sum over i < j of L_ji e_i)^2

So the weights are rounded in order, each towards a target that cancels the inner sum. Then only D_j, and not H_jj,
multiplies its own rounding error. This is GPTQ (Frantar et al., 2022), in the form of Chee et al. (2023).
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

SMALL_GROUP = 16
LARGE_GROUP = 32


@dataclass(frozen=True, eq=False)
class Feedback:
    """`lower` and `pivots` are in the order of rounding, and so is every array that a method takes."""

    order: np.ndarray  # [size], which is rounded first, second, and so on
    lower: np.ndarray  # [size, size], L
    pivots: np.ndarray  # [size], D

    @classmethod
    def of(cls, curvature: np.ndarray, order: np.ndarray) -> "Feedback":
        """`curvature` is H, [size, size], and must be positive definite."""
        backwards = order[::-1]  # Cholesky's factor has the triangle on the other side
        reordered = curvature[np.ix_(backwards, backwards)]
        upper = linalg.cholesky(reordered.T, overwrite_a=True, check_finite=False)
        roots = upper.diagonal().copy()
        upper /= roots[:, None]
        return cls(order, np.ascontiguousarray(upper[::-1, ::-1]), roots[::-1] ** 2)

    def correction(self, run: slice, errors: np.ndarray) -> np.ndarray:
        """What to add to a run of weights, [run, ...], to make up for the `errors` before it, [size, ...]."""
        passed_on = self.lower[run, : run.start] @ errors[: run.start]
        return np.linalg.inv(self.lower[run, run]) @ passed_on

    def cost_of(self, errors: np.ndarray) -> np.ndarray:
        """e^T H e for each row of [rows, size]. These alone are in the original order."""
        return (errors[:, self.order] @ self.lower.T) ** 2 @ self.pivots

    def pivots_without_feedback_in(self, run: slice) -> np.ndarray:
        """What takes the place of D, [run], if a run is rounded all at once and only later runs make up for it."""
        return self.pivots[run] @ self.lower[run, run] ** 2


def costliest_first(curvature: np.ndarray) -> np.ndarray:
    """Those that go first have the most others to make up for them."""
    return np.argsort(-curvature.diagonal(), kind="stable")


def costliest_groups_first(curvature: np.ndarray) -> np.ndarray:
    """The same, but the weights that share a scale stay together, in groups of either size."""
    own = curvature.diagonal()
    of_small_group = np.repeat(own.reshape(-1, SMALL_GROUP).sum(1), SMALL_GROUP)
    of_large_group = np.repeat(own.reshape(-1, LARGE_GROUP).sum(1), LARGE_GROUP)
    places = np.arange(len(own))
    # The last key decides first. The places part groups that tie.
    return np.lexsort((-own, places // SMALL_GROUP, -of_small_group, places // LARGE_GROUP, -of_large_group))
