"""`export`: a prompt's last decision as a Datalog program. Its facts are measurements, and the rest is derived."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core import defaults
from maslov.core.errors import InputError, argument, require_at_least, require_choice
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.core.version import __version__
from maslov.model.model import Model, require_loaded
from maslov.readout.decomposition import source_names
from maslov.retrieval.routes import DEFAULT_CAPS, Caps, Proposals
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store import Store
from maslov.retrieval.store_info import StoreInfo
from maslov.text.contexts import Contexts
from maslov.text.prompts import PromptLike, read_prompt
from maslov.theory.datalog.engine import run
from maslov.theory.datalog.parser import parse
from maslov.theory.programs.decision_facts import (
    UNIT,
    MeasuredDecision,
    contribution_facts,
    gram_facts,
    label_facts,
    rest_facts,
)
from maslov.theory.programs.program_file import SIGNATURE, Draft, Facts, check_destination, remark, rules
from maslov.theory.programs.store_program import context_facts, store_facts

LEVELS = ("block", "head")
LOWEST_TEMPERATURE = 0.01  # below this, the weights' six places would show in the probabilities
HIGHEST_TEMPERATURE = 1000.0
MOST_WEIGHTS = 200_000
CONTEXT_SHOWN = 40  # tokens of the prompt that the heading quotes
ROUNDS_A_TOKEN = 4  # induction's rules walk the context once for each of three spans, one token a round


@dataclass(frozen=True, repr=False)
class Export:
    """A decision as a Datalog program, and the forward pass's own figures to compare with what it derives.

    Attributes:
        model: The model's name.
        convention: "centred" or "paper": how the logits were split among the sources.
        store: The store whose rules are in the program, or None.
        ids: The prompt's token ids.
        level: "block" or "head": the sources that have their own facts.
        temperature: The temperature at which the program's probabilities are exact.
        token_id: The model's greedy token.
        token: That token's text.
        logit: That token's logit.
        route: "retrieved", "selected" or "composed"; None without a store.
        probs: Each exported token's probability at `temperature`, by id, from the forward pass.
        rest: The probability of all other tokens together.
        rounding: The largest gap between the sum of a token's sources and its logit in the forward pass.
        facts: How many facts the program has.
        path: The file that was written, or None.
        facts_folder: The folder of .facts files beside it, or None if the program holds its own facts.
        program: The program's text.
        engine: What ran the model: "native" or "transformers".
    """

    model: str
    convention: str
    store: StoreInfo | None
    ids: list[int]
    level: str
    temperature: float
    token_id: int
    token: str
    logit: float
    route: str | None
    probs: dict[int, float]
    rest: float
    rounding: float
    facts: int
    path: str | None
    facts_folder: str | None
    program: str
    engine: str = "native"

    def __repr__(self) -> str:
        return f"<Export of {self.token!r} by {self.model}: {self.facts:,} facts>"

    def to_json(self) -> dict[str, Any]:
        """The fields as plain JSON values, without the program's text."""
        document = dict(vars(self))
        del document["program"]
        document["store"] = self.store.to_json() if self.store else None
        return document


@warns_of_idle("export")
def export(
    model: Model,
    prompt: PromptLike,
    out: PathLike | None = None,
    *,
    store: StoreLike = None,
    convention: str = "centred",
    candidates: int = defaults.EXPORTED_TOKENS,
    level: str = "block",
    gram: bool = False,
    temperature: float = 1.0,
    facts: bool | None = None,
    chat: bool = False,
    caps: Caps = DEFAULT_CAPS,
    progress: bool = True,
) -> Export:
    """Write a prompt's last decision as a Datalog program, for `evaluate` or Soufflé.

    The program is run before it is written, to check that it derives the model's own token, logit and route.

    Args:
        model: The model whose decision it is.
        prompt: Text, or token ids.
        out: The file to write, which replaces an earlier export. By default nothing is written.
        store: A store or its path, or "none" for a program without a route. By default, the starter store.
        convention: "centred" sets apart the share of the logits that all tokens have in common. "paper" does not.
        candidates: How many of the tokens with the highest logits get their own facts.
        level: "block" for a fact from each block, or "head" to split attention into its heads.
        gram: Whether to add the inner products of those tokens' unembedding rows.
        temperature: The temperature at which the program's probabilities are exact.
        facts: Whether the facts go to .facts files in a folder beside `out`. By default they do if they are many.
        chat: Whether to put the prompt in the model's chat template.
        caps: How many candidates each of the store's rules may propose.
        progress: Whether to show a progress bar, if the starter store has to be captured.

    Returns:
        The program, with the forward pass's token and probabilities.

    Example:
        exported = maslov.export(model, "The capital of France is", "decision.dl", level="head")
    """
    require_loaded(model)
    require_choice("convention", convention, defaults.CONVENTIONS)
    require_choice("level", level, LEVELS)
    require_at_least("candidates", candidates, 1)
    temperature = _checked_temperature(temperature)
    listed_count = min(candidates, model.spec.vocabulary)
    _check_size(len(source_names(model, level)), listed_count, gram)
    path = _checked_path(out, facts)
    ids = read_prompt(model.tokenizer, prompt, model.spec.context, chat).ids
    opened = resolve_store(model, store, progress)
    store_info = opened.info() if opened else None

    decision = MeasuredDecision.of(model, ids, listed_count, level, convention)
    contributions, rounding = contribution_facts(decision)
    route = _route(opened, ids, decision.token, caps) if opened else None

    draft = Draft([_heading(model, ids, convention, store_info), context_facts(ids)])
    if opened:
        draft.add(*store_facts(opened, caps, ids), rules("store"))
    draft.add(label_facts(model, decision), contributions, *rest_facts(decision, temperature))
    if gram:
        draft.add(gram_facts(decision))
    draft.add(rules("decision"), *_softmax_parts(model.spec.logit_cap))
    if opened:
        draft.add(rules("route"))
    _check_program(draft, decision, route, context_length=len(ids))

    folder = None
    if path is not None:
        folder = draft.facts_folder(path, facts)
        draft.write(path, folder)

    masses = decision.masses(temperature)
    listed_probs = masses[decision.listed] / masses.sum()
    return Export(
        model=model.name,
        convention=convention,
        store=store_info,
        ids=ids.tolist(),
        level=level,
        temperature=temperature,
        token_id=decision.token,
        token=model.tokenizer.label(decision.token),
        logit=decision.logit,
        route=route,
        probs=dict(zip(decision.listed.tolist(), listed_probs.tolist())),
        rest=float(masses[decision.others].sum() / masses.sum()),
        rounding=rounding,
        facts=draft.fact_count,
        path=str(path) if path else None,
        facts_folder=str(folder) if folder else None,
        program=draft.text(folder),
        engine=model.engine,
    )


def _checked_temperature(temperature: float) -> float:
    """The temperature to the six places that the program will hold."""
    if not LOWEST_TEMPERATURE <= temperature <= HIGHEST_TEMPERATURE:
        allowed = f"{LOWEST_TEMPERATURE:g} to {HIGHEST_TEMPERATURE:g}"
        raise InputError(f"{argument('temperature')} cannot be {temperature}; give {allowed}")
    return round(temperature, 6)


def _check_size(source_count: int, listed_count: int, gram: bool) -> None:
    weights_a_token = source_count
    if gram:
        weights_a_token += listed_count // 2
    if listed_count * weights_a_token > MOST_WEIGHTS:
        raise InputError(f"this export would have over {MOST_WEIGHTS:,} weights; lower {argument('candidates')}")


def _checked_path(out: PathLike | None, separate_facts: bool | None) -> Path | None:
    if out is None:
        if separate_facts:
            raise InputError(f".facts files need a place; give {argument('out')}")
        return None
    path = Path(out)
    check_destination(path)
    return path


def _route(store: Store, ids: np.ndarray, token: int, caps: Caps) -> str:
    contexts = Contexts.of([ids], [len(ids) - 1])
    columns = Proposals(store, contexts, caps).route(np.array([token]))
    return columns["route"][0]


def _heading(model: Model, ids: np.ndarray, convention: str, store: StoreInfo | None) -> str:
    text = model.tokenizer.decode(ids[-CONTEXT_SHOWN:])
    if len(ids) > CONTEXT_SHOWN:
        text = "..." + text
    store_words = remark(str(store)) if store else "none, so there is no route"
    return (
        f"{SIGNATURE} {__version__}: one next-token decision. Facts are measurements, and the rest is derived.\n"
        "// Run it with `maslov eval`, or with `souffle` from this folder.\n"
        f"// Model: {remark(model.name)}, {convention} convention\n"
        f"// Store: {store_words}\n"
        f"// Text: {remark(text)}"
    )


def _softmax_parts(logit_cap: float | None) -> list[str | Facts]:
    """The softmax's rules. For a model that caps its logits, they read the capped ones."""
    softmax = rules("softmax")
    if logit_cap is None:
        return [softmax]
    cap_fact = Facts(name="soft_cap", attributes="c:float", columns=[[float(logit_cap)]], inline=True)
    capped_softmax = softmax.replace("logit(", "capped(").replace("top(", "capped_top(")
    return [cap_fact, rules("cap"), capped_softmax]


def _check_program(draft: Draft, decision: MeasuredDecision, route: str | None, context_length: int) -> None:
    """Run the program, and refuse it unless it derives the forward pass's token and logit, and the store's route."""
    program = parse(draft.text(folder=None), "the export")
    relations = run(program, max_rounds=max(defaults.MOST_ROUNDS, ROUNDS_A_TOKEN * context_length))
    derived_logits: dict[int, float] = dict(list(relations["logit"]))

    same_token = list(relations["decide"]) == [(decision.token,)]
    same_logit = abs(derived_logits.get(decision.token, np.inf) - decision.logit) <= 2 * UNIT
    same_route = route is None or list(relations["route"]) == [(decision.token, route)]
    if not (same_token and same_logit and same_route):
        raise InputError("the program does not yield the model's decision, so it was not written; report this prompt")
