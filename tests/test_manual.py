"""The manual is true: its commands and Python run, they print what it shows, and its links lead somewhere.

A `text` block shows the output of the `sh` or `python` block before it, with "..." for lines that are left out.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import typer

import maslov
import tiny
from maslov.cli.main import app

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [
    README,
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "examples/README.md",
    *sorted(ROOT.glob("docs/*.md")),
]
COMMAND = typer.main.get_command(app)

# A block that holds one of these is parsed, but not run.
CANNOT_RUN = {
    "make demo": "it installs maslov, and runs these tests",
    "pip install": "it installs maslov",
    "--device cuda": "it needs a GPU",
    "--scheduler": "it needs the reader's own cluster",
    "--model EleutherAI/pythia-1b": "it is the findings' run on five models, which takes hours",
    "smol-": "it makes or uses a quantised file of a real model, which takes minutes",
    "maslov serve": "it runs until it is stopped",
    "server.wait()": "it runs until it is stopped",
    "ssh -": "it needs another machine",
    "curl ": "it needs a server that is running",
    "benchmarks/gguf_": "it is a benchmark",
    "benchmarks/llama_cpp_agreement.py": "it is a benchmark",
    "ibm-granite/": "it needs a model of 5.3 GB",
    "--out ladder": "it is a run of the findings, whose chunks are too long for a tiny model",
    "gpt-neo-125m": "it needs a model that no other test does",
    "benchmarks/run.py": "it is the benchmarks",
}
# A block that names one of these works on the reader's own large texts. It runs on tiny ones, with a tiny model.
READERS_TEXTS = ("novels/", "book.txt")
HUB_MODELS = re.compile(r"EleutherAI/pythia-\w+|\bgpt2\b")

# Float32 noise moves Pythia's logits by about 0.01, and that can tip a few near-ties in a sample.
RELATIVE_NOISE = 0.03
NOISE_IN_LAST_PLACE = 5
NUMBER = r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?"
WORD = re.compile(rf"[A-Za-z](?:[\w.-]*\w)?|{NUMBER}|\S")
BAR = re.compile(r" (\++|-+)$", re.MULTILINE)  # its length is a rounded number


@dataclass
class Example:
    language: str
    code: str
    shown: str | None = None  # the output that the page gives

    @property
    def can_run(self):
        return not any(mark in self.code for mark in CANNOT_RUN)

    @property
    def needs_readers_texts(self):
        return any(name in self.code for name in READERS_TEXTS)

    def command_lines(self):
        lines = self.code.replace("\\\n", " ").splitlines()
        return [shlex.split(line, comments=True) for line in lines]


def examples_of(page):
    examples = []
    for language, body in re.findall(r"```(\w*)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        if language in ("sh", "python"):
            examples.append(Example(language, body))
        elif language == "text" and examples:
            examples[-1].shown = body
    return examples


def pasted_examples(page):
    return [example for example in examples_of(page) if example.can_run and not example.needs_readers_texts]


def large_examples(page):
    return [example for example in examples_of(page) if example.can_run and example.needs_readers_texts]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def same_word(shown, printed):
    if not (re.fullmatch(NUMBER, shown) and re.fullmatch(NUMBER, printed)):
        return shown == printed
    expected = float(shown.replace(",", ""))
    allowed = RELATIVE_NOISE * abs(expected)
    if decimals := shown.partition(".")[2]:
        allowed = max(allowed, NOISE_IN_LAST_PLACE * 10 ** -len(decimals))
    return abs(float(printed.replace(",", "")) - expected) <= allowed


def words_of(text):
    """Lines are not compared as such, since a number of another length moves the line breaks of a paragraph."""
    return WORD.findall(BAR.sub("", text))


def shows(shown, printed):
    """Whether `shown` is `printed`, apart from noise in its numbers and the lines that "..." stands for."""
    words = words_of(printed)
    pieces = [words_of(piece) for piece in re.split(r"(?m)^\.\.\.$", shown)]
    ends = {0}  # where in `words` the pieces so far can end
    for number, piece in enumerate(pieces):
        starts = range(min(ends), len(words) - len(piece) + 1)
        if number == 0:
            starts = starts[:1]
        ends = {start + len(piece) for start in starts if all(map(same_word, piece, words[start:]))}
        if not ends:
            return False
    return len(words) in ends


def run_in_shell(code):
    environment = dict(os.environ)
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(["bash", "-e", "-c", code], env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{code}\n{done.stderr}"
    return done.stdout


def follow(page, capsys):
    """Paste the page's examples one after another, as a reader would, and compare what they print."""
    variables = {}
    for example in pasted_examples(page):
        if example.language == "sh":
            printed = run_in_shell(example.code)
        else:
            capsys.readouterr()
            exec(example.code, variables)
            printed = capsys.readouterr().out
        if example.shown is not None:
            assert shows(example.shown, printed), f"{name_of(page)} is out of date:\n{example.code}\n{printed}"


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The working folder, with what the manual uses of a fresh clone."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "LICENSE", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def tutorial_results(tmp_path_factory):
    """A folder with the tutorial's `store` and `run`, which the other pages use."""
    folder = tmp_path_factory.mktemp("tutorial")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for example in examples_of(TUTORIAL):
        if example.code.startswith(("maslov store build", "maslov survey")):
            run_in_shell(f"cd {shlex.quote(str(folder))}\n{example.code}")
    return folder


@pytest.mark.download
@pytest.mark.parametrize("page", [README, TUTORIAL], ids=name_of)
def test_the_first_pages_run_as_pasted_in_a_fresh_clone(page, clone, capsys):
    follow(page, capsys)


@pytest.mark.download
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in (README, TUTORIAL) and pasted_examples(page)], ids=name_of
)
def test_the_other_pages_run_as_pasted_after_the_tutorial(page, clone, tutorial_results, capsys):
    for name in ("store", "run"):
        shutil.copytree(tutorial_results / name, clone / name)
    follow(page, capsys)


@pytest.mark.parametrize("page", [page for page in PAGES if large_examples(page)], ids=name_of)
@pytest.mark.slow
def test_examples_on_large_texts_run_on_tiny_ones(page, clone, checkpoint, model, cli, monkeypatch):
    for seed, name in enumerate(["novels/novel.txt", "code/module.py", "book.txt"]):
        (clone / name).parent.mkdir(exist_ok=True)
        (clone / name).write_text(tiny.prose(300, seed), encoding="utf-8")
    maslov.Store.build(model, "novels", out="novels-store")

    for example in large_examples(page):
        assert example.shown is None, "this output cannot be checked"
        for words in example.command_lines():
            program, *arguments = [str(checkpoint) if HUB_MODELS.fullmatch(word) else word for word in words]
            if program == "maslov":
                cli(*arguments)
            else:
                assert program == "python"
                monkeypatch.setattr(sys, "argv", arguments)
                runpy.run_path(arguments[0], run_name="__main__")


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("L3.H3 leads by 1.89\nin 1,024 runs\n", True),
        ("L3.H3 leads\nby 1.90 in 1,024 runs\n", True),
        ("...\nby 1.89\n...\n", True),
        ("L3.H3\n...\nruns\n", True),
        ("L3.H4 leads by 1.89\n...\n", False),
        ("L3.H3 leads by 2.89\n...\n", False),
        ("L3.H3 leads by -1.89\n...\n", False),
        ("L3.H3 leads by 1.89\n", False),
        ("in 1,024 runs\n", False),
        ("...\nruns\n...\nleads\n...\n", False),
    ],
)
def test_shown_output_may_differ_only_by_noise_and_marked_gaps(shown, expected):
    assert shows(shown, "L3.H3 leads by 1.89\nin 1,024 runs\n") is expected


def leaves(group=COMMAND, path=()):
    """Each command that is not a group of others, with the words that name it."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from leaves(command, (*path, name))
        else:
            yield (*path, name), command


def parse(arguments):
    """The words that name the command. It raises if the command would not take these arguments."""
    for path, command in leaves():
        if tuple(arguments[: len(path)]) == path:
            command.make_context("maslov", arguments[len(path) :])
            return path
    pytest.fail(f"no such command: {arguments}")


def parse_commands(example):
    return [parse(words[1:]) for words in example.command_lines() if words[:1] == ["maslov"]]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_parse_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in examples_of(page):
        if example.language == "sh":
            parse_commands(example)
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in anchors_of(path), f"{target}#{anchor}"


def test_the_readme_links_to_every_page():
    readme = README.read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in readme] == []


def test_the_reference_names_every_command_and_public_name():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    commands = [" ".join(path) for path, _ in leaves()]
    names = [name for name in maslov.__all__ if not name.startswith("_")]
    assert [name for name in commands + names if not re.search(rf"`(maslov[. ])?{name}\b", reference)] == []


def test_each_help_has_an_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, command in leaves():
        paragraph = command.help.partition("Example: ")[2].split("\n\n")[0]
        code = " ".join(paragraph.split()).replace("; ", "\n")
        assert path in parse_commands(Example("sh", code))
