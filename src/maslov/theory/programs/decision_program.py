"""`export`: a prompt's last decision as a program. Its facts are measurements, and the rest is derived."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core import defaults
from maslov.core.defaults import CONVENTIONS
from maslov.core.errors import InputError, require_at_least, require_choice
from maslov.core.input_files import PathLike
from maslov.core.version import __version__
from maslov.model.model import Model
from maslov.readout.decomposition import last_decision, source_names, source_vectors
from maslov.retrieval.routes import DEFAULT_CAPS, Caps, Proposals
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store import StoreInfo
from maslov.text.contexts import Contexts
from maslov.text.prompts import PromptLike, read_prompt
from maslov.theory.datalog.engine import run
from maslov.theory.datalog.parser import parse
from maslov.theory.programs.program_file import SIGNATURE, Draft, Facts, check_destination, remark, rules
from maslov.theory.programs.store_program import context_facts, store_facts

UNIT = 1e-6  # weights are written to six places
TEMPERATURES = (0.01, 1000.0)  # below, those six places would show in the probabilities
MOST_CONTRIBUTIONS = 200_000
ROUNDING_ALLOWED = 1e-4  # of the terms' sizes, which is far more than float32 loses
CONTEXT_SHOWN = 40  # tokens


@dataclass(frozen=True, repr=False)
class Export:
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
    probs: dict[int, float]  # of the exported tokens, from the forward pass, at `temperature`
    rest: float
    rounding: float  # the largest gap between the sources' sum and the forward pass's logit
    facts: int
    path: str | None
    facts_folder: str | None
    program: str

    def __repr__(self) -> str:
        return f"<Export of {self.token!r} by {self.model}: {self.facts:,} facts>"

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "program"}
        return fields | {"store": self.store and self.store.to_json()}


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
    """The last decision, among the `candidates` highest logits, as a Soufflé program, written to `out` if given.

    `level` is "block" or "head", `gram` adds the tokens' inner products, and `facts` forces .facts files on or off.
    """
    require_choice("convention", convention, CONVENTIONS)
    require_choice("level", level, ("block", "head"))
    require_at_least("candidates", candidates, 1)
    if not TEMPERATURES[0] <= temperature <= TEMPERATURES[1]:
        raise InputError(f"--temperature cannot be {temperature}; give {TEMPERATURES[0]} to {TEMPERATURES[1]:g}")
    names, count = source_names(model, level), min(candidates, model.spec.vocabulary)
    if count * (len(names) + gram * count // 2) > MOST_CONTRIBUTIONS:
        raise InputError(f"this export would have over {MOST_CONTRIBUTIONS:,} weights; lower --candidates")
    if facts and out is None:
        raise InputError(".facts files need a place; give --out")
    path, temperature = None if out is None else Path(out), round(temperature, 6)
    if path:
        check_destination(path)
    ids = read_prompt(model.tokenizer, prompt, model.spec.context, chat).ids
    opened = resolve_store(model, store, progress)

    activity, logits = last_decision(model, ids)
    order, seen = np.argsort(-logits, kind="stable"), model.kernel.capped(logits)
    tokens, token = order[:count], int(order[0])
    rows = model.host_unembedding[tokens].astype(np.float64)
    mean = model.backend.get(model.unembedding.mean).astype(np.float64) if convention == "centred" else None
    contributions, rounding = _contributions(
        names, next(source_vectors(model, activity, level)), rows, mean, logits, tokens
    )
    draft = Draft([_heading(model, ids, convention, opened.info() if opened else None), context_facts(ids)])
    draft.parts += [*store_facts(opened, caps, ids), rules("store")] if opened else []
    draft.parts += [_labels(model, tokens), contributions, *_rest(seen[order[count:]], seen[token], temperature)]
    draft.parts += [_gram(tokens, rows if mean is None else rows - mean)] if gram else []
    draft.parts += [rules("decision"), *_softmax(model.spec.logit_cap), *([rules("route")] if opened else [])]

    contexts = Contexts.of([ids], [len(ids) - 1])
    route = Proposals(opened, contexts, caps).route(tokens[:1])["route"][0] if opened else None
    _check(draft, len(ids), token, float(logits[token]), route)
    folder = draft.facts_folder(path, facts) if path else None
    if path:
        draft.write(path, folder)
    mass = np.exp((seen - seen[token]) / temperature)
    return Export(
        model=model.name,
        convention=convention,
        store=opened.info() if opened else None,
        ids=ids.tolist(),
        level=level,
        temperature=temperature,
        token_id=token,
        token=model.tokenizer.label(token),
        logit=float(logits[token]),
        route=route,
        probs=dict(zip(tokens.tolist(), (mass[tokens] / mass.sum()).tolist())),
        rest=float(mass[order[count:]].sum() / mass.sum()),
        rounding=rounding,
        facts=draft.fact_count,
        path=str(path) if path else None,
        facts_folder=str(folder) if folder else None,
        program=draft.text(folder),
    )


def _heading(model: Model, ids: np.ndarray, convention: str, store: StoreInfo | None) -> str:
    text = ("..." if len(ids) > CONTEXT_SHOWN else "") + model.tokenizer.decode(ids[-CONTEXT_SHOWN:])
    return (
        f"{SIGNATURE} {__version__}: one next-token decision. Facts are measurements, and the rest is derived.\n"
        "// Run it with `maslov eval`, or with `souffle` from this folder.\n"
        f"// Model: {remark(model.name)}, {convention} convention\n"
        f"// Store: {remark(str(store)) if store else 'none, so there is no route'}\n"
        f"// Text: {remark(text)}"
    )


def _labels(model: Model, tokens: np.ndarray) -> Facts:
    columns = [tokens, [model.tokenizer.label(token) for token in tokens.tolist()]]
    return Facts("label", "tok:number, text:symbol", "The tokens that compete. No rule reads this.", columns, True)


def _contributions(
    names: list[str],
    vectors: np.ndarray,
    rows: np.ndarray,
    mean: np.ndarray | None,
    logits: np.ndarray,
    tokens: np.ndarray,
) -> tuple[Facts, float]:
    comment = (
        "THE DENSE REMAINDER. No rule explains these: they are what each source adds to each token's logit.\n"
        '"rounding" is what float32 lost, so that the sum is the logit of the forward pass.'
    )
    table = (rows if mean is None else rows - mean) @ vectors.T  # [tokens, sources]
    if mean is not None:
        comment += '\n"common" is the part that all tokens share, which changes no probability.'
        names, table = [*names, "common"], np.column_stack([table, np.full(len(rows), vectors.sum(0) @ mean)])
    gaps = abs(logits[tokens] - table.sum(1))
    if (gaps > ROUNDING_ALLOWED * (abs(rows) @ abs(vectors).sum(0))).any():
        raise InputError(f"the sources miss the model's logits by {gaps.max():.2g}; check the model with maslov verify")
    units, targets = np.round(table / UNIT), np.round(logits[tokens] / UNIT)
    targets[1:] = np.minimum(targets[1:], targets[0] - 1)  # a tie would be left to the order of addition
    weights = np.column_stack([units, targets - units.sum(1)]) * UNIT + 0.0
    columns = [[*names, "rounding"] * len(tokens), np.repeat(tokens, weights.shape[1]), weights.ravel()]
    return Facts("contrib", "source:symbol, tok:number, w:float", comment, columns), float(gaps.max())


def _rest(others: np.ndarray, top: float, temperature: float) -> list[Facts]:
    """`others` are the logits without a contribution, highest first. Where there are none, their mass underflows."""
    highest = float(others[0]) if len(others) else top - 800 * temperature
    mass = highest + temperature * np.log(max(1.0, np.exp((others - highest) / temperature).sum()))
    comments = (
        "All other tokens: temperature times the log of their summed exp(logit / temperature).",
        "How many they are, and their highest logit, which bound that mass at any other temperature.",
    )
    return [
        Facts("temperature", "t:float", "", [[temperature]], inline=True),
        Facts("rest", "l:float", comments[0], [[mass]], inline=True),
        Facts("rest_extent", "n:number, highest:float", comments[1], [[len(others)], [highest]], inline=True),
    ]


def _softmax(cap: float | None) -> list[str | Facts]:
    if cap is None:
        return [rules("softmax")]
    on_capped = rules("softmax").replace("logit(", "capped(").replace("top(", "capped_top(")
    return [Facts("soft_cap", "c:float", "", [[float(cap)]], inline=True), rules("cap"), on_capped]


def _gram(tokens: np.ndarray, rows: np.ndarray) -> Facts:
    first, second = np.array(list(combinations_with_replacement(range(len(tokens)), 2))).T
    columns = [tokens[first], tokens[second], (rows @ rows.T)[first, second]]
    return Facts("gram", "a:number, b:number, g:float", "Inner products of the tokens' rows, each pair once.", columns)


def _check(draft: Draft, length: int, token: int, logit: float, route: str | None) -> None:
    relations = run(parse(draft.text(None), "the export"), max_rounds=max(defaults.MOST_ROUNDS, 4 * length))
    derived = dict(relations["logit"].rows.keys()).get(token, np.inf)
    routes = [found for _, found in relations["route"]] if route else [None]
    if list(relations["decide"]) != [(token,)] or abs(derived - logit) > 2 * UNIT or routes != [route]:
        raise InputError("the program does not yield the model's decision, so it was not written; report this prompt")
