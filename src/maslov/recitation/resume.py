"""An audit's folder: a new one, or one that holds the same audit, so that it can go on."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

from maslov.core.atomic_files import is_vacant, new_folder, write_json
from maslov.core.errors import InputError, argument
from maslov.core.version import __version__
from maslov.model.model import Model
from maslov.recitation.folder import AUDIT_FILE, FORMAT_VERSION, AuditFile, AuditFolder
from maslov.surveys.corpus_folder import CORPUS, write_corpus
from maslov.surveys.folder import CORPUS_FOLDER
from maslov.surveys.resume import cannot_go_on, model_difference
from maslov.surveys.run_file import SurveyedModel, TextCounts
from maslov.surveys.shard_files import DECISIONS_FOLDER
from maslov.text.corpus_reader import CorpusReader
from maslov.text.documents import Document, first_tokens
from maslov.text.files import TextFiles


@dataclass(frozen=True)
class AuditInputs:
    """All that decides an audit's rows."""

    model: Model
    files: TextFiles
    chunk: int
    limit: int | None

    def read(self) -> tuple[CorpusReader, Iterator[Document]]:
        reader = CorpusReader(self.model.tokenizer, self.files)
        return reader, first_tokens(reader.parts(), self.limit)


def existing_folder(path: Path) -> AuditFolder | None:
    """The audit at `path`, or None if nothing is there."""
    if is_vacant(path):
        return None
    if not (path / AUDIT_FILE).is_file():
        raise InputError(f"{path} holds something other than an audit; choose a new or empty folder")
    return AuditFolder(path)


def create_folder(path: Path, inputs: AuditInputs, shard_size: int, progress: bool) -> AuditFolder:
    """Makes the folder as a draft, which takes the name `path` only when it is whole."""
    tokenizer = inputs.model.tokenizer
    reader, parts = inputs.read()
    with new_folder(path, writer="audit") as draft:
        with CORPUS.write(draft / CORPUS_FOLDER) as flat:
            text = TextCounts(**write_corpus(parts, flat, progress))
            flat.header["tokenizer"] = tokenizer.save(flat.folder)
        if text.tokens == text.documents:
            raise InputError("every document is a single token, so there is nothing to predict; give longer ones")

        header = AuditFile(
            format="maslov-audit",
            format_version=FORMAT_VERSION,
            maslov=__version__,
            model=cast(SurveyedModel, inputs.model.describe()),
            tokenizer_fingerprint=tokenizer.fingerprint,
            bos=tokenizer.bos,
            text=text,
            chunk=inputs.chunk,
            limit=inputs.limit,
            shard_size=shard_size,
        )
        (draft / DECISIONS_FOLDER).mkdir()
        write_json(draft / AUDIT_FILE, asdict(header))
    reader.report(text.documents, text.tokens)
    return AuditFolder(path)


def check_same_audit(folder: AuditFolder, inputs: AuditInputs, progress: bool) -> None:
    difference = _first_difference(folder.header, inputs, progress)
    if difference is not None:
        raise cannot_go_on(folder.path, "an audit", difference)


def _first_difference(saved: AuditFile, inputs: AuditInputs, progress: bool) -> str | None:
    """What the saved audit has that the inputs do not, in words."""
    other_model = model_difference(saved.model, saved.tokenizer_fingerprint, saved.bos, inputs.model)
    if other_model is not None:
        return other_model
    if saved.chunk != inputs.chunk:
        return f"other chunks ({argument('chunk', saved.chunk)})"
    if saved.limit != inputs.limit:
        return f"no {argument('limit')}" if saved.limit is None else argument("limit", saved.limit)

    # The text comes last, because it must be read again to be compared.
    reader, parts = inputs.read()
    text = TextCounts(**write_corpus(parts, flat=None, progress=progress))
    if text.fingerprint != saved.text.fingerprint:
        return "other text"
    reader.report(text.documents, text.tokens)
    return None
