"""A logistic fit on standardised features, with bootstrap intervals on its weights."""

import numpy as np

from maslov.core.intervals import Bootstrap, Estimate

RIDGE = 0.01  # on the summed loss: too weak to move a real fit, but it keeps one on separable data finite
MOST_STEPS = 100


def fit(
    bootstrap: Bootstrap, features: dict[str, np.ndarray], outcome: np.ndarray
) -> tuple[dict[str, Estimate], np.ndarray | None]:
    """Each feature's weight, and each decision's log-loss. What does not vary has no weight."""
    from scipy.special import expit

    n = len(outcome)
    weights = dict.fromkeys(features, Estimate(None, None, None, n))
    if outcome.all() or not outcome.any():
        return weights, None
    varying = {name: values.astype(np.float64) for name, values in features.items() if values.min() < values.max()}
    x = np.column_stack([np.ones(n), *((values - values.mean()) / values.std() for values in varying.values())])

    def losses(beta: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, np.where(outcome, -1, 1) * (x @ beta))

    def objective(beta: np.ndarray) -> float:
        return losses(beta).sum() + RIDGE / 2 * beta @ beta

    beta = np.zeros(x.shape[1])
    for _ in range(MOST_STEPS):
        p = expit(x @ beta)
        curvature = (x.T * (p * (1 - p))) @ x + RIDGE * np.eye(len(beta))
        step = np.linalg.solve(curvature, x.T @ (outcome - p) - RIDGE * beta)
        current = objective(beta)
        while abs(step).max() > 1e-7 and objective(beta + step) > current:
            step /= 2
        if abs(step).max() <= 1e-7:
            break
        beta += step
    # A resample's fit is one Newton step from this one, which needs only each passage's gradient.
    gradients = np.column_stack([np.bincount(bootstrap.group, column * (outcome - p)) for column in x.T])
    resampled = beta + np.linalg.solve(curvature, ((bootstrap.weights - 1) @ gradients).T).T
    weights |= {name: bootstrap.interval(resampled[:, i], bootstrap.groups, n) for i, name in enumerate(varying, 1)}
    return weights, losses(beta)
