"""`attention`: how far each head is from hard attention, and what the model does when it is taken there."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from maslov.core import defaults
from maslov.core.errors import InputError, argument, either_name, require_at_least, require_within
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.result_page import ResultWithPage
from maslov.interventions.trials import run_trials, trial_positions
from maslov.model.model import Model, require_kernel
from maslov.retrieval.routes import DEFAULT_CAPS, Caps
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store_info import StoreInfo
from maslov.surveys.samples import prompt_batch, sampled_chunks
from maslov.text.batch import Batch
from maslov.text.files import Files, as_text_files
from maslov.text.prompts import PromptLike, read_prompt
from maslov.theory.tropical.beta_sweep import BetaSweep, Sharpened, Sharpening, checked_betas
from maslov.theory.tropical.hard_heads import FEWEST_DECISIONS, Halves, HardSet, find_hard_set, heads_by_harm
from maslov.theory.tropical.heads import HeadRow, HeadWatcher, head_rows

MOST_RANDOM_SETS = 1000


@dataclass(frozen=True, repr=False)
class AttentionStudy(ResultWithPage):
    """How near a model's attention is to hard attention. `maslov.attention` makes one.

    Attributes:
        model: The model's name.
        store: The store that the routes are relative to, if there is one.
        ids: The prompt's tokens, or None where files were measured.
        n: How many decisions were measured.
        token_ids: The real model's token at each decision, in reading order.
        heads: Each head's distance from hard attention.
        sweep: For each beta, the model with all its layers sharpened.
        layers: For each beta other than 1, the model with one layer at a time sharpened.
        hard_set: Heads that can go hard together. None if none were asked for, or there was too little text.
        notes: What could not be measured, and why.
        prompt: The text of `ids`, or None.
    """

    model: str
    store: StoreInfo | None
    ids: list[int] | None
    n: int
    token_ids: list[int]
    heads: list[HeadRow]
    sweep: list[Sharpened]
    layers: list[Sharpened]
    hard_set: HardSet | None
    notes: list[str]
    prompt: str | None = None

    def __repr__(self) -> str:
        return f"<AttentionStudy of {len(self.heads)} heads of {self.model}, over {self.n:,} decisions>"

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each head, indexed by its name."""
        import pandas as pd

        rows = [asdict(head) for head in self.heads]
        return pd.json_normalize(rows, sep="_").set_index("name")

    def to_json(self) -> dict[str, Any]:
        """The study as plain dicts and lists. JSON has no infinity, so that beta is the text "inf"."""
        document = asdict(self)
        for entry in document["sweep"] + document["layers"]:
            if entry["beta"] == math.inf:
                entry["beta"] = "inf"
        return document


@warns_of_idle("attention")
def attention(
    model: Model,
    prompt: PromptLike | None = None,
    *,
    files: Files | None = None,
    corpus: Files | None = None,
    betas: Sequence[float] = defaults.BETAS,
    layers: bool = True,
    hard_set: bool = True,
    agreement: float = defaults.KEPT_AGREEMENT,
    random_sets: int = defaults.RANDOM_SETS,
    store: StoreLike = None,
    caps: Caps = DEFAULT_CAPS,
    sample: int = defaults.ATTENTION_SAMPLE,
    chunk: int | None = None,
    seed: int = 0,
    field: str = "text",
    encoding: str | None = None,
    chat: bool = False,
    progress: bool = True,
) -> AttentionStudy:
    """Measure how far each head is from hard attention, and rerun the model with its attention sharpened.

    Hard attention reads only the position with the best score. Give either `prompt` or `files`.

    Args:
        model: From `maslov.load`.
        prompt: Text, a list of messages, or token ids. Each of its tokens is a decision.
        files: Text files or folders to measure a sample of, in place of a prompt.
        corpus: Another name for `files`.
        betas: Multiply the attention scores by each of these in turn. `math.inf` is hard attention.
        layers: Also sharpen one layer at a time.
        hard_set: With `files`, find a set of heads that can go hard together.
        agreement: The share of its tokens that the model must keep when that set is hard.
        random_sets: How many random sets to compare that set with.
        store: The rules that routes are relative to, or "none". By default, the model's starter store.
        caps: How many candidates each rule may propose.
        sample: About how many decisions to spread over the files.
        chunk: Cut the files into chunks of this many tokens.
        seed: The seed of the sample and of the random sets.
        field: Where a row has its text. See `TextFiles`.
        encoding: The encoding of the files, if it is not UTF-8.
        chat: Wrap the prompt in the model's chat template.
        progress: Show progress bars on stderr if the work is slow.

    Returns:
        An `AttentionStudy`, with a row for each head in `heads` and one for each beta in `sweep`.

    Example:
        study = maslov.attention(model, files="book.txt", betas=[2, math.inf])
        tokens_kept_when_hard = study.sweep[-1].agreement
    """
    require_kernel(model, "attention")
    files = either_name("files", files, "corpus", corpus)
    betas = checked_betas(betas)
    require_within("agreement", agreement, 0, 1)
    require_within("random_sets", random_sets, 0, MOST_RANDOM_SETS)
    require_at_least("seed", seed, 0)

    if prompt is not None and files is None:
        given = read_prompt(model.tokenizer, prompt, model.spec.context, chat)
        ids = given.ids.tolist()
        batches = [prompt_batch(given)]
    elif prompt is None and files is not None and not chat:
        ids = None
        text_files = as_text_files(files, field, encoding)
        batches = sampled_chunks(model, text_files, sample, chunk, seed, trial_positions(model), progress)
    else:
        raise InputError(f"give either a prompt, or {argument('files')} without {argument('chat', True)}")
    _require_several_tokens(batches)
    rules = resolve_store(model, store, progress)
    halves = Halves(batches)
    finds_hard_set = hard_set and halves.are_large_enough

    # All the trials run together, so that they share the plain pass. A beta of 1 is that pass itself.
    other_betas = [beta for beta in dict.fromkeys(betas) if beta != 1]
    whole_model = [Sharpening(beta) for beta in other_betas]
    single_layers = _in_each_layer(model, other_betas) if layers else []
    hard_layers = _in_each_layer(model, [math.inf]) if finds_hard_set else []
    sharpenings = list(dict.fromkeys(whole_model + single_layers + hard_layers))

    watcher_of = {batch: HeadWatcher(model, batch) for batch in batches}
    watchers = list(watcher_of.values())
    edits = [sharpening.edit(model) for sharpening in sharpenings]
    trials = run_trials(model, batches, edits, "Sharpening", progress, watch=lambda batch: watcher_of[batch])
    sweep = BetaSweep(sharpenings, trials, batches, rules, caps)

    hard_heads = None
    notes = []
    if finds_hard_set:
        order = heads_by_harm(halves, sweep.kl(hard_layers), watchers)
        hard_heads = find_hard_set(
            model, halves, order, target=agreement, random_sets=random_sets, seed=seed, progress=progress
        )
    elif hard_set:
        notes.append(_too_little_text_note(is_prompt=prompt is not None))

    return AttentionStudy(
        model=model.name,
        store=None if rules is None else rules.info(),
        ids=ids,
        n=sum(len(batch.contexts) for batch in batches),
        token_ids=sweep.plain_token_ids,
        heads=head_rows(model, watchers),
        sweep=[sweep.result(Sharpening(beta)) for beta in betas],
        layers=[sweep.result(sharpening) for sharpening in single_layers],
        hard_set=hard_heads,
        notes=notes,
        prompt=None if ids is None else model.tokenizer.decode(ids),
    )


def _require_several_tokens(batches: Sequence[Batch]) -> None:
    decision_count = sum(len(batch.contexts) for batch in batches)
    text_count = sum(len(batch.contexts.tokens) for batch in batches)
    if decision_count == text_count:
        raise InputError("one token has nothing else to attend to; give two or more")


def _in_each_layer(model: Model, betas: Iterable[float]) -> list[Sharpening]:
    return [Sharpening(beta, layer) for beta in betas for layer in range(model.spec.layers)]


def _too_little_text_note(is_prompt: bool) -> str:
    # The note is part of the JSON, so it keeps the name under which it was released.
    remedy = argument("corpus") if is_prompt else f"more text or a larger {argument('sample')}"
    return (
        f"A set of hard heads needs {FEWEST_DECISIONS} decisions to choose it, and as many in other passages to "
        f"score it; give {remedy}."
    )
