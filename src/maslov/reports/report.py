"""`report`: every table, for one survey or several."""

import logging
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from maslov.core.defaults import RULE_SETS
from maslov.core.errors import InputError, argument, require_choice
from maslov.core.input_files import PathLike
from maslov.core.intervals import Share
from maslov.core.result_page import ResultWithPage
from maslov.reports import illustrations
from maslov.reports.catalogue import TABLES
from maslov.reports.illustrations import Distribution, Example, NearMiss
from maslov.reports.pairs import SurveyPair, pairs_of
from maslov.reports.sample import Sample
from maslov.reports.table import ReportTable
from maslov.reports.watched import WatchedSource, watched_sources
from maslov.retrieval.routes import ROUTES
from maslov.retrieval.store import Store
from maslov.retrieval.store_info import StoreInfo
from maslov.surveys.result import CONTROLS, Survey

HEADLINE_KEYS = ("model", "engine", "level", "level_reason", "convention", "store", "rules", "n", "routes", "controls")

log = logging.getLogger("maslov")


@dataclass(frozen=True, repr=False)
class SurveyReport:
    """The tables of one survey, routed against one store.

    Attributes:
        survey: The survey that was read.
        store: The store that the routes are relative to. Without one, the tables that need routes are left out.
        passages: How many passages the decisions lie in. The intervals come from resampling them.
        tables: Each table that the survey has the columns for, by name.
        near_misses: By route, the commonest pairs of a token and a store's prediction that it narrowly beat.
        distributions: Histograms of `margin`, `facet_distance` and, at level `circuit`, of `pr` and `mu`.
        examples: A few decisions of each route, in their contexts.
        rules: The rules that decided the routes: "paper" or "longest".
        watched: For each head or neuron that the survey watched, the passages where it is strongest.
    """

    survey: Survey
    store: StoreInfo | None
    passages: int
    tables: dict[str, ReportTable]
    near_misses: dict[str, list[NearMiss]]
    distributions: dict[str, Distribution]
    examples: list[Example]
    rules: str = "paper"
    watched: list[WatchedSource] = field(default_factory=list)

    @property
    def routes(self) -> dict[str, Share]:
        """The shares of decisions that are retrieved, selected and composed."""
        return {route: self._share_in_split(route) for route in ROUTES}

    @property
    def controls(self) -> dict[str, Share]:
        """The shares of decisions that recent or frequent tokens cover, with no n-gram."""
        return {control: self._share_in_split(control) for control in CONTROLS}

    def _share_in_split(self, row: str) -> Share:
        if "split" not in self.tables:
            return Share(share=None, low=None, high=None, n=0)
        return Share.of(self.tables["split"].rows[row]["share"])

    def to_json(self) -> dict[str, Any]:
        """The survey's description and everything here, as plain values."""
        near_misses = {}
        for route, pairs in self.near_misses.items():
            near_misses[route] = [asdict(pair) for pair in pairs]
        return self.survey.describe() | {
            "store": self.store.to_json() if self.store else None,
            "rules": self.rules,
            "passages": self.passages,
            "routes": {route: asdict(share) for route, share in self.routes.items()},
            "controls": {control: asdict(share) for control, share in self.controls.items()},
            "tables": {name: asdict(table) for name, table in self.tables.items()},
            "near_misses": near_misses,
            "distributions": {measure: asdict(histogram) for measure, histogram in self.distributions.items()},
            "examples": [asdict(example) for example in self.examples],
            "watched": [asdict(source) for source in self.watched],
        }


@dataclass(frozen=True, repr=False)
class Report(ResultWithPage):
    """What `report` returns: the tables of one survey, or of several side by side.

    Attributes:
        surveys: A part for each survey, in the order given. With several stores, each survey has a part for each.
        pairs: How each later survey differs from the first, decision by decision. There is none for a survey that
            shares no decision with the first.
    """

    surveys: list[SurveyReport]
    pairs: list[SurveyPair] = field(default_factory=list)

    def __repr__(self) -> str:
        paths = ", ".join(str(part.survey.path) for part in self.surveys)
        return f"<Report on {paths}>"

    @property
    def labels(self) -> list[str]:
        """What tells the surveys apart: their models, or else their folders or stores. One alone has an empty label."""
        if len(self.surveys) <= 1:
            return [""]
        models = [short_name(part.survey.model) for part in self.surveys]
        paths = [str(part.survey.path) for part in self.surveys]
        stores = [part.store.name if part.store else "no store" for part in self.surveys]
        for labels in (models, paths, stores):
            if len(set(labels)) == len(labels):
                return labels
        return [f"{path}, {store}" for path, store in zip(paths, stores)]

    def save_figures(self, folder: PathLike) -> list[Path]:
        """Write each of the report's figures, and the two of Alpay and Senturk's paper, as SVG and PDF.

        Those two, `simplex` and `best_path`, redraw that paper's examples and show nothing of the surveys.

        Args:
            folder: Where to write them.

        Returns:
            The files written.

        Example:
            >>> maslov.report("run").save_figures("figures")
        """
        from maslov.views.plots import canvas, reports, theory

        plots = [plot for section in reports.report_plots(self).values() for plot in section]
        papers_plots = theory.theory_plots()
        written = canvas.save(plots + papers_plots, Path(folder))
        names = " and ".join(plot.name for plot in papers_plots)
        log.info("The figures %s redraw the examples of Alpay and Senturk's paper, and show none of your data.", names)
        return written

    def to_frame(self) -> Any:
        """A pandas frame with one line for each figure of each table."""
        import pandas as pd

        lines = []
        for part in self.surveys:
            lines += _frame_lines(part)
        return pd.DataFrame(lines)

    def to_json(self) -> dict[str, Any]:
        """The report as plain values. `surveys` has each in full, and the first one's headline stands at the top."""
        parts = [part.to_json() for part in self.surveys]
        headline = {key: parts[0][key] for key in (*HEADLINE_KEYS, "watched")}
        return headline | {"surveys": parts, "pairs": [pair.to_json() for pair in self.pairs]}


def short_name(model: str) -> str:
    """The last part of a hub id or a path. A survey may come from any system, so either kind of slash parts it."""
    return PureWindowsPath(model).name or model


def report(
    surveys: Survey | PathLike | Iterable[Survey | PathLike],
    *,
    store: Store | PathLike | Iterable[Store | PathLike] | None = None,
    rules: str | None = None,
) -> Report:
    """Make the tables of Scott's paper from one survey, or from several side by side. It needs no model.

    Args:
        surveys: A survey or its folder, or several. An unfinished survey is reported as far as it has got.
        store: A store or its folder, or several, against which to route the same decisions again.
            By default each survey keeps the routes that it recorded.
        rules: The rules to route by, "paper" or "longest". Others than a survey's own need `store`.

    Returns:
        A `Report`, whose `surveys` has a `SurveyReport` for each survey and store.

    Example:
        >>> result = maslov.report(["run-70m", "run-160m"])
        >>> result.surveys[0].tables["split"].rows["composed"]["share"]
    """
    if rules is not None:
        require_choice("set of rules", rules, RULE_SETS)
    opened = _open_surveys(surveys)
    stores = _open_stores(store)
    samples = []
    for survey in opened:
        if stores == [None] and rules not in (None, survey.options.rules):
            raise InputError(f"{argument('rules', rules)} routes {survey.path} again; give {argument('store')} too")
        samples += [Sample(survey, one, rules) for one in stores]
    edges = illustrations.shared_edges(samples)
    return Report([_report_on(sample, edges) for sample in samples], pairs_of(samples, len(stores)))


def _open_surveys(surveys: Survey | PathLike | Iterable[Survey | PathLike]) -> list[Survey]:
    given = [surveys] if isinstance(surveys, Survey | str | os.PathLike) else list(surveys)
    if not given:
        raise InputError("no survey was given; name at least one survey folder")
    return [survey if isinstance(survey, Survey) else Survey.load(survey) for survey in given]


def _open_stores(stores: Store | PathLike | Iterable[Store | PathLike] | None) -> list[Store | None]:
    """The stores to route against. None stands for each survey's own."""
    given = [stores] if isinstance(stores, Store | str | os.PathLike) else list(stores or ())
    if not given:
        return [None]
    if "none" in given:
        raise InputError(
            f"a report routes against the survey's own store, or another; leave out {argument('store', 'none')}"
        )
    return [store if isinstance(store, Store) else Store.load(store) for store in given]


def _report_on(sample: Sample, edges: illustrations.Edges) -> SurveyReport:
    return SurveyReport(
        survey=sample.survey,
        store=sample.store,
        passages=sample.survey.passages,
        tables={name: recipe.make(sample) for name, recipe in TABLES.items() if recipe.suits(sample)},
        near_misses=illustrations.near_misses(sample),
        distributions=illustrations.distributions(sample, edges),
        examples=illustrations.examples(sample),
        rules=sample.rules,
        watched=watched_sources(sample),
    )


def _frame_lines(part: SurveyReport) -> list[dict[str, Any]]:
    origin = {
        "survey": str(part.survey.path),
        "model": part.survey.model,
        "store": part.store.name if part.store else None,
    }
    lines = []
    for name, table in part.tables.items():
        for row, cells in table.rows.items():
            for column, estimate in cells.items():
                place = {"table": name, "row": row, "column": column}
                lines.append(origin | place | asdict(estimate))
    return lines
