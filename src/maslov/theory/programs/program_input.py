"""What `evaluate` starts from: a parsed program, and its facts from the text, from files and from the caller."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from maslov.core.errors import InputError
from maslov.core.input_files import PathLike, open_text
from maslov.theory.datalog.fact_files import file_of, read_facts
from maslov.theory.datalog.parser import MOST_CHARACTERS, parse
from maslov.theory.datalog.relations import Row
from maslov.theory.datalog.syntax import Program, RuleError, Scalar
from maslov.theory.datalog.values import fitted


def read_program(path: PathLike | None, text: str | None) -> Program:
    """Parse a program from its file or from its text. Exactly one of them must be given."""
    if path is None and text is not None:
        return parse(text)
    if path is None or text is not None:
        raise InputError("give one program: as a file, or as text")
    with open_text(Path(path)) as stream:
        text = stream.read(MOST_CHARACTERS + 1)  # one more than the parser takes, so that it refuses a longer file
    return parse(text, str(path))


def initial_facts(
    program: Program, replacements: Mapping[str, Iterable[Sequence[Scalar]]], folder: Path
) -> dict[str, list[Row]]:
    """Each relation's rows before any rule runs.

    They are the program's own facts and those of its .input files in `folder`, unless `replacements` has the relation.
    """
    for output in program.outputs:
        file_of(program, output, ".csv")  # refuses a bad file name before the program has run

    facts = {name: list(rows) for name, rows in program.facts.items()}
    for directive in program.inputs:
        if directive.relation not in replacements:
            rows_from_file = read_facts(program, directive, folder)
            facts.setdefault(directive.relation, []).extend(rows_from_file)
    for name, rows in replacements.items():
        facts[name] = _fitted_rows(program, name, rows)
    return facts


def _fitted_rows(program: Program, name: str, rows: Iterable[Sequence[Scalar]]) -> list[Row]:
    """The caller's rows, with each value as the type that the relation declares."""
    if name not in program.relations:
        raise InputError(f"{program.name} has no relation {name!r} to give facts to; check the program")
    types = program.relations[name].types
    fitted_rows = []
    try:
        for row in rows:
            values = [fitted(value, type_name) for value, type_name in zip(row, types, strict=True)]
            fitted_rows.append(tuple(values))
    except (RuleError, TypeError, ValueError) as error:
        raise InputError(f"the facts given do not fit {name}({', '.join(types)}); match them to it") from error
    return fitted_rows
