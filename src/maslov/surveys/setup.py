"""Making a survey's folder, or making sure that an existing one is the same survey."""

from pathlib import Path
from typing import Any

from maslov.core.atomic_files import is_vacant, new_folder, write_json
from maslov.core.errors import InputError
from maslov.core.flat_folder import FlatWriter
from maslov.core.json_files import reading_fields
from maslov.core.progress import progress_bar
from maslov.core.version import __version__
from maslov.model.model import Model
from maslov.retrieval.store import Store
from maslov.surveys import folder
from maslov.surveys.folder import SurveyFolder
from maslov.surveys.options import SurveyOptions
from maslov.surveys.plan import Plan, decisions_in, tokens_for
from maslov.text.corpus import Corpus, CorpusWriter
from maslov.text.documents import Document, read_documents
from maslov.text.tokenizer import Tokenizer


def existing_survey(path: Path) -> SurveyFolder | None:
    if is_vacant(path):
        return None
    if not ((path / folder.RUN).is_file() and (path / folder.DECISIONS).is_dir()):
        raise InputError(f"{path} holds something other than a survey; choose a new or empty folder")
    return SurveyFolder(path)


def tokenise_files(
    tokenizer: Tokenizer, paths: list[Path], field: str, options: SurveyOptions, flat: FlatWriter | None, progress: bool
) -> dict[str, Any]:
    """Tokenise all that the survey needs before it starts, so that a bad row stops it now, not overnight."""
    corpus, left = CorpusWriter(flat), options.limit
    longest = None if left is None else tokens_for(left, options)
    with progress_bar("Reading", None, "tokens", progress) as bar:
        for document in read_documents(tokenizer, paths, field, longest):
            ids = document.ids if left is None else document.ids[: tokens_for(left, options)]
            corpus.add(Document(document.name, ids, document.from_text))
            bar.update(len(ids))
            if left is not None and (left := left - int(decisions_in(len(ids), options))) <= 0:
                break
    if not corpus.tokens:
        raise InputError("the files hold no text; give at least one document that is not empty")
    return corpus.finish()


def create(
    path: Path,
    model: Model,
    store: Store | None,
    paths: list[Path],
    field: str,
    options: SurveyOptions,
    shard_size: int,
    progress: bool,
) -> SurveyFolder:
    tokenizer = model.tokenizer
    with new_folder(path) as draft:
        with folder.CORPUS.write(draft / folder.CORPUS_FOLDER) as flat:
            text = tokenise_files(tokenizer, paths, field, options, flat, progress)
            flat.header["tokenizer"] = tokenizer.save(flat.folder)
        plan = Plan(Corpus.of(folder.CORPUS.read(draft / folder.CORPUS_FOLDER)[1]), tokenizer.bos, options, shard_size)
        if not plan.decisions:
            raise InputError(f"no document is as long as the window of {options.window} tokens; give longer ones")
        (draft / folder.DECISIONS).mkdir()
        folder.write_table(draft / folder.DECISIONS / folder.EMPTY_SHARD, folder.survey_schema(options).empty_table())
        run = {
            "format": "maslov-survey",
            "format_version": folder.FORMAT_VERSION,
            "maslov": __version__,
            "model": model.describe(),
            "tokenizer_fingerprint": tokenizer.fingerprint,
            "store": store and store.info().to_json(),
            "convention": options.convention,
            "options": options.to_json(),
            "text": {**text, "short_documents": plan.short_documents, "field": field},
            "bos": tokenizer.bos,
            "decisions": plan.decisions,
            "shard_size": shard_size,
        }
        write_json(draft / folder.RUN, run)
    return SurveyFolder(path)


def check_same(
    survey: SurveyFolder,
    model: Model,
    store: Store | None,
    paths: list[Path],
    field: str,
    options: SurveyOptions,
    progress: bool,
) -> None:
    """The device and the number of workers may change; nothing that decides the rows may."""

    def refuse(what: str) -> InputError:
        return InputError(f"{survey.path} holds a survey with {what}; restore that to go on, or choose another --out")

    run, tokenizer = survey.run, model.tokenizer
    with reading_fields(survey.path):
        if run["model"]["fingerprint"] != model.fingerprint:
            raise refuse(f"another model, or other weights ({run['model']['name']})")
        if run["tokenizer_fingerprint"] != tokenizer.fingerprint or tuple(run["bos"]) != tokenizer.bos:
            raise refuse("another tokenizer")
        if (run["store"] and run["store"]["fingerprint"]) != (store and store.info().fingerprint):
            raise refuse(f"another store ({run['store']['name'] if run['store'] else 'none'})")
        text, old_field = run["text"]["fingerprint"], run["text"]["field"]
    now = options.to_json()
    for name, before in survey.options.to_json().items():
        if before != now[name]:
            raise refuse(f"another option: --{name.replace('_', '-')} was {_shown(before)}, not {_shown(now[name])}")
    if tokenise_files(tokenizer, paths, field, options, None, progress)["fingerprint"] != text:
        raise refuse("other text" if field == old_field else f"other text (--field {old_field})")


def _shown(value: object) -> str:
    return "unset" if value is None or value is False else "set" if value is True else str(value)
