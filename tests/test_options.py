"""An option means the same in every command, and the help and the refusals can be read by a newcomer."""

import os
import pkgutil
import shlex
import subprocess
import sys
from collections import defaultdict

import pytest

import maslov
import tiny_gguf
from introspection import command_parameter, commands
from maslov.cli.values import size_from
from maslov.core.idle_rules import NO_CONVENTION, NO_ROUTES, RULES
from maslov.core.result_page import GENERATOR

COMMANDS = commands()

# Where a flag has another type or default than in the other commands that take it, and why.
EXCEPTIONS = {
    "--convention": {"reproduce": "it tests the paper's numbers"},
    "--facts": {"eval": "it reads the folder that export writes"},
    "--format": {"convert": "a model has other formats than a store"},
    "--level": {"patch": "circuits are made of heads"},
    "--model": {
        "serve": "a survey names one",
        "certify": "a certificate names one",
        "reproduce": "it takes several",
    },
    "--rules": {"report": "a survey has its own"},
    "--scope": {"survey": "it depends on --window"},
    "--store": {"report": "it takes several"},
    "--temperature": {"eval": "a program has its own"},
}
SET_BY_EACH_COMMAND = {"--out", "--sample", "--time-limit", "--top"}  # only their defaults differ


def options_of(name):
    return [parameter for parameter in COMMANDS[name].params if parameter.param_type_name == "option"]


@pytest.fixture
def no_loading(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(maslov, "load", lambda *arguments, **keywords: pytest.fail("a model was loaded"))


def test_a_flag_has_one_type_and_one_default():
    descriptions = defaultdict(set)
    for name in COMMANDS.keys() - {"fieldrun"}:  # whose flags are another tool's
        for option in options_of(name):
            flag = option.opts[0]
            if not option.hidden and name not in EXCEPTIONS.get(flag, {}):
                _, description = command_parameter(option)
                descriptions[flag].add(option.bare_type() if flag in SET_BY_EACH_COMMAND else description)
    assert {flag: found for flag, found in descriptions.items() if len(found) > 1} == {}


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"fieldrun"}))
def test_options_that_belong_together_come_together(name):
    flags = {option.opts[0] for option in options_of(name)}
    assert "--json" in flags
    for group in (
        {"--revision", "--adapter", "--device", "--engine", "--weights"},
        {"--field", "--read-as"},
        {"--file", "--messages"},
        {"--workers", "--scheduler"},
    ):
        assert flags & group in (set(), group)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_fits_and_shows_just_the_options_that_count(name, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shown = cli(*name.split(), "--help")
    before, _, rest = shown.partition("\nExample:\n")
    example, _, after = rest.partition("\n\n")
    assert all(line.startswith("  maslov ") for line in example.splitlines())  # each can be pasted
    assert max(map(len, (before + after).splitlines())) <= 80
    assert "None" not in shown

    listed = {line.split("  ")[1].replace(",", "") for line in after.splitlines() if line.startswith("  -")}
    listed_flags = {word for spelling in listed for word in spelling.split() if word.startswith("-")}
    options = [option for option in options_of(name) if not option.hidden]
    assert listed_flags == {flag for option in options for flag in option.opts + option.secondary_opts}
    assert all(option.help.endswith(".") for option in options)
    for rule, flag in ((NO_CONVENTION, "--convention"), (NO_ROUTES, "--store")):
        assert not (rule in RULES.get(name, []) and flag in listed_flags)


def test_a_group_alone_prints_its_help(cli):
    assert cli("store") == cli("store", "--help")


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("sto", "store"),
        ("store up", "upgrade"),
        ("ablate cat --mode m", "mean"),
        ("report run --rules l", "longest"),
    ],
)
def test_the_shell_completes_commands_and_choices(typed, completed):
    request = {"_MASLOV_COMPLETE": "complete_bash", "COMP_WORDS": f"maslov {typed}"}
    request["COMP_CWORD"] = str(len(typed.split()))
    done = subprocess.run([sys.executable, "-m", "maslov"], env=os.environ | request, capture_output=True, text=True)
    assert done.stdout.split() == [completed]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("explain The capital", "'capital' is one word too many; put quotes around a text that has spaces"),
        ("survey a --out b --sample 8k", "--sample takes a whole number; write it in digits"),
        ("certify a --time-limit 3s", "--time-limit takes a number; write it in digits"),
        ("quantize BOOK --gguf m.gguf --size large", "--size 'large' is not a size; write it as 90MB"),
        ("survey a", "Missing option '--out'. See 'maslov survey --help'."),
        ("explain a --rules long", "unknown set of rules 'long'; choose from paper, longest"),
        ("certify a --level heads", "unknown level 'heads'; choose from block, head, neuron"),
        ("ablate a --scope last", "unknown scope 'last'; choose from all, position"),
        ("survey BOOK --out b --certify all", "unknown level 'all'"),
        ("survey BOOK --out b --caps 3", "cannot read --caps"),
        ("attention a --caps 3", "cannot read --caps"),
        ("geometry --caps 3", "cannot read --caps"),
    ],
)
def test_a_slip_is_refused_before_a_model_is_loaded(line, said, no_loading, book, cli):
    assert said in cli.refusal(*[book if word == "BOOK" else word for word in shlex.split(line)])


@pytest.mark.parametrize(
    ("command", "flag", "known_in"),
    [
        ("ablate", "--scope", "maslov.interventions.edit.SCOPES"),
        ("certify", "--level", "maslov.readout.decomposition.LEVELS"),
        ("patch", "--level", "maslov.patching.splits.LEVELS"),
        ("export", "--level", "maslov.theory.programs.decision_program.LEVELS"),
        ("convert", "--format", "maslov.checkpoints.convert.FORMATS"),
        ("store export", "--format", "maslov.theory.programs.store_program.FORMATS"),
    ],
)
def test_a_commands_choices_are_its_functions(command, flag, known_in, cli):
    """The command has a copy of them, since their modules are too slow to import for the help."""
    offered = cli.refusal(*command.split(), flag, "other").partition("choose from ")[2]
    assert sorted(offered.strip().split(", ")) == sorted(pkgutil.resolve_name(known_in))


@pytest.mark.parametrize(
    ("text", "megabytes"),
    [("90", 90), ("90MB", 90), ("90 mb", 90), ("1.5G", 1500), ("500kB", 0.5), ("1e2", 100), ("2MiB", 2.097152)],
)
def test_a_size_may_have_a_unit(text, megabytes):
    assert size_from(text) == pytest.approx(megabytes)


def test_quantize_takes_its_file_as_out_too(cli, book, tmp_path):
    source = tiny_gguf.write("llama", tmp_path / "source.gguf")
    line = ("quantize", book, "--model", source, "--sample", 64, "--chunk", 16, "--work", tmp_path / "work")
    status, _, remarks = cli.run(*line, "--out", tmp_path / "a.gguf", "--size", "1000kB")
    assert (status, "no effect" in remarks) == (0, False)
    cli(*line, "--gguf", tmp_path / "b.gguf", "--size", 1)
    assert (tmp_path / "a.gguf").read_bytes() == (tmp_path / "b.gguf").read_bytes()


def test_the_first_tokens_are_a_limit_in_store_build_too(cli, checkpoint, book, tmp_path):
    assert cli.json("store", "build", book, "--model", checkpoint, "--out", tmp_path, "--limit", 50)["tokens"] == 50


def test_watch_takes_commas_as_source_does(cli, checkpoint, book, tmp_path):
    line = ("survey", book, "--model", checkpoint, "--store", "none", "--limit", 4, "--out", tmp_path)
    assert cli.json(*line, "--watch", "L0.H1,L1.N2")["options"]["watch"] == ["L0.H1", "L1.N2"]


def test_every_result_with_a_page_has_html(cli, checkpoint, book, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = tmp_path / "page.html"
    common = ("--model", checkpoint, "--html", page)
    quantize = ("quantize", book, "--sample", 16, "--store", "none")

    assert "--html has no effect without --plan." in cli.run(*quantize, "--bits", 4, "--out", "plan", *common)[2]
    assert not page.exists()
    for line in (
        (*quantize, "--plan", "plan", "--random-plans", 0),
        ("survey", book, "--store", "none", "--limit", 8, "--out", "run"),
        ("certify", "the cat", "--controls", 0, "--out", "c.json"),
    ):
        cli(*line, *common)
        assert GENERATOR in page.read_text(encoding="utf-8")
        page.unlink()
    assert "--html has no effect with --check." in cli.run("certify", "--check", "c.json", "--html", page)[2]
