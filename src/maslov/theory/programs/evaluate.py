"""`evaluate`: run a program under a semiring and, where it is a decision, read the token and its probabilities."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from maslov.algebra.semirings import MIN_PLUS, Semiring, semiring_named
from maslov.core import defaults
from maslov.core.atomic_files import new_file
from maslov.core.errors import InputError
from maslov.core.input_files import PathLike, open_text
from maslov.theory.datalog import syntax as s
from maslov.theory.datalog.engine import run
from maslov.theory.datalog.fact_files import as_text, file_of, read_facts
from maslov.theory.datalog.parser import MOST_CHARACTERS, parse
from maslov.theory.datalog.relations import Relation, Row
from maslov.theory.datalog.values import fitted
from maslov.theory.programs.softmax import Rest, shares

COMPETITION = "competition"
log = logging.getLogger("maslov")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """`evaluation["path"]` gives any relation's rows, sorted. The fields from `token_id` on are a decision's."""

    semiring: str
    temperature: float | None
    program: s.Program
    computed: dict[str, Relation]
    token_id: int | None = None
    token: str | None = None
    logit: float | None = None
    route: str | None = None
    value: Any = None  # the semiring's sum over the listed tokens
    logits: dict[int, float] = field(default_factory=dict)  # highest first
    labels: dict[int, str] = field(default_factory=dict)
    probs: dict[int, float] | None = None
    rest: float | None = None  # None where the program says nothing of the other tokens
    exact: bool | None = None  # whether `probs` are over the whole vocabulary, and no estimate
    prob_bounds: dict[int, tuple[float, float]] | None = None
    rest_bounds: tuple[float, float] | None = None
    warnings: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        decided = "" if self.token_id is None else f": token {self.token_id}"
        return f"<Evaluation of {self.program.name} under {self.semiring}{decided}>"

    def __getitem__(self, relation: str) -> list[Row]:
        return sorted(self.computed[relation])

    @property
    def relations(self) -> dict[str, list[Row]]:
        """Those that the program outputs."""
        return {directive.relation: self[directive.relation] for directive in self.program.outputs}

    def write(self, folder: PathLike) -> None:
        """A .csv file for each output, as Soufflé writes them."""
        files = {Path(folder) / file_of(self.program, output, ".csv"): output for output in self.program.outputs}
        for path, output in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with new_file(path) as stream:
                attributes = self.program.relations[output.relation].attributes
                stream.write(as_text(self[output.relation], output, attributes).encode())

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name not in ("program", "computed")}
        return fields | {"relations": self.relations}


def evaluate(
    program: PathLike | None = None,
    semiring: str | Semiring[Any] = "max",
    *,
    text: str | None = None,
    temperature: float | None = None,
    facts: Mapping[str, Iterable[Sequence[s.Scalar]]] | None = None,
    facts_folder: PathLike | None = None,
    max_facts: int = defaults.MOST_FACTS,
    max_rounds: int = defaults.MOST_ROUNDS,
) -> Evaluation:
    """Run the file `program`, or the program `text`. `facts` replace those of the relations that they name.

    The log semiring's temperature is by default the one that a decision was exported at, or else 1.
    """
    if isinstance(semiring, str):
        semiring_named(semiring, temperature)
    elif temperature is not None:
        raise InputError("a Semiring has its own temperature; leave out temperature")
    parsed = _read(program, text)
    folder = Path(facts_folder) if facts_folder is not None else Path(program).parent if program else Path()
    given = _given(parsed, facts or {}, folder)
    is_decision = _has(parsed, "logit", "number", "float") and _has(parsed, "decide", "number")
    if is_decision and semiring == "log" and temperature is None and _has(parsed, "temperature", "float"):
        temperature = next((float(value) for (value,) in given.get("temperature", ())), None)
    ring = semiring_named(semiring, temperature) if isinstance(semiring, str) else semiring
    competition = _competition(parsed) if is_decision else ""
    computed = run(parsed, ring, given, max_facts=max_facts, max_rounds=max_rounds)
    result = Evaluation(ring.name, ring.temperature, parsed, computed)
    if is_decision:
        result = _as_decision(result, ring, computed[competition].rows.get(()))
    elif not parsed.outputs:
        result.warnings.append("The program has no .output, so there is nothing to show.")
    elif ring.name != "max" and not parsed.weighted:
        result.warnings.append("No relation is marked with // @weighted, so the semiring changes nothing.")
    for warning in result.warnings:
        log.warning(warning)
    return result


def _read(program: PathLike | None, text: str | None) -> s.Program:
    if program is not None and text is None:
        with open_text(Path(program)) as stream:
            text = stream.read(MOST_CHARACTERS + 1)
        return parse(text, str(program))
    if program is not None or text is None:
        raise InputError("give one program: as a file, or as text")
    return parse(text)


def _given(program: s.Program, facts: Mapping[str, Iterable[Sequence[s.Scalar]]], folder: Path) -> dict[str, list[Row]]:
    given = {name: list(rows) for name, rows in program.facts.items()}
    for directive in program.outputs:
        file_of(program, directive, ".csv")
    for directive in program.inputs:
        if directive.relation not in facts:
            given.setdefault(directive.relation, []).extend(read_facts(program, directive, folder))
    for name, rows in facts.items():
        if name not in program.relations:
            raise InputError(f"{program.name} has no relation {name!r} to give facts to; check the program")
        kinds = program.relations[name].types
        try:
            given[name] = [tuple(fitted(*pair) for pair in zip(row, kinds, strict=True)) for row in rows]
        except (s.RuleError, TypeError, ValueError) as error:
            raise InputError(f"the facts given do not fit {name}({', '.join(kinds)}); match them to it") from error
    return given


def _has(program: s.Program, name: str, *types: str) -> bool:
    return name in program.relations and program.relations[name].types == types


def _competition(program: s.Program) -> str:
    """The weighted relation that sums over the tokens. Programs from other tools are given one."""
    if COMPETITION in program.weighted and _has(program, COMPETITION, "float"):
        return COMPETITION
    name, logit = f"the {COMPETITION}", s.Variable("S")
    program.relations[name] = s.Declaration(("s",), ("float",), 0)
    program.rules.append(s.Rule(s.Atom(name, (logit,)), (s.Atom("logit", (s.Variable("T"), logit)),), 0))
    program.weighted.add(name)
    return name


def _as_decision(result: Evaluation, ring: Semiring[Any], value: Any) -> Evaluation:
    def rows(name: str, *types: str) -> list[Row]:
        return result[name] if _has(result.program, name, *types) else []

    logits: dict[int, float] = dict(sorted(result["logit"], key=lambda row: -row[1]))
    seen = logits | dict(rows("capped", "number", "float"))  # by the softmax
    winners = [token for (token,) in result["decide"]]
    if ring is MIN_PLUS:  # its witness is the least likely of the listed tokens
        winners = sorted(token for token, logit in seen.items() if logit == value)
    if not winners or value is None:
        return replace(result, warnings=["The program decides no token."])
    labels: dict[int, str] = dict(rows("label", "number", "symbol"))
    token, warnings = winners[0], []
    result = replace(result, token_id=token, token=labels.get(token), logit=logits.get(token), value=value)
    result = replace(result, logits=logits, labels=labels, route=dict(rows("route", "number", "symbol")).get(token))
    rest = None
    for (mass,) in rows("rest", "float")[:1]:
        exported = next((t for (t,) in rows("temperature", "float") if t > 0), 1.0)
        count, highest = next(iter(rows("rest_extent", "number", "float")), (math.inf, None))
        rest = Rest(mass, exported, max(0, count), highest)
        if count and highest is not None and highest > max(seen.values()) + 1e-5:
            warnings.append(f"A token that is not listed has logit {highest:.3f}, and would win; export more of them.")
    if not ring.temperature:
        return replace(result, warnings=warnings)
    return _with_probabilities(result, seen, rest, ring.temperature, warnings)


def _with_probabilities(
    result: Evaluation, logits: dict[int, float], rest: Rest | None, temperature: float, warnings: list[str]
) -> Evaluation:
    if rest is None:
        warnings.append(
            f"The program has no fact for the rest of the vocabulary, so these probabilities are over its "
            f"{len(result.logits)} candidates alone. The model's own are lower."
        )
        probs, _ = shares(logits, result.value, -math.inf, temperature)
        return replace(result, probs=probs, exact=False, warnings=warnings)
    low, high = rest.bounds(temperature)
    guess = rest.mass if low != high and not math.isfinite(low + high) else low / 2 + high / 2
    (most, least_rest), (probs, share), (least, most_rest) = (
        shares(logits, result.value, mass, temperature) for mass in (low, guess, high)
    )
    if low != high:
        warnings.append(
            f"The other tokens' mass was measured at temperature {rest.temperature:g}, so at {temperature:g} it is "
            f"not exact: it lies between {least_rest:.3g} and {most_rest:.3g}, and the probabilities are estimates. "
            f"For exact ones, export with --temperature {temperature:g}."
        )
    bounds = {token: (least[token], most[token]) for token in probs}
    result = replace(result, probs=probs, prob_bounds=bounds, warnings=warnings)
    return replace(result, rest=share, rest_bounds=(least_rest, most_rest), exact=low == high)
