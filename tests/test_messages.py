"""A message names the argument in Python, and the flag on the command line."""

import ast
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import typer

import maslov
from maslov.cli.main import app
from maslov.core.errors import argument, arguments_as_flags

PROMPT = "the cat sat"


@pytest.fixture
def check(cli):
    """Makes one fault in both ways: `function(*inputs, **{name: value})`, and `words` followed by the flag."""

    def check_fault(function, inputs, words, name, flag, value):
        with pytest.raises(maslov.InputError) as raised:
            function(*inputs, **{name: value})
        in_python = str(raised.value)
        assert f"`{name}`" in in_python
        assert "--" not in in_python

        on_command_line = cli.refusal(*words, flag, value)
        assert on_command_line == f"maslov: {in_python.replace(f'`{name}`', flag)}\n"

    return check_fault


@pytest.mark.parametrize(
    ("command", "name", "flag", "value"),
    [
        ("explain", "generate", "--generate", -1),
        ("certify", "time_limit", "--time-limit", 0.0),
        ("certify", "seed", "--seed", -1),
        ("paths", "seed", "--seed", -1),
        ("attention", "agreement", "--agreement", 2.0),
        ("attention", "random_sets", "--random-sets", -1),
    ],
)
def test_commands_on_a_prompt(command, name, flag, value, check, model, checkpoint):
    words = [command, PROMPT, "--model", checkpoint]
    check(getattr(maslov, command), [model, PROMPT], words, name, flag, value)


@pytest.mark.parametrize(
    ("name", "flag", "value"),
    [("top", "--top", 1), ("tau", "--tau", 2.0), ("per_route", "--per-route", 0)],
)
def test_geometry(name, flag, value, check, model, checkpoint, book):
    check(maslov.geometry, [model, book], ["geometry", book, "--model", checkpoint], name, flag, value)


@pytest.mark.parametrize(
    ("name", "flag"),
    [("chunk", "--chunk"), ("limit", "--limit"), ("workers", "--workers"), ("shard_size", "--shard-size")],
)
def test_survey(name, flag, check, model, checkpoint, book, tmp_path):
    words = ["survey", book, "--out", tmp_path / "run", "--model", checkpoint]
    check(partial(maslov.survey, out=tmp_path / "run"), [model, book], words, name, flag, 0)


def test_export(check, model, checkpoint, tmp_path):
    out = tmp_path / "decision.dl"
    words = ["export", PROMPT, "--out", out, "--model", checkpoint]
    check(maslov.export, [model, PROMPT, out], words, "candidates", "--candidates", 0)


@pytest.mark.parametrize(("name", "flag"), [("max_facts", "--max-facts"), ("max_rounds", "--max-rounds")])
def test_eval(name, flag, check, tmp_path):
    program = tmp_path / "program.dl"
    program.write_text(".decl edge(start: number)\nedge(1).\n")
    check(maslov.evaluate, [program], ["eval", program], name, flag, 0)


def test_store(check, model, checkpoint, store, book, tmp_path):
    words = ["store", "build", book, "--out", tmp_path / "store", "--model", checkpoint]
    check(maslov.Store.build, [model, book], words, "tokens", "--tokens", 1)
    check(maslov.find, [store, "the"], ["store", "find", store.name, "the"], "top", "--top", 0)


@pytest.mark.parametrize(
    ("command", "name", "spelling"),
    [
        ("ablate", "sources", "--source"),
        ("ablate", "files", "--files"),
        ("attention", "betas", "--beta"),
        ("attention", "files", "--files"),
        ("attention", "corpus", "--corpus"),
        ("certify", "path", "--check"),
        ("eval", "facts_folder", "--facts"),
        ("eval", "facts", "--ids"),
        ("explain", "prompt", "PROMPT"),
        ("export", "facts", "--facts"),
        ("geometry", "files", "FILES"),
        ("geometry", "prompt", "--prompt"),
        ("report", "surveys", "DIR"),
        ("reproduce", "models", "--model"),
        ("store build", "grammar", "--no-grammar"),
        ("store capture", "files", "FILES"),
        ("survey", "worker_device", "--device"),
        ("verify", "reference", "--reference"),
    ],
)
def test_arguments_that_the_command_line_spells_otherwise(command, name, spelling):
    found = typer.main.get_command(app)
    for word in command.split():
        found = found.commands[word]
    with arguments_as_flags(found.flags_by_argument()):
        assert argument(name) == spelling


def test_python_names_arguments_again_after_a_command(cli):
    cli.refusal("explain", "--ids", "none")
    assert argument("seed") == "`seed`"


def test_no_error_of_the_library_spells_a_flag():
    package = Path(maslov.__file__).parent
    speaks_of_flags = {package / "fieldrun/command_line.py", *package.glob("cli/**/*.py")}
    spelled = []
    for path in set(package.glob("**/*.py")) - speaks_of_flags:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and re.search(r"InputError|require_|log\.", ast.unparse(node.func)):
                spelled += re.findall(r"(?<![\w-])--[a-z][\w-]*", ast.unparse(node))
    assert spelled == []


def test_two_names_for_one_argument_cannot_both_be_given(model, book):
    with pytest.raises(maslov.InputError, match="`reference` is another name for `files`"):
        maslov.ablate(model, PROMPT, "L0.H0", mode="mean", files=book, reference=book)
    by_first_name = maslov.ablate(model, PROMPT, "L0.H0", mode="mean", files=book)
    assert maslov.ablate(model, PROMPT, "L0.H0", mode="mean", reference=book) == by_first_name


@pytest.mark.parametrize("function", ["explain", "ablate", "certify", "export", "paths", "attention", "verify"])
def test_a_models_name_in_place_of_the_model(function):
    with pytest.raises(maslov.InputError, match=r"maslov\.load\('gpt2'\)"):
        getattr(maslov, function)("gpt2", PROMPT)


@pytest.mark.parametrize(("name", "value"), [("ablate", ["L0.H1"]), ("sample", 1e3), ("repair", 1)])
def test_a_survey_option_of_the_wrong_type_leaves_no_folder(name, value, model, book, tmp_path):
    with pytest.raises(maslov.InputError, match=f"`{name}` cannot be"):
        maslov.survey(model, book, store="none", out=tmp_path / "run", **{name: value})
    assert maslov.survey(model, book, store="none", out=tmp_path / "run", limit=np.int64(4)).n == 4


def test_a_tap_on_a_site_that_the_model_lacks(model):
    with pytest.raises(maslov.InputError, match="no site attn_scale"):
        maslov.ablate(model, PROMPT, tap=maslov.SiteTap(["attn_scale"], print))
