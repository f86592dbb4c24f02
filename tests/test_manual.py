"""The manual's examples run, its links lead somewhere, and each command's help has an example that parses."""

import re
import shlex
from pathlib import Path

import pytest
import typer

import maslov
from maslov.cli.main import app
from maslov.core import defaults

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = typer.main.get_command(app)


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def command_lines(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["maslov"]]


def leaves(group=COMMAND, path=()):
    for name, command in group.commands.items():
        yield from leaves(command, (*path, name)) if hasattr(command, "commands") else [((*path, name), command)]


def parsed(words):
    path, command = next((path, command) for path, command in leaves() if tuple(words[: len(path)]) == path)
    return command.make_context("maslov", words[len(path) :]).params


@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md"])
def test_examples_run(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(defaults, "STARTER_TOKENS", 128)
    licence = (ROOT / "LICENSE").read_text().split()
    texts = {
        "novels/a.txt": " ".join(licence[30:150]),
        "book.txt": " ".join(licence[300:420]),
        "source/a.py": "x = 1\n" * 30,
    }
    for path, text in texts.items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(text)
    scope = {}
    for language, block in blocks(ROOT / name):
        if language == "python":
            exec(block, scope)
        else:
            assert all(cli(*words) for words in command_lines(block))
    assert isinstance(scope["model"], maslov.Model)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert all(parsed(words) for kind, block in blocks(page) if kind == "sh" for words in command_lines(block))
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_each_help_has_an_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, command in leaves():
        example = " ".join(command.help.partition("Example: ")[2].split("\n\n")[0].split())
        lines = command_lines(example.replace("; ", "\n"))
        assert path in [tuple(words[: len(path)]) for words in lines] and all(map(parsed, lines))
