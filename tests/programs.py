"""Seeded random Datalog programs, each written for maslov and for clingo, and run by a naive evaluator."""

import operator
import random
from dataclasses import dataclass
from itertools import product

import clingo

DOMAIN = range(-2, 4)  # every value stays in it, so the naive evaluator can try them all
VARIABLES = ("X", "Y", "Z")  # that atoms bind; arithmetic binds V, and an aggregate W
# A rule reads relations of its own level or below, and negates or aggregates only those below.
LEVELS = {"r0": 0, "r1": 0, "r2": 1, "r3": 1, "r4": 2, "r5": 2, "r6": 3}
SIGNS = {"<": operator.lt, "<=": operator.le, "!=": operator.ne, "=": operator.eq, ">": operator.gt, ">=": operator.ge}
ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: int(a / b),
    "%": lambda a, b: a - b * int(a / b),
}
AGGREGATES = {"count": len, "sum": sum, "min": min, "max": max}


@dataclass
class Atom:
    relation: str
    terms: tuple  # variables' names, "_" and numbers

    def __str__(self):
        return f"{self.relation}({', '.join(map(str, self.terms))})"


@dataclass
class Comparison:
    variable: str
    sign: str
    other: str | int


@dataclass
class Arithmetic:
    """V = variable sign constant"""

    variable: str
    sign: str
    constant: int


@dataclass
class Aggregate:
    """W is this aggregate of the relation's last column, over the rows whose first column is the variable `key`."""

    name: str
    relation: str
    key: str


@dataclass
class Rule:
    head: Atom
    atoms: list[Atom]
    negated: list[Atom]
    comparisons: list[Comparison]
    arithmetic: Arithmetic | None
    aggregate: Aggregate | None


@dataclass
class Program:
    arities: dict[str, int]
    facts: dict[str, set[tuple]]
    rules: list[Rule]


def generate(seed):
    rng = random.Random(seed)
    arities = {name: rng.randint(1, 3) for name in LEVELS}
    facts = {}
    for name, arity in arities.items():
        count = rng.randint(0, 14 if LEVELS[name] == 0 else 2)
        facts[name] = {tuple(rng.choices(DOMAIN, k=arity)) for _ in range(count)}
    derived = [name for name in LEVELS if LEVELS[name] > 0]
    rules = [_random_rule(rng, arities, head) for head in derived + derived]
    return Program(arities=arities, facts=facts, rules=[rule for rule in rules if rule is not None])


def _random_atom(rng, arities, relations, variables):
    relation = rng.choice(relations)
    terms = [rng.choice(variables) if rng.random() < 0.9 else rng.choice(DOMAIN) for _ in range(arities[relation])]
    return Atom(relation, tuple(terms))


def _random_rule(rng, arities, head):
    """A safe rule for `head`, or None if its atoms happen to bind no variable."""
    below = [name for name in LEVELS if LEVELS[name] < LEVELS[head]]
    readable = [name for name in LEVELS if LEVELS[name] <= LEVELS[head]]
    atoms = [_random_atom(rng, arities, readable, [*VARIABLES, "_"]) for _ in range(rng.randint(1, 3))]
    bound = [variable for variable in VARIABLES if any(variable in atom.terms for atom in atoms)]
    if not bound:
        return None

    computed = []
    arithmetic = None
    if rng.random() < 0.4:
        arithmetic = Arithmetic(rng.choice(bound), rng.choice(list(ARITHMETIC)), rng.choice([-2, 1, 2]))
        computed.append("V")
    aggregate = None
    if rng.random() < 0.3:
        aggregate = Aggregate(name=rng.choice(list(AGGREGATES)), relation=rng.choice(below), key=rng.choice(bound))
        computed.append("W")
    bound += computed

    negated = []
    if rng.random() < 0.4:
        negated.append(_random_atom(rng, arities, below, [*bound, "_"]))
    comparisons = []
    if rng.random() < 0.4:
        comparisons.append(Comparison(rng.choice(bound), rng.choice(list(SIGNS)), rng.choice([*bound, 1])))
    for variable in computed:
        comparisons.append(Comparison(variable, ">=", DOMAIN[0]))
        comparisons.append(Comparison(variable, "<=", DOMAIN[-1]))
    return Rule(
        head=_random_atom(rng, arities, [head], bound),
        atoms=atoms,
        negated=negated,
        comparisons=comparisons,
        arithmetic=arithmetic,
        aggregate=aggregate,
    )


def written(program, for_clingo):
    """The program's text, in clingo's language or in maslov's."""
    lines = []
    if not for_clingo:
        for name, arity in program.arities.items():
            attributes = ", ".join(f"a{column}:number" for column in range(arity))
            lines.append(f".decl {name}({attributes})")
    for name, rows in program.facts.items():
        lines += [f"{Atom(name, row)}." for row in sorted(rows)]
    for number, rule in enumerate(program.rules):
        body = _written_body(program, rule, for_clingo)
        random.Random(number).shuffle(body)  # the order must not matter
        lines.append(f"{rule.head} :- {', '.join(body)}.")
    return "\n".join(lines)


def _written_body(program, rule, for_clingo):
    negation = "not " if for_clingo else "!"
    body = [str(atom) for atom in rule.atoms]
    body += [f"{negation}{atom}" for atom in rule.negated]
    body += [f"{test.variable} {test.sign} {test.other}" for test in rule.comparisons]
    if rule.arithmetic:
        sign = rule.arithmetic.sign
        if for_clingo and sign == "%":
            sign = "\\"
        body.append(f"V = {rule.arithmetic.variable} {sign} ({rule.arithmetic.constant})")
    if rule.aggregate:
        arity = program.arities[rule.aggregate.relation]
        body.append(f"W = {_written_aggregate(rule.aggregate, arity, for_clingo)}")
    return body


def _written_aggregate(aggregate, arity, for_clingo):
    middle = "A" if for_clingo else "_"
    terms_by_arity = {1: (aggregate.key,), 2: (aggregate.key, "B"), 3: (aggregate.key, middle, "B")}
    atom = Atom(aggregate.relation, terms_by_arity[arity])
    value = atom.terms[-1]
    if for_clingo:
        # Clingo aggregates over a set of tuples, so the middle column must be in them for every fact to count.
        element = f"{value}, {middle}" if arity == 3 else value
        return f"#{aggregate.name} {{ {element} : {atom} }}"
    target = "" if aggregate.name == "count" else value
    return f"{aggregate.name} {target} : {{ {atom} }}"


def by_clingo(program):
    control = clingo.Control(["--warn=none"])
    control.add("base", [], written(program, for_clingo=True))
    control.ground([("base", [])])
    found = {name: set() for name in program.arities}
    with control.solve(yield_=True) as answers:
        for symbol in next(iter(answers)).symbols(atoms=True):
            if symbol.name in found:
                found[symbol.name].add(tuple(argument.number for argument in symbol.arguments))
    return found


def naively(program):
    """Level by level, try every rule under every assignment, until nothing is new."""
    known = {name: set(rows) for name, rows in program.facts.items()}
    for level in sorted(set(LEVELS.values())):
        rules = [rule for rule in program.rules if LEVELS[rule.head.relation] == level]
        changed = True
        while changed:
            changed = False
            for rule in rules:
                new = set(_derivations(rule, known)) - known[rule.head.relation]
                if new:
                    known[rule.head.relation] |= new
                    changed = True
    return known


def _derivations(rule, known):
    for chosen in product(DOMAIN, repeat=len(VARIABLES)):
        values = dict(zip(VARIABLES, chosen))
        if not all(_holds(atom, values, known) for atom in rule.atoms):
            continue
        if rule.arithmetic:
            operate = ARITHMETIC[rule.arithmetic.sign]
            values["V"] = operate(values[rule.arithmetic.variable], rule.arithmetic.constant)
        if rule.aggregate:
            key = values[rule.aggregate.key]
            column = [row[-1] for row in known[rule.aggregate.relation] if row[0] == key]
            if not column and rule.aggregate.name in ("min", "max"):
                continue
            values["W"] = AGGREGATES[rule.aggregate.name](column)
        if not all(_passes(comparison, values) for comparison in rule.comparisons):
            continue
        if not any(_holds(atom, values, known) for atom in rule.negated):
            yield _substituted(rule.head.terms, values)


def _substituted(terms, values):
    return tuple(values.get(term, term) for term in terms)


def _passes(comparison, values):
    left, right = _substituted((comparison.variable, comparison.other), values)
    return SIGNS[comparison.sign](left, right)


def _holds(atom, values, known):
    pattern = _substituted(atom.terms, values)
    return any(all(term in ("_", value) for term, value in zip(pattern, row)) for row in known[atom.relation])
