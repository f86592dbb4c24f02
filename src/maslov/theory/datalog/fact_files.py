"""`.input` and `.output`: Soufflé's files of tab-separated values."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

from maslov.core.errors import InputError
from maslov.core.input_files import read_text
from maslov.theory.datalog import syntax as s
from maslov.theory.datalog.relations import Row
from maslov.theory.datalog.values import finite, natural, whole

PARAMETERS = {"IO": ("file", "stdout"), "filename": (), "delimiter": (), "headers": ("true", "false")}
READERS: dict[str, Callable[[str], Any]] = {
    "number": lambda text: whole(int(text)),
    "unsigned": lambda text: natural(int(text)),
    "float": lambda text: finite(float(text)),
    "symbol": str,
}


def file_of(program: s.Program, directive: s.Directive, suffix: str) -> PurePath:
    """Relative to the folder of facts or of output, which a program from a stranger must not leave."""
    for name, value in directive.parameters.items():
        if name not in PARAMETERS or not value or value not in (PARAMETERS[name] or [value]):
            remedy = "use IO=file, filename, delimiter and headers"
            raise program.fault(directive.line, f"{name}={value!r:.40} is not supported; {remedy}")
    path = PurePath(directive.parameters.get("filename", directive.relation + suffix))
    if path.is_absolute() or ".." in path.parts or "\0" in str(path) or not path.name:
        raise program.fault(directive.line, f"{str(path)!r:.80} is no file inside the folder; give a relative name")
    return path


def read_facts(program: s.Program, directive: s.Directive, folder: Path) -> Iterator[Row]:
    path, kinds = folder / file_of(program, directive, ".facts"), program.relations[directive.relation].types
    if not path.is_file():
        raise program.fault(directive.line, f"{path} is missing; add it, or name its folder with --facts")
    delimiter, readers = directive.parameters.get("delimiter", "\t"), [READERS[kind] for kind in kinds]
    lines = ((number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip(" \t"))
    if directive.parameters.get("headers") == "true":
        next(lines, None)
    for number, line in lines:
        try:
            fields = line.split(delimiter) if kinds or line != "()" else []
            yield tuple([read(field) for read, field in zip(readers, fields, strict=True)])
        except (ValueError, OverflowError) as error:
            shape = f"{directive.relation}({', '.join(kinds)})"
            raise InputError(
                f"{path} line {number} is no fact of {shape}; part its values with {delimiter!r}"
            ) from error


def as_text(rows: Iterable[Row], directive: s.Directive, attributes: tuple[str, ...]) -> str:
    """As in Soufflé, symbols are not escaped."""
    delimiter = directive.parameters.get("delimiter", "\t")
    header = [attributes] if directive.parameters.get("headers") == "true" else []
    return "".join((delimiter.join(map(shown, row)) if row else "()") + "\n" for row in (*header, *rows))


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(int(value))
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
