"""A survey's folder: `run.json`, the `corpus` that it read, and `decisions`, one file a shard."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from maslov.core.arrow_tables import schema_of
from maslov.core.atomic_files import DRAFT, new_file
from maslov.core.errors import InputError, first_line
from maslov.core.flat_folder import FlatFormat
from maslov.core.json_files import check_format, read_object, reading_fields
from maslov.readout.columns import AblationColumns, QuantColumns, RepairColumns, Row, SupportColumns
from maslov.surveys.options import SurveyOptions
from maslov.surveys.plan import Plan
from maslov.text.corpus import Corpus
from maslov.text.tokenizer import Tokenizer

FORMAT_VERSION = 1
RUN, DECISIONS, CORPUS_FOLDER = "run.json", "decisions", "corpus"
CORPUS = FlatFormat("corpus", 1)
SHARD = re.compile(r"shard-(\d+)\.parquet")
EMPTY_SHARD = "columns.parquet"  # no rows: it gives readers the columns before the first shard is done


@dataclass(frozen=True)
class _Passage:
    passage: int


def survey_schema(options: SurveyOptions) -> Any:
    probes = {
        AblationColumns: options.ablate,
        RepairColumns: options.suspects,
        QuantColumns: options.quant,
        SupportColumns: options.certify,
    }
    return schema_of(Row, _Passage, *(columns for columns, asked in probes.items() if asked))


class SurveyFolder:
    def __init__(self, path: Path) -> None:
        if not (path / RUN).is_file():
            raise InputError(f"{path} is not a survey: it has no {RUN}; check the path")
        self.path, self.run = path, read_object(path / RUN)
        check_format(self.run, "survey", FORMAT_VERSION, path)
        header, arrays = CORPUS.read(path / CORPUS_FOLDER)
        with reading_fields(path):
            self.options = SurveyOptions.from_json(self.run["options"])
            self.corpus = Corpus.of(arrays)
            self.tokenizer = Tokenizer.restore(path / CORPUS_FOLDER, header["tokenizer"])
            self.corpus.check(self.tokenizer.rows)
            self.plan = Plan(self.corpus, tuple(map(int, self.run["bos"])), self.options, self.run["shard_size"])
            if self.plan.decisions != self.run["decisions"] or not (path / DECISIONS).is_dir():
                raise ValueError(f"{RUN} does not match the rest of the folder")

    def done(self) -> list[int]:
        names = (SHARD.fullmatch(file.name) for file in (self.path / DECISIONS).iterdir())
        return sorted(shard for name in names if name and (shard := int(name[1])) < self.plan.shards)

    def read(self, shards: Iterable[int], columns: list[str] | None = None) -> Any:
        """An Arrow table, in reading order."""
        empty = survey_schema(self.options).empty_table()
        tables = [empty if columns is None else empty.select(columns)]
        for shard in shards:
            file = self._file(shard)
            try:
                with pq.ParquetFile(file, page_checksum_verification=True) as opened:
                    tables.append(opened.read(columns, use_threads=False).cast(tables[0].schema))
                if len(tables[-1]) != len(self.plan.decisions_of(shard)):
                    raise ValueError("it has the wrong number of rows")
            except (pa.ArrowException, OSError, ValueError) as error:
                remedy = "delete it and run the survey again"
                raise InputError(f"{file} is damaged ({first_line(error)}); {remedy}") from error
        return pa.concat_tables(tables)

    def write(self, shard: int, table: Any) -> None:
        write_table(self._file(shard), table)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its holder dies, so a killed run leaves none behind."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise InputError(
                f"another survey is writing to {self.path}; wait for it, or choose another --out"
            ) from error
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}; choose another --out") from error
        try:
            for draft in (self.path / DECISIONS).glob(f"{DRAFT}*"):
                draft.unlink()
            yield
        finally:
            lock.release()

    def _file(self, shard: int) -> Path:
        return self.path / DECISIONS / f"shard-{shard:08}.parquet"


def write_table(path: Path, table: Any) -> None:
    encoded = pa.BufferOutputStream()
    pq.write_table(table, encoded, write_page_checksum=True)
    with new_file(path) as stream:
        stream.write(encoded.getvalue())
