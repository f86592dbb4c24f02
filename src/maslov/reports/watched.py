"""For each head or neuron that a survey watched, the decisions at which it is strongest."""

from dataclasses import dataclass

import numpy as np

from maslov.readout.columns import activation_column, attribution_column
from maslov.reports.sample import Sample

PEAKS_KEPT = 8
TOKENS_BEFORE = 12  # of the context, before the token that was read


@dataclass(frozen=True)
class Peak:
    """One decision at which a watched head or neuron is strong.

    Attributes:
        document: The number of its document in the survey.
        position: The index, in that document, of the token that was read.
        before: The end of the context, up to that token.
        read: That token, at which the head or neuron was measured.
        token: What the model predicts after it.
        activation: The neuron's activation, or the norm of the head's output.
        attribution: What it adds to the logit of `token`.
    """

    document: int
    position: int
    before: str
    read: str
    token: str
    activation: float
    attribution: float


@dataclass(frozen=True)
class WatchedSource:
    """One head or neuron over a whole survey.

    Attributes:
        source: Its name.
        mean_activation: Over all the decisions.
        mean_attribution: The same.
        least_activation: The lowest at any decision.
        most_activation: The highest.
        by_activation: The decisions of largest activation, of either sign, the largest first.
        by_attribution: Those to whose token it adds most.
    """

    source: str
    mean_activation: float
    mean_attribution: float
    least_activation: float
    most_activation: float
    by_activation: list[Peak]
    by_attribution: list[Peak]


def watched_sources(sample: Sample) -> list[WatchedSource]:
    """In the order in which they were named. A survey with no decisions has none."""
    if not len(sample):
        return []
    watched = []
    for source in sample.survey.options.watch:
        activations = sample[activation_column(source)]  # [decisions]
        attributions = sample[attribution_column(source)]  # [decisions]
        summary = WatchedSource(
            source=source,
            mean_activation=float(activations.mean()),
            mean_attribution=float(attributions.mean()),
            least_activation=float(activations.min()),
            most_activation=float(activations.max()),
            by_activation=_peaks(sample, source, strengths=abs(activations)),
            by_attribution=_peaks(sample, source, strengths=attributions),
        )
        watched.append(summary)
    return watched


def _peaks(sample: Sample, source: str, strengths: np.ndarray) -> list[Peak]:
    """The decisions with the largest of [decisions] `strengths`. One at which it does nothing is no peak."""
    strongest = np.argsort(-strengths, kind="stable")[:PEAKS_KEPT]
    return [_peak(sample, source, row) for row in strongest.tolist() if strengths[row] > 0]


def _peak(sample: Sample, source: str, row: int) -> Peak:
    tokenizer = sample.survey.folder.tokenizer
    document = int(sample["document"][row])
    position = int(sample["position"][row])
    *before, read = sample.survey.context_ids(document, position).tolist()
    return Peak(
        document=document,
        position=position,
        before=tokenizer.decode(before[-TOKENS_BEFORE:]),
        read=tokenizer.label(read),
        token=tokenizer.label(int(sample["token_id"][row])),
        activation=float(sample[activation_column(source)][row]),
        attribution=float(sample[attribution_column(source)][row]),
    )
