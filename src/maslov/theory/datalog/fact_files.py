"""`.input` and `.output`: Soufflé's files of tab-separated values."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

from maslov.core.drafts import draft_for
from maslov.core.errors import InputError, argument
from maslov.core.input_files import read_text
from maslov.theory.datalog.relations import Row
from maslov.theory.datalog.syntax import Directive, Program
from maslov.theory.datalog.values import finite, natural, whole

FREE_PARAMETERS = ("filename", "delimiter")  # these take any text but the empty one
PARAMETER_CHOICES = {"IO": ("file", "stdout"), "headers": ("true", "false")}
EMPTY_ROW = "()"  # the one fact of a relation that has no attributes
READERS: dict[str, Callable[[str], Any]] = {
    "number": lambda text: whole(int(text)),
    "unsigned": lambda text: natural(int(text)),
    "float": lambda text: finite(float(text)),
    "symbol": str,
}


def file_of(program: Program, directive: Directive, suffix: str) -> PurePath:
    """A directive's file, relative to the folder of facts or of output, which a stranger's program must not leave."""
    _require_supported_parameters(program, directive)
    path = PurePath(directive.parameters.get("filename", directive.relation + suffix))
    leaves_folder = bool(path.anchor) or ".." in path.parts  # on Windows, /a and C:a have one and are not absolute
    if leaves_folder or "\0" in str(path) or not path.name:
        raise program.fault(directive.line, f"{str(path)!r:.80} is no file inside the folder; give a relative name")
    return path


def require_distinct_files(names: list[str], folder: Path) -> None:
    """Refuse names that differ only in case where `folder` takes them for one file, as on Windows and macOS."""
    first_spellings: dict[str, str] = {}
    for name in names:
        first = first_spellings.setdefault(name.casefold(), name)
        if first != name and _ignores_case(folder):
            raise InputError(f"{first} and {name} are one file in {folder}; give one of them another filename")


def _ignores_case(folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    with draft_for("a test of case", folder) as workspace:
        (workspace / "a").touch()
        return (workspace / "A").exists()


def _require_supported_parameters(program: Program, directive: Directive) -> None:
    for name, value in directive.parameters.items():
        is_free_text = name in FREE_PARAMETERS and value != ""
        if not is_free_text and value not in PARAMETER_CHOICES.get(name, ()):
            remedy = "use IO=file, filename, delimiter and headers"
            raise program.fault(directive.line, f"{name}={value!r:.40} is not supported; {remedy}")


def read_facts(program: Program, directive: Directive, folder: Path) -> Iterator[Row]:
    """The facts of an `.input`, each checked against the relation's declaration. Blank lines are skipped."""
    path = folder / file_of(program, directive, ".facts")
    if not path.is_file():
        remedy = f"add it, or name its folder with {argument('facts_folder')}"
        raise program.fault(directive.line, f"{path} is missing; {remedy}")
    kinds = program.relations[directive.relation].types
    readers = [READERS[kind] for kind in kinds]
    delimiter = _delimiter(directive)

    numbered = enumerate(read_text(path).split("\n"), start=1)
    lines = ((number, line) for number, line in numbered if line.strip(" \t"))
    if _has_header(directive):
        next(lines, None)
    for number, line in lines:
        fields = [] if not kinds and line == EMPTY_ROW else line.split(delimiter)
        try:
            values = [read(field) for read, field in zip(readers, fields, strict=True)]
        except (ValueError, OverflowError) as error:
            cause = f"{path} line {number} is no fact of {directive.relation}({', '.join(kinds)})"
            raise InputError(f"{cause}; part its values with {delimiter!r}") from error
        yield tuple(values)


def as_text(rows: Iterable[Row], directive: Directive, attributes: tuple[str, ...]) -> str:
    """The content of an `.output` file. As in Soufflé, symbols are not escaped."""
    delimiter = _delimiter(directive)
    if _has_header(directive):
        rows = [attributes, *rows]
    lines = []
    for row in rows:
        line = delimiter.join(map(shown, row)) if row else EMPTY_ROW
        lines.append(line + "\n")
    return "".join(lines)


def shown(value: Any) -> str:
    """A value as Soufflé writes it: a truth as 1 or 0, and a whole float without its point."""
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value)


def _delimiter(directive: Directive) -> str:
    return directive.parameters.get("delimiter", "\t")


def _has_header(directive: Directive) -> bool:
    return directive.parameters.get("headers") == "true"
