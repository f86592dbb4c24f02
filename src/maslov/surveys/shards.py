"""A survey's shards: from batches of text, to columns, to one Parquet file for each.

A column is an array with an entry for each decision of a batch. It gets into Parquet in three steps:

1. It is a field of a dataclass in `readout/columns.py`. `survey_schema` in `folder.py` makes the schema from those.
2. The `Measurer` returns it under that name, and `missing_shards` joins a shard's batches in reading order.
3. `write_missing_shards` adds the store's columns, and keeps those that the schema names. One that is absent is null.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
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
from maslov.text.tokenizer import Tokenizer

TOKENS_MATCHED_AT_ONCE = 1 << 13  # more than in the model's batches, since a search costs less among many


def write_missing_shards(
    folder: SurveyFolder, inputs: SurveyInputs, measure: MeasureBatches, positions: int, progress: bool
) -> None:
    """Measures and writes each shard that the folder lacks, in batches of at most `positions` tokens."""
    schema = survey_schema(folder.options)
    with missing_shards(folder, measure, positions, "Surveying", progress) as shards:
        for shard, columns in shards:
            columns["token"] = token_labels(inputs.model.tokenizer, columns["token_id"])
            columns |= store_columns(folder.plan, shard, columns["token_id"], inputs)
            folder.write(shard, table_of(columns, schema))


@contextmanager
def missing_shards(
    folder: SurveyFolder, measure: MeasureBatches, positions: int, label: str, progress: bool
) -> Iterator[Iterator[tuple[int, Columns]]]:
    """Yields the shards that the folder lacks, each with its columns once they are measured. `label` is the bar's."""
    plan = folder.plan
    sizes = {shard: len(plan.decisions_of(shard)) for shard in folder.missing()}
    decisions_done = plan.decisions - sum(sizes.values())
    batches_of = partial(plan.batches, positions=positions)
    with (
        progress_bar(label, plan.decisions, "decisions", progress, decisions_done) as bar,
        closing(measured_shards(sizes, batches_of, measure, bar)) as shards,
    ):
        yield ((shard, _in_reading_order(answered)) for shard, answered in shards)


def token_labels(tokenizer: Tokenizer, token_ids: np.ndarray) -> np.ndarray:
    """[decisions], each token as text."""
    return np.array([tokenizer.label(token_id) for token_id in token_ids.tolist()], object)


def store_columns(plan: ShardPlan, shard: int, token_ids: np.ndarray, inputs: SurveyInputs) -> Columns:
    """The routes and the matches of a shard's [decisions] tokens."""
    options = inputs.options
    first_decision = plan.decisions_of(shard).start
    answered = []
    for batch in plan.batches(shard, TOKENS_MATCHED_AT_ONCE):
        contexts = batch.contexts
        proposals = None if inputs.store is None else Proposals(inputs.store, contexts, options.caps, options.rules)
        columns = retrieval_columns(contexts, proposals, token_ids[batch.decisions - first_decision])
        answered.append((batch, columns))
    return _in_reading_order(answered)


def _in_reading_order(answered: list[tuple[Batch, Columns]]) -> Columns:
    """Where each decision is, and what was found of it. Batches take chunks by length, and so come out of order."""
    columns = concatenate_columns([batch.columns | found for batch, found in answered])
    order = np.argsort(np.concatenate([batch.decisions for batch, _ in answered]))
    return {name: column[order] for name, column in columns.items()}
