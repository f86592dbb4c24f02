"""A store's manifest: what the store was counted from, and the fingerprints that identify it."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from maslov.core.flat_folder import FlatFormat, FlatWriter
from maslov.core.json_files import Count
from maslov.retrieval.index.shard import FILE_PATTERN
from maslov.text.tokenizer import Tokenizer

INDEX_FOLDER = "index"
STORE = FlatFormat("store", 2, subfolders={INDEX_FOLDER: FILE_PATTERN})
FINGERPRINT_LENGTH = 16  # hexadecimal digits

StoreKind = Literal["corpus", "captured", "fieldrun"]


@dataclass(frozen=True)
class Origin:
    """Where a store's successors came from."""

    kind: StoreKind
    model: str | None = None  # the model that a captured store ran
    seed: int | None = None  # of a store that was captured from samples


class CorpusSummary(msgspec.Struct, frozen=True):
    tokens: Count
    documents: Count
    empty_documents: Count
    one_token_documents: Count
    fingerprint: str


class TokenizerSummary(msgspec.Struct, frozen=True):
    """The part of a saved tokenizer that a store reads itself. The rest is for `Tokenizer.restore`."""

    fingerprint: str


class IndexSummary(msgspec.Struct, frozen=True):
    """Where a store's index is, and how the store knows it again."""

    fingerprint: str
    path: str | None = None  # of an index that the store borrows; its own lies in INDEX_FOLDER


class Manifest(msgspec.Struct, frozen=True):
    """What a store reads from its manifest.json."""

    kind: StoreKind
    model: str | None
    seed: Count | None
    corpus: CorpusSummary
    fingerprint: str
    tokenizer: TokenizerSummary
    bytes: Count  # of all the arrays
    index: IndexSummary | None = None  # version 1 has none

    @property
    def origin(self) -> Origin:
        return Origin(kind=self.kind, model=self.model, seed=self.seed)


def write_manifest(
    flat: FlatWriter,
    origin: Origin,
    corpus: dict[str, Any],
    fingerprint: str,
    tokenizer: Tokenizer,
    index: IndexSummary | None = None,
) -> None:
    """Save the tokenizer, and fill in the manifest. `corpus` has a CorpusSummary's fields. `flat` adds `bytes`."""
    flat.header.update(
        kind=origin.kind,
        model=origin.model,
        seed=origin.seed,
        corpus=corpus,
        fingerprint=fingerprint,
        tokenizer=tokenizer.save(flat.folder),
        index=msgspec.to_builtins(index),
    )
