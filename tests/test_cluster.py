"""Surveys and stores on real Dask processes, all on loopback."""

import json
import shutil
import socket
import subprocess
from contextlib import ExitStack

import distributed
import pytest

import maslov
import tiny
from checks import assert_same_rows
from maslov.core import cluster, steps
from maslov.surveys import worker
from processes import running, shards_in, wait_until

pytestmark = pytest.mark.slow

QUIET = {"stderr": subprocess.DEVNULL}
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def scheduler(tmp_path):
    """Its address, and a function that starts workers."""
    file = tmp_path / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(running("dask", "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file, **QUIET))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]

        def start(count):
            command = ("dask", "worker", address, *LOOPBACK, "--nthreads", 1, "--no-nanny")
            workers = [stack.enter_context(running(*command, **QUIET)) for _ in range(count)]
            with distributed.Client(address) as client:
                client.wait_for_workers(count, timeout=120)
            return workers

        yield address, start


def test_a_local_cluster_gives_the_same_rows(model, book, store, tmp_path):
    here, there = (
        maslov.survey(model, book, store=store, out=tmp_path / str(workers), chunk=16, shard_size=64, workers=workers)
        for workers in (None, 2)
    )
    assert_same_rows(there, here)


def test_a_scheduler_builds_the_same_index(scheduler, cli, checkpoint, book, tmp_path, monkeypatch):
    address, start = scheduler
    start(1)
    sent = []

    def send(client, step, *arguments):
        sent.append(step.__name__)
        return cluster.PendingTask(client, step, *arguments)

    def built_index(out, *options):
        cli("store", "build", book, "--model", checkpoint, "--out", out, *options)
        return {file.name: file.read_bytes() for file in (out / "index").iterdir()}

    monkeypatch.setattr(steps, "PendingTask", send)
    here = built_index(tmp_path / "here")
    assert "table.0" in here
    assert built_index(tmp_path / "there", "--scheduler", address) == here
    assert sent.count("suffix_table") == 1


def test_a_worker_killed_mid_run_costs_no_row(scheduler, checkpoint, model, book, store, tmp_path):
    (address, start), out = scheduler, tmp_path / "run"
    workers = start(2)
    options = ("--model", checkpoint, "--store", store.name, "--chunk", 2, "--shard-size", 2)
    with running("maslov", "survey", book, *options, "--scheduler", address, "--out", out) as survey:
        wait_until(lambda: shards_in(out) >= 5)
        workers[0].kill()
        assert not maslov.Survey.load(out).complete
        assert survey.wait(120) == 0
    assert_same_rows(maslov.Survey.load(out), maslov.survey(model, book, store=store, out=tmp_path / "here", chunk=2))
    with distributed.Client(address) as client:
        assert list(client.run(lambda: worker._cached_model.cache_info().misses).values()) == [1]


def test_a_cluster_that_cannot_work_stops_the_survey_early(scheduler, checkpoint, book, tmp_path, monkeypatch):
    (address, start), folder = scheduler, shutil.copytree(checkpoint, tmp_path / "model")
    model = maslov.load(folder)

    def refused(said, model=model):
        with pytest.raises(maslov.InputError, match=said):
            maslov.survey(model, book, store="none", out=tmp_path / "run", scheduler=address)
        assert not (tmp_path / "run").exists()

    monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 0.1)
    refused("no worker")
    start(1)
    tiny.save(tiny.live("llama", seed=1), folder)
    refused("other weights")
    shutil.rmtree(folder)
    refused("cannot load the model")
    refused("live model", maslov.load(tiny.live("llama"), tiny.tokenizer()))


def test_an_unreachable_scheduler(cli, checkpoint, book, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        options = ("--model", checkpoint, "--store", "none", "--scheduler", f"127.0.0.1:{deaf.getsockname()[1]}")
        assert "cannot reach a Dask scheduler" in cli.refusal("survey", book, *options, "--out", tmp_path / "run")
