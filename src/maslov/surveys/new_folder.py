"""A new survey's folder, with everything in it but the shards."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from maslov.core.atomic_files import new_folder, write_json
from maslov.core.errors import InputError
from maslov.core.version import __version__
from maslov.surveys.corpus_folder import CORPUS, read_corpus, tokenise_files
from maslov.surveys.folder import CORPUS_FOLDER, EMPTY_SHARD, RUN_FILE, SurveyFolder, survey_schema
from maslov.surveys.inputs import SurveyInputs
from maslov.surveys.run_file import FORMAT_VERSION, RunFile, SurveyedModel, SurveyedText
from maslov.surveys.shard_files import DECISIONS_FOLDER, write_table
from maslov.surveys.shard_plan import ShardPlan
from maslov.text.corpus_reader import CorpusReader
from maslov.text.files.text_files import DEFAULT_FIELD


def create_folder(path: Path, inputs: SurveyInputs, shard_size: int, progress: bool) -> SurveyFolder:
    write_folder(path, inputs, shard_size, progress, "survey", survey_schema(inputs.options), own_fields={})
    return SurveyFolder(path)


def write_folder(
    path: Path,
    inputs: SurveyInputs,
    shard_size: int,
    progress: bool,
    kind: str,
    schema: pa.Schema,
    own_fields: dict[str, Any],
) -> None:
    """Makes the folder as a draft, which takes the name `path` only when it is whole.

    A `kind` of job other than a survey has its own columns, and its `own_fields` go over a survey's in `run.json`.
    """
    tokenizer = inputs.model.tokenizer
    options = inputs.options
    reader = CorpusReader(tokenizer, inputs.files, options.replies)
    with new_folder(path, writer=kind) as draft:
        with CORPUS.write(draft / CORPUS_FOLDER) as flat:
            text_counts = tokenise_files(reader, options, flat, progress)
            flat.header["tokenizer"] = tokenizer.save(flat.folder)

        plan = ShardPlan(read_corpus(draft / CORPUS_FOLDER), tokenizer.bos, options, shard_size)
        if not plan.decisions and options.replies:
            raise InputError("no conversation has a message from the assistant; give some that do")
        if not plan.decisions:
            raise InputError(f"no document is as long as the window of {options.window} tokens; give longer ones")

        (draft / DECISIONS_FOLDER).mkdir()
        no_rows = pa.Table.from_batches([], schema)  # `empty_table` imports pandas, while the other cores stand idle
        write_table(draft / DECISIONS_FOLDER / EMPTY_SHARD, no_rows)

        run = _run_file(inputs, text_counts, plan, shard_size)
        write_json(draft / RUN_FILE, asdict(run) | own_fields)
        del plan  # it has the corpus mapped, and Windows renames no folder that holds a mapped file
    reader.report(text_counts["documents"], text_counts["tokens"])


def _run_file(inputs: SurveyInputs, text_counts: dict[str, Any], plan: ShardPlan, shard_size: int) -> RunFile:
    tokenizer = inputs.model.tokenizer
    return RunFile(
        format="maslov-survey",
        format_version=FORMAT_VERSION,
        maslov=__version__,
        model=cast(SurveyedModel, inputs.model.describe()),
        tokenizer_fingerprint=tokenizer.fingerprint,
        store=None if inputs.store is None else inputs.store.info(),
        convention=inputs.options.convention,
        options=inputs.options,
        text=SurveyedText(
            short_documents=plan.short_documents, field=inputs.files.field or DEFAULT_FIELD, **text_counts
        ),
        bos=tokenizer.bos,
        decisions=plan.decisions,
        shard_size=shard_size,
    )
