"""Dask workers that are paused, and a script that starts workers without a guard. All is on loopback."""

import subprocess
import sys

import distributed
import pytest
from distributed.core import Status

import maslov
from maslov.core import cluster
from processes import wait_until

pytestmark = pytest.mark.slow

SCRIPT = """
import sys
import maslov

print("started")
model, book, out = sys.argv[1:]
print(maslov.survey(maslov.load(model), book, store="none", limit=8, out=out, workers=1).n, __spec__)
"""


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setattr(cluster, "RECOUNT_SECONDS", 0.05)
    monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 0.5)
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    return lambda **settings: distributed.LocalCluster(processes=False, protocol="tcp", **loopback, **settings)


def test_every_worker_is_paused(start, model, book, tmp_path, caplog):
    with start(n_workers=1, threads_per_worker=1, memory_limit="1MB") as paused:
        wait_until(lambda: not paused.scheduler.running)
        with pytest.raises(maslov.InputError, match="paused at its memory limit"):
            maslov.survey(model, book, store="none", out=tmp_path / "run", scheduler=paused.scheduler_address)
    assert sum("Every worker is paused" in message for message in caplog.messages) == 1
    assert not (tmp_path / "run").exists()


def test_a_task_leaves_a_paused_worker(start):
    with start(n_workers=2, threads_per_worker=1, memory_limit=0) as workers, distributed.Client(workers) as client:
        first = workers.workers[0]
        gate = distributed.Event("gate")
        blocker = client.submit(gate.wait, workers=[first.address])
        wait_until(lambda: first.state.executing)
        task = cluster.PendingTask(client, abs, -3, workers=[first.address], allow_other_workers=True)
        wait_until(lambda: len(first.state.tasks) == 2)

        client.run(lambda dask_worker: setattr(dask_worker, "status", Status.paused), workers=[first.address])
        gate.set()
        assert blocker.result()
        assert task.result() == 3


def test_a_script_needs_no_main_guard(checkpoint, book, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    done = subprocess.run([sys.executable, script, checkpoint, book, tmp_path / "run"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "started\n8 None\n"), done.stderr
    assert "Traceback" not in done.stderr
