"""`evaluate`: run a program under a semiring. If the program is a decision, read its token and probabilities."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from maslov.algebra.semirings import MIN_PLUS, Semiring, semiring_named
from maslov.core import defaults
from maslov.core.atomic_files import new_file
from maslov.core.errors import InputError, argument
from maslov.core.input_files import PathLike
from maslov.theory.datalog.engine import run
from maslov.theory.datalog.fact_files import as_text, file_of, require_distinct_files
from maslov.theory.datalog.relations import Relation, Row
from maslov.theory.datalog.syntax import Atom, Declaration, Program, Rule, Scalar, Variable
from maslov.theory.programs.program_input import initial_facts, read_program
from maslov.theory.programs.softmax import Rest, softmax

# The relations that make up a decision, with their types. One of the same name and other types is the user's own.
DECISION_RELATIONS = {
    "logit": ("number", "float"),
    "decide": ("number",),
    "competition": ("float",),
    "capped": ("number", "float"),
    "label": ("number", "symbol"),
    "route": ("number", "symbol"),
    "temperature": ("float",),
    "rest": ("float",),
    "rest_extent": ("number", "float"),
}
TIE = 1e-5  # logits that are closer than this may differ by rounding alone

log = logging.getLogger("maslov")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What a program derived. `evaluation["path"]` gives the sorted rows of any relation, here `path`.

    The attributes from `token_id` to `rest_bounds` are filled in only if the program is a decision, which means that
    it has the relations `logit` and `decide`. Probabilities need a semiring with a temperature, such as "log".

    Attributes:
        semiring: The semiring's name.
        temperature: Its temperature, or None if it has none.
        program: The parsed program.
        computed: Every relation, by name.
        token_id: The token that the program decides. Under "min", the least likely token that it lists.
        token: That token's text, if the program has a label for it.
        logit: That token's logit.
        route: That token's route, if the program derives one.
        value: The semiring's sum over the listed tokens.
        logits: Each listed token's logit, by id, the highest first.
        labels: Each listed token's text, by id.
        probs: Each listed token's probability, by id.
        rest: The probability of all other tokens together. It is None if the program says nothing of them.
        exact: Whether `probs` are over the whole vocabulary, and are no estimate.
        prob_bounds: The least and the most that each of `probs` can be.
        rest_bounds: The least and the most that `rest` can be.
        warnings: Anything that limits how the result should be read.
    """

    semiring: str
    temperature: float | None
    program: Program
    computed: dict[str, Relation]
    token_id: int | None = None
    token: str | None = None
    logit: float | None = None
    route: str | None = None
    value: Any = None
    logits: dict[int, float] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)
    probs: dict[int, float] | None = None
    rest: float | None = None
    exact: bool | None = None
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
        """The sorted rows of each relation that the program marks with .output."""
        return {output.relation: self[output.relation] for output in self.program.outputs}

    def write(self, folder: PathLike) -> None:
        """Write a .csv file for each of the program's outputs, as Soufflé would.

        Args:
            folder: Where to write them. It is made if it does not exist.

        Example:
            maslov.evaluate("decision.dl").write("outputs")
        """
        # By name, since on Windows two paths that differ only in case are equal.
        outputs = {str(file_of(self.program, output, ".csv")): output for output in self.program.outputs}
        require_distinct_files(list(outputs), Path(folder))
        for name, output in outputs.items():
            path = Path(folder, name)
            attributes = self.program.relations[output.relation].attributes
            path.parent.mkdir(parents=True, exist_ok=True)
            with new_file(path) as stream:
                stream.write(as_text(self[output.relation], output, attributes).encode())

    def to_json(self) -> dict[str, Any]:
        """The fields as plain JSON values, with the output `relations` in place of `program` and `computed`."""
        document = dict(vars(self))
        del document["program"]
        del document["computed"]
        document["relations"] = self.relations
        return document


def evaluate(
    program: PathLike | None = None,
    semiring: str | Semiring[Any] = "max",
    *,
    text: str | None = None,
    temperature: float | None = None,
    facts: Mapping[str, Iterable[Sequence[Scalar]]] | None = None,
    facts_folder: PathLike | None = None,
    max_facts: int = defaults.MOST_FACTS,
    max_rounds: int = defaults.MOST_ROUNDS,
) -> Evaluation:
    """Run a Datalog program under a semiring. For a decision, "max" gives the token and "log" the probabilities.

    Args:
        program: The program's file. Give either this or `text`.
        semiring: "max", "log", "min", "boolean", "count" or "real", or a Semiring of your own.
        text: The program itself.
        temperature: The log semiring's. By default it is the one that a decision was exported at, or else 1.
        facts: Rows by relation name. They replace the program's own facts for those relations.
        facts_folder: Where the program's .input files are. By default they are beside the program.
        max_facts: The most facts that the program may derive.
        max_rounds: The most rounds that a recursion may take.

    Returns:
        Every relation that was derived, and for a decision its token, logits and probabilities.

    Example:
        probs = maslov.evaluate("decision.dl", "log").probs
    """
    if isinstance(semiring, str):
        semiring_named(semiring, temperature)  # refuses a wrong name or temperature before any file is read
    elif temperature is not None:
        raise InputError("a Semiring has its own temperature; leave out temperature")

    parsed = read_program(program, text)
    reads_a_file = any(directive.relation not in (facts or {}) for directive in parsed.inputs)
    if facts_folder is not None and not reads_a_file:
        log.warning("%s has no effect, since no .input of the program is read from a file.", argument("facts_folder"))
    if facts_folder is None:
        facts_folder = Path(program).parent if program else Path()
    given = initial_facts(parsed, facts or {}, Path(facts_folder))
    is_decision = _declares(parsed, "logit") and _declares(parsed, "decide")

    if is_decision and semiring == "log" and temperature is None:
        temperature = _exported_temperature(parsed, given)
    if isinstance(semiring, str):
        semiring = semiring_named(semiring, temperature)
    competition = _ensure_competition(parsed) if is_decision else None

    computed = run(parsed, semiring, given, max_facts=max_facts, max_rounds=max_rounds)
    result = Evaluation(semiring=semiring.name, temperature=semiring.temperature, program=parsed, computed=computed)
    if competition is not None:
        result = _with_decision(result, semiring, value=computed[competition].rows.get(()))
    elif not parsed.outputs:
        result.warnings.append("The program has no .output, so there is nothing to show.")
    elif semiring.name != "max" and not parsed.weighted:
        result.warnings.append("No relation is marked with // @weighted, so the semiring changes nothing.")
    for warning in result.warnings:
        log.warning(warning)
    return result


def _declares(program: Program, name: str) -> bool:
    """Whether the program has this one of a decision's relations, with the right types."""
    return name in program.relations and program.relations[name].types == DECISION_RELATIONS[name]


def _rows(result: Evaluation, name: str) -> list[Row]:
    """The sorted rows of one of a decision's relations. There are none if the program lacks it."""
    return result[name] if _declares(result.program, name) else []


def _exported_temperature(program: Program, given: dict[str, list[Row]]) -> float | None:
    if not _declares(program, "temperature") or not given.get("temperature"):
        return None
    (temperature,) = given["temperature"][0]
    return float(temperature)


def _ensure_competition(program: Program) -> str:
    """Name the weighted relation that sums over the tokens. A program from another tool lacks it, so it is added."""
    if "competition" in program.weighted and _declares(program, "competition"):
        return "competition"

    # This is `competition(S) :- logit(T, S).`, under a name with a space, which no program can have used.
    name = "the competition"
    head = Atom(name, (Variable("S"),))
    body = Atom("logit", (Variable("T"), Variable("S")))
    program.relations[name] = Declaration(attributes=("s",), types=("float",), line=0)
    program.rules.append(Rule(head=head, body=(body,), line=0))
    program.weighted.add(name)
    return name


def _with_decision(result: Evaluation, semiring: Semiring[Any], value: Any) -> Evaluation:
    """Fill in the decision's fields. `value` is the semiring's sum over the listed tokens."""
    logits: dict[int, float] = dict(sorted(result["logit"], key=lambda row: -row[1]))
    capped_logits = logits | dict(_rows(result, "capped"))  # as the softmax sees them
    if semiring is MIN_PLUS:  # its sum is the lowest logit, so its token is the least likely one
        winners = sorted(token for token, logit in capped_logits.items() if logit == value)
    else:
        winners = [token for (token,) in result["decide"]]
    if not winners or value is None:
        return replace(result, warnings=["The program decides no token."])

    token = winners[0]
    labels: dict[int, str] = dict(_rows(result, "label"))
    routes: dict[int, str] = dict(_rows(result, "route"))
    rest = _read_rest(result)
    result = replace(
        result,
        token_id=token,
        token=labels.get(token),
        logit=logits.get(token),
        route=routes.get(token),
        value=value,
        logits=logits,
        labels=labels,
        warnings=_unlisted_winner_warnings(rest, capped_logits),
    )
    if not semiring.temperature:
        return result
    if rest is None:
        return _with_listed_probabilities(result, capped_logits, semiring.temperature)
    return _with_probabilities(result, capped_logits, rest, semiring.temperature)


def _read_rest(result: Evaluation) -> Rest | None:
    """What the program says of the tokens that it does not list, if anything."""
    masses = [mass for (mass,) in _rows(result, "rest")]
    if not masses:
        return None
    temperatures = [temperature for (temperature,) in _rows(result, "temperature") if temperature > 0]
    rest = Rest(mass=masses[0], temperature=temperatures[0] if temperatures else 1.0)

    extents = _rows(result, "rest_extent")
    if not extents:
        return rest
    count, highest = extents[0]
    return replace(rest, count=max(0, count), highest=highest)


def _unlisted_winner_warnings(rest: Rest | None, logits: dict[int, float]) -> list[str]:
    """An edit to the facts can sink every listed token below one that is not listed."""
    if rest is None or rest.count == 0 or rest.highest is None:
        return []
    if rest.highest > max(logits.values()) + TIE:
        return [f"A token that is not listed has logit {rest.highest:.3f}, and would win; export more of them."]
    return []


def _with_listed_probabilities(result: Evaluation, logits: dict[int, float], temperature: float) -> Evaluation:
    """Fill in probabilities as if the listed tokens were the whole vocabulary."""
    distribution = softmax(logits, result.value, rest_mass=-math.inf, temperature=temperature)
    warning = (
        "The program has no fact for the rest of the vocabulary, so these probabilities are over its "
        f"{len(result.logits)} candidates alone. The model's own are lower."
    )
    return replace(result, probs=distribution.probs, exact=False, warnings=[*result.warnings, warning])


def _with_probabilities(result: Evaluation, logits: dict[int, float], rest: Rest, temperature: float) -> Evaluation:
    """Fill in probabilities over the whole vocabulary, with the bounds that follow from those on the rest's mass."""
    least_mass, most_mass = rest.bounds(temperature)
    estimate = softmax(logits, result.value, rest.estimate(temperature), temperature)
    with_least_rest = softmax(logits, result.value, least_mass, temperature)
    with_most_rest = softmax(logits, result.value, most_mass, temperature)

    exact = least_mass == most_mass
    warnings = list(result.warnings)
    if not exact:
        warnings.append(
            f"The other tokens' mass was measured at temperature {rest.temperature:g}, so at {temperature:g} it is "
            f"not exact: it lies between {with_least_rest.rest:.3g} and {with_most_rest.rest:.3g}, and the "
            f"probabilities are estimates. For exact ones, export with {argument('temperature')} {temperature:g}."
        )
    return replace(
        result,
        probs=estimate.probs,
        rest=estimate.rest,
        exact=exact,
        prob_bounds={token: (with_most_rest.probs[token], with_least_rest.probs[token]) for token in logits},
        rest_bounds=(with_least_rest.rest, with_most_rest.rest),
        warnings=warnings,
    )
