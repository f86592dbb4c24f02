"""The order of evaluation: groups of relations that depend on each other, each after all that it reads."""

from graphlib import TopologicalSorter

import numpy as np

from maslov.theory.datalog import syntax as s


def stratify(program: s.Program) -> list[list[str]]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names = list(program.relations)
    if not names:
        return []
    number = {name: i for i, name in enumerate(names)}
    uses = [(rule, *use) for rule in program.rules for use in s.atoms_in(rule.body, *rule.head.terms)]
    edges = np.array([(number[rule.head.relation], number[atom.relation]) for rule, atom, _ in uses], np.int32)
    graph = coo_array((np.ones(len(uses)), tuple(edges.reshape(-1, 2).T)), (len(names), len(names)))
    group = dict(zip(names, connected_components(graph, connection="strong")[1].tolist()))
    members: dict[int, list[str]] = {}
    for name in names:
        members.setdefault(group[name], []).append(name)
    order = TopologicalSorter[int](dict.fromkeys(members, ()))
    for rule, atom, aggregated in uses:
        head, used = rule.head.relation, atom.relation
        if group[head] != group[used]:
            order.add(group[head], group[used])
        elif aggregated or atom.negated:
            how = "an aggregate over" if aggregated else "the negation of"
            cause = f"the rule for {head} cannot be stratified, since {head} depends on itself through {how} {used}"
            raise program.fault(rule.line, f"{cause}; break the cycle")
        elif (head in program.weighted) != (used in program.weighted):
            cause = f"{head} and {used} depend on each other, but only one is weighted"
            raise program.fault(rule.line, f"{cause}; mark both or neither")
    return [members[label] for label in order.static_order()]
