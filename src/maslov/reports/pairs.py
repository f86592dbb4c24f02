"""Two surveys of the same text, compared decision by decision.

Each decision's own difference is taken first, and those are resampled by passage. What makes a passage hard for both
models then cancels, so two surveys can clearly differ although their own intervals overlap.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from maslov.core.intervals import Bootstrap, Estimate
from maslov.reports.sample import Sample
from maslov.reports.table import Cells, ReportTable

MEANS = ("entropy", "margin", "facet_distance")
MEANS_UNDER_A_CONVENTION = ("pr", "mu")


@dataclass(frozen=True)
class SurveyPair:
    """How a later survey differs from the first, on the decisions that both have.

    Attributes:
        first: The first one's place in the report's `surveys`.
        second: The later one's place.
        n: How many decisions both have.
        agreement: The share of those in which both models pick the same token.
        tables: "shares" and "means". A row is a measure, and the columns are `first`, `second` and `difference`.
    """

    first: int
    second: int
    n: int
    agreement: Estimate
    tables: dict[str, ReportTable]

    def to_json(self) -> dict[str, Any]:
        """The fields as plain values."""
        return asdict(self)


def pairs_of(samples: list[Sample], stores: int) -> list[SurveyPair]:
    """Each later survey against the first, under the same store. `samples` has a run of `stores` for each survey."""
    pairs = []
    for second in range(stores, len(samples)):
        first = second % stores
        rows = _shared_rows(samples[first], samples[second])
        if len(rows[0]):
            paired = _Paired(samples[first], samples[second], *rows)
            tables = {"shares": paired.shares(), "means": paired.means()}
            pairs.append(SurveyPair(first, second, len(rows[0]), paired.agreement(), tables))
    return pairs


def _shared_rows(first: Sample, second: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The rows, in each, of the decisions that have the same place in the same ids, and the same context."""
    runs = [sample.survey.folder.run_file for sample in (first, second)]
    texts = {(run.text.fingerprint, run.tokenizer_fingerprint, run.bos) for run in runs}
    if len(texts) > 1:
        return np.empty(0, np.int64), np.empty(0, np.int64)

    tokens = runs[0].text.tokens
    first_places, second_places = (sample["document"] * tokens + sample["position"] for sample in (first, second))
    _, first_rows, second_rows = np.intersect1d(first_places, second_places, assume_unique=True, return_indices=True)
    has_same_context = first["context_length"][first_rows] == second["context_length"][second_rows]
    return first_rows[has_same_context], second_rows[has_same_context]


class _Paired:
    def __init__(self, first: Sample, second: Sample, first_rows: np.ndarray, second_rows: np.ndarray) -> None:
        self._first = first
        self._second = second
        self._first_rows = first_rows
        self._second_rows = second_rows
        self._bootstrap = Bootstrap(first["passage"][first_rows])

    def agreement(self) -> Estimate:
        first_tokens, second_tokens = self._shared(self._first["token_id"], self._second["token_id"])
        return self._bootstrap.share(first_tokens == second_tokens)

    def shares(self) -> ReportTable:
        first = self._first
        second = self._second
        rows = {}
        if first.store and second.store and _rules_of(first) == _rules_of(second):
            for route in first.routes:
                rows[route] = self._cells(first.routes[route], second.routes[route])
        rows["accuracy"] = self._cells(_is_right(first), _is_right(second))
        return ReportTable.of_shares("Paired differences in shares", "The second's share less the first's.", rows)

    def means(self) -> ReportTable:
        first = self._first
        second = self._second
        rows = {"loss": self._cells(-first["next_logprob"], -second["next_logprob"])}
        has_same_convention = first.survey.convention == second.survey.convention
        for measure in MEANS + MEANS_UNDER_A_CONVENTION if has_same_convention else MEANS:
            rows[measure] = self._cells(first[measure], second[measure])
        measured = {measure: cells for measure, cells in rows.items() if cells["difference"].n}
        return ReportTable("Paired differences in means", "The second's mean less the first's.", measured)

    def _cells(self, of_first: np.ndarray, of_second: np.ndarray) -> Cells:
        """Each array has a value for every row of its own survey, with null as NaN."""
        first, second = (values.astype(np.float64) for values in self._shared(of_first, of_second))
        difference = second - first
        in_both = ~np.isnan(difference)
        return {
            "first": self._bootstrap.mean(first, in_both, least=0.0),
            "second": self._bootstrap.mean(second, in_both, least=0.0),
            "difference": self._bootstrap.mean(difference),
        }

    def _shared(self, of_first: np.ndarray, of_second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return of_first[self._first_rows], of_second[self._second_rows]


def _rules_of(sample: Sample) -> tuple[object, ...]:
    """All that a route is relative to."""
    assert sample.store is not None
    return sample.store.fingerprint, sample.rules, sample.survey.options.caps


def _is_right(sample: Sample) -> np.ndarray:
    """1 or 0, and NaN where the text has no next token."""
    return np.where(np.isnan(sample["next_id"]), np.nan, sample["token_id"] == sample["next_id"])
