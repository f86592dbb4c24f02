"""A survey that is stopped goes on, and one that has changed is refused."""

import errno
import os
import signal
import subprocess

import pandas as pd
import pytest

import maslov
import tiny
from checks import assert_same_rows
from processes import hear_interrupts, running, shards_in, wait_until

CUT = {"chunk": 2, "shard_size": 2}


@pytest.fixture(scope="module")
def whole(model, book, store, tmp_path_factory):
    return maslov.survey(model, book, store=store, out=tmp_path_factory.mktemp("whole"), **CUT)


@pytest.fixture
def command(checkpoint, book, store, tmp_path):
    cut = ("--chunk", 2, "--shard-size", 2)
    return "survey", book, "--model", checkpoint, "--store", store.name, *cut, "--out", tmp_path


def assert_goes_on(cli, command, folder, whole):
    assert 0 < len(pd.read_parquet(folder / "decisions")) == maslov.Survey.load(folder).n < whole.n
    assert "unfinished" in cli("report", folder)
    kept = {file: file.stat().st_mtime_ns for file in folder.glob("decisions/shard-*")}
    cli(*command)
    assert kept == {file: file.stat().st_mtime_ns for file in kept}
    assert len(pd.read_parquet(folder / "decisions")) == whole.n
    assert_same_rows(maslov.Survey.load(folder), whole)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
@pytest.mark.slow
def test_after_a_signal(cli, command, whole, tmp_path, stop, status):
    with running("maslov", *command, stderr=subprocess.PIPE, preexec_fn=hear_interrupts) as process:
        wait_until(lambda: shards_in(tmp_path) >= 2)
        process.send_signal(signal.SIGSTOP)
        assert "another survey is writing" in cli.refusal(*command)
        process.send_signal(stop)
        process.send_signal(signal.SIGCONT)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status
    assert_goes_on(cli, command, tmp_path, whole)


@pytest.mark.slow
def test_after_a_full_disk(cli, command, whole, tmp_path, monkeypatch):
    def fsync(descriptor):
        if shards_in(tmp_path) == 3:
            os.ftruncate(descriptor, 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        status, _, err = cli.run(*command)
    assert status == 2
    assert "No space left" in err.splitlines()[-1]
    assert_goes_on(cli, command, tmp_path, whole)


def test_a_change_is_refused_by_name(model, book, store, whole, tmp_path):
    (tmp_path / "other.txt").write_text(tiny.prose(400, seed=2), encoding="utf-8")
    changes = {
        "another model": {"model": maslov.load(tiny.live("llama", seed=1), tiny.tokenizer())},
        "another tokenizer": {"model": maslov.load(tiny.live("llama"), tiny.tokenizer(bos=True))},
        "another store": {"store": "none"},
        "other text": {"files": tmp_path / "other.txt"},
        "`chunk` was 2, not 3": {"chunk": 3},
        "`convention` was centred, not paper": {"convention": "paper"},
        "`limit` was unset, not 5": {"limit": 5},
    }
    for said, change in changes.items():
        with pytest.raises(maslov.InputError, match=said):
            maslov.survey(**{"model": model, "files": book, "store": store, "out": whole.path, **CUT} | change)


def test_a_damaged_shard_is_named(cli, command, tmp_path):
    cli(*command, "--limit", 6)
    (tmp_path / "decisions" / "shard-00000001.parquet").write_bytes(b"PAR1")
    assert "shard-00000001.parquet is damaged" in cli.refusal("report", tmp_path)
