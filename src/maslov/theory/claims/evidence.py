"""What the probes found on one model, in the form that claims read."""

from dataclasses import dataclass

from maslov.core.intervals import Estimate
from maslov.reports.catalogue import TABLES
from maslov.reports.sample import Sample
from maslov.reports.table import ReportTable
from maslov.retrieval.store_info import StoreInfo
from maslov.surveys.result import Survey

Figures = dict[str, Estimate]  # what a study found, by name

NOT_MEASURED = Estimate(value=None, low=None, high=None, n=0)


class ProbeSample(Sample):
    """The decisions of one probe's survey. A report's table is made when a claim first reads it."""

    def __init__(self, survey: Survey, width: int, on_code: "ProbeSample | None" = None) -> None:
        """`width` is the model's. `on_code` is the same probe on a holdout of source code, if that was run."""
        super().__init__(survey)
        self.width = width
        self.on_code = on_code
        self._report_tables: dict[str, ReportTable] = {}

    def report_table(self, name: str) -> ReportTable:
        if name not in self._report_tables:
            self._report_tables[name] = TABLES[name].make(self)
        return self._report_tables[name]


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that was measured on one model."""

    model: str
    known_as: str  # the last part of its checkpoint's name, in lower case; empty for another revision
    parameters: int
    heads: int  # in all layers
    store: StoreInfo
    surveys: dict[str, ProbeSample]  # by probe
    figures: Figures  # of all the studies together

    def of_probe(self, probe: str) -> ProbeSample | Figures:
        """A survey's decisions, or for a study, the figures."""
        return self.surveys.get(probe, self.figures)
