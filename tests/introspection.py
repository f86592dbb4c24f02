"""Describes functions, classes and commands in the words of the record of the released interface."""

import ast
import dataclasses
import inspect
import textwrap
import typing
from functools import cached_property
from inspect import Parameter

import typer

import maslov
from maslov.cli.main import app


def default_text(value):
    """A default as its repr, or in words where the repr would hold an address."""
    if isinstance(value, maslov.algebra.Semiring):
        return f"<the {value.name} semiring>"
    if inspect.isfunction(value):
        return "<a function>"
    return repr(value)


def parameter_text(parameter):
    """Such as `prompt`, `seed=0` or `*rows`."""
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return f"*{parameter.name}"
    if parameter.kind is Parameter.VAR_KEYWORD:
        return f"**{parameter.name}"
    if parameter.default is Parameter.empty:
        return parameter.name
    return f"{parameter.name}={default_text(parameter.default)}"


def parameters_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [parameter for parameter in parameters if parameter.name != "self"]


def field_names(kind):
    """The public fields of a dataclass, a named tuple or a msgspec Struct, in order."""
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    else:
        names = getattr(kind, "_fields", None) or getattr(kind, "__struct_fields__", ())
    return [name for name in names if not name.startswith("_")]


def is_ours(kind):
    return inspect.isclass(kind) and kind.__module__.startswith("maslov.")


def assigned_attributes(kind):
    """Every `name` that the class's own code, or that of its bases in maslov, assigns to as `self.name`."""
    names = set()
    for base in filter(is_ours, kind.__mro__):
        tree = ast.parse(textwrap.dedent(inspect.getsource(base)))
        for node in ast.walk(tree):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                    names.add(node.attr)
    return names


def classes_in(annotation):
    """maslov's classes in an annotation such as `list[Decision] | None`, in the order in which they are written."""
    if is_ours(annotation) and not typing.get_args(annotation):
        return [annotation]
    found = []
    for part in (typing.get_origin(annotation), *typing.get_args(annotation)):
        if part is not None:
            found += classes_in(part)
    return found


def return_annotation(function):
    """Resolved alone, since the arguments' annotations may name types that are imported only for the type checker."""
    function = inspect.unwrap(function)
    annotation = function.__annotations__.get("return")

    def stand_in(): ...

    stand_in.__annotations__ = {"return": annotation}
    return typing.get_type_hints(stand_in, function.__globals__)["return"]


def member_annotation(kind, name):
    """The type of what a method returns, or of what a property, a field or an attribute holds."""
    member = inspect.getattr_static(kind, name, None)
    if isinstance(member, property):
        return return_annotation(member.fget)
    if isinstance(member, cached_property):
        return return_annotation(member.func)
    if inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
        return return_annotation(getattr(kind, name))
    return typing.get_type_hints(kind).get(name)


def commands():
    """Each command that is not a group of others, by the words that name it."""
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        if hasattr(command, "commands"):
            found |= {f"{name} {inner_name}": inner for inner_name, inner in command.commands.items()}
        else:
            found[name] = command
    return found


def command_parameter(parameter):
    """A command's argument or option: its spellings, and its type and default in words."""
    is_option = parameter.param_type_name == "option"
    spellings = [*parameter.opts, *parameter.secondary_opts] if is_option else []
    default = "required" if parameter.required else f"default {parameter.default!r}"
    return spellings, f"{parameter.bare_type()}, {default}"
