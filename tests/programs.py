"""Seeded random Datalog programs, each written for maslov and for clingo, and run by a naive evaluator."""

import operator
import random
from dataclasses import dataclass
from itertools import product

import clingo

DOMAIN = range(-2, 4)  # every value stays in it, so the naive evaluator can try them all
VARIABLES = "XYZ"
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
class Rule:
    head: tuple  # an atom is (relation, terms)
    atoms: list
    negated: list
    comparisons: list  # (term, sign, term)
    sum: tuple | None  # V is (variable, operator, constant)
    aggregate: tuple | None  # W is (name, relation, key), over the last column where the first is the key


def generate(seed):
    rng = random.Random(seed)
    arities = {f"r{i}": rng.randint(1, 3) for i in range(7)}
    levels = dict(zip(arities, [0, 0, 1, 1, 2, 2, 3]))
    facts = {
        name: {tuple(rng.choices(DOMAIN, k=arity)) for _ in range(rng.randint(0, 2 if levels[name] else 14))}
        for name, arity in arities.items()
    }

    def atom(names, terms):
        name = rng.choice(names)
        return name, tuple(
            rng.choice(terms) if rng.random() < 0.9 else rng.choice(DOMAIN) for _ in range(arities[name])
        )

    rules = []
    for head in [name for name in arities if levels[name]] * 2:
        below, usable = ([n for n in arities if levels[n] < levels[head] + same] for same in (0, 1))
        atoms = [atom(usable, [*VARIABLES, "_"]) for _ in range(rng.randint(1, 3))]
        if not (bound := sorted({term for _, terms in atoms for term in terms} & set(VARIABLES))):
            continue
        added = (
            (rng.choice(bound), rng.choice(list(ARITHMETIC)), rng.choice([-2, 1, 2])) if rng.random() < 0.4 else None
        )
        total = (rng.choice(list(AGGREGATES)), rng.choice(below), rng.choice(bound)) if rng.random() < 0.3 else None
        bound += ["V"] * bool(added) + ["W"] * bool(total)
        negated = [atom(below, [*bound, "_"]) for _ in range(rng.random() < 0.4)]
        tests = [
            (rng.choice(bound), rng.choice(list(SIGNS)), rng.choice([*bound, 1])) for _ in range(rng.random() < 0.4)
        ]
        tests += [(v, sign, end) for v in "VW" if v in bound for sign, end in ((">=", DOMAIN[0]), ("<=", DOMAIN[-1]))]
        rules.append(Rule(atom([head], bound), atoms, negated, tests, added, total))
    return arities, levels, facts, rules


def written(program, for_clingo):
    arities, _, facts, rules = program

    def atom(name, terms):
        return f"{name}({', '.join(map(str, terms))})"

    lines = [f".decl {atom(name, [f'a{i}:number' for i in range(n)])}" for name, n in arities.items() if not for_clingo]
    lines += [f"{atom(name, row)}." for name, rows in facts.items() for row in sorted(rows)]
    for number, rule in enumerate(rules):
        body = [atom(*one) for one in rule.atoms] + [("not " if for_clingo else "!") + atom(*n) for n in rule.negated]
        body += [" ".join(map(str, test)) for test in rule.comparisons]
        if rule.sum:
            variable, sign, constant = rule.sum
            body.append(f"V = {variable} {sign.replace('%', chr(92)) if for_clingo else sign} ({constant})")
        if rule.aggregate:
            name, relation, key = rule.aggregate
            inside = atom(relation, [[key], [key, "B"], [key, "A" if for_clingo else "_", "B"]][arities[relation] - 1])
            value, rest = (key if arities[relation] == 1 else "B"), ", A" * (arities[relation] == 3)
            souffle = f"W = {name} {'' if name == 'count' else value} : {{ {inside} }}"
            body.append(f"W = #{name} {{ {value}{rest} : {inside} }}" if for_clingo else souffle)
        random.Random(number).shuffle(body)
        lines.append(f"{atom(*rule.head)} :- {', '.join(body)}.")
    return "\n".join(lines)


def by_clingo(program):
    control = clingo.Control(["--warn=none"])
    control.add("base", [], written(program, for_clingo=True))
    control.ground([("base", [])])
    found = {name: set() for name in program[0]}
    with control.solve(yield_=True) as answers:
        for symbol in next(iter(answers)).symbols(atoms=True):
            found.get(symbol.name, set()).add(tuple(argument.number for argument in symbol.arguments))
    return found


def naively(program):
    """Every rule under every assignment, until nothing is new."""
    _, levels, facts, rules = program
    known = {name: set(rows) for name, rows in facts.items()}

    def holds(atom, values):
        wanted = [values.get(term, term) for term in atom[1]]
        return any(all(term in ("_", value) for term, value in zip(wanted, row)) for row in known[atom[0]])

    def heads(rule):
        for chosen in product(DOMAIN, repeat=len(VARIABLES)):
            values = dict(zip(VARIABLES, chosen))
            if not all(holds(atom, values) for atom in rule.atoms):
                continue
            if rule.sum:
                values["V"] = ARITHMETIC[rule.sum[1]](values[rule.sum[0]], rule.sum[2])
            if rule.aggregate:
                name, relation, key = rule.aggregate
                column = [row[-1] for row in known[relation] if row[0] == values[key]]
                if not column and name in ("min", "max"):
                    continue
                values["W"] = AGGREGATES[name](column)
            passing = all(SIGNS[sign](values[a], values.get(b, b)) for a, sign, b in rule.comparisons)
            if passing and not any(holds(atom, values) for atom in rule.negated):
                yield tuple(values.get(term, term) for term in rule.head[1])

    for level in sorted(set(levels.values())):
        mine = [rule for rule in rules if levels[rule.head[0]] == level]
        while new := [(r.head[0], row) for r in mine for row in heads(r) if row not in known[r.head[0]]]:
            for name, row in new:
                known[name].add(row)
    return known
