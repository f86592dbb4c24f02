"""The order of evaluation: groups of relations that depend on each other, each after all that it reads."""

from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from maslov.theory.datalog.syntax import Program, atoms_in


@dataclass(frozen=True)
class _Dependency:
    """The rule at `line`, which derives `head`, reads the relation `used`."""

    head: str
    used: str
    line: int
    negated: bool
    in_aggregate: bool


def stratify(program: Program) -> list[list[str]]:
    """The relations' names, grouped into strata, in the order in which they can be computed."""
    if not program.relations:
        return []
    dependencies = _dependencies(program)
    stratum_of = _strong_components(list(program.relations), dependencies)

    members: dict[int, list[str]] = {}
    order = TopologicalSorter[int]()
    for name, stratum in stratum_of.items():
        members.setdefault(stratum, []).append(name)
        order.add(stratum)
    for dependency in dependencies:
        reader = stratum_of[dependency.head]
        read = stratum_of[dependency.used]
        if reader == read:
            _require_sound_recursion(program, dependency)
        else:
            order.add(reader, read)
    return [members[stratum] for stratum in order.static_order()]


def _dependencies(program: Program) -> list[_Dependency]:
    dependencies = []
    for rule in program.rules:
        for use in atoms_in(rule.body, *rule.head.terms):
            dependency = _Dependency(
                head=rule.head.relation,
                used=use.atom.relation,
                line=rule.line,
                negated=use.atom.negated,
                in_aggregate=use.in_aggregate,
            )
            dependencies.append(dependency)
    return dependencies


def _strong_components(names: list[str], dependencies: list[_Dependency]) -> dict[str, int]:
    """A label for each relation. Two have the same one if each depends on the other, however indirectly."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    node_of = {name: node for node, name in enumerate(names)}
    heads = np.array([node_of[dependency.head] for dependency in dependencies], np.int32)  # [dependencies]
    used = np.array([node_of[dependency.used] for dependency in dependencies], np.int32)
    graph = coo_array((np.ones(len(dependencies)), (heads, used)), shape=(len(names), len(names)))
    _, labels = connected_components(graph, connection="strong")  # [relations]
    return dict(zip(names, labels.tolist()))


def _require_sound_recursion(program: Program, dependency: _Dependency) -> None:
    """Refuse a dependency within one stratum that has no least fixpoint, or that mixes weighted and plain."""
    head = dependency.head
    used = dependency.used
    if dependency.in_aggregate or dependency.negated:
        how = "an aggregate over" if dependency.in_aggregate else "the negation of"
        cause = f"the rule for {head} cannot be stratified, since {head} depends on itself through {how} {used}"
        raise program.fault(dependency.line, f"{cause}; break the cycle")
    if (head in program.weighted) != (used in program.weighted):
        cause = f"{head} and {used} depend on each other, but only one is weighted"
        raise program.fault(dependency.line, f"{cause}; mark both or neither")
