"""What killed runs and other programs leave in a folder, and two runs that want the same one."""

import errno
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

import maslov
from maslov.core import drafts
from maslov.core.atomic_files import new_file, new_folder, write_json
from maslov.surveys import new_folder as new_survey

# It writes a little in each kind of draft, says so, and waits to be killed.
WRITER = """
import sys
from pathlib import Path
from maslov.core.atomic_files import new_file, new_folder
from maslov.core.drafts import ScratchFolder

out = Path(sys.argv[1])
with new_folder(out) as draft, new_file(out.with_name("page.html")) as stream, ScratchFolder() as scratch:
    (draft / "arrays.bin").write_bytes(bytes(1000))
    print(flush=True)
    input()
"""


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(("exists", "next_out"), [(False, "store"), (True, "store"), (False, "another")])
def test_the_next_run_clears_a_killed_runs_drafts(exists, next_out, model, book, tmp_path, monkeypatch):
    work, temporary = tmp_path / "work", tmp_path / "temporary"
    temporary.mkdir()
    (work / "store" if exists else work).mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))

    command = [sys.executable, "-c", WRITER, work / "store"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(maslov.InputError, match="another run is writing"):
            maslov.Store.build(model, book, out=work / "store")
        write_json(work / "beside.json", {})
        with drafts.ScratchFolder():
            assert len(list(tmp_path.rglob(f"{drafts.DRAFT}*"))) == 4  # no living run lost its draft
        writer.kill()

    maslov.Store.build(model, book, out=work / next_out)
    with drafts.ScratchFolder():
        pass
    assert list(tmp_path.rglob(f"{drafts.DRAFT}*")) == []
    assert names_in(work / next_out) == ["arrays.bin", "index", "manifest.json", "tokenizer.json"]


def test_another_machines_draft_is_given_a_day(tmp_path):
    draft = tmp_path / f"{drafts.DRAFT}abc"
    (draft / "new").mkdir(parents=True)
    (draft / drafts.MACHINE).write_text("another machine")
    older_versions = tmp_path / f"{drafts.DRAFT}123-page.html"
    older_versions.touch()
    drafts.clear_abandoned_drafts(tmp_path)
    assert len(names_in(tmp_path)) == 2

    long_ago = time.time() - 2 * drafts.DAY
    for path in tmp_path.rglob("*"):
        os.utime(path, (long_ago, long_ago))
    drafts.clear_abandoned_drafts(tmp_path)
    assert names_in(tmp_path) == []


def test_a_link_is_no_draft(tmp_path, monkeypatch):
    (tmp_path / "mine" / "results").mkdir(parents=True)
    (tmp_path / f"{drafts.DRAFT}abc").symlink_to("mine")
    monkeypatch.setattr(drafts, "DAY", -1)
    drafts.clear_abandoned_drafts(tmp_path)
    assert names_in(tmp_path / "mine") == ["results"]


def test_a_file_system_without_locks(model, book, tmp_path, monkeypatch):
    monkeypatch.setattr("filelock.FileLock.acquire", Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    assert maslov.Store.build(model, book, out=tmp_path / "store").info().tokens > 0
    assert names_in(tmp_path) == ["store"]


def test_two_runs_may_write_one_file(tmp_path):
    with new_file(tmp_path / "file") as stream:
        write_json(tmp_path / "file", "the first to finish")
        stream.write(b"the last")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the last"]


def test_a_name_as_long_as_the_system_allows(tmp_path):
    write_json(tmp_path / ("a" * 255), 1)
    assert names_in(tmp_path) == ["a" * 255]


@pytest.mark.parametrize("kind", ["store", "bundle", "survey"])
def test_a_systems_own_files_neither_take_a_folder_nor_get_lost(kind, model, book, tmp_path):
    write = {
        "store": lambda: maslov.Store.build(model, book, out=tmp_path),
        "bundle": lambda: maslov.convert(model, tmp_path),
        "survey": lambda: maslov.survey(model, book, store="none", limit=4, out=tmp_path),
    }[kind]
    for name in (".DS_Store", ".gitkeep", "Thumbs.db", "._arrays.bin"):
        (tmp_path / name).write_text("theirs")
    (tmp_path / "lost+found").mkdir()
    theirs = set(names_in(tmp_path))

    write()
    whole = names_in(tmp_path)
    write()
    assert theirs < set(whole)
    assert names_in(tmp_path) == whole


def test_a_hidden_file_of_the_users_does_take_it(model, book, tmp_path):
    (tmp_path / ".notes").touch()
    with pytest.raises(maslov.InputError, match="something other"):
        maslov.Store.build(model, book, out=tmp_path)


@pytest.mark.parametrize("failing_move", range(4))
def test_an_interrupted_exchange_puts_the_old_files_back(failing_move, tmp_path, monkeypatch):
    for name in (".gitkeep", "arrays.bin", "manifest.json"):
        (tmp_path / name).write_text("old")
    moves = iter(range(4))
    replace = Path.replace

    def interrupted_after(source, destination):
        replace(source, destination)
        if next(moves) == failing_move:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted_after)
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path, replace=True) as draft:
        (draft / "arrays.bin").write_text("new")
        (draft / "manifest.json").write_text("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"] * 3


@pytest.mark.parametrize("exists", [False, True])
def test_two_surveys_start_on_one_new_folder(exists, model, book, tmp_path, monkeypatch):
    out = tmp_path / "run"
    if exists:
        out.mkdir()
    write_table = new_survey.write_table
    refusals = []

    def survey():
        return maslov.survey(model, book, store="none", limit=4, out=out)

    def meanwhile(*arguments):
        with pytest.raises(maslov.InputError, match="another survey is writing") as refusal:
            survey()
        refusals.append(refusal)
        write_table(*arguments)

    monkeypatch.setattr(new_survey, "write_table", meanwhile)
    assert survey().n == 4
    assert len(refusals) == 1

    # The second survey may also have seen the folder empty just before the first one filled it.
    monkeypatch.setattr("maslov.surveys.survey.existing_folder", lambda path: None)
    with pytest.raises(maslov.InputError, match="another survey is writing"):
        survey()
    assert maslov.Survey.load(out).complete


@pytest.mark.parametrize("words", ["--help", "--version", "", "store --help", "survey --help"])
def test_help_into_a_closed_pipe(words):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "maslov", *words.split()], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_papers_own_figures_are_pointed_out(cli, model, book, tmp_path, monkeypatch):
    maslov.survey(model, book, store="none", limit=16, out=tmp_path / "run")
    monkeypatch.setattr("maslov.views.plots.canvas._render", lambda *_, **__: b"")  # drawing is slow
    _, _, remarks = cli.run("report", tmp_path / "run", "--figures", tmp_path / "figures")
    assert "simplex and best_path redraw the examples of Alpay and Senturk's paper" in remarks
