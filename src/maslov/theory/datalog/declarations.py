"""From statements to a `Program`: every use of a relation is checked against its declaration."""

from collections.abc import Iterable
from itertools import product

from maslov.theory.datalog.statements import (
    DeclarationStatement,
    DirectiveStatement,
    FactStatement,
    RuleStatement,
    Statement,
    TypeStatement,
    WeightedStatement,
)
from maslov.theory.datalog.syntax import Constant, Declaration, Directive, Program, Rule, RuleError, atoms_in
from maslov.theory.datalog.values import BASE_TYPES, fitted

# A declaration may follow its uses, so types are read first, then declarations, then the rest in the order written.
PASS_OF = {TypeStatement: 0, DeclarationStatement: 1}
LAST_PASS = 2


def checked_program(name: str, statements: Iterable[Statement]) -> Program:
    """The program that the statements make up. `name` is what messages call it."""
    program = Program(name)
    base_types = {type_name: type_name for type_name in BASE_TYPES}  # of each type that has a name
    for statement in sorted(statements, key=lambda statement: PASS_OF.get(type(statement), LAST_PASS)):
        try:
            if isinstance(statement, FactStatement):  # most statements are, so this is first and has no function
                declaration = _declaration(program, statement.relation, arity=len(statement.values))
                fact = tuple(map(fitted, statement.values, declaration.types))
                program.facts.setdefault(statement.relation, []).append(fact)
            elif isinstance(statement, RuleStatement):
                _add_rules(program, statement)
            elif isinstance(statement, TypeStatement):
                _define_type(base_types, statement)
            elif isinstance(statement, DeclarationStatement):
                _declare(program, base_types, statement)
            elif isinstance(statement, WeightedStatement):
                _mark_weighted(program, statement)
            else:
                _add_directives(program, statement)
        except RuleError as error:
            raise program.fault(statement.line, str(error)) from None
    return program


def _define_type(base_types: dict[str, str], statement: TypeStatement) -> None:
    bases = {_base_type(base_types, name) for name in statement.bases}
    if len(bases) > 1 or statement.name in base_types:
        raise RuleError(f"the type {statement.name} is defined twice, or mixes numbers and symbols; mend it")
    base_types[statement.name] = bases.pop()


def _base_type(base_types: dict[str, str], name: str) -> str:
    if name not in base_types:
        raise RuleError(f"unknown type {name}; use {', '.join(BASE_TYPES)}, or define it first with .type")
    return base_types[name]


def _declare(program: Program, base_types: dict[str, str], statement: DeclarationStatement) -> None:
    declaration = Declaration(
        attributes=tuple(attribute.name for attribute in statement.attributes),
        types=tuple(_base_type(base_types, attribute.type_name) for attribute in statement.attributes),
        line=statement.line,
    )
    for name in statement.relations:
        if name in program.relations:
            raise RuleError(f"{name} is declared twice; keep one")
        program.relations[name] = declaration


def _declaration(program: Program, name: str, arity: int | None = None) -> Declaration:
    """A relation's declaration. It must have one, and with `arity` attributes if that is given."""
    if name not in program.relations:
        raise RuleError(f"{name:.80} is not declared; add a .decl for it")
    declaration = program.relations[name]
    if arity is not None and arity != len(declaration.types):
        raise RuleError(
            f"{name} is declared with {len(declaration.types)} attributes and used with {arity}; match them"
        )
    return declaration


def _add_rules(program: Program, statement: RuleStatement) -> None:
    """Add a rule for each head and each alternative. A head of constants with no body is a fact."""
    for head, body in product(statement.heads, statement.bodies):
        for use in atoms_in((head, *body)):
            _declaration(program, use.atom.relation, arity=len(use.atom.terms))
        constants = [term.value for term in head.terms if isinstance(term, Constant)]
        if not body and len(constants) == len(head.terms):
            fact = tuple(map(fitted, constants, program.relations[head.relation].types))
            program.facts.setdefault(str(head.relation), []).append(fact)
        else:
            program.rules.append(Rule(head=head, body=body, line=statement.line))


def _mark_weighted(program: Program, statement: WeightedStatement) -> None:
    if not statement.relations:
        raise RuleError("@weighted names no relation; write it as // @weighted path")
    for name in statement.relations:
        types = _declaration(program, name).types
        if not types or types[-1] == "symbol":
            raise RuleError(f"{name} is marked as weighted, so its last attribute must be a number or a float")
        program.weighted.add(name)


def _add_directives(program: Program, statement: DirectiveStatement) -> None:
    directives = program.inputs if statement.is_input else program.outputs
    for name in statement.relations:
        _declaration(program, name)
        directives.append(Directive(relation=name, parameters=statement.parameters, line=statement.line))
