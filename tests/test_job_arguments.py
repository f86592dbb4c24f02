"""`survey`, `compare` and `recite` take the settings that they share in the same way."""

import json

import numpy as np
import pytest

import maslov

FIRST_FORTY = maslov.Sampling(chunk=8, limit=40)
HEADERS = {"survey": "run.json", "compare": "run.json", "recite": "audit.json"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def start(model, book, out):
    def start(job, **changes):
        models = [model, model] if job == "compare" else [model]
        cut = {"chunk": 8, "limit": 40} if job == "recite" else {"sampling": FIRST_FORTY}
        return getattr(maslov, job)(*models, book, out=out, store="none", **cut | changes)

    return start


@pytest.mark.parametrize("job", HEADERS)
@pytest.mark.parametrize("size", [np.int64(16), 16.0])
def test_any_whole_number_is_a_shard_size(start, out, job, size):
    start(job, cluster=maslov.Cluster(shard_size=size))
    assert json.loads((out / HEADERS[job]).read_text())["shard_size"] == 16
    assert len(list(out.glob("decisions/shard-*"))) == 3


@pytest.mark.parametrize("limit", [np.int64(20), 2e1])
def test_any_whole_number_limits_an_audit(start, limit):
    assert start("recite", limit=limit).tokens == 20


@pytest.mark.parametrize(
    ("job", "changes", "message"),
    [
        *((job, {"cluster": maslov.Cluster(shard_size=2.5)}, "cannot be 2.5; give a whole number") for job in HEADERS),
        *((job, {"cluster": {"shard_size": 8}}, "give a maslov.Cluster") for job in HEADERS),
        ("survey", {"sampling": {"limit": 8}}, "give a maslov.Sampling"),
        ("compare", {"sampling": {"limit": 8}}, "give a maslov.Sampling"),
        ("recite", {"limit": "20"}, "`limit` cannot be '20'; give a whole number"),
    ],
)
def test_a_setting_of_the_wrong_type_is_refused_and_leaves_no_folder(start, out, job, changes, message):
    with pytest.raises(maslov.InputError, match=message):
        start(job, **changes)
    assert not out.exists()


@pytest.mark.parametrize(("job", "name"), [("survey", "a survey"), ("compare", "a comparison"), ("recite", "an audit")])
def test_a_job_keeps_the_shard_size_that_it_was_begun_with(start, out, job, name, caplog):
    start(job, cluster=maslov.Cluster(shard_size=16))
    (out / "decisions/shard-00000001.parquet").unlink()
    start(job, cluster=maslov.Cluster(shard_size=8))
    assert f"`shard_size` has no effect on {name} that was begun with another." in caplog.text
    assert len(list(out.glob("decisions/shard-*"))) == 3
