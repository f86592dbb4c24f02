"""From text to a `Program`, within limits on its size, and with syntax errors that say what to mend."""

import re
from functools import cache

from lark import Lark, Token, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from maslov.core.errors import InputError
from maslov.theory.datalog.declarations import checked_program
from maslov.theory.datalog.statements import MOST_NESTING, Statement, StatementBuilder
from maslov.theory.datalog.syntax import Program, RuleError

MOST_CHARACTERS = 1 << 25
MOST_TOKENS = 4096  # in a statement
QUOTED_CHARACTERS = 30  # of the text at a syntax error

# These are lark's names for the grammar's terminals.
OPENING_BRACKETS = {"LPAR", "LBRACE"}
CLOSING_BRACKETS = {"RPAR", "RBRACE"}
STATEMENT_BOUNDS = {"DOT", "FACT", "_DECL", "_TYPE", "DIRECTIVE", "MARKER"}
END = "$END"
IN_WORDS = {"NAME": "a name", "NUMBER": "a number", "STRING": "a string", END: "the end"}


def parse(text: str, name: str = "the program") -> Program:
    """Read a program and check it against its declarations. `name` is what messages call it."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{name} has over {MOST_CHARACTERS:,} characters; move its facts to .facts files")
    return checked_program(name, _statements(text, name))


@cache
def _lark() -> Lark:
    return Lark.open(
        "grammar.lark", rel_to=__file__, parser="lalr", transformer=StatementBuilder(), maybe_placeholders=False
    )


def _statements(text: str, name: str) -> tuple[Statement, ...]:
    """Parse token by token, so that a statement that is too deep or too long is refused before it is built."""
    parser = _lark().parse_interactive(text)
    token = Token("", "", line=1, column=1)  # stands for the last token if the text has none
    depth = 0
    length = 0
    try:
        for token in parser.iter_parse():
            if token.type in OPENING_BRACKETS:
                depth += 1
            elif token.type in CLOSING_BRACKETS:
                depth -= 1
            length = 0 if token.type in STATEMENT_BOUNDS else length + 1
            if depth > MOST_NESTING:
                raise RuleError(f"brackets are nested over {MOST_NESTING} deep; flatten them")
            if length > MOST_TOKENS:
                raise RuleError(f"this statement has over {MOST_TOKENS:,} words and signs; split it")
        return parser.feed_eof(token)  # type: ignore[no-untyped-call]
    except RuleError as error:
        raise InputError(f"{name} line {token.line}, column {token.column}: {error}") from None
    except UnexpectedInput as error:
        raise InputError(f"{name} line {error.line}, column {error.column}: {_complaint(text, error)}") from None


def _complaint(text: str, error: UnexpectedInput) -> str:
    """A syntax error in plain words. The common mistakes get a remedy of their own."""
    if isinstance(error, UnexpectedToken) and error.token.type == END:
        return "syntax error: the program ends inside a statement; finish it, with a full stop after a rule"
    place = error.pos_in_stream or 0
    before = text[max(0, place - 1) : place]  # one character
    rest, _, _ = text[place : place + QUOTED_CHARACTERS].partition("\n")

    is_directive = re.match(r"[.#][a-z]", rest)
    if is_directive and not re.match(r"\.(decl|type|input|output)\b", rest):
        return f"syntax error: {rest.split()[0]!r} is not supported; use .decl, .type, .input and .output"
    if before.isdecimal() and re.match(r"[eE][-+]?\d", rest):
        return "syntax error: a number cannot have an exponent; write it in fixed point"
    if rest.startswith(('"', "/*")) and not isinstance(error, UnexpectedToken):
        return 'syntax error: this is not closed, or has an escape other than \\", \\\\, \\n and \\t; mend it'
    return f"syntax error at {rest!r}; expected {_expected(error)}"


def _expected(error: UnexpectedInput) -> str:
    """What could have stood at a syntax error: kinds of words, then signs. Keywords are too many to list."""
    terminals: set[str] = set()
    if isinstance(error, UnexpectedToken):
        terminals.update(error.accepts or ())
    elif isinstance(error, UnexpectedCharacters):
        terminals.update(error.allowed or ())

    words = [IN_WORDS[name] for name in sorted(terminals) if name in IN_WORDS]
    signs = []
    for terminal in _lark().terminals:
        is_sign = terminal.pattern.type == "str" and not terminal.pattern.value[0].isalpha()
        if is_sign and terminal.name in terminals:
            signs.append(repr(terminal.pattern.value))
    if not words and not signs:
        return "a statement"
    return " or ".join(words + sorted(signs))
