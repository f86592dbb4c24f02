"""Every name, argument and flag in released_interface.toml still works. Additions pass."""

import inspect
import pkgutil
import tomllib
import typing
from inspect import Parameter
from pathlib import Path

import pytest
import typer

import maslov
from introspection import (
    assigned_attributes,
    classes_in,
    command_parameter,
    field_names,
    member_annotation,
    parameter_text,
    parameters_of,
    return_annotation,
)
from maslov.cli.main import app

RELEASED = tomllib.loads(Path(__file__).with_name("released_interface.toml").read_text(encoding="utf-8"))
POSITIONAL = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@pytest.fixture(scope="module")
def instances(model, book, tmp_path_factory):
    """For the classes whose attributes have no annotation to follow."""
    survey = maslov.survey(model, book, out=tmp_path_factory.mktemp("released") / "run", store="none", limit=4)
    return {maslov.Model: model, maslov.Survey: survey}


def class_at(path, instances):
    """Follows a path such as "maslov.Paths -> max_plus -> validation"."""
    start, *steps = path.split(" -> ")
    current = pkgutil.resolve_name(start)
    for step in steps:
        name, _, ordinal = step.partition(" ")
        if current in instances:
            current = type(getattr(instances[current], name))
            continue
        annotation = return_annotation(current) if name == "return" else member_annotation(current, name)
        current = classes_in(annotation)[int(ordinal or 1) - 1]
    return current


def unpacked_keywords(function):
    """The keys of the TypedDict in `**options: Unpack[...]`."""
    for parameter in parameters_of(function):
        if parameter.kind is Parameter.VAR_KEYWORD and typing.get_origin(parameter.annotation) is typing.Unpack:
            (options,) = typing.get_args(parameter.annotation)
            return options.__optional_keys__ | options.__required_keys__
    return set()


def check_parameter(parameter, released):
    """One that was required may gain a default."""
    assert released in (parameter_text(parameter), parameter.name)


def check_signature(function, released):
    parameters = parameters_of(function)
    positional = [parameter for parameter in parameters if parameter.kind in POSITIONAL]
    keywords = {parameter.name: parameter for parameter in parameters if parameter.kind is Parameter.KEYWORD_ONLY}
    star = released.index("*") if "*" in released else len(released)

    assert len(positional) >= star, f"{function} has lost a positional parameter of {released}"
    for parameter, text in zip(positional, released[:star]):
        check_parameter(parameter, text)

    for text in released[star + 1 :]:
        name = text.partition("=")[0]
        if name in keywords:
            check_parameter(keywords.pop(name), text)
        else:
            assert name in unpacked_keywords(function), f"{function} has lost the keyword {name}"

    for added in [*positional[star:], *keywords.values()]:
        is_optional = added.default is not Parameter.empty or added.kind in VARIADIC
        assert is_optional, f"{function} has a new parameter, {added.name}, without a default"


def check_command_parameter(description, released):
    """One that was required may gain a default."""
    if released.endswith("required"):
        assert description.startswith(released.removesuffix("required"))
    else:
        assert description == released


@pytest.mark.parametrize("module", RELEASED["names"])
def test_names(module):
    module_now = pkgutil.resolve_name(module)
    for name in RELEASED["names"][module]:
        assert name in module_now.__all__
        assert hasattr(module_now, name)


def test_names_outside_the_lists(model):
    assert isinstance(maslov.__version__, str)
    assert issubclass(maslov.InputError, ValueError)
    assert isinstance(model.tokenizer, return_annotation(maslov.load_tokenizer))


@pytest.mark.parametrize("name", RELEASED["functions"])
def test_functions(name):
    check_signature(pkgutil.resolve_name(name), RELEASED["functions"][name])


@pytest.mark.parametrize("path", RELEASED["classes"])
def test_classes(path, instances):
    released = RELEASED["classes"][path]
    kind = class_at(path, instances)
    assert inspect.isclass(kind)

    if "constructor" in released:
        check_signature(kind, released["constructor"])

    released_fields = released.get("fields", [])
    names = field_names(kind)
    if released.get("constructor", [])[:1] == ["*"]:  # with only keywords, a new field may stand anywhere
        names = [name for name in names if name in released_fields]
    assert names[: len(released_fields)] == released_fields

    attributes = {*dir(kind), *field_names(kind), *assigned_attributes(kind)}
    for name in released.get("attributes", []):
        assert name in attributes
        assert not inspect.isfunction(getattr(kind, name, None)), f"{name} has become a method"

    for name, signature in released.get("methods", {}).items():
        check_signature(getattr(kind, name), signature)


@pytest.mark.parametrize("path", RELEASED["commands"])
def test_commands(path, cli):
    released = RELEASED["commands"][path]
    words = path.split()[1:]
    command = typer.main.get_command(app)
    for word in words:
        command = command.commands[word]

    arguments = []
    options = {}
    for parameter in command.params:
        spellings, description = command_parameter(parameter)
        if spellings:
            options.update(dict.fromkeys(spellings, description))
        else:
            arguments.append(description)

    released_arguments = released.get("arguments", [])
    assert len(arguments) >= len(released_arguments)
    for description, released_description in zip(arguments, released_arguments):
        check_command_parameter(description, released_description)
    assert not any(description.endswith("required") for description in arguments[len(released_arguments) :])

    for spellings, released_description in released.get("options", {}).items():
        for spelling in spellings.split():
            check_command_parameter(options[spelling], released_description)

    assert cli(*words, "-h") == cli(*words, "--help")


@pytest.mark.parametrize("name", maslov.__all__)
def test_public_functions_document_their_arguments_and_show_a_call(name):
    function = getattr(maslov, name)
    if not inspect.isfunction(function):
        assert name == "__version__" or function.__doc__
        return
    text = inspect.getdoc(function)
    assert "Returns:" in text
    assert f"{name}(" in text.partition("Example:")[2]
    for parameter in inspect.signature(function).parameters:
        assert f"{parameter}:" in text
