"""Chunks spread over a corpus, for jobs that read a sample of it and keep no survey folder."""

import tempfile
from pathlib import Path

import numpy as np

from maslov.core import defaults
from maslov.model.model import Model
from maslov.surveys.folder import CORPUS
from maslov.surveys.options import SurveyOptions
from maslov.surveys.plan import Plan
from maslov.surveys.setup import tokenise_files
from maslov.text.batch import Batch
from maslov.text.contexts import Contexts
from maslov.text.corpus import Corpus
from maslov.text.files import Files, list_files
from maslov.text.prompts import Prompt


def sampled_chunks(
    model: Model, files: Files, field: str, sample: int, chunk: int | None, seed: int, positions: int, progress: bool
) -> list[Batch]:
    """About `sample` decisions, in batches of at most `positions` tokens."""
    tokenizer, paths = model.tokenizer, list_files(files)
    room = model.spec.context - len(tokenizer.bos)
    chunk = min(defaults.SAMPLED_CHUNK, room) if chunk is None else chunk
    options = SurveyOptions(chunk=chunk, sample=sample, seed=seed).fitted(room)
    positions = 1 if chunk + len(tokenizer.bos) > model.spec.long_after else positions
    with tempfile.TemporaryDirectory(prefix="maslov-", ignore_cleanup_errors=True) as scratch:
        with CORPUS.write(Path(scratch)) as flat:
            tokenise_files(tokenizer, paths, field, options, flat, progress)
        plan = Plan(Corpus.of(CORPUS.read(Path(scratch))[1]), tokenizer.bos, options, sample + options.length)
        return [batch for shard in range(plan.shards) for batch in plan.batches(shard, positions)]


def prompt_batch(prompt: Prompt) -> Batch:
    """A prompt as one passage."""
    count = len(prompt.ids) - prompt.added
    following = np.ma.masked_equal(np.append(prompt.ids[prompt.added + 1 :], -1), -1)
    columns = {"next_id": following, "passage": np.zeros(count, np.int64)}
    return Batch(np.arange(count), Contexts.of([prompt.ids], [prompt.added]), columns)


def held_out(passages: np.ndarray, every: int) -> np.ndarray:
    """For each decision, whether it is in one of every so many passages, which nothing is fitted on."""
    return np.unique(passages, return_inverse=True)[1] % every == 1
