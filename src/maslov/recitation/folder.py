"""An audit's folder. It is laid out as a survey's is.

| Path                               | Holds                                                |
|------------------------------------|------------------------------------------------------|
| `audit.json`                       | the model, the text and how it was cut               |
| `corpus/`                          | the token ids that were read, and the tokenizer      |
| `decisions/shard-00000000.parquet` | a shard's rows; the file appears whole or not at all |
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from msgspec import Meta

from maslov.core.arrow_tables import schema_of
from maslov.core.json_files import Count, check_format, read_object, reading_fields, require_header, typed
from maslov.readout.columns import Columns, concatenate_columns
from maslov.recitation.chunks import ChunkPlan
from maslov.recitation.scores import ScoreRow
from maslov.surveys.corpus_folder import read_corpus_and_tokenizer
from maslov.surveys.folder import CORPUS_FOLDER
from maslov.surveys.run_file import SurveyedModel, TextCounts
from maslov.surveys.shard_files import DECISIONS_FOLDER, ShardFiles

AUDIT_FILE = "audit.json"
FORMAT_VERSION = 1
SCHEMA = schema_of(ScoreRow)

Positive = Annotated[int, Meta(ge=1)]


@dataclass(frozen=True)
class AuditFile:
    """`audit.json`, which is written once, before the first shard."""

    format: str
    format_version: int
    maslov: str  # the version that wrote it
    model: SurveyedModel
    tokenizer_fingerprint: str
    bos: tuple[Count, ...]  # the ids that go before each chunk
    text: TextCounts
    chunk: Positive
    limit: Positive | None
    shard_size: Positive


class AuditFolder:
    def __init__(self, path: Path) -> None:
        require_header(path, AUDIT_FILE, "audit")
        self.path = path
        self.scratch: object = None  # keeps a temporary audit's folder alive
        header = read_object(path / AUDIT_FILE)
        check_format(header, "audit", FORMAT_VERSION, path)

        with reading_fields(path):
            self.header = typed(header, AuditFile, path)
            self.corpus, self.tokenizer = read_corpus_and_tokenizer(path / CORPUS_FOLDER)
            self.plan = ChunkPlan(self.corpus, self.header.bos, self.header.chunk, self.header.shard_size)
            if len(self.corpus.tokens) != self.header.text.tokens or not (path / DECISIONS_FOLDER).is_dir():
                raise ValueError(f"{AUDIT_FILE} does not match the rest of the folder")
        self.shards = ShardFiles(path, self.plan.shards, job="audit")

    def read(self, shard: int) -> pa.Table:
        with self.shards.reading(shard, self.plan.decisions_in(shard)) as table:
            return table.cast(SCHEMA)

    def rows_by_document(self) -> Iterator[Columns]:
        """All the rows of each document in turn. Only that document and one shard are held at a time."""
        no_rows = _columns_of(SCHEMA.empty_table())
        pieces_by_document = groupby(self._pieces(), key=lambda piece: int(piece["document"][0]))
        for length in self.corpus.lengths():
            if length == 1:  # its only token is not predicted
                yield no_rows
            else:
                _, pieces = next(pieces_by_document)
                yield concatenate_columns(list(pieces))

    def _pieces(self) -> Iterator[Columns]:
        """The rows, cut where a document or a shard ends."""
        for shard in range(self.plan.shards):
            columns = _columns_of(self.read(shard))
            starts = np.flatnonzero(np.diff(columns["document"], prepend=-1))
            for start, stop in zip(starts, [*starts[1:], None]):
                yield {name: column[start:stop] for name, column in columns.items()}


def _columns_of(table: pa.Table) -> Columns:
    return {name: table[name].to_numpy() for name in table.column_names}
