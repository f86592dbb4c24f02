"""What Windows and macOS do otherwise than Linux, by stand-ins for their rules. Neither system is run."""

import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import psutil
import pytest

import maslov
from maslov.core import atomic_files, drafts
from maslov.reports.report import short_name

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins ask Linux what is mapped and open")


def in_use():
    """The files that this process has mapped or open."""
    mapped = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    return mapped + [file.path for file in psutil.Process().open_files()]


@pytest.fixture
def windows(monkeypatch, tmp_path):
    """A file that is mapped or open can be neither renamed, replaced nor deleted, and nor can a folder above it."""

    def guarded(function):
        def call(*paths, dir_fd=None):
            folder = os.curdir if dir_fd is None else f"/proc/self/fd/{dir_fd}"
            for path in paths:
                real = Path(folder, path).resolve()
                if any(file == str(real) or file.startswith(f"{real}/") for file in in_use()):
                    raise PermissionError(errno.EACCES, "The file is being used by another process", path)
            return function(*paths) if dir_fd is None else function(*paths, dir_fd=dir_fd)

        return call

    for name in ("rename", "replace", "unlink", "remove"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    monkeypatch.setattr(atomic_files, "RETRY_PAUSES", (0.0,))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def drafts_in(folder):
    return list(folder.rglob(f"{drafts.DRAFT}*"))


def test_a_new_survey(windows, model, book, store, tmp_path, monkeypatch):
    monkeypatch.setattr(atomic_files, "RETRY_PAUSES", ())  # no rename may be denied even once
    for _ in range(2):
        assert maslov.survey(model, book, store=store, limit=8, out=tmp_path / "run").complete
    assert drafts_in(tmp_path) == []


@pytest.mark.parametrize("bystander", [False, True])
def test_a_store_is_rebuilt_and_saved_while_it_is_loaded(bystander, windows, model, book, tmp_path):
    out = tmp_path / "store"
    old = maslov.Store.build(model, book, tokens=100, out=out)
    found = maslov.find(old, " the").to_json()
    if bystander:  # with which the files are exchanged, and not the folder
        (out / "desktop.ini").touch()

    new = maslov.Store.build(model, book, tokens=200, out=out)
    new.save(out)
    assert maslov.Store.load(out).info().tokens == 200
    assert maslov.find(old, " the").to_json() == found
    assert drafts_in(tmp_path) == []


def test_exports_and_pages_replace_older_ones(windows, model, store, tmp_path):
    for _ in range(2):
        maslov.export(model, "the cat", tmp_path / "d.dl", store=store, facts=True)
        maslov.evaluate(tmp_path / "d.dl").write(tmp_path / "outputs")
        maslov.export_store(store, tmp_path / "store.json", format="fieldrun")
        maslov.explain(model, "the cat", store=store).save_html(tmp_path / "page.html")
    assert drafts_in(tmp_path) == []


def test_a_bundle_in_use_is_left_whole(windows, model, tmp_path):
    bundle = maslov.convert(model, tmp_path / "bundle").path
    loaded = maslov.load(bundle)
    with pytest.raises(maslov.InputError, match="close what has it open"):
        maslov.convert(model, bundle)
    assert maslov.load(bundle).fingerprint == loaded.fingerprint

    del loaded
    maslov.convert(model, bundle)
    assert drafts_in(tmp_path) == []


def test_a_file_that_is_open_for_a_moment(windows, tmp_path, monkeypatch):
    path = tmp_path / "plan.json"
    path.write_text("1")
    with path.open() as scanner:
        monkeypatch.setattr("time.sleep", lambda seconds: scanner.close())
        atomic_files.write_json(path, 2)
    assert json.loads(path.read_text()) == 2


def test_a_scratch_folder_that_was_in_use_is_cleared_later(windows, tmp_path):
    with drafts.ScratchFolder() as scratch:
        still_open = (scratch / "arrays.bin").open("wb")
    assert drafts_in(tmp_path)
    still_open.close()
    with drafts.ScratchFolder():
        pass
    assert drafts_in(tmp_path) == []


def test_outputs_that_differ_only_in_case(tmp_path, monkeypatch):
    program = ".decl edge(a: number)\n.decl Edge(a: number)\nedge(1).\nEdge(2).\n.output edge\n.output Edge\n"
    evaluation = maslov.evaluate(text=program)
    evaluation.write(tmp_path / "linux")
    assert [(tmp_path / "linux" / name).read_text() for name in ("edge.csv", "Edge.csv")] == ["1\n", "2\n"]

    exists = Path.exists
    monkeypatch.setattr(Path, "exists", lambda path: exists(path.with_name(path.name.lower())))
    with pytest.raises(maslov.InputError, match="are one file"):
        evaluation.write(tmp_path / "macos")
    assert list((tmp_path / "macos").iterdir()) == []


@pytest.mark.parametrize("name", ["/elsewhere.csv", "C:elsewhere.csv", "C:/elsewhere.csv"])
def test_a_program_stays_in_its_folder_on_windows(name, monkeypatch):
    monkeypatch.setattr("maslov.theory.datalog.fact_files.PurePath", PureWindowsPath)
    with pytest.raises(maslov.InputError, match="no file inside the folder"):
        maslov.evaluate(text=f'.decl edge(a: number)\n.output edge(filename="{name}")\n')


def test_paths_are_expanded_on_windows_and_prompts_are_not(cli, model, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("maslov.cli.command.IS_WINDOWS", True)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("a.txt", "b.txt", "[a].md"):
        (tmp_path / name).write_text("the cat sat")

    built = cli.json("store", "build", "*.txt", "[a].md", "--out", "~/store", "--model", checkpoint)
    assert (built["documents"], built["name"]) == (3, str(tmp_path / "store"))
    explained = cli.json("explain", "*", "--store", "~/store", "--model", checkpoint)
    assert explained["ids"] == model.tokenizer.encode("*", special_tokens=True)


def test_a_closed_pipe_as_windows_reports_it(cli, tmp_path, monkeypatch):
    class ClosedPipe(io.TextIOWrapper):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("maslov.cli.output.IS_WINDOWS", True)
    with ClosedPipe((tmp_path / "pipe").open("wb")) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert cli.run("--version")[0] == 141


def test_a_program_without_a_console(model, book, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        built = maslov.Store.build(model, book)
    assert built.info().tokens > 0


@pytest.mark.parametrize("name", ["org/pythia", "/models/pythia/", "C:\\models\\pythia", "pythia"])
def test_a_models_short_name(name):
    assert short_name(name) == "pythia"


# Runs several command lines in one process, which starts far faster.
SEVERAL_COMMANDS = """
import json, sys
from maslov.cli import main

for words in json.loads(sys.argv[1]):
    sys.argv[1:] = words
    try:
        main.main()
    except SystemExit as ending:
        assert ending.code == 0, words
"""


@pytest.mark.slow
def test_nothing_rests_on_the_systems_encoding(checkpoint, tmp_path):
    text = "the cat \u5317\u4eac \U0001f9ec sat on the mat"
    (tmp_path / "text.txt").write_text(text, encoding="utf-8")
    model = ["--model", str(checkpoint)]
    lines = [
        ["store", "build", "text.txt", "--out", "store", *model],
        ["explain", text, "--store", "store", "--html", "page.html", *model],
        ["export", text, "--store", "store", "--facts", "--out", "d.dl", *model],
        ["eval", "d.dl", "--out", "outputs"],
        ["survey", "text.txt", "--store", "store", "--out", "run", *model],
        ["report", "run"],
    ]
    command = [sys.executable, "-X", "warn_default_encoding", "-c", SEVERAL_COMMANDS, json.dumps(lines)]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="cp1252")
    assert done.returncode == 0, done.stderr
    package = str(Path(maslov.__file__).parent)
    unnamed = [line for line in done.stderr.splitlines() if "EncodingWarning" in line and package in line]
    assert [line for line in unnamed if "memory.py" not in line] == []  # which reads a number that only Linux has
