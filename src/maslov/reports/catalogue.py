"""Every table that a report can hold, in the order shown, with what each needs of the survey."""

from collections.abc import Callable
from dataclasses import dataclass

from maslov.reports import anatomy, context, flips, likelihood, repair, routes, support
from maslov.reports.sample import Sample
from maslov.reports.table import ReportTable


@dataclass(frozen=True)
class TableRecipe:
    make: Callable[[Sample], ReportTable]
    needs_store: bool = False
    needs_column: str | None = None  # one that is null throughout in an older survey
    needs_circuits: bool = False  # heads and neurons, which a model of a coarser level lacks
    needs_option: str | None = None  # the argument of `survey` that adds the table's columns

    def suits(self, sample: Sample) -> bool:
        if self.needs_store and not sample.store:
            return False
        if self.needs_column and not sample.has_values(self.needs_column):
            return False
        if self.needs_circuits and not sample.has_circuits:
            return False
        return self.needs_option is None or bool(getattr(sample.survey.options, self.needs_option))


TABLES = {
    "split": TableRecipe(routes.split, needs_store=True),
    "coverage_by_rule": TableRecipe(routes.coverage_by_rule, needs_store=True),
    "coverage_by_candidates": TableRecipe(routes.coverage_by_candidates, needs_store=True),
    "selection_probe": TableRecipe(routes.selection_probe, needs_store=True),
    "split_by_context": TableRecipe(routes.split_by_context, needs_store=True),
    "need_by_route": TableRecipe(context.need_by_route, needs_option="need"),
    "split_by_need": TableRecipe(context.split_by_need, needs_store=True, needs_option="need"),
    "accuracy": TableRecipe(routes.accuracy),
    "perplexity": TableRecipe(likelihood.perplexity, needs_column="entropy"),
    "participation": TableRecipe(anatomy.participation, needs_circuits=True),
    "separation": TableRecipe(anatomy.separation),
    "correlation": TableRecipe(anatomy.correlation, needs_circuits=True),
    "matched_gap": TableRecipe(anatomy.matched_gap, needs_store=True, needs_circuits=True),
    "nearest_facet": TableRecipe(anatomy.nearest_facet),
    "blocks": TableRecipe(anatomy.blocks),
    "flips_by_route": TableRecipe(flips.by_route, needs_option="ablate"),
    "flips_by_margin": TableRecipe(flips.by_margin, needs_option="ablate"),
    "flips_matched": TableRecipe(flips.ablation_matched, needs_store=True, needs_option="ablate"),
    "backups": TableRecipe(flips.backups, needs_option="ablate"),
    "flip_identity": TableRecipe(flips.identity, needs_option="ablate"),
    "flip_logistic": TableRecipe(flips.logistic, needs_option="ablate"),
    "coherence": TableRecipe(flips.coherence, needs_option="ablate"),
    "additivity": TableRecipe(flips.additivity, needs_option="ablate"),
    "rescue": TableRecipe(repair.rescue, needs_option="ablate"),
    "repair_by_blocks": TableRecipe(repair.by_blocks, needs_option="repair"),
    "repair_by_heads": TableRecipe(repair.by_heads, needs_option="head_sweep"),
    "repair_clustering": TableRecipe(repair.clustering, needs_option="head_sweep"),
    "quantisation": TableRecipe(flips.quantisation, needs_option="quant"),
    "quantisation_matched": TableRecipe(flips.quantisation_matched, needs_store=True, needs_option="quant"),
    "support": TableRecipe(support.numbers, needs_option="certify"),
    "support_against_pr": TableRecipe(support.against_participation, needs_circuits=True, needs_option="certify"),
    "support_controls": TableRecipe(support.controls, needs_option="certify"),
    "reducibility": TableRecipe(support.reducibility, needs_option="certify"),
}
