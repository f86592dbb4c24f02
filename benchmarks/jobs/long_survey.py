"""A survey's folder with very many rows, made without running the model on them."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

import maslov
from maslov.surveys.inputs import SurveyInputs
from maslov.surveys.new_folder import create_folder
from maslov.surveys.options import SurveyOptions


def write(model: str, store: str, source: str, files: list[str], rows: int, chunk: int, out: str) -> None:
    """The rows have real places in `files`, and the measures of the survey `source`, over and over."""
    short = maslov.Survey.load(source)
    measures = short.folder.read(short.shards)
    inputs = SurveyInputs(
        model=maslov.load(model),
        store=maslov.Store.load(store),
        files=maslov.TextFiles(files),
        options=SurveyOptions(chunk=chunk, limit=rows),
    )
    long = create_folder(Path(out), inputs, shard_size=4096, progress=False)
    for shard in long.missing():
        batches = list(long.plan.batches(shard, sys.maxsize))
        decisions = np.concatenate([batch.decisions for batch in batches])
        order = np.argsort(decisions)
        table = measures.take(decisions[order] % len(measures))
        for name in ("document", "position", "passage"):
            places = np.concatenate([batch.columns[name] for batch in batches])[order]
            table = table.set_column(table.column_names.index(name), name, pa.array(places))
        long.write(shard, table)
