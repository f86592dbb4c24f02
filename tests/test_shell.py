"""The command as a shell meets it."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import maslov

COMMAND = [sys.executable, "-m", "maslov"]


@pytest.fixture
def explain(checkpoint, store):
    return [*COMMAND, "explain", "the cat sat", "--model", checkpoint, "--store", store.name]


def on_a_terminal(command, **environment):
    ours, theirs = pty.openpty()
    plain = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm-256color"}
    seen = []
    with subprocess.Popen(command, stdout=theirs, env=plain | environment), suppress(OSError):  # how a terminal ends
        os.close(theirs)
        while part := os.read(ours, 1 << 16):
            seen.append(part)
    os.close(ours)
    return b"".join(seen)


def test_version(cli):
    assert cli("--version") == f"maslov {maslov.__version__}\n"


def test_colour_only_where_it_is_wanted(explain):
    assert b"38;" in on_a_terminal(explain) and b"38;" not in on_a_terminal(explain, NO_COLOR="1")
    assert b"\x1b" not in subprocess.run(explain, capture_output=True, check=True).stdout


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_quiet(explain, flags):
    with subprocess.Popen([*explain, *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 141


def test_completion():
    request = {"_MASLOV_COMPLETE": "complete_bash", "COMP_WORDS": "maslov survey --abl", "COMP_CWORD": "2"}
    assert subprocess.run(COMMAND, env=os.environ | request, capture_output=True).stdout.split() == [b"--ablate"]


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
