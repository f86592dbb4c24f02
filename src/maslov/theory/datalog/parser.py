"""From text to a `Program` whose relations are all declared and whose facts fit them."""

import math
import re
from functools import cache
from itertools import product
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from maslov.core.errors import InputError
from maslov.theory.datalog import syntax as s
from maslov.theory.datalog.values import BASE_TYPES, fitted

MOST_CHARACTERS = 1 << 25
MOST_NESTING = 64  # of brackets, and of operators
MOST_LITERALS = 64  # in a body
MOST_ALTERNATIVES = 64  # that a body's `;` multiply out to
MOST_TOKENS = 4096  # in a statement
CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*+"|[-0-9.]+')
ESCAPES = {'"': '"', "\\": "\\", "n": "\n", "t": "\t"}
STATEMENT_BOUNDS = {"DOT", "FACT", "_DECL", "_TYPE", "DIRECTIVE", "MARKER"}
SPOKEN = {"NAME": "a name", "NUMBER": "a number", "STRING": "a string", "$END": "the end"}
Alternatives = list[tuple[s.Literal, ...]]


def _scalar(text: str) -> s.Scalar:
    if text[0] == '"':
        return re.sub(r"\\(.)", lambda escape: ESCAPES[escape[1]], text[1:-1]) if "\\" in text else text[1:-1]
    if len(text) > 300:
        raise s.RuleError("this number is too long; shorten it")
    return float(text) if "." in text else int(text)


def _deeper(*terms: s.Term) -> int:
    depth = 1 + max((getattr(term, "depth", 0) for term in terms), default=0)
    if depth > MOST_NESTING:
        raise s.RuleError(f"this expression is over {MOST_NESTING} operators deep; split it")
    return depth


def _alternatives(literal: s.Literal | Alternatives) -> Alternatives:
    return literal if isinstance(literal, list) else [(literal,)]


def _within_alternatives(count: int) -> None:
    if count > MOST_ALTERNATIVES:
        raise s.RuleError(f"this rule has over {MOST_ALTERNATIVES} alternatives; split it")


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """Runs while lark parses, so no tree is built. A statement becomes (kind, line, ...)."""

    def start(self, *statements: Any) -> Any:
        return statements

    heads = names = attribute = start

    def fact(self, token: Token) -> Any:
        name, _, rest = token.partition("(")
        return "fact", token.line, name, tuple(map(_scalar, CONSTANT.findall(rest[:-2])))

    def rule(self, heads: tuple[s.Atom, ...], body: Alternatives | None = None) -> Any:
        return "rule", getattr(heads[0].relation, "line", 0), heads, body or [()]

    def declaration(self, names: tuple[Token, ...], *attributes: Any) -> Any:
        return "declaration", names[0].line, names, attributes

    def alias(self, name: Token, *bases: Token) -> Any:
        return "alias", name.line, name, bases

    def directive(self, kind: Token, names: tuple[Token, ...], *parameters: Any) -> Any:
        return kind[1:], kind.line, names, dict(parameters)

    def parameter(self, name: Token, value: Token) -> Any:
        return str(name), _scalar(value) if value.type == "STRING" else str(value)

    def marker(self, token: Token) -> Any:
        return "marker", token.line, token.partition("@weighted")[2].replace(",", " ").split()

    def disjunction(self, *parts: Alternatives) -> Alternatives:
        _within_alternatives(sum(map(len, parts)))
        return [body for part in parts for body in part]

    def conjunction(self, *literals: Any) -> Alternatives:
        choices = [_alternatives(literal) for literal in literals]
        _within_alternatives(math.prod(map(len, choices)))
        if sum(max(map(len, choice)) for choice in choices) > MOST_LITERALS:
            raise s.RuleError(f"this body has over {MOST_LITERALS} parts; split it")
        return [sum(bodies, ()) for bodies in product(*choices)]

    def atom(self, name: Token, *terms: s.Term) -> s.Atom:
        return s.Atom(name, terms)

    def negation(self, atom: s.Atom) -> s.Atom:
        return s.Atom(atom.relation, atom.terms, negated=True)

    def comparison(self, left: s.Term, sign: str, right: s.Term) -> s.Comparison:
        return s.Comparison(sign, (left, right))

    def relation(self, word: Token) -> str:
        return str(word)

    function = extreme = total = relation

    def truth(self) -> s.Comparison:
        return s.Comparison("=", (s.Constant(0), s.Constant(0)))

    def falsity(self) -> s.Comparison:
        return s.Comparison("!=", (s.Constant(0), s.Constant(0)))

    def binary(self, left: s.Term, sign: Token, right: s.Term) -> s.Term:
        return self.call(str(sign), left, right)

    def minus(self, _: Token, term: s.Term) -> s.Term:
        if isinstance(term, s.Constant) and not isinstance(term.value, str):
            return s.Constant(-term.value)
        return self.call("negate", term)

    def call(self, name: str, *operands: s.Term) -> s.Term:
        return s.Operation(name, operands, _deeper(*operands))

    def variable(self, name: Token) -> s.Term:
        return s.Variable(str(name))

    def number(self, text: Token) -> s.Term:
        return s.Constant(_scalar(str(text)))

    string = number

    def scope(self, inside: s.Atom | Alternatives) -> tuple[s.Literal, ...]:
        if len(bodies := _alternatives(inside)) > 1:
            raise s.RuleError("an aggregate cannot hold `;`; give the alternatives a relation of their own")
        return bodies[0]

    def aggregate(self, name: str, target: s.Term, body: tuple[s.Literal, ...]) -> s.Term:
        # An aggregate takes the evaluator several times the stack that an operator does.
        return s.Aggregate(name, target, body, 7 + _deeper(target, *s.terms_of(body)))

    def count(self, body: tuple[s.Literal, ...]) -> s.Term:
        return self.aggregate("count", s.Constant(1), body)


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", __file__, parser="lalr", transformer=_Builder(), maybe_placeholders=False)


def parse(text: str, name: str = "the program") -> s.Program:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{name} has over {MOST_CHARACTERS:,} characters; move its facts to .facts files")
    return _assemble(s.Program(name), _statements(text, name))


def _statements(text: str, name: str) -> Any:
    parser = _parser().parse_interactive(text)
    token, depth, length = Token("", "", line=1, column=1), 0, 0
    try:
        for token in parser.iter_parse():
            depth += (token.type in ("LPAR", "LBRACE")) - (token.type in ("RPAR", "RBRACE"))
            length = 0 if token.type in STATEMENT_BOUNDS else length + 1
            if depth > MOST_NESTING:
                raise s.RuleError(f"brackets are nested over {MOST_NESTING} deep; flatten them")
            if length > MOST_TOKENS:
                raise s.RuleError(f"this statement has over {MOST_TOKENS:,} words and signs; split it")
        return parser.feed_eof(token)  # type: ignore[no-untyped-call]
    except s.RuleError as error:
        raise InputError(f"{name} line {token.line}, column {token.column}: {error}") from None
    except UnexpectedInput as error:
        raise InputError(f"{name} line {error.line}, column {error.column}: {_complaint(text, error)}") from None


def _complaint(text: str, error: UnexpectedInput) -> str:
    place = error.pos_in_stream or 0
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return "syntax error: the program ends inside a statement; finish it, with a full stop after a rule"
    rest = text[place : place + 30].partition("\n")[0]
    if re.match(r"[.#][a-z]", rest) and not re.match(r"\.(decl|type|input|output)\b", rest):
        return f"syntax error: {rest.split()[0]!r} is not supported; use .decl, .type, .input and .output"
    if re.search(r"\d$", text[max(0, place - 1) : place]) and re.match(r"[eE][-+]?\d", rest):
        return "syntax error: a number cannot have an exponent; write it in fixed point"
    if rest.startswith(('"', "/*")) and not isinstance(error, UnexpectedToken):
        return 'syntax error: this is not closed, or has an escape other than \\", \\\\, \\n and \\t; mend it'
    names = getattr(error, "accepts", None) or getattr(error, "allowed", None) or ()
    spellings = {terminal.name: terminal.pattern for terminal in _parser().terminals}
    signs = [repr(spellings[name].value) for name in names if name in spellings and spellings[name].type == "str"]
    wanted = [SPOKEN[name] for name in sorted(names) if name in SPOKEN] + sorted(x for x in signs if not x[1].isalpha())
    return f"syntax error at {rest!r}; expected {' or '.join(wanted) or 'a statement'}"


def _assemble(program: s.Program, statements: Any) -> s.Program:
    """Declarations may follow their uses, so types go first, then declarations, then the rest."""
    types = {name: name for name in BASE_TYPES}
    order = {"alias": 0, "declaration": 1}
    for kind, line, *parts in sorted(statements, key=lambda statement: order.get(statement[0], 2)):
        try:
            if kind == "fact":
                declared = _declared(program, parts[0], len(parts[1]))
                program.facts.setdefault(parts[0], []).append(tuple(map(fitted, parts[1], declared.types)))
            elif kind == "rule":
                _add_rules(program, line, *parts)
            elif kind == "alias":
                bases = {_base(types, base) for base in parts[1]}
                if len(bases) > 1 or parts[0] in types:
                    raise s.RuleError(f"the type {parts[0]} is defined twice, or mixes numbers and symbols; mend it")
                types[parts[0]] = bases.pop()
            elif kind == "declaration":
                _declare(program, types, line, *parts)
            elif kind == "marker":
                _mark(program, parts[0])
            else:
                for relation in parts[0]:
                    _declared(program, relation)
                    directives = program.inputs if kind == "input" else program.outputs
                    directives.append(s.Directive(str(relation), parts[1], line))
        except s.RuleError as error:
            raise program.fault(line, str(error)) from None
    return program


def _base(types: dict[str, str], name: str) -> str:
    if name not in types:
        raise s.RuleError(f"unknown type {name}; use {', '.join(BASE_TYPES)}, or define it first with .type")
    return types[name]


def _declare(program: s.Program, types: dict[str, str], line: int, names: Any, attributes: Any) -> None:
    columns = tuple(str(name) for name, _ in attributes), tuple(_base(types, kind) for _, kind in attributes)
    for name in names:
        if name in program.relations:
            raise s.RuleError(f"{name} is declared twice; keep one")
        program.relations[str(name)] = s.Declaration(*columns, line)


def _declared(program: s.Program, name: str, arity: int | None = None) -> s.Declaration:
    if name not in program.relations:
        raise s.RuleError(f"{name:.80} is not declared; add a .decl for it")
    declared = program.relations[name]
    if arity not in (None, len(declared.types)):
        raise s.RuleError(f"{name} is declared with {len(declared.types)} attributes and used with {arity}; match them")
    return declared


def _add_rules(program: s.Program, line: int, heads: tuple[s.Atom, ...], bodies: Alternatives) -> None:
    for head, body in product(heads, bodies):
        for atom, _ in s.atoms_in((head, *body)):
            _declared(program, atom.relation, len(atom.terms))
        constants = [term.value for term in head.terms if isinstance(term, s.Constant)]
        if not body and len(constants) == len(head.terms):
            fact = tuple(map(fitted, constants, program.relations[head.relation].types))
            program.facts.setdefault(str(head.relation), []).append(fact)
        else:
            program.rules.append(s.Rule(head, body, line))


def _mark(program: s.Program, names: list[str]) -> None:
    if not names:
        raise s.RuleError("@weighted names no relation; write it as // @weighted path")
    for name in names:
        if _declared(program, name).types[-1:] in ((), ("symbol",)):
            raise s.RuleError(f"{name} is marked as weighted, so its last attribute must be a number or a float")
        program.weighted.add(name)
