"""A survey's folder.

| Path                               | Holds                                                                 |
|------------------------------------|-----------------------------------------------------------------------|
| `run.json`                         | the model, store, text and options that were surveyed                 |
| `corpus/`                          | the token ids that were read, and the tokenizer                       |
| `decisions/shard-00000000.parquet` | a shard's rows; the file appears whole or not at all                  |
| `decisions/columns.parquet`        | no rows; it gives readers the columns before the first shard is there |
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from maslov.core.arrow_tables import schema_of
from maslov.core.errors import require_choice
from maslov.core.json_files import check_format, read_object, reading_fields, require_header, typed
from maslov.readout.columns import (
    AblationColumns,
    QuantColumns,
    RepairColumns,
    Row,
    SupportColumns,
    TapColumns,
    activation_column,
    attribution_column,
)
from maslov.surveys.corpus_folder import read_corpus_and_tokenizer
from maslov.surveys.options import SurveyOptions
from maslov.surveys.run_file import FORMAT_VERSION, RunFile
from maslov.surveys.shard_files import DECISIONS_FOLDER, ShardFiles
from maslov.surveys.shard_plan import ShardPlan

RUN_FILE = "run.json"
CORPUS_FOLDER = "corpus"
EMPTY_SHARD = "columns.parquet"


@dataclass(frozen=True)
class PassageColumns:
    """The column that a survey's row has and `explain`'s lacks."""

    passage: int


def survey_schema(options: SurveyOptions) -> pa.Schema:
    """The columns of a shard, in order. But for those of watched sources, each is a field of a dataclass."""
    column_groups: list[type] = [Row, PassageColumns]
    if options.ablate:
        column_groups.append(AblationColumns)
    if options.suspects:
        column_groups.append(RepairColumns)
    if options.quant:
        column_groups.append(QuantColumns)
    if options.certify:
        column_groups.append(SupportColumns)
    if options.tap:
        column_groups.append(TapColumns)
    schema = schema_of(*column_groups)
    for source in options.watch:
        schema = schema.append(pa.field(activation_column(source), pa.float64()))
        schema = schema.append(pa.field(attribution_column(source), pa.float64()))
    return schema


class SurveyFolder:
    """A survey's folder, opened for reading and writing shards.

    Attributes:
        path: Where the folder is.
        run: `run.json` as plain values.
        run_file: `run.json` as a typed document.
        options: The settings that decide the rows.
        corpus: The token ids that the survey read.
        tokenizer: The tokenizer that made them.
        plan: Which decisions each shard holds.
    """

    # A comparison's folder differs only in these.
    _kind = "survey"
    _format_version = FORMAT_VERSION
    _schema_for = staticmethod(survey_schema)

    def __init__(self, path: Path) -> None:
        require_header(path, RUN_FILE, self._kind)
        self.path = path
        self.run = read_object(path / RUN_FILE)
        check_format(self.run, self._kind, self._format_version, path)

        with reading_fields(path):  # each part may be well formed, and still not fit the others
            self.run_file = typed(self.run, RunFile, path)
            self.options = self.run_file.options
            self.corpus, self.tokenizer = read_corpus_and_tokenizer(path / CORPUS_FOLDER)
            self.plan = ShardPlan(self.corpus, self.run_file.bos, self.options, self.run_file.shard_size)
            if self.plan.decisions != self.run_file.decisions or not (path / DECISIONS_FOLDER).is_dir():
                raise ValueError(f"{RUN_FILE} does not match the rest of the folder")
        self._files = ShardFiles(path, self.plan.shards, job=self._kind)

    def done(self) -> list[int]:
        """The shards that have been written, in order."""
        return self._files.done()

    def missing(self) -> list[int]:
        """The shards that are still to be written, in order."""
        return self._files.missing()

    def read(self, shards: Iterable[int], columns: list[str] | None = None) -> pa.Table:
        """Reads the rows of finished shards.

        Args:
            shards: The shards to read.
            columns: The columns to read. The default is all of them.

        Returns:
            An Arrow table with the rows of one shard after another, each in reading order.

        Example:
            run.folder.read(run.shards, ["token", "route"])
        """
        empty = self._schema_for(self.options).empty_table()
        if columns is not None:
            for column in columns:
                require_choice("column", column, empty.column_names)
            empty = empty.select(columns)
        tables = [self._read_shard(shard, columns, empty.schema) for shard in shards]
        return pa.concat_tables([empty, *tables])

    def write(self, shard: int, table: pa.Table) -> None:
        """Writes one shard, whole or not at all.

        Args:
            shard: The shard's number.
            table: Its rows, in reading order.

        Example:
            run.folder.write(0, table)
        """
        self._files.write(shard, table)

    def locked(self) -> AbstractContextManager[None]:
        """Keeps other writers out. The system drops the lock when its holder dies, so a killed run leaves none."""
        return self._files.locked()

    def _read_shard(self, shard: int, columns: list[str] | None, schema: pa.Schema) -> pa.Table:
        rows = len(self.plan.decisions_of(shard))
        with self._files.reading(shard, rows, columns) as table:
            whole = self._with_later_columns(table, schema).cast(schema)
            if len(whole) != rows:  # as when it has none of the columns
                raise ValueError("it has the wrong number of rows")
            return whole

    def _with_later_columns(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        """A column that maslov gained after this survey was begun is null. Any other that is absent is damage."""
        absent = [column for column in schema if column.name not in table.column_names]
        if not absent:
            return table
        begun_with = pq.read_schema(self.path / DECISIONS_FOLDER / EMPTY_SHARD).names
        for column in absent:
            if column.name in begun_with:
                raise ValueError(f"it lacks the column {column.name}")
            table = table.append_column(column, pa.nulls(len(table), column.type))
        return table.select(schema.names)
