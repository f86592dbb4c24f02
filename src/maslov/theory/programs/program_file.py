"""Writing programs that Soufflé, and the C preprocessor before it, read as they are meant."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from maslov.core.atomic_files import check_replaceable, is_vacant, new_file, new_folder
from maslov.core.backend import row_slices
from maslov.core.errors import InputError
from maslov.core.input_files import open_text

SIGNATURE = "// Exported by maslov"
MOST_INLINE = 3000  # facts; Soufflé takes tens of seconds over a few thousand that stand in the program
LINE = 116
ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Facts:
    name: str
    attributes: str  # as in a declaration
    comment: str
    columns: Sequence[Any]  # a list or array for each attribute
    inline: bool = False  # even where the others go to files

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def kinds(self) -> list[str]:
        return re.findall(r":(\w+)", self.attributes)

    def rows(self, quoted: bool) -> Iterator[tuple[str, ...]]:
        """Soufflé's programs take no exponents."""
        spell: dict[str, Any] = {"number": str, "float": "{:.6f}".format, "symbol": symbol if quoted else str}
        for part in row_slices(len(self), ROWS_AT_ONCE):
            columns = (column[part] if isinstance(column, list) else column[part].tolist() for column in self.columns)
            yield from zip(*(map(spell[kind], column) for kind, column in zip(self.kinds, columns)))


def symbol(text: str) -> str:
    """A string literal. What does not print is spelled out, and so is the start of a trigraph."""
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text).replace("??", "?\\x3f")
    return '"' + shown.replace("\\", "\\\\").replace('"', '\\"').replace("??", "?\\\\x3f") + '"'


def remark(text: str) -> str:
    """Users' text for a comment: one line of ASCII that ends in a quote, never in a backslash."""
    return json.dumps(text).replace("??", "?\\u003f").replace("\x7f", "\\u007f")


def rules(name: str) -> str:
    return files("maslov.theory.programs").joinpath(f"{name}_rules.dl").read_text(encoding="utf-8")


@dataclass
class Draft:
    """A program's parts in order: text as it is, and tables of facts."""

    parts: list[str | Facts] = field(default_factory=list)

    @property
    def tables(self) -> list[Facts]:
        return [part for part in self.parts if isinstance(part, Facts)]

    @property
    def fact_count(self) -> int:
        return sum(map(len, self.tables))

    def facts_folder(self, path: Path, separate: bool | None) -> Path | None:
        """By default a large program's facts go to a folder beside it."""
        return folder_beside(path) if separate or (separate is None and self.fact_count > MOST_INLINE) else None

    def text(self, folder: Path | None) -> str:
        return (
            "\n\n".join(
                part.strip() if isinstance(part, str) else "\n".join(_table(part, folder)) for part in self.parts
            )
            + "\n"
        )

    def write(self, path: Path, folder: Path | None) -> None:
        check_destination(path, folder)
        with new_file(path) as stream:
            stream.write(self.text(folder).encode())
            if folder is not None:
                with new_folder(folder, replace=True) as draft:
                    for table in (table for table in self.tables if not table.inline):
                        with (draft / f"{table.name}.facts").open("w", encoding="utf-8", newline="\n") as lines:
                            lines.writelines("\t".join(row) + "\n" for row in table.rows(quoted=False))


def folder_beside(path: Path) -> Path:
    return path.with_name(re.sub(r"[^\w.-]", "_", path.name.removesuffix(".dl")) + "-facts")


def check_destination(path: Path, folder: Path | None = None) -> None:
    def is_export() -> bool:
        with open_text(path) as stream:
            return stream.read(len(SIGNATURE)) == SIGNATURE

    check_replaceable(path, "program that maslov exported", is_export)
    if folder is None or is_vacant(folder):
        return
    if not (path.exists() and folder.is_dir() and all(file.suffix == ".facts" for file in folder.iterdir())):
        raise InputError(f"{folder} holds something other than the facts of {path.name}; choose another name")


def _table(table: Facts, folder: Path | None) -> Iterator[str]:
    yield from (f"// {line}" for line in table.comment.splitlines())
    yield f".decl {table.name}({table.attributes})"
    if folder is not None and not table.inline:
        yield f'.input {table.name}(IO=file, filename="{folder.name}/{table.name}.facts")'
    elif not len(table):  # Soufflé warns of a relation with no fact and no rule
        blanks = ", ".join('""' if kind == "symbol" else "0" for kind in table.kinds)
        yield f"{table.name}({blanks}) :- false."
    else:
        facts = (f"{table.name}({', '.join(row)})." for row in table.rows(quoted=True))
        yield from _packed(facts) if set(table.kinds) == {"number"} else facts


def _packed(facts: Iterator[str]) -> Iterator[str]:
    line = next(facts)
    for fact in facts:
        if len(line) + len(fact) >= LINE:
            yield line
            line = fact
        else:
            line += " " + fact
    yield line
