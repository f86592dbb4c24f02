"""A survey, an audit or a comparison, as the same kind of thing: rows of decisions, each with a place in a text."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from maslov.comparisons.comparison import Comparison
from maslov.core.errors import InputError
from maslov.core.input_files import PathLike
from maslov.core.json_files import read_object
from maslov.recitation.audit import Audit
from maslov.recitation.folder import AUDIT_FILE
from maslov.retrieval.store_info import StoreInfo
from maslov.surveys.folder import RUN_FILE, SurveyFolder
from maslov.surveys.result import Survey
from maslov.surveys.run_file import SurveyedModel
from maslov.text.corpus import Corpus
from maslov.text.tokenizer import Tokenizer

Result = Survey | Audit | Comparison

PLACE_COLUMNS = ["document", "position"]
SURVEY_CHARTS = ["route", "rule", "margin", "prob", "top_source", "mu", "context_length", "context_needed", "flip_1"]
AUDIT_CHARTS = ["recited", "next_logprob", "copied_length"]
COMPARISON_CHARTS = ["agrees", "kl", "loss_change", "route", "margin", "context_length"]

# The Python that adds the column `recited` to an audit's frame.
RECITED_IN_PYTHON = [
    'rows["recited"] = "no"',
    "for run in result.recitations:",
    "    is_inside = rows.position.between(run.start - 1, run.start + run.length - 2)",
    '    rows.loc[is_inside & (rows.document == run.document), "recited"] = run.kind',
]


@dataclass(frozen=True, eq=False)
class Collection:
    result: Result
    path: Path | None  # absolute, since a notebook may change its folder while it serves
    model: SurveyedModel  # in a comparison, model A
    store: StoreInfo | None
    corpus: Corpus
    tokenizer: Tokenizer
    table: Any  # an Arrow table, with the places, the tokens and the columns that are charted
    charted: list[str]
    tokens: dict[str, str]  # the columns of token ids, the model's own first, and what a table calls each
    figures: list[str]  # the columns that are shown beside each row
    context_ids: Callable[[int, int], np.ndarray]  # from a document and a position, with any BOS
    python_lines: tuple[str, ...] = ()  # that make the frame `rows` match `table`

    @property
    def kind(self) -> str:
        return type(self.result).__name__.lower()


def open_result(given: Result | PathLike) -> Result:
    if isinstance(given, Result):
        return given
    path = Path(given)
    if (path / AUDIT_FILE).is_file():
        return Audit.load(path)
    if not (path / RUN_FILE).is_file():
        raise InputError(f"{path} is not a survey, an audit or a comparison; give the folder that one was written to")
    is_comparison = read_object(path / RUN_FILE).get("format") == "maslov-comparison"
    return Comparison.load(path) if is_comparison else Survey.load(path)


def model_of(result: Result) -> SurveyedModel:
    return result.folder.header.model if isinstance(result, Audit) else result.folder.run_file.model


def collection_of(result: Result) -> Collection:
    if isinstance(result, Audit):
        return _of_audit(result)
    if isinstance(result, Comparison):
        tokens = {"token_id_a": "A picks", "token_id_b": "B picks"}
        return _of_folder(result, result.folder, COMPARISON_CHARTS, tokens, ["kl", "loss_change", "margin"])
    return _of_folder(result, result.folder, SURVEY_CHARTS, {"token_id": "it picks"}, ["prob", "margin"])


def _of_folder(
    result: Survey | Comparison, folder: SurveyFolder, charts: list[str], tokens: dict[str, str], figures: list[str]
) -> Collection:
    has = folder.read([]).column_names
    table = folder.read(result.shards, [*PLACE_COLUMNS, *tokens, *(column for column in charts if column in has)])
    return Collection(
        result=result,
        path=result.path and result.path.absolute(),
        model=model_of(result),
        store=result.store,
        corpus=folder.corpus,
        tokenizer=folder.tokenizer,
        table=table,
        charted=[column for column in charts if column in has and table[column].null_count < len(table)],
        tokens=tokens,
        figures=figures,
        context_ids=folder.plan.ids_with_bos,
    )


def _of_audit(audit: Audit) -> Collection:
    folder = audit.folder
    table = pa.concat_tables([folder.read(shard) for shard in range(folder.plan.shards)])

    # The rows are in reading order, and the one at a position predicts the token after it.
    first_rows = np.searchsorted(table["document"].to_numpy(), np.arange(len(folder.corpus)))  # [documents]
    recited = np.full(len(table), "no", object)
    for run in audit.recitations:
        start = first_rows[run.document] + run.start - 1
        recited[start : start + run.length] = run.kind

    def context_ids(document: int, position: int) -> np.ndarray:
        own = folder.corpus.ids(document)[folder.plan.context_start(position) : position + 1]
        return np.concatenate([folder.plan.bos_of(document), own])

    return Collection(
        result=audit,
        path=audit.path and audit.path.absolute(),
        model=model_of(audit),
        store=None,
        corpus=folder.corpus,
        tokenizer=folder.tokenizer,
        table=table.append_column("recited", pa.array(recited, pa.string())),
        charted=AUDIT_CHARTS,
        tokens={"token_id": "it picks"},
        figures=["next_logprob", "copied_length"],
        context_ids=context_ids,
        python_lines=tuple(RECITED_IN_PYTHON),
    )
