"""A survey's own copy of its text: the token ids and the tokenizer, so that opening a survey needs no model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.errors import InputError
from maslov.core.flat_folder import FlatFormat, FlatWriter
from maslov.core.json_files import typed
from maslov.core.progress import progress_bar
from maslov.surveys.options import SurveyOptions
from maslov.surveys.passages import decisions_in, tokens_for
from maslov.text.corpus import Corpus, CorpusWriter
from maslov.text.corpus_reader import CorpusReader
from maslov.text.documents import Document
from maslov.text.tokenizer import Tokenizer

CORPUS = FlatFormat("corpus", 1)


@dataclass(frozen=True)
class CorpusHeader:
    """What the corpus's manifest holds beside its arrays."""

    tokenizer: dict[str, Any]  # what `Tokenizer.save` returned


def tokenise_files(
    reader: CorpusReader, options: SurveyOptions, flat: FlatWriter | None, progress: bool
) -> dict[str, Any]:
    """`write_corpus` for as much of the files as the survey needs."""
    parts = reader.parts() if options.limit is None else _up_to_limit(reader.parts(), options.limit, options)
    return write_corpus(parts, flat, progress)


def write_corpus(parts: Iterable[Document], flat: FlatWriter | None, progress: bool) -> dict[str, Any]:
    """Writes the documents' ids to `flat`, if there is one, and returns the text's counts and fingerprint.

    It is all done before the model starts, so that a bad row stops the job at once, and not overnight.
    """
    writer = CorpusWriter(flat)
    with progress_bar("Reading", None, "tokens", progress) as bar:
        for part in parts:
            writer.add(part)
            bar.update(len(part.ids))

    if not writer.tokens:
        raise InputError("the files hold no text; give at least one document that is not empty")
    return writer.finish()


def _up_to_limit(parts: Iterable[Document], limit: int, options: SurveyOptions) -> Iterator[Document]:
    """As much of the text as its first `limit` decisions read."""
    decisions_left = limit
    for part in parts:
        if part.replies is not None:  # a conversation is kept whole
            decisions_left -= int(np.diff(part.replies).sum())
        else:
            part = part.cut_at(tokens_for(decisions_left, options))
            if part.is_last_part:
                decisions_left -= int(decisions_in(part.stop, options))
        yield part
        if decisions_left <= 0:
            return


def read_corpus(path: Path) -> Corpus:
    """The token ids alone, of a folder that was just written."""
    _, arrays = CORPUS.read(path)
    return Corpus.of(arrays)


def read_corpus_and_tokenizer(path: Path) -> tuple[Corpus, Tokenizer]:
    """Both parts of a saved folder, checked against each other."""
    manifest, arrays = CORPUS.read(path)
    header = typed(manifest, CorpusHeader, path)
    tokenizer = Tokenizer.restore(path, header.tokenizer)
    corpus = Corpus.of(arrays)
    corpus.check(tokenizer.rows)
    return corpus, tokenizer
