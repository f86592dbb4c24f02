"""A survey's shards: from batches of text, to columns, to one Parquet file for each.

A column is an array with an entry for each decision of a batch. It gets into Parquet in three steps:

1. It is a field of a dataclass in `readout/columns.py`. `survey_schema` in `folder.py` makes the schema from those.
2. The `Measurer` returns it under that name, and `_batch_columns` puts it beside those that say where it is.
3. `_write_shard` joins a shard's batches, adds the store's columns, and keeps those that the schema names. One that is
   absent is null.
"""

from contextlib import closing
from functools import partial

import numpy as np

from maslov.core.arrow_tables import table_of
from maslov.core.progress import progress_bar
from maslov.readout.columns import Columns, concatenate_columns
from maslov.retrieval.routes import Proposals, retrieval_columns
from maslov.surveys.folder import SurveyFolder, survey_schema
from maslov.surveys.inputs import SurveyInputs
from maslov.surveys.measuring_loop import MeasureBatches, measured_shards
from maslov.surveys.shard_plan import ShardPlan
from maslov.text.batch import Batch

TOKENS_MATCHED_AT_ONCE = 1 << 13  # more than in the model's batches, since a search costs less among many


def write_missing_shards(
    folder: SurveyFolder, inputs: SurveyInputs, measure: MeasureBatches, positions: int, progress: bool
) -> None:
    """Measures and writes each shard that the folder lacks, in batches of at most `positions` tokens."""
    plan = folder.plan
    missing = folder.missing()
    decisions_done = plan.decisions - plan.count_decisions(missing)

    sizes = {shard: len(plan.decisions_of(shard)) for shard in missing}
    with (
        progress_bar("Surveying", plan.decisions, "decisions", progress, decisions_done) as bar,
        closing(measured_shards(sizes, partial(plan.batches, positions=positions), measure, bar)) as shards,
    ):
        for shard, answered in shards:
            parts = [_batch_columns(batch, measured, inputs) for batch, measured in answered]
            _write_shard(folder, shard, parts, inputs)


def _batch_columns(batch: Batch, measured: Columns, inputs: SurveyInputs) -> Columns:
    """Where each decision of a batch is, and what the model measured."""
    columns = batch.columns | measured
    labels = [inputs.model.tokenizer.label(token_id) for token_id in measured["token_id"].tolist()]
    columns["token"] = np.array(labels, object)
    columns["number"] = batch.decisions  # only for sorting; the schema leaves it out
    return columns


def _write_shard(folder: SurveyFolder, shard: int, parts: list[Columns], inputs: SurveyInputs) -> None:
    columns = in_reading_order(parts)
    columns |= store_columns(folder.plan, shard, columns["token_id"], inputs)
    folder.write(shard, table_of(columns, survey_schema(folder.options)))


def store_columns(plan: ShardPlan, shard: int, token_ids: np.ndarray, inputs: SurveyInputs) -> Columns:
    """The routes and the matches of a shard's [decisions] tokens."""
    options = inputs.options
    first_decision = plan.decisions_of(shard).start
    parts = []
    for batch in plan.batches(shard, TOKENS_MATCHED_AT_ONCE):
        contexts = batch.contexts
        proposals = None if inputs.store is None else Proposals(inputs.store, contexts, options.caps, options.rules)
        columns = retrieval_columns(contexts, proposals, token_ids[batch.decisions - first_decision])
        parts.append(columns | {"number": batch.decisions})
    return in_reading_order(parts)


def in_reading_order(parts: list[Columns]) -> Columns:
    """The batches' columns, joined. Batches take chunks by length, and so out of order."""
    columns = concatenate_columns(parts)
    order = np.argsort(columns["number"])
    return {name: column[order] for name, column in columns.items()}
