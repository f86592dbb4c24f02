"""The store: successor tables, the closed class, and the corpus that they were counted from."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import msgspec
import numpy as np

from maslov.core.cluster import check_cluster
from maslov.core.drafts import ScratchFolder
from maslov.core.errors import InputError, argument, require_at_least, require_within
from maslov.core.flat_folder import FlatWriter
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.core.json_files import reading_fields, typed
from maslov.core.mapped_files import holds_maps
from maslov.core.progress import progress_bar
from maslov.core.steps import Steps, steps_towards
from maslov.model.model import Model, require_loaded
from maslov.retrieval.capture import captured
from maslov.retrieval.fieldrun_tables import import_store
from maslov.retrieval.grammar import ClosedClass, closed_ids
from maslov.retrieval.index.corpus import IndexedCorpus
from maslov.retrieval.index.foreign import document_parts, open_foreign
from maslov.retrieval.index.suffix_index import Index
from maslov.retrieval.keys import closed_mask, table_names
from maslov.retrieval.manifest import (
    INDEX_FOLDER,
    STORE,
    IndexSummary,
    Manifest,
    Origin,
    write_manifest,
)
from maslov.retrieval.store_index import open_index, refuse_to_replace, write_index
from maslov.retrieval.store_info import IndexInfo, StoreInfo
from maslov.retrieval.store_writer import MOST_TOKENS, Observed, Recipe, too_many_tokens, write_store
from maslov.retrieval.table import read_table
from maslov.text.corpus import Corpus
from maslov.text.corpus_reader import CorpusReader
from maslov.text.documents import first_tokens
from maslov.text.files import Files, as_text_files
from maslov.text.tokenizer import Tokenizer

NEVER_SEEN = np.iinfo(np.int32).max  # the frequency rank of a token that never followed anything


class Store:
    """Tables of which tokens follow which contexts. A decision's route says whether they propose the model's token.

    Make one with `build`, `capture` or `load`. Its arrays are mapped from disk, so even a large one opens at once.

    Attributes:
        name: Its path, or words such as "an unsaved store".
        tables: The successor tables by name, in order of precedence.
        closed: The ids of the closed class, [closed tokens].
        is_closed: Whether a token is in the closed class, indexed by id.
        corpus: The documents that were counted. A store that borrows an index reads them from there.
        tokenizer: The tokenizer that they were read with.
        index: The corpus's suffix array. It is None for a captured store, fieldrun's, and one of format version 1.
        has_corpus: False for a store from fieldrun, which has no text, no counts and no real tokenizer.
    """

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        self._scratch: object = None  # keeps an unsaved store's temporary folder alive
        header, arrays = STORE.read(path)
        with reading_fields(path):
            self._manifest = typed(header, Manifest, path)
            self._borrowed_from = self._manifest.index.path if self._manifest.index else None
            self.has_corpus = self._manifest.kind != "fieldrun"
            self.tokenizer = Tokenizer.restore(path, header["tokenizer"])
            self.closed = arrays["closed"].astype(np.int64)
            self.is_closed = closed_mask(self.closed)
            self.index = open_index(path, self._manifest, self.tokenizer)
            self._use(arrays)
            self._largest_id = self._find_largest_id()
        holds_maps(self, path)

    def _use(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = arrays
        self.corpus = IndexedCorpus(self.index) if self.index and self._borrowed_from else Corpus.of(arrays)
        self.tables = {table: read_table(arrays, table) for table in table_names(self.closed)}

    def _release_maps(self) -> None:
        """Called where the system would otherwise not let the store's folder be replaced."""
        if self.index is not None and not self._borrowed_from:
            self.index = self.index.in_memory()
        self._use({name: array.copy() for name, array in self._arrays.items()})

    def __repr__(self) -> str:
        return f"<Store {self.info()}>"

    @classmethod
    def load(cls, path: PathLike) -> "Store":
        """Open a saved store.

        Args:
            path: A store's folder, or fieldrun's store.json.

        Returns:
            The store.

        Example:
            store = maslov.Store.load("novels-store")
        """
        if Path(path).is_file():
            return cls._in_temporary_folder(partial(import_store, Path(path)), name=str(path))
        return cls(Path(path), str(path))

    @classmethod
    @warns_of_idle("store build")
    def build(
        cls,
        model: Model | Tokenizer,
        files: Files | None = None,
        *,
        out: PathLike | None = None,
        grammar: bool = True,
        closed: ClosedClass | None = None,
        tokens: int | None = None,
        field: str = "text",
        encoding: str | None = None,
        index: PathLike | None = None,
        trust_index: bool = False,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool = True,
    ) -> "Store":
        """Count which token follows each context in a corpus, and index it for matches of any length.

        If an earlier build of `out` was killed, the steps that it finished are not done again.

        Args:
            model: A model, or only its tokenizer. The model is not run.
            files: The corpus: a file or a folder, or a list of them.
            out: The folder to write, which replaces an older store. By default the store is temporary.
            grammar: Whether to have the grammar rule and the closed class.
            closed: The closed class, as words or as a file with one word a line. By default it is English's.
            tokens: How many tokens to read from the start of the corpus. By default, all.
            field: Where a row has its text. See `TextFiles`.
            encoding: The encoding of the files, if it is not UTF-8.
            index: In place of `files`, the folder of an infini-gram index. The store borrows it, and makes no copy.
            trust_index: Whether to take that index even if it seems to be made with another tokenizer.
            workers: Count and sort on a local Dask cluster of this many processes.
            scheduler: Instead of `workers`, use the Dask cluster whose scheduler has this address.
            progress: Whether to show a progress bar.

        Returns:
            The new store.

        Example:
            store = maslov.Store.build(model, "novels/", out="novels-store")
        """
        require_loaded(model)
        require_at_least("tokens", tokens, 2)
        tokenizer = model.tokenizer if isinstance(model, Model) else model
        check_cluster(workers, scheduler)
        if (files is None) == (index is None):
            raise InputError(f"a store is counted from files or from {argument('index')}; give one or the other")
        closed_class = closed_ids(tokenizer, closed, grammar)
        recipe = Recipe(tokenizer, closed_class, Origin("corpus"), workers=workers, scheduler=scheduler)

        reader = None
        total = tokens
        if files is not None:
            reader = CorpusReader(tokenizer, as_text_files(files, field, encoding))
            parts = reader.parts()
        elif index is not None:
            folder = Path(index)
            refuse_to_replace(folder, out)
            foreign = open_foreign(folder, tokenizer, trust_index)
            total = min(tokens or foreign.tokens, foreign.tokens)
            if total > MOST_TOKENS:
                raise too_many_tokens()
            recipe = replace(recipe, borrowed=IndexSummary(foreign.fingerprint, str(folder.resolve())))
            parts = document_parts(foreign, folder)

        def observations() -> Iterator[Observed]:
            with progress_bar("Counting", total, "tokens", progress) as bar:
                for part in first_tokens(parts, tokens):
                    yield Observed(part, part.successors)
                    bar.update(len(part.ids))

        return cls._create(partial(write_store, observations=observations(), recipe=recipe), out, reader)

    @classmethod
    @warns_of_idle("store capture")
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
        encoding: str | None = None,
        progress: bool = True,
    ) -> "Store":
        """Count the model's own greedy token after each context.

        Args:
            model: The model to run.
            files: The text that gives the contexts. By default the model samples its own.
            out: The folder to write, which replaces an older store. By default the store is temporary.
            tokens: How many tokens to read or sample. By default, all of `files`, or as many as a starter store has.
            seed: The seed of the samples. It has no effect with `files`.
            grammar: Whether to have the grammar rule and the closed class.
            closed: The closed class, as words or as a file with one word a line. By default it is English's.
            field: Where a row has its text. See `TextFiles`.
            encoding: The encoding of the files, if it is not UTF-8.
            progress: Whether to show a progress bar.

        Returns:
            The new store.

        Example:
            store = maslov.Store.capture(model, tokens=50_000, out="captured-store")
        """
        require_loaded(model)
        require_at_least("tokens", tokens, 1)
        require_at_least("seed", seed, 0)
        if files is None and tokens is not None:
            require_within("tokens", tokens, 1, MOST_TOKENS)
        reader = None if files is None else CorpusReader(model.tokenizer, as_text_files(files, field, encoding))
        closed_class = closed_ids(model.tokenizer, closed, grammar)
        origin = Origin(kind="captured", model=model.name, seed=seed if reader is None else None)
        recipe = Recipe(model.tokenizer, closed_class, origin)
        observations = captured(model, reader, tokens, seed, progress)
        return cls._create(partial(write_store, observations=observations, recipe=recipe), out, reader)

    @classmethod
    def _create(cls, write: Callable[[Path], None], out: PathLike | None, reader: CorpusReader | None) -> "Store":
        if out is None:
            store = cls._in_temporary_folder(write, name="an unsaved store")
        else:
            write(Path(out))
            store = cls.load(out)
        if reader is not None:
            reader.report(store.info().documents, store.info().tokens)
        return store

    @classmethod
    def _in_temporary_folder(cls, write: Callable[[Path], None], name: str) -> "Store":
        """The folder lasts as long as the store does."""
        scratch = ScratchFolder()
        folder = scratch.path / "store"
        write(folder)
        store = cls(folder, name)
        store._scratch = scratch
        return store

    def save(self, path: PathLike) -> None:
        """Write the store to a folder, which becomes its name.

        Args:
            path: A new or empty folder, or an older store to replace.

        Example:
            store.save("novels-store")
        """
        if self._borrowed_from:
            refuse_to_replace(Path(self._borrowed_from), path)
        with STORE.write(Path(path)) as flat:
            if self.index is not None and not self._borrowed_from:
                self.index.save(flat.folder / INDEX_FOLDER)
            self._copy_into(flat, self._manifest.index)
        self.name = str(path)

    def _copy_into(self, flat: FlatWriter, index: IndexSummary | None) -> None:
        manifest = self._manifest
        for name in self._arrays:  # no variable keeps an array, which may be mapped from the folder to replace
            flat.add(name, self._arrays[name])
        corpus = msgspec.to_builtins(manifest.corpus)
        write_manifest(flat, manifest.origin, corpus, manifest.fingerprint, self.tokenizer, index)

    @classmethod
    def upgrade(cls, path: PathLike) -> "Store":
        """Add an index to a corpus store of format version 1, from the corpus that it keeps. Its routes do not change.

        Args:
            path: The store's folder. A store that has an index is left as it is.

        Returns:
            The store, with its index.

        Example:
            store = maslov.Store.upgrade("novels-store")
        """
        old = cls.load(path)
        if old.index is not None:
            return old
        if not old.can_upgrade:
            raise InputError(old.why_no_index())
        with steps_towards(Path(path)) as steps, STORE.write(Path(path)) as flat:
            old._copy_into(flat, old._write_index(flat.folder / INDEX_FOLDER, steps))
        return cls.load(path)

    def _write_index(self, folder: Path, steps: Steps) -> IndexSummary:
        corpus = Corpus.of(self._arrays)
        with reading_fields(Path(self.name)):
            corpus.check(self.tokenizer.rows)
        return write_index(folder, corpus, self.tokenizer, steps)

    def info(self) -> StoreInfo:
        """Describe the store: its kind, its size and its fingerprints."""
        manifest = self._manifest
        index_info = None
        if self.index is not None:
            index_info = IndexInfo(self.index.tokens, len(self.index.shards), self.index.bytes, self._borrowed_from)
        return StoreInfo(
            name=self.name,
            kind=manifest.kind,
            tokens=manifest.corpus.tokens,
            documents=manifest.corpus.documents,
            empty_documents=manifest.corpus.empty_documents,
            one_token_documents=manifest.corpus.one_token_documents,
            model=manifest.model,
            seed=manifest.seed,
            closed_tokens=len(self.closed),
            keys={name: len(table.keys) for name, table in self.tables.items()},
            bytes=manifest.bytes,
            fingerprint=manifest.fingerprint,
            tokenizer_fingerprint=manifest.tokenizer.fingerprint,
            index=index_info,
        )

    @cached_property
    def frequency_rank(self) -> np.ndarray:
        """Each token's place among the most frequent successors, from 0, indexed by id. Unseen ones rank past all."""
        by_frequency = self.tables["uni"].successors
        ranks = np.full(len(self.is_closed), NEVER_SEEN, np.int32)
        ranks[by_frequency] = np.arange(len(by_frequency))
        return ranks

    @property
    def can_upgrade(self) -> bool:
        """Whether it is a corpus store of format version 1, to which `upgrade` would add an index."""
        return self._manifest.kind == "corpus" and self.index is None

    def why_no_index(self) -> str:
        """For a store that has no index: the cause and the remedy, as the end of a sentence."""
        if self.can_upgrade:
            return f"{self.name} is of an earlier release and has no index; run: maslov store upgrade {self.name}"
        return f"{self.name} was not counted from a corpus, and has no index; make a store with maslov store build"

    def require_index(self, job: str) -> Index:
        """The store's index, or else an InputError that says how to get one.

        Args:
            job: What needs it, for the message.

        Returns:
            The index.

        Example:
            index = store.require_index("finding sources")
        """
        if self.index is None:
            raise InputError(f"{job} needs an index, but {self.why_no_index()}")
        return self.index

    def check_fits(self, tokenizer: Tokenizer, model_name: str = "this model") -> None:
        """Raise an InputError unless the store's ids mean the same tokens to this tokenizer.

        Args:
            tokenizer: The tokenizer of the model that the store is to be used with.
            model_name: What the error calls that model.

        Example:
            store.check_fits(model.tokenizer)
        """
        remedy = f"give the {argument('model')} that it was made for, or build one with this {argument('model')}"
        if self.has_corpus and not self._was_made_with(tokenizer):
            raise InputError(f"the store {self.name} was made with another tokenizer than {model_name} has; {remedy}")
        if self._largest_id >= tokenizer.rows:
            raise InputError(f"the store {self.name} holds ids that {model_name} lacks; {remedy}")

    def _was_made_with(self, tokenizer: Tokenizer) -> bool:
        # Comparing the files comes first, because a fingerprint has to sort the whole vocabulary.
        if tokenizer.definition is not None and tokenizer.definition == self.tokenizer.definition:
            return True
        return tokenizer.fingerprint == self._manifest.tokenizer.fingerprint

    def _find_largest_id(self) -> int:
        """The largest id that the store can propose."""
        largest_successor = self.tables["uni"].successors.max()  # an empty uni is damage, and fails here
        if not self.has_corpus:  # fieldrun's uni may lack tokens that its other tables have
            return self.tokenizer.rows - 1
        return int(max(largest_successor, self.closed.max(initial=0)))
