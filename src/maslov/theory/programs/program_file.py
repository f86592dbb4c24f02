"""A Datalog program as text and files, spelled so that Soufflé reads it as it is meant.

Soufflé passes a program through the C preprocessor first. So text from a user or a model must not be able to end a
string or a comment, continue a line, or form a trigraph such as ??/.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from maslov.core.atomic_files import check_replaceable, contents, is_vacant, new_file, new_folder
from maslov.core.backend import row_slices
from maslov.core.errors import InputError
from maslov.core.input_files import open_text

SIGNATURE = "// Exported by maslov"  # how every exported program starts
MOST_INLINE = 3000  # facts; Soufflé takes tens of seconds over a few thousand that stand in the program
LINE_WIDTH = 116  # characters
ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Facts:
    """One relation and its facts, held by column."""

    name: str
    attributes: str  # as in a declaration, such as "tok:number, w:float"
    columns: Sequence[Any]  # a list or an array for each attribute, each [facts]
    comment: str = ""
    inline: bool = False  # whether they stay in the program even when other facts go to .facts files

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def types(self) -> list[str]:
        return re.findall(r":(\w+)", self.attributes)

    def rows(self, quoted: bool) -> Iterator[tuple[str, ...]]:
        """Each fact's values as text. Symbols are `quoted` in a program, and bare in a .facts file."""
        spellers: dict[str, Callable[[Any], str]] = {
            "number": str,
            "float": "{:.6f}".format,  # Soufflé's programs take no exponents
            "symbol": symbol if quoted else str,
        }
        for part in row_slices(len(self), ROWS_AT_ONCE):
            spelled_columns = []
            for type_name, column in zip(self.types, self.columns):
                values = column[part] if isinstance(column, list) else column[part].tolist()
                spelled_columns.append(map(spellers[type_name], values))
            yield from zip(*spelled_columns)


def symbol(text: str) -> str:
    """`text` as a string literal. Characters that do not print are spelled out, and trigraphs are broken up."""
    visible = "".join(map(_visible, text))
    visible = visible.replace("??", "?\\x3f")
    escaped = visible.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def _visible(character: str) -> str:
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def remark(text: str) -> str:
    """`text` made safe for a comment: one line of ASCII that ends in a quote, and so never in a backslash."""
    quoted = json.dumps(text)
    return quoted.replace("??", "?\\u003f").replace("\x7f", "\\u007f")


def rules(name: str) -> str:
    """The text of one of the rule files beside this module."""
    return files("maslov.theory.programs").joinpath(f"{name}_rules.dl").read_text(encoding="utf-8")


@dataclass
class Draft:
    """A program's parts in order. Each is text, such as rules, or one relation's facts."""

    parts: list[str | Facts] = field(default_factory=list)

    def add(self, *parts: str | Facts) -> None:
        self.parts.extend(parts)

    @property
    def relations(self) -> list[Facts]:
        return [part for part in self.parts if isinstance(part, Facts)]

    @property
    def fact_count(self) -> int:
        return sum(len(facts) for facts in self.relations)

    def facts_folder(self, path: Path, separate: bool | None) -> Path | None:
        """The folder beside `path` for the .facts files, or None. By default only a large program has one."""
        if separate is None:
            separate = self.fact_count > MOST_INLINE
        if not separate:
            return None
        # The name appears in the program, so it may hold only harmless characters.
        stem = re.sub(r"[^\w.-]", "_", path.name.removesuffix(".dl"))
        return path.with_name(f"{stem}-facts")

    def text(self, folder: Path | None) -> str:
        """The program. With a `folder`, it reads its facts from the .facts files there."""
        paragraphs = []
        for part in self.parts:
            if isinstance(part, Facts):
                paragraphs.append("\n".join(_relation_lines(part, folder)))
            else:
                paragraphs.append(part.strip())
        return "\n\n".join(paragraphs) + "\n"

    def write(self, path: Path, folder: Path | None) -> None:
        check_destination(path, folder)
        with new_file(path) as stream:
            stream.write(self.text(folder).encode())
            if folder is not None:  # inside the `with`, so that the program appears only once its facts are there
                self._write_fact_files(folder)

    def _write_fact_files(self, folder: Path) -> None:
        with new_folder(folder, replace=True) as draft:
            for facts in self.relations:
                if facts.inline:
                    continue
                with (draft / f"{facts.name}.facts").open("w", encoding="utf-8", newline="\n") as stream:
                    stream.writelines("\t".join(row) + "\n" for row in facts.rows(quoted=False))


def check_destination(path: Path, folder: Path | None = None) -> None:
    """Refuse to replace anything but an earlier export at `path`, and that export's facts in `folder`."""
    check_replaceable(path, "program that maslov exported", lambda: _is_export(path))
    if folder is None or is_vacant(folder):
        return
    holds_only_facts = folder.is_dir() and all(file.suffix == ".facts" for file in contents(folder))
    if not (path.exists() and holds_only_facts):
        raise InputError(f"{folder} holds something other than the facts of {path.name}; choose another name")


def _is_export(path: Path) -> bool:
    with open_text(path) as stream:
        return stream.read(len(SIGNATURE)) == SIGNATURE


def _relation_lines(facts: Facts, folder: Path | None) -> Iterator[str]:
    """A relation's comment and declaration, and then its facts or the file that has them."""
    for line in facts.comment.splitlines():
        yield f"// {line}"
    yield f".decl {facts.name}({facts.attributes})"

    if folder is not None and not facts.inline:
        yield f'.input {facts.name}(IO=file, filename="{folder.name}/{facts.name}.facts")'
    elif len(facts) == 0:
        # Soufflé warns of a relation with no fact and no rule, so it gets a rule that never fires.
        blanks = ", ".join('""' if type_name == "symbol" else "0" for type_name in facts.types)
        yield f"{facts.name}({blanks}) :- false."
    else:
        clauses = (f"{facts.name}({', '.join(row)})." for row in facts.rows(quoted=True))
        if set(facts.types) == {"number"}:
            yield from _several_to_a_line(clauses)
        else:
            yield from clauses


def _several_to_a_line(clauses: Iterator[str]) -> Iterator[str]:
    line = next(clauses)
    for clause in clauses:
        if len(line) + len(clause) >= LINE_WIDTH:
            yield line
            line = clause
        else:
            line += " " + clause
    yield line
