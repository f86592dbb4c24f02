"""The command as a shell meets it."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest
import typer

import maslov
from maslov.cli.main import app

COMMAND = [sys.executable, "-m", "maslov"]
COLOUR = b"38;"  # in the escape sequence that sets the text's colour


@pytest.fixture
def explain(checkpoint, store):
    return [*COMMAND, "explain", "the cat sat", "--model", checkpoint, "--store", store.name]


def on_a_terminal(command, **variables):
    """What the command prints when its stdout is a colour terminal."""
    environment = dict(os.environ, TERM="xterm-256color")
    environment.pop("NO_COLOR", None)
    environment.update(variables)

    ours, theirs = pty.openpty()
    parts = []
    with subprocess.Popen(command, stdout=theirs, env=environment), suppress(OSError):  # how a terminal ends
        os.close(theirs)
        while part := os.read(ours, 1 << 16):
            parts.append(part)
    os.close(ours)
    return b"".join(parts)


def test_version(cli):
    assert cli("--version") == f"maslov {maslov.__version__}\n"


def test_help_lists_every_command_under_a_heading(cli):
    shown = cli("--help")
    assert cli() == shown
    in_order = [
        "Where did this token come from?",
        "  survey ",
        "What computed it?",
        "  ablate ",
        "What can I throw away",
        "  quantize ",
        "The papers' mathematics",
        "  certify ",
        "Tools",
        "  convert ",
    ]
    places = [shown.index(text) for text in in_order]
    assert places == sorted(places)

    listed = re.findall(r"(?m)^  ([a-z]+)  ", shown)
    assert set(listed) == set(typer.main.get_command(app).commands)


def test_help_imports_nothing_slow():
    code = "import sys; from maslov.cli.main import run; run(['--help']); print(*sys.modules, file=sys.stderr)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr.split()
    assert not {"numpy", "pandas", "rich", "tokenizers", "torch"} & set(imported)


def test_colour_only_where_it_is_wanted(explain):
    assert COLOUR in on_a_terminal(explain)
    assert COLOUR not in on_a_terminal(explain, NO_COLOR="1")
    assert b"\x1b" not in subprocess.run(explain, capture_output=True, check=True).stdout


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_quiet(explain, flags):
    with subprocess.Popen([*explain, *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 141


def test_completion():
    request = {"_MASLOV_COMPLETE": "complete_bash", "COMP_WORDS": "maslov survey --abl", "COMP_CWORD": "2"}
    completed = subprocess.run(COMMAND, env=os.environ | request, capture_output=True)
    assert completed.stdout.split() == [b"--ablate"]


def test_no_device_is_chosen_for_the_user(checkpoint, monkeypatch):
    for backend in ("cuda", "backends.mps"):
        monkeypatch.setattr(f"torch.{backend}.is_available", lambda: True)
    assert maslov.load(checkpoint).device == "cpu"


def test_likely_slips_in_a_prompt_are_pointed_out(cli, checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p").write_text("the cat\n")
    common = ("--model", checkpoint, "--store", "none")
    assert "give --file" in cli.run("explain", "p", *common)[2]
    assert "line break" in cli.run("explain", "--file", "p", *common)[2]
    assert "ends with a space" in cli.run("explain", "the cat ", *common)[2]


def test_explain_shows_the_tables_with_all(cli, checkpoint):
    command = ("explain", "the cat sat", "--model", checkpoint, "--store", "none")
    assert "Each decision" not in cli(*command)
    assert "Each decision" in cli(*command, "--all")


@pytest.mark.parametrize(
    ("command", "older_flag"),
    [
        (["ablate", "the cat", "--each", "block", "--mode", "mean"], "--reference"),
        (["attention", "--beta", "2", "--no-layers", "--no-hard-set", "--sample", "32"], "--corpus"),
    ],
)
def test_files_has_an_older_spelling(command, older_flag, cli, checkpoint, book):
    common = ("--model", checkpoint, "--store", "none")
    assert cli.json(*command, "--files", book, book, *common) == cli.json(*command, older_flag, book, book, *common)


def test_fieldrun_names_no_temporary_folder(cli, checkpoint, tmp_path):
    holdout = tmp_path / "holdout.json"
    holdout.write_text(json.dumps(list(range(1, 12))))
    shown = cli("fieldrun", "--bundle", checkpoint, "--ids", holdout, "--store", "none", "--ctx", 4, "--probe-dla")
    assert "Survey: (not kept)" in shown
