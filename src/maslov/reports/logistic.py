"""A logistic fit on standardised features, with bootstrap intervals on its weights.

The fit's terms are an intercept, and then each feature that varies. `design` holds them: [decisions, terms].
"""

from dataclasses import dataclass

import numpy as np

from maslov.core.intervals import Bootstrap, Estimate

RIDGE = 0.01  # on the summed loss: too weak to move a real fit, but it keeps one on separable data finite
MOST_STEPS = 100
SMALLEST_STEP = 1e-7  # the fit has converged when no weight moves further


@dataclass(frozen=True, eq=False)
class LogisticFit:
    weights: dict[str, Estimate]  # by feature; one that never varies has no value
    losses: np.ndarray | None  # [decisions], each one's log-loss in nats; None if the outcome never varies


def fit_logistic(bootstrap: Bootstrap, features: dict[str, np.ndarray], outcome: np.ndarray) -> LogisticFit:
    """Fit the booleans `outcome` on `features`. Each array is [decisions]."""
    n = len(outcome)
    estimates = dict.fromkeys(features, Estimate(value=None, low=None, high=None, n=n))
    if outcome.all() or not outcome.any():
        return LogisticFit(weights=estimates, losses=None)

    varying = [name for name, values in features.items() if values.min() < values.max()]
    intercept = np.ones(n)
    design = np.column_stack([intercept] + [_standardised(features[name]) for name in varying])
    weights = _newton_fit(design, outcome)  # [terms]
    resampled = _resampled_weights(bootstrap, design, outcome, weights)  # [resamples, terms]
    for term, name in enumerate(varying, start=1):
        estimates[name] = bootstrap.interval(resampled[:, term], bootstrap.groups, n)
    return LogisticFit(weights=estimates, losses=_log_losses(design, outcome, weights))


def _standardised(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float64)
    return (values - values.mean()) / values.std()


def _newton_fit(design: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """The weights of least penalised loss: [terms]."""
    weights = np.zeros(design.shape[1])
    for _ in range(MOST_STEPS):
        probabilities = _probabilities(design, weights)
        downhill = design.T @ (outcome - probabilities) - RIDGE * weights
        step = np.linalg.solve(_curvature(design, probabilities), downhill)

        # A whole step can overshoot, so it is halved until the loss falls.
        loss = _penalised_loss(design, outcome, weights)
        while abs(step).max() > SMALLEST_STEP and _penalised_loss(design, outcome, weights + step) > loss:
            step /= 2
        if abs(step).max() <= SMALLEST_STEP:
            break
        weights += step
    return weights


def _resampled_weights(
    bootstrap: Bootstrap, design: np.ndarray, outcome: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The weights under each resample of the passages: [resamples, terms].

    Nothing is fitted again. A resample's fit is one Newton step from the sample's own, and that step needs only each
    passage's gradient.
    """
    probabilities = _probabilities(design, weights)
    errors = outcome - probabilities  # [decisions]
    by_term = [np.bincount(bootstrap.group, weights=term * errors) for term in design.T]
    passage_gradients = np.column_stack(by_term)  # [passages, terms]
    extra_copies = bootstrap.weights - 1  # [resamples, passages]
    gradients = extra_copies @ passage_gradients  # [resamples, terms]
    steps = np.linalg.solve(_curvature(design, probabilities), gradients.T).T
    return weights + steps


def _probabilities(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The fitted probability that each outcome is true: [decisions]."""
    from scipy.special import expit

    return expit(design @ weights)


def _log_losses(design: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Minus the log of the probability given to each real outcome: [decisions]."""
    log_odds = design @ weights
    log_odds_against = np.where(outcome, -log_odds, log_odds)
    return np.logaddexp(0, log_odds_against)


def _penalised_loss(design: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> float:
    return _log_losses(design, outcome, weights).sum() + RIDGE / 2 * weights @ weights


def _curvature(design: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The Hessian of the penalised loss: [terms, terms]."""
    variances = probabilities * (1 - probabilities)  # [decisions]
    return (design.T * variances) @ design + RIDGE * np.eye(design.shape[1])
