"""A store's index, which lies in the store's own folder or is borrowed from another."""

from pathlib import Path

from maslov.core.errors import InputError
from maslov.core.input_files import PathLike
from maslov.core.steps import Steps
from maslov.retrieval.index.suffix_index import Index
from maslov.retrieval.index.writer import IndexWriter
from maslov.retrieval.manifest import INDEX_FOLDER, IndexSummary, Manifest
from maslov.text.corpus import Corpus
from maslov.text.documents import Document
from maslov.text.tokenizer import Tokenizer


def open_index(path: Path, manifest: Manifest, tokenizer: Tokenizer) -> Index | None:
    """The index of the store at `path`, if it has one."""
    if manifest.index is None:
        return None
    folder = Path(manifest.index.path or path / INDEX_FOLDER)
    if manifest.index.path and not folder.is_dir():
        raise InputError(
            f"the store {path} borrows the index {folder}, which is gone; "
            "put it back, or change index.path in the store's manifest.json"
        )
    index = Index.open(folder, tokenizer.rows)
    if index.fingerprint != manifest.index.fingerprint:
        raise InputError(f"{folder} is not the index that the store {path} was built with; restore it, or build again")
    return index


def write_index(folder: Path, corpus: Corpus, tokenizer: Tokenizer, steps: Steps) -> IndexSummary:
    """Index the corpus that a store already keeps."""
    with IndexWriter(folder, tokenizer.rows, steps) as writer:
        for number in range(len(corpus)):
            writer.add(Document(corpus.name(number), corpus.ids(number), from_text=True))
        return IndexSummary(writer.finish())


def refuse_to_replace(borrowed: Path, out: PathLike | None) -> None:
    if out is not None and borrowed.resolve().is_relative_to(Path(out).resolve()):
        raise InputError(f"writing {out} would replace the index {borrowed}, which is borrowed; choose another place")
