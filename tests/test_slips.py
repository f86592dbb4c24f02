"""Easy slips in going from one command to the next, and what the user is told of each."""

import json

import numpy as np
import pytest

import maslov
import tiny
from maslov.checkpoints.checkpoint import Checkpoint


@pytest.fixture(scope="module")
def folders(model, book, tmp_path_factory):
    root = tmp_path_factory.mktemp("kinds")
    maslov.survey(model, book, out=root / "survey", store="none", limit=20)
    maslov.recite(model, book, out=root / "audit", limit=20)
    maslov.Store.build(model, book, out=root / "store")
    return root


OPENERS = {"survey": maslov.Survey.load, "audit": maslov.Audit.load, "store": maslov.Store.load}


@pytest.mark.parametrize(("wanted", "given"), [(a, b) for a in OPENERS for b in OPENERS if a != b])
def test_a_folder_of_another_kind_is_called_what_it_is(wanted, given, folders):
    with pytest.raises(maslov.InputError, match=f"is not a maslov {wanted}, but a maslov {given};"):
        OPENERS[wanted](folders / given)


def test_another_programs_manifest_is_not_called_damaged(tmp_path):
    (tmp_path / "manifest.json").write_text("[")
    with pytest.raises(maslov.InputError, match="is not a maslov survey: it has no"):
        maslov.Survey.load(tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "explain cat --model MODEL",
        "survey BOOK --out OUT --model MODEL",
        "recite BOOK --model MODEL",
        "compare MODEL MODEL BOOK",
        "quantize BOOK --bits 4 --out OUT --model MODEL",
        "serve --port 0 --model MODEL",
    ],
)
def test_a_mistyped_store_is_refused_before_the_weights_are_read(line, cli, checkpoint, book, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "tensors", lambda *arguments: pytest.fail("the weights were read"))
    meanings = {"MODEL": checkpoint, "BOOK": book, "OUT": tmp_path / "out"}
    words = [meanings.get(word, word) for word in line.split()]
    assert "is not a maslov store" in cli.refusal(*words, "--store", tmp_path / "stroe")


def test_a_store_that_does_not_fit_names_the_model(model, book):
    other = maslov.load(tiny.live("llama"), tiny.tokenizer(seed=1))
    with pytest.raises(maslov.InputError, match=f"than {other.name} has"):
        maslov.explain(other, [1, 2], store=maslov.Store.build(model, book))


def test_numpys_numbers_serve_as_arguments(model, book, tmp_path):
    audit = maslov.recite(model, book, limit=20, min_length=np.int64(3), min_k=np.float32(25))
    options = json.loads(json.dumps(audit.to_json()))["options"]
    assert (options["min_length"], options["min_k"]) == (3, 25)

    maslov.quantize(model, book, np.int64(4), store="none", sample=64, out=tmp_path / "plan.json")
    assert maslov.PrecisionPlan.load(tmp_path / "plan.json").target_bits == 4


def test_reproduce_refuses_the_other_engine_before_it_makes_a_folder(checkpoint, store, book, tmp_path):
    with pytest.raises(maslov.InputError, match="needs the native engine; leave out `engine`"):
        maslov.reproduce(checkpoint, store=store, holdout=book, out=tmp_path / "out", engine="transformers")
    assert not (tmp_path / "out").exists()
