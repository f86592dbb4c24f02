"""The texts that a reproduction reads, and the digests by which its folder knows them again."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from maslov.core.errors import InputError, argument
from maslov.text.conversation import Conversation
from maslov.text.corpus_reader import CorpusReader
from maslov.text.files import Files, TextFiles, as_text_files
from maslov.text.files.content import Content, Text
from maslov.text.files.reader import FileReader
from maslov.text.files.text_files import with_pipes_saved
from maslov.text.files.version_1 import as_version_1_read
from maslov.text.tokenizer import Tokenizer

DIGEST_LENGTH = 16  # characters


@dataclass(frozen=True)
class Texts:
    """Each is named for an argument of `reproduce`, and is None if that was not given."""

    train: TextFiles | None
    holdout: TextFiles
    code: TextFiles | None

    def as_version_1_read(self) -> "Texts":
        return Texts(
            train=self.train and as_version_1_read(self.train),
            holdout=as_version_1_read(self.holdout),
            code=self.code and as_version_1_read(self.code),
        )


def list_texts(
    train: Files | None, holdout: Files, code: Files | None, field: str, encoding: str | None, scratch: Path
) -> Texts:
    """Every probe reads the texts again, so pipes are saved in the folder `scratch`."""

    def listed(files: Files) -> TextFiles:
        return with_pipes_saved(as_text_files(files, field, encoding), scratch)

    texts = Texts(train=listed(train) if train else None, holdout=listed(holdout), code=listed(code) if code else None)
    in_both = _real_paths(texts.train) & (_real_paths(texts.holdout) | _real_paths(texts.code))
    if in_both:
        raise InputError(f"{min(in_both)} is both counted and held out, so the store would know it; give it to one")
    return texts


def _real_paths(files: TextFiles | None) -> set[Path]:
    if files is None:
        return set()
    return {file.path.resolve() for file in files.files if file.path is not None}


def require_window(tokenizer: Tokenizer, texts: Texts, window: int) -> None:
    for name, files in (("holdout", texts.holdout), ("code", texts.code)):
        if files is not None and all(part.stop < window for part in CorpusReader(tokenizer, files).parts()):
            raise InputError(f"no document of {argument(name)} has the {window} tokens of a window; give longer ones")


def digest_of_documents(files: TextFiles | None) -> str | None:
    """A digest that does not depend on what the files are called. Making it finds a bad row before any model runs."""
    if files is None:
        return None
    digest = hashlib.sha256()
    for document in FileReader(files).documents():
        content = _plain(document.content)
        if content:
            digest.update(repr(content).encode())
    return digest.hexdigest()[:DIGEST_LENGTH]


def _plain(content: Content) -> object:
    if isinstance(content, Conversation):
        return content.messages, content.tools
    if isinstance(content, Text):
        return "".join(content.blocks)
    return [token for block in content.blocks for token in np.asarray(block, object).tolist()]
