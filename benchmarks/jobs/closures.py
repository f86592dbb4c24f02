"""Reachability along a chain that is just long enough to derive so many facts. Parsing is inside the time."""

import clingo

import maslov
from jobs.timing import Answer, timed

DECLARATIONS = ".decl edge(a:number, b:number) .decl path(a:number, b:number) .output path"


def _rules(facts: int) -> str:
    edges = " ".join(f"edge({node}, {node + 1})." for node in range(int((2 * facts) ** 0.5)))
    return f"{edges} path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."


def by_maslov(facts: int) -> Answer:
    maslov.evaluate(text=DECLARATIONS)  # which builds the parser
    _, seconds = timed(maslov.evaluate, text=f"{DECLARATIONS} {_rules(facts)}")
    return {"n": facts, "seconds": seconds}


def by_clingo(facts: int) -> Answer:
    def ground(rules: str) -> clingo.Control:
        control = clingo.Control()
        control.add(rules)
        control.ground()
        return control  # so that freeing it is outside the time

    _, seconds = timed(ground, _rules(facts))
    return {"n": facts, "seconds": seconds}
