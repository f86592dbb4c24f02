"""How well the model predicts the text itself."""

from maslov.core.perplexity import perplexity_estimate
from maslov.reports.sample import Sample
from maslov.reports.table import ReportTable


def perplexity(sample: Sample) -> ReportTable:
    losses = -sample["next_logprob"]
    rows = {}
    for group, where in sample.groups.items():
        loss = sample.bootstrap.mean(losses, where, least=0.0)
        entropy = sample.bootstrap.mean(sample["entropy"], where, least=0.0)
        rows[group] = {"loss": loss, "perplexity": perplexity_estimate(loss), "entropy": entropy}
    note = (
        "The loss is the mean negative log-probability of the text's own next token, and the perplexity is its "
        "exponential. The entropy is that of the model's distribution. Both means are in nats."
    )
    return ReportTable("Perplexity", note, rows)
