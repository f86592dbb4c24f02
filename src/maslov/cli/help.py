"""How a command's help is laid out: what it does, an example to paste, and its options under headings."""

import inspect
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperOption

from maslov.cli import headings


def write_description(docstring: str, formatter: Any) -> None:
    """The docstring ends in "Example: " and one or more command lines, with "; " between them."""
    description, _, example = inspect.cleandoc(docstring).partition("Example: ")
    formatter.write_paragraph()
    with formatter.indentation():
        formatter.write_text(description.strip())
    with formatter.section("Example"):
        for command_line in " ".join(example.split()).split("; "):
            formatter.write(f"  {command_line}\n")  # not wrapped, so that it can be pasted


def write_parameters(command: TyperCommand, context: Any, formatter: Any) -> None:
    rows: dict[str, list[tuple[str, str]]] = {heading: [] for heading in headings.IN_ORDER}
    for parameter in command.params:
        record = parameter.get_help_record(context)
        if record is None:  # it is hidden
            continue
        spelling, _ = record
        if isinstance(parameter, TyperOption):
            rows[parameter.rich_help_panel or headings.OWN].append((spelling, _meaning(parameter)))
        elif isinstance(parameter, TyperArgument):  # whose own spelling names a Python type
            rows[headings.ARGUMENTS].append((parameter.metavar or spelling, parameter.help or ""))

    for heading, its_rows in rows.items():
        if its_rows:
            with formatter.section(heading):
                formatter.write_dl(its_rows)


def _meaning(option: TyperOption) -> str:
    """Its help, and then its default in the same words as those helps that must describe their own."""
    if option.required:
        return f"{option.help} Required."
    if option.default is True:
        return f"{option.help} By default on."
    if option.default is None or option.is_flag or not option.show_default:
        return f"{option.help}"
    default = f"{option.default:g}" if isinstance(option.default, float) else option.default
    return f"{option.help} By default {default}."
