"""How well the model predicts the text itself."""

import math
from dataclasses import replace

from maslov.core.intervals import Estimate
from maslov.reports.sample import Sample
from maslov.reports.table import ReportTable

LARGEST_EXPONENT = 700  # whose exponential is still a float


def perplexity(sample: Sample) -> ReportTable:
    losses = -sample["next_logprob"]
    rows = {}
    for group, where in sample.groups.items():
        loss = sample.bootstrap.mean(losses, where, least=0.0)
        entropy = sample.bootstrap.mean(sample["entropy"], where, least=0.0)
        rows[group] = {"loss": loss, "perplexity": _exponential(loss), "entropy": entropy}
    note = (
        "The loss is the mean negative log-probability of the text's own next token, and the perplexity is its "
        "exponential. The entropy is that of the model's distribution. Both means are in nats."
    )
    return ReportTable("Perplexity", note, rows)


def _exponential(estimate: Estimate) -> Estimate:
    def exp(figure: float | None) -> float | None:
        return None if figure is None else math.exp(min(figure, LARGEST_EXPONENT))

    return replace(estimate, value=exp(estimate.value), low=exp(estimate.low), high=exp(estimate.high))
