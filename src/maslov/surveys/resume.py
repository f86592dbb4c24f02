"""Whether a folder that exists holds the survey that was asked for, so that the survey can go on in it."""

import logging
from dataclasses import replace
from pathlib import Path

from maslov.core import defaults
from maslov.core.atomic_files import is_vacant
from maslov.core.errors import InputError, argument
from maslov.model.model import Model
from maslov.surveys.corpus_folder import tokenise_files
from maslov.surveys.folder import RUN_FILE, SurveyFolder
from maslov.surveys.inputs import SurveyInputs
from maslov.surveys.run_file import RunFile, SurveyedModel
from maslov.surveys.shard_files import DECISIONS_FOLDER
from maslov.text.corpus_reader import CorpusReader
from maslov.text.files.text_files import DEFAULT_FIELD
from maslov.text.files.version_1 import as_version_1_read

log = logging.getLogger("maslov")


def existing_folder(path: Path) -> SurveyFolder | None:
    """The survey at `path`, or None if nothing is there."""
    return SurveyFolder(path) if is_begun(path, "survey") else None


def is_begun(path: Path, kind: str) -> bool:
    """Whether a job of this kind was begun at `path`. A folder that holds anything else is refused."""
    if is_vacant(path):
        return False
    if not ((path / RUN_FILE).is_file() and (path / DECISIONS_FOLDER).is_dir()):
        raise InputError(f"{path} holds something other than a {kind}; choose a new or empty folder")
    return True


def as_begun(folder: SurveyFolder, inputs: SurveyInputs) -> SurveyInputs:
    """The inputs as the release that began this survey understood them, so that it goes on with its own rows."""
    if folder.run_file.format_version > 1:
        return inputs

    # Version 1 had neither `passages` nor `read_as`. Where one was chosen it stands, and may then be a difference.
    if inputs.options.passages in (1, defaults.SURVEY_PASSAGES):
        inputs = replace(inputs, options=replace(inputs.options, passages=None))
    if inputs.files.read_as is None:
        inputs = replace(inputs, files=as_version_1_read(inputs.files))
    return inputs


def check_same_survey(folder: SurveyFolder, inputs: SurveyInputs, progress: bool) -> None:
    """The device and the number of workers may change. Nothing that decides the rows may."""
    difference = first_difference(folder.run_file, inputs, progress)
    if difference is not None:
        raise cannot_go_on(folder.path, "a survey", difference)
    if folder.run_file.format_version == 1:
        log.info("An earlier release began this survey, so its files are read and sampled as they were then.")


def cannot_go_on(path: Path, job: str, difference: str) -> InputError:
    remedy = f"restore that to go on, or choose another {argument('out')}"
    return InputError(f"{path} holds {job} with {difference}; {remedy}")


def first_difference(saved: RunFile, inputs: SurveyInputs, progress: bool) -> str | None:
    """What the saved survey has that the inputs do not, in words."""
    other_model = model_difference(saved.model, saved.tokenizer_fingerprint, saved.bos, inputs.model)
    if other_model is not None:
        return other_model

    saved_store = None if saved.store is None else saved.store.fingerprint
    given_store = None if inputs.store is None else inputs.store.info().fingerprint
    if saved_store != given_store:
        store_name = "none" if saved.store is None else saved.store.name
        return f"another store ({store_name})"

    if saved.options.tap != inputs.options.tap:
        return "no tap" if saved.options.tap is None else f"a tap {saved.options.tap}"

    given_options = inputs.options.to_json()
    saved_options = saved.options.to_json()
    for name in ("replies", *saved_options):  # that one comes first, since it changes the default chunk
        saved_value = saved_options[name]
        given_value = given_options[name]
        if saved_value != given_value:
            return f"another option: {argument(name)} was {_in_words(saved_value)}, not {_in_words(given_value)}"

    # The text comes last, because it must be read again to be compared.
    reader = CorpusReader(inputs.model.tokenizer, inputs.files, inputs.options.replies)
    text = tokenise_files(reader, inputs.options, flat=None, progress=progress)
    if text["fingerprint"] == saved.text.fingerprint:
        reader.report(text["documents"], text["tokens"])
        return None
    if (inputs.files.field or DEFAULT_FIELD) == saved.text.field:
        return "other text"
    return f"other text ({argument('field', saved.text.field)})"


def model_difference(
    saved: SurveyedModel, saved_tokenizer: str, saved_bos: tuple[int, ...], given: Model
) -> str | None:
    """How the model that began a job differs from the given one, in words. `saved_tokenizer` is a fingerprint."""
    saved_engine = saved.get("engine", "native")
    if saved_engine != given.engine:
        return f"another engine ({argument('engine', saved_engine)})"
    if saved["fingerprint"] != given.fingerprint:
        return _other_weights(saved, given)
    if saved_tokenizer != given.tokenizer.fingerprint or saved_bos != given.tokenizer.bos:
        return "another tokenizer"
    return None


def _other_weights(saved: SurveyedModel, given: Model) -> str:
    """A branch on the hub may have moved since the survey began."""
    commit = saved["commit"]
    if saved["name"] == given.name and commit not in (None, given.provenance.commit):
        return f"another commit of {given.name} ({argument('revision', commit)})"
    return f"another model, or other weights ({saved['name']})"


def _in_words(value: object) -> str:
    if value is None or value is False or value == []:
        return "unset"
    if value is True:
        return "set"
    if isinstance(value, list):
        return " ".join(value)
    return str(value)
