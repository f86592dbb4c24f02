"""The store: successor tables, the closed class, and the corpus that they were counted from."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core import defaults
from maslov.core.errors import InputError, require_at_least, require_choice
from maslov.core.input_files import PathLike
from maslov.core.json_files import reading_fields, require_types
from maslov.core.progress import progress_bar
from maslov.fieldrun import store as fieldrun
from maslov.model.model import Model
from maslov.retrieval.capture import over_corpus, over_samples
from maslov.retrieval.grammar import ClosedClass, closed_ids
from maslov.retrieval.keys import TABLES, closed_mask
from maslov.retrieval.store_writer import STORE, Observed, write_store
from maslov.retrieval.table import COLUMNS, Table
from maslov.text.corpus import Corpus
from maslov.text.documents import first_tokens
from maslov.text.files import Files, list_files
from maslov.text.tokenizer import Tokenizer

KINDS = {"corpus": "a corpus", "captured": "the model's own choices"}


@dataclass(frozen=True)
class StoreInfo:
    name: str
    kind: str  # "corpus" counts the text's next tokens; "captured", the model's greedy ones; or "fieldrun"
    tokens: int
    documents: int
    empty_documents: int
    one_token_documents: int
    model: str | None  # that a captured store ran
    seed: int | None  # of a store captured from samples
    closed_tokens: int  # 0 without the grammar rule
    keys: dict[str, int]  # in each table
    bytes: int
    fingerprint: str
    tokenizer_fingerprint: str

    def __post_init__(self) -> None:
        counts = "tokens documents empty_documents one_token_documents closed_tokens bytes"
        texts = "name kind fingerprint tokenizer_fingerprint"
        require_types(vars(self), (int, counts), (str, texts), (str | None, "model"), (int | None, "seed"))
        require_types(self.keys, (int, " ".join(self.keys)))
        require_choice("kind of store", self.kind, [*KINDS, fieldrun.KIND])

    def __str__(self) -> str:
        if self.kind == fieldrun.KIND:
            return f"{self.name} ({sum(self.keys.values()):,} keys, from fieldrun)"
        return f"{self.name} ({self.tokens:,} tokens of {KINDS[self.kind]})"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class Store:
    """Make one with `build`, `capture` or `load`."""

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        self._scratch: object = None  # keeps an unsaved store's folder alive
        self._header, self._arrays = header, arrays = STORE.read(path)
        with reading_fields(path):
            self.corpus = Corpus.of(arrays)
            self.closed = arrays["closed"].astype(np.int64)
            self.is_closed = closed_mask(self.closed)
            self.tables = {
                name: Table(*(arrays[f"{name}.{column}"] for column in COLUMNS))
                for name, kind in TABLES.items()
                if len(self.closed) or not kind.skeleton
            }
            self.tokenizer = Tokenizer.restore(path, header["tokenizer"])
            self._largest_id = int(max(self.tables["uni"].successors.max(), self.closed.max(initial=0)))
            self.has_corpus = header["kind"] != fieldrun.KIND  # and so counts, and a tokenizer to check against
            if not self.has_corpus:
                self._largest_id = self.tokenizer.rows - 1
            self.info()

    def __repr__(self) -> str:
        return f"<Store {self.info()}>"

    @classmethod
    def load(cls, path: PathLike) -> "Store":
        """A store's folder, or fieldrun's store.json."""
        if not Path(path).is_file():
            return cls(Path(path), str(path))
        store = cls._written(None, lambda folder: fieldrun.import_store(Path(path), folder))
        store.name = str(path)
        return store

    @classmethod
    def build(
        cls,
        model: Model | Tokenizer,
        files: Files,
        *,
        out: PathLike | None = None,
        grammar: bool = True,
        closed: ClosedClass | None = None,
        tokens: int | None = None,
        field: str = "text",
        progress: bool = True,
    ) -> "Store":
        """Count what follows each context in `files`, or in their first `tokens` tokens."""
        require_at_least("tokens", tokens, 2)
        tokenizer = model.tokenizer if isinstance(model, Model) else model
        paths, closed_class = list_files(files), closed_ids(tokenizer, closed, grammar)

        def observations() -> Iterator[Observed]:
            with progress_bar("Counting", tokens, "tokens", progress) as bar:
                for document in first_tokens(tokenizer, paths, field, tokens):
                    yield Observed(document, document.ids[1:])
                    bar.update(len(document.ids))

        origin = {"kind": "corpus", "model": None, "seed": None}
        return cls._written(out, lambda path: write_store(path, tokenizer, observations(), closed_class, origin))

    @classmethod
    def capture(
        cls,
        model: Model,
        files: Files | None = None,
        *,
        out: PathLike | None = None,
        tokens: int | None = None,
        seed: int = 0,
        grammar: bool = True,
        closed: ClosedClass | None = None,
        field: str = "text",
        progress: bool = True,
    ) -> "Store":
        """Count the model's greedy token after each context of `files`, or of text that it samples itself."""
        require_at_least("tokens", tokens, 1)
        require_at_least("seed", seed, 0)
        tokenizer = model.tokenizer
        paths, closed_class = (None if files is None else list_files(files), closed_ids(tokenizer, closed, grammar))

        def observations() -> Iterator[Observed]:
            sampled = tokens or defaults.STARTER_TOKENS
            total = sampled if paths is None else tokens
            with model.backend.computing(), progress_bar("Capturing a store", total, "tokens", progress) as bar:
                if paths is None:
                    yield from over_samples(model, sampled, seed, bar)
                else:
                    yield from over_corpus(model, first_tokens(tokenizer, paths, field, tokens), bar)

        origin = {"kind": "captured", "model": model.name, "seed": seed if paths is None else None}
        return cls._written(out, lambda path: write_store(path, tokenizer, observations(), closed_class, origin))

    @classmethod
    def _written(cls, out: PathLike | None, write: Callable[[Path], None]) -> "Store":
        if out is not None:
            write(Path(out))
            return cls.load(out)
        scratch = tempfile.TemporaryDirectory(prefix="maslov-", ignore_cleanup_errors=True)
        path = Path(scratch.name, "store")
        write(path)
        store = cls(path, "an unsaved store")
        store._scratch = scratch
        return store

    def save(self, path: PathLike) -> None:
        with STORE.write(Path(path)) as flat:
            for name, array in self._arrays.items():
                flat.add(name, array)
            flat.header.update({key: self._header[key] for key in ("kind", "model", "seed", "corpus", "fingerprint")})
            flat.header["tokenizer"] = self.tokenizer.save(flat.folder)
        self.name = str(path)

    def info(self) -> StoreInfo:
        header, corpus = self._header, self._header["corpus"]
        return StoreInfo(
            name=self.name,
            kind=header["kind"],
            tokens=corpus["tokens"],
            documents=corpus["documents"],
            empty_documents=corpus["empty_documents"],
            one_token_documents=corpus["one_token_documents"],
            model=header["model"],
            seed=header["seed"],
            closed_tokens=len(self.closed),
            keys={name: len(table.keys) for name, table in self.tables.items()},
            bytes=header["bytes"],
            fingerprint=header["fingerprint"],
            tokenizer_fingerprint=header["tokenizer"]["fingerprint"],
        )

    @cached_property
    def frequency_rank(self) -> np.ndarray:
        """Each id's place in uni, from 0; larger than any count of candidates for one never seen."""
        ranks = np.full(len(self.is_closed), np.iinfo(np.int32).max, np.int32)
        ranked = self.tables["uni"].successors
        ranks[ranked] = np.arange(len(ranked))
        return ranks

    def check_fits(self, tokenizer: Tokenizer) -> None:
        same_file = tokenizer.definition is not None and tokenizer.definition == self.tokenizer.definition
        if self.has_corpus and not same_file and tokenizer.fingerprint != self._header["tokenizer"]["fingerprint"]:
            raise InputError(f"the store {self.name} was made with another tokenizer; build one with this --model")
        if self._largest_id >= tokenizer.rows:
            raise InputError(f"the store {self.name} holds ids that this model lacks; build one with this --model")
