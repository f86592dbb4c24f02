"""`report`: every table, for one survey or several."""

import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from maslov.core.errors import InputError
from maslov.core.input_files import PathLike
from maslov.core.intervals import Estimate, Share
from maslov.core.result_page import ResultWithPage
from maslov.reports import anatomy, flips, illustrations, repair, routes, support
from maslov.reports.anatomy import NearMiss
from maslov.reports.sample import Sample
from maslov.reports.table import ReportTable
from maslov.retrieval.routes import ROUTES
from maslov.retrieval.store import Store, StoreInfo
from maslov.surveys.result import CONTROLS, Survey


@dataclass(frozen=True)
class _Entry:
    make: Callable[[Sample], ReportTable]
    routed: bool = False  # whether it needs a store
    option: str | None = None  # that the survey must have been run with


TABLES = {
    "split": _Entry(routes.split, routed=True),
    "coverage_by_rule": _Entry(routes.coverage_by_rule, routed=True),
    "coverage_by_candidates": _Entry(routes.coverage_by_candidates, routed=True),
    "selection_probe": _Entry(routes.selection_probe, routed=True),
    "split_by_context": _Entry(routes.split_by_context, routed=True),
    "accuracy": _Entry(routes.accuracy),
    "participation": _Entry(anatomy.participation),
    "separation": _Entry(anatomy.separation),
    "correlation": _Entry(anatomy.correlation),
    "matched_gap": _Entry(anatomy.matched_gap, routed=True),
    "nearest_facet": _Entry(anatomy.nearest_facet),
    "blocks": _Entry(anatomy.blocks),
    "flips_by_route": _Entry(flips.by_route, option="ablate"),
    "flips_by_margin": _Entry(flips.by_margin, option="ablate"),
    "flips_matched": _Entry(flips.ablation_matched, routed=True, option="ablate"),
    "backups": _Entry(flips.backups, option="ablate"),
    "flip_identity": _Entry(flips.identity, option="ablate"),
    "flip_logistic": _Entry(flips.logistic, option="ablate"),
    "coherence": _Entry(flips.coherence, option="ablate"),
    "additivity": _Entry(flips.additivity, option="ablate"),
    "rescue": _Entry(repair.rescue, option="ablate"),
    "repair_by_blocks": _Entry(repair.by_blocks, option="repair"),
    "repair_by_heads": _Entry(repair.by_heads, option="head_sweep"),
    "repair_clustering": _Entry(repair.clustering, option="head_sweep"),
    "quantisation": _Entry(flips.quantisation, option="quant"),
    "quantisation_matched": _Entry(flips.quantisation_matched, routed=True, option="quant"),
    "support": _Entry(support.numbers, option="certify"),
    "support_against_pr": _Entry(support.against_participation, option="certify"),
    "support_controls": _Entry(support.controls, option="certify"),
    "reducibility": _Entry(support.reducibility, option="certify"),
}


@dataclass(frozen=True, repr=False)
class SurveyReport:
    survey: Survey
    store: StoreInfo | None  # that the routes are relative to
    passages: int
    tables: dict[str, ReportTable]
    near_misses: dict[str, list[NearMiss]]
    distributions: dict[str, illustrations.Distribution]
    examples: list[illustrations.Example]

    @property
    def routes(self) -> dict[str, Share]:
        return self._shares(ROUTES)

    @property
    def controls(self) -> dict[str, Share]:
        return self._shares(CONTROLS)

    def _shares(self, names: tuple[str, ...]) -> dict[str, Share]:
        split = self.tables.get("split")
        return {name: Share.of(split.rows[name]["share"] if split else Estimate(None, None, None, 0)) for name in names}

    def to_json(self) -> dict[str, Any]:
        return self.survey.describe() | {
            "store": self.store and self.store.to_json(),
            "passages": self.passages,
            "routes": {name: asdict(share) for name, share in self.routes.items()},
            "controls": {name: asdict(share) for name, share in self.controls.items()},
            "tables": {name: asdict(table) for name, table in self.tables.items()},
            "near_misses": {route: [asdict(pair) for pair in pairs] for route, pairs in self.near_misses.items()},
            "distributions": {name: asdict(found) for name, found in self.distributions.items()},
            "examples": [asdict(example) for example in self.examples],
        }


@dataclass(frozen=True, repr=False)
class Report(ResultWithPage):
    surveys: list[SurveyReport]

    def __repr__(self) -> str:
        return f"<Report on {', '.join(str(part.survey.path) for part in self.surveys)}>"

    @property
    def labels(self) -> list[str]:
        """What tells the surveys apart: their models, or else their folders or stores. One alone has none."""
        models = [part.survey.model.rstrip("/").rpartition("/")[2] for part in self.surveys]
        paths = [str(part.survey.path) for part in self.surveys]
        stores = [part.store.name if part.store else "no store" for part in self.surveys]
        both = [f"{path}, {store}" for path, store in zip(paths, stores)]
        distinct = next((names for names in (models, paths, stores) if len(set(names)) == len(names)), both)
        return distinct if len(distinct) > 1 else [""]

    def save_figures(self, folder: PathLike) -> list[Path]:
        """Each figure as SVG and PDF, with the two of Alpay and Senturk's paper."""
        from maslov.views.plots import canvas, reports, theory

        own = [plot for plots in reports.report_plots(self).values() for plot in plots]
        return canvas.save(own + theory.theory_plots(), Path(folder))

    def to_frame(self) -> Any:
        """A pandas frame with one line for each figure of each table."""
        import pandas as pd

        return pd.DataFrame(
            {"survey": str(part.survey.path), "model": part.survey.model, "store": part.store and part.store.name}
            | {"table": name, "row": row, "column": column}
            | asdict(estimate)
            for part in self.surveys
            for name, table in part.tables.items()
            for row, cells in table.rows.items()
            for column, estimate in cells.items()
        )

    def to_json(self) -> dict[str, Any]:
        """`surveys` has each in full. The first one's headline figures also stand at the top."""
        parts = [part.to_json() for part in self.surveys]
        headline = {key: parts[0][key] for key in ("model", "convention", "store", "n", "routes", "controls")}
        return headline | {"surveys": parts}


def report(
    surveys: Survey | PathLike | Iterable[Survey | PathLike],
    *,
    store: Store | PathLike | Iterable[Store | PathLike] | None = None,
) -> Report:
    """The paper's tables for one survey or several. `store` routes the same decisions against others."""
    given = [surveys] if isinstance(surveys, Survey | str | os.PathLike) else list(surveys)
    if not given:
        raise InputError("no survey was given; name at least one survey folder")
    opened = [survey if isinstance(survey, Survey) else Survey.load(survey) for survey in given]
    stores = [store] if isinstance(store, Store | str | os.PathLike) else list(store or ())
    if "none" in stores:
        raise InputError("a report routes against the survey's own store, or another; leave out --store none")
    rules: list[Store | None] = [one if isinstance(one, Store) else Store.load(one) for one in stores]
    return Report([_report_on(Sample(survey, one)) for survey in opened for one in rules or [None]])


def _report_on(sample: Sample) -> SurveyReport:
    tables = {
        name: entry.make(sample)
        for name, entry in TABLES.items()
        if (entry.option is None or getattr(sample.survey.options, entry.option)) and (sample.store or not entry.routed)
    }
    shown = illustrations.distributions(sample), illustrations.examples(sample)
    return SurveyReport(
        sample.survey, sample.store, sample.survey.passages, tables, anatomy.near_misses(sample), *shown
    )
