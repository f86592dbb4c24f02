"""Chunks spread over a corpus, for jobs that read a sample of it and keep no survey folder."""

import numpy as np

from maslov.core import defaults
from maslov.core.drafts import ScratchFolder
from maslov.core.errors import InputError, argument
from maslov.model.model import Model, room_for_text
from maslov.surveys.corpus_folder import CORPUS, read_corpus, tokenise_files
from maslov.surveys.options import SurveyOptions
from maslov.surveys.shard_plan import ShardPlan
from maslov.text.batch import Batch
from maslov.text.contexts import Contexts
from maslov.text.corpus_reader import CorpusReader
from maslov.text.files import TextFiles
from maslov.text.prompts import Prompt


def sampled_chunks(
    model: Model,
    files: TextFiles,
    sample: int,
    chunk: int | None,
    seed: int,
    positions: int,
    progress: bool,
    passages: int = defaults.STUDY_PASSAGES,
    fewest: int = 0,
) -> list[Batch]:
    """About `sample` decisions, chosen as a survey would choose them, in batches of at most `positions` tokens.

    A sample with fewer than `fewest` decisions is refused.
    """
    tokenizer = model.tokenizer
    room = room_for_text(model)
    if chunk is None:
        chunk = min(defaults.SAMPLED_CHUNK, room)
    options = SurveyOptions(chunk=chunk, sample=sample, seed=seed, passages=passages).fitted(room)

    # Past this length the model encodes positions in another way, so a shorter chunk must not be padded to it.
    if chunk + len(tokenizer.bos) > model.spec.long_after:
        positions = 1  # one chunk in each batch

    with ScratchFolder() as scratch:
        reader = CorpusReader(tokenizer, files)
        with CORPUS.write(scratch) as flat:
            text_counts = tokenise_files(reader, options, flat, progress)
        corpus = read_corpus(scratch)

        # No shard is written, so one may as well hold the whole sample.
        plan = ShardPlan(corpus, tokenizer.bos, options, shard_size=sample + chunk)
        if plan.decisions < fewest:
            raise InputError(
                f"this study needs {fewest} decisions, not {plan.decisions}; "
                f"give more text or a larger {argument('sample')}"
            )
        reader.report(text_counts["documents"], text_counts["tokens"])

        batches: list[Batch] = []
        for shard in range(plan.shards):
            batches.extend(plan.batches(shard, positions))
        return batches


def prompt_batch(prompt: Prompt) -> Batch:
    """A prompt as one passage, with a decision at each token that the tokenizer did not add."""
    contexts = Contexts.of_prompt(prompt.ids, prompt.added)
    assert contexts.next_ids is not None
    columns = {"next_id": contexts.next_ids, "passage": np.zeros(len(contexts), np.int64)}
    return Batch(decisions=np.arange(len(contexts)), contexts=contexts, columns=columns)


def held_out(passages: np.ndarray, every: int) -> np.ndarray:
    """[decisions], whether each is held out from fitting. `passages` is [decisions], the passage of each.

    One passage in `every` is held out, starting with the second, so that a lone passage is fitted on.
    """
    _, passage_ranks = np.unique(passages, return_inverse=True)
    return passage_ranks % every == 1
