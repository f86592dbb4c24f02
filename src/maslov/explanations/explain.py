"""`explain`: every decision of one prompt, in full."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from maslov.core.defaults import RULE_SETS
from maslov.core.errors import InputError, argument, require_choice
from maslov.core.progress import progress_bar
from maslov.explanations.continuation import OnToken, continuation_of
from maslov.explanations.decisions import ExplainedText, decisions_of
from maslov.explanations.details import Detail, details_of
from maslov.explanations.last_decision import LastDecision
from maslov.explanations.lens import lens_of
from maslov.explanations.routing import routed_decisions, routed_target
from maslov.explanations.trace import Decision, Trace
from maslov.model.generation import require_room
from maslov.model.model import Model, require_loaded, require_tap_fits
from maslov.model.recorder import positions_at_once, record
from maslov.model.taps import Tap
from maslov.readout.context_needed import context_needed
from maslov.readout.reader import Reader
from maslov.retrieval.routes import DEFAULT_CAPS, Caps, Proposals, check_rules
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store import Store
from maslov.text.contexts import Contexts
from maslov.text.prompts import PromptLike, lacks_space, read_prompt, read_target

log = logging.getLogger("maslov")


def explain(
    model: Model,
    prompt: PromptLike,
    *,
    store: StoreLike = None,
    convention: str = "centred",
    generate: int = 0,
    against: str | int | None = None,
    need: bool = False,
    chat: bool = False,
    caps: Caps = DEFAULT_CAPS,
    rules: str = "paper",
    detail: bool = True,
    progress: bool = True,
    token: str | int | None = None,
    lens: bool = False,
    tap: Tap | None = None,
    continuation: Sequence[int] = (),
    on_token: OnToken | None = None,
) -> Trace:
    """Say, for each position of a prompt, where the model's next token came from and what carried it.

    Args:
        model: From `maslov.load`.
        prompt: Text, or token ids.
        store: The rules that routes are relative to: a `Store`, its path, or "none" for no routes. By default, the
            model's starter store, which is captured on first use.
        convention: "centred", or "paper" for the one behind the published numbers.
        generate: Continue the prompt greedily by this many tokens, and explain those too.
        against: A token, as text or an id, to compare the last decision with, or `token` if that is given.
            A leading space counts.
        need: Find each decision's `context_needed`, by rerunning the model on only the last few tokens.
        chat: Wrap the prompt in the model's chat template. Generation then stops at the end of the model's turn, as it
            does after a list of messages.
        caps: How many candidates each of the store's rules gives.
        rules: "paper", or "longest" to put a rule for matches of any length before the paper's.
        detail: Also work out what only the explorer page needs. False saves that time.
        progress: Show a progress bar on stderr if the work is slow.
        token: A token, as text or an id, to explain at the last decision, whether or not the model picks it.
        lens: Also find what the last decision would be after each layer (the logit lens).
        tap: A function that edits values inside the model, which is then explained as edited. See `SiteTap`.
        continuation: Token ids to put after the prompt, in place of generating. They count as `generated`. With a
            `tap`, this explains what the edited model makes of the text that the unedited one wrote.
        on_token: A function that is called with each `GeneratedToken`, as soon as it is written.

    Returns:
        A `Trace`, in which `trace[i]` is the decision made after position i.

    Example:
        last = maslov.explain(model, "The capital of France is")[-1]
        print(last.token, last.route, last.margin, last.top_source)
    """
    require_loaded(model)
    tokenizer = model.tokenizer
    require_tap_fits(model, tap)
    given = read_prompt(tokenizer, prompt, model.spec.context, chat)
    require_room(model.spec.context, len(given.ids), generate, "generate")
    if len(given.ids) + len(continuation) > model.spec.context:
        raise InputError(
            f"the prompt and {argument('continuation')} exceed the model's context of {model.spec.context:,} tokens; "
            "shorten one"
        )
    if generate and len(continuation):
        raise InputError(f"{argument('generate')} and {argument('continuation')} both follow the prompt; give one")
    token_ids = None if token is None else read_target(tokenizer, token, "token")
    if not given.is_chat and not generate and lacks_space(prompt, token):
        log.warning("%s has no leading space, so it goes on the prompt's last word.", argument("token"))
    against_ids = None if against is None else read_target(tokenizer, against)
    reader = Reader(model.unembedding, model.sources, convention)
    require_choice("set of rules", rules, RULE_SETS)
    ids = given.ids.tolist() + tokenizer.checked(continuation, argument("continuation")).tolist()
    opened = resolve_store(model, store, progress)  # after every check, since it may have to capture a store
    check_rules(opened, rules)

    def propose(contexts: Contexts) -> Proposals | None:
        return None if opened is None else Proposals(opened, contexts, caps, rules)

    ids += continuation_of(model, given, generate, tap, on_token, propose, progress)
    text = ExplainedText(ids[given.added :], prompt_length=len(given.ids) - given.added, bos_length=given.added)
    contexts = Contexts.of_prompt(np.array(ids), given.added)

    decisions: list[Decision] = []
    details: list[Detail] = []
    with model.backend.computing(), progress_bar("Explaining", len(contexts), "decisions", progress) as bar:
        for recording in record(model, contexts, tap=tap):  # a long prompt is recorded in several spans
            span = contexts.select(recording.decisions)
            anatomy = reader.read(recording, span.next_ids, own_argmaxes=True)
            if need:
                positions = positions_at_once(model.spec, model.backend.batch_bytes())
                needed = context_needed(model, span, anatomy.competition.tokens, positions, tap)
                anatomy.columns["context_needed"] = needed
            proposals = propose(span)
            of_span = list(decisions_of(model, text, span, recording, anatomy))
            if proposals is not None:
                of_span = routed_decisions(of_span, tokenizer, proposals, text.bos_length)
            decisions += of_span
            if detail:
                details += details_of(model, recording, anatomy.competition, proposals)
            bar.update(len(recording))

        # The last span holds the last decision.
        last = LastDecision(model, recording, anatomy, convention)
        explained_id = None if token_ids is None else token_ids[0]
        target = None if token_ids is None else last.target(token_ids, span)
        if target is not None and proposals is not None:
            target = routed_target(target, tokenizer, proposals, text.bos_length)
        contrast = None if against_ids is None else last.contrast(against_ids, explained_id)
        layers = lens_of(model, recording, decisions[-1].token_id, explained_id) if lens else None

    if tap is not None and generate:
        _warn_if_generation_differs(decisions, text.prompt_length)
    return Trace(
        model=model.name,
        convention=convention,
        store=None if opened is None else opened.info(),
        caps=caps,
        ids=ids,
        texts=tokenizer.texts(text.ids),
        decisions=decisions,
        against=contrast,
        details=details if detail else None,
        engine=model.engine,
        level=model.level,
        level_reason=model.level_reason,
        need=need,
        rules=rules,
        token=target,
        lens=layers,
        tapped=tap is not None,
    )


def with_details(trace: Trace, model: Model, store: Store) -> Trace:
    """Add what the explorer page needs to a trace that was made without it, and without a tap.

    It takes one more pass, since the page gives the model's probability of each token that the store proposes.
    """
    contexts = Contexts.of_prompt(np.array(trace.ids), bos_length=len(trace.ids) - len(trace))
    reader = Reader(model.unembedding, model.sources, trace.convention)
    details: list[Detail] = []
    with model.backend.computing():
        for recording in record(model, contexts):
            span = contexts.select(recording.decisions)
            competition = reader.read(recording, span.next_ids).competition
            details += details_of(model, recording, competition, Proposals(store, span, trace.caps, trace.rules))
    return replace(trace, details=details)


def _warn_if_generation_differs(decisions: list[Decision], prompt_length: int) -> None:
    """A tap that goes by position acts in one way on each new token alone, and in another on the whole text."""
    for decision in decisions[prompt_length - 1 : -1]:
        if decision.token_id != decision.next_id:
            log.warning(
                "After position %d, the tapped model picks another token than it generated. It generated a token at a "
                "time and is explained on the whole text, so the tap should treat every position alike.",
                decision.position,
            )
            return
