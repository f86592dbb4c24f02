"""The Parquet files of a job that can be stopped and resumed: one for each shard, which appears whole or not at all."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from maslov.core.atomic_files import new_file
from maslov.core.drafts import DRAFT
from maslov.core.errors import InputError, first_line
from maslov.core.locks import locked

DECISIONS_FOLDER = "decisions"
SHARD_NAME = re.compile(r"shard-(?P<shard>\d+)\.parquet")


class ShardFiles:
    """The shards of the job whose folder is `path`. `job` is what a message calls it, such as "survey"."""

    def __init__(self, path: Path, planned: int, job: str) -> None:
        self._path = path
        self._planned = planned
        self._job = job

    def done(self) -> list[int]:
        """The shards that have been written, in order."""
        shards = []
        for file in (self._path / DECISIONS_FOLDER).iterdir():
            match = SHARD_NAME.fullmatch(file.name)
            if match:
                shards.append(int(match["shard"]))
        return sorted(shard for shard in shards if shard < self._planned)

    def missing(self) -> list[int]:
        """The shards that are still to be written, in order."""
        done = set(self.done())
        return [shard for shard in range(self._planned) if shard not in done]

    def write(self, shard: int, table: pa.Table) -> None:
        write_table(self._file(shard), table)

    @contextmanager
    def reading(self, shard: int, rows: int, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yields a shard that should have so many `rows`. Within this, a ValueError is reported as damage to it."""
        file = self._file(shard)
        try:
            with pq.ParquetFile(file, page_checksum_verification=True) as parquet:
                if parquet.metadata.num_rows != rows:
                    raise ValueError("it has the wrong number of rows")
                table = parquet.read(columns, use_threads=False)
            yield table
        except (pa.ArrowException, OSError, ValueError) as error:
            cause = first_line(error)
            raise InputError(f"{file} is damaged ({cause}); delete it and run the {self._job} again") from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other writers out."""
        with locked(self._path, self._job):
            self._remove_drafts()
            yield

    def _remove_drafts(self) -> None:
        """A run that was killed may have left a shard half written."""
        for draft in (self._path / DECISIONS_FOLDER).glob(f"{DRAFT}*"):
            if draft.is_dir():
                shutil.rmtree(draft, ignore_errors=True)
            else:  # as older versions of maslov left them
                draft.unlink()

    def _file(self, shard: int) -> Path:
        return self._path / DECISIONS_FOLDER / f"shard-{shard:08}.parquet"


def write_table(path: Path, table: pa.Table) -> None:
    """Writes a Parquet file, whole or not at all."""
    encoded = pa.BufferOutputStream()
    pq.write_table(table, encoded, write_page_checksum=True)
    with new_file(path) as stream:
        stream.write(encoded.getvalue())
