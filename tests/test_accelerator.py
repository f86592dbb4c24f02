"""The path that a GPU takes, on a stand-in for one."""

import gc
import json
import weakref

import distributed
import numpy as np
import pytest

import maslov
import stand_in_card
import tiny
import tiny_gguf
from checks import assert_same_rows
from maslov.core import cards
from maslov.core.backend import backend_for
from maslov.model.matrix import DenseMatrix
from maslov.model.model import Model
from maslov.model.unembedding import Unembedding
from maslov.readout import facets, multiplicity
from maslov.surveys.measurer import Measurer
from maslov.surveys.options import SurveyOptions
from maslov.text.contexts import Contexts
from stand_in_card import transfers

MOST_TRANSFERS = 20


@pytest.fixture(autouse=True)
def card(monkeypatch):
    stand_in_card.install(monkeypatch)


def test_the_stand_in_notices_what_a_card_would():
    backend = backend_for("cuda")
    x = backend.put(np.ones((3, 3), np.float32))
    transfers.clear()
    assert x[np.array([0, 1])].sum() > 0
    assert transfers == {"up": 1, "down": 1}
    with pytest.raises(RuntimeError):
        x + backend.xp.ones(3)
    with pytest.raises(TypeError):
        np.asarray(x)


def test_arrays_of_any_types_travel_together():
    backend = backend_for("cuda")
    sent = [np.array([True, False, True]), np.arange(6).reshape(2, 3), np.zeros((0, 2), np.float32), np.ones(1, "f")]
    on_card = [backend.put(array) for array in sent]
    transfers.clear()
    *received, column = backend.get_all(*on_card, on_card[1][:1, 1])
    assert transfers == {"down": 1}
    assert column.tolist() == [1]
    for before, after in zip(sent, received, strict=True):
        np.testing.assert_array_equal(after, before, strict=True)


@pytest.mark.parametrize("window", [False, True])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_batch_makes_few_transfers(family, window, monkeypatch):
    monkeypatch.setattr(multiplicity, "LONGEST_STRETCH", 64)  # so that there is a second stretch, as in real models
    monkeypatch.setattr("maslov.core.torch_backend.LARGEST_PIECE", 4096)  # and many pieces
    live = tiny.live(family)
    texts = [tiny.random_ids(20, seed) for seed in range(8)]
    contexts = Contexts.of(texts, [19 if window else 1] * len(texts))
    contexts = Contexts(**vars(contexts) | {"next_ids": np.arange(len(contexts))})
    on_card, on_host = (Measurer(maslov.load(live, device=device), SurveyOptions()) for device in ("cuda", "cpu"))

    transfers.clear()
    measured = on_card(contexts)
    assert 0 < transfers.total() <= MOST_TRANSFERS
    for name, expected in on_host(contexts).items():
        assert_close(measured[name].tolist(), expected.tolist())


def test_near_twins_of_the_token_hide_no_facet():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 64)).astype(np.float32)
    rows[:20] = 3 * rows[0] + 1e-4 * rng.normal(size=(20, 64))
    logits = ((rows[0] + rng.normal(size=(200, 64))) @ rows.T).astype(np.float32)
    tokens, runners_up = np.argsort(-logits, 1)[:, :2].T
    lengths = np.linalg.norm(rows[tokens][:, None].astype(float) - rows, axis=2)
    lengths[np.arange(200), tokens] = np.nan
    exact = (logits.max(1, keepdims=True) - logits) / lengths

    backend = backend_for("cuda")
    known = facets.Facets(runners_up, exact[np.arange(200), runners_up])
    nearest = facets.nearest_facets(Unembedding(DenseMatrix.of(backend, rows)), backend.put(logits), tokens, known)
    np.testing.assert_allclose(nearest.distances, np.nanmin(exact, 1), rtol=1e-4)


def test_batches_grow_with_the_free_memory(checkpoint, book, tmp_path, monkeypatch):
    model = maslov.load(checkpoint, device="cuda")
    batches = []
    measure = Measurer._measure
    monkeypatch.setattr(Measurer, "_measure", lambda self, batch: batches.append(len(batch)) or measure(self, batch))

    def survey_with(free_bytes):
        stand_in_card.install(monkeypatch, free_bytes)
        batches.clear()
        done = maslov.survey(model, book, out=tmp_path / str(free_bytes), store="none", chunk=16)
        return done, len(batches)

    in_little, many = survey_with(1 << 20)
    in_plenty, few = survey_with(1 << 30)
    assert many > few == 1
    assert_same_rows(in_little, in_plenty)


def test_the_host_keeps_no_copy_of_the_matrices(model):
    arrays = {name: np.array(array) for name, array in model.arrays.items()}
    matrices = [weakref.ref(array) for array in arrays.values() if array.ndim == 2]
    on_card = Model(model.spec, arrays, model.tokenizer, model.provenance, backend_for("cuda"))
    del arrays
    assert (on_card.fingerprint, on_card.parameters) == (model.fingerprint, model.parameters)
    gc.collect()
    assert matrices
    assert not any(matrix() is not None for matrix in matrices)
    assert "arrays" not in vars(on_card)

    for name, array in on_card.arrays.items():  # they come back when they are asked for
        np.testing.assert_array_equal(array, model.arrays[name], strict=True)


def assert_close(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs.keys() - {"device", "path", "seconds"}:
            assert_close(ours[key], theirs[key])
    elif isinstance(theirs, list):
        for one, other in zip(ours, theirs, strict=True):
            assert_close(one, other)
    elif isinstance(theirs, float):
        assert ours == pytest.approx(theirs, rel=0.02, abs=2e-3)
    else:
        assert ours == theirs


PROMPT = "the cat sat in the tower, and the dog sat in the"
COMMANDS = {
    "explain": ["explain", PROMPT, "--generate", 2, "--lens", "--need", "--token", " dog", "--html", "OUT"],
    "survey": ["survey", "BOOK", "--chunk", 16, "--limit", 64, "--ablate", "--watch", "L1.H0", "--out", "OUT"],
    "ablate": ["ablate", PROMPT, "--each", "head", "--mode", "mean"],
    "ablate a position": ["ablate", PROMPT, "--each", "block", "--scope", "position"],
    "patch": ["patch", "PAIRS", "--edges", "--confirm", 2],
    "recite": ["recite", "BOOK", "--chunk", 32],
    "export": ["export", PROMPT, "--out", "OUT"],
    "certify": ["certify", PROMPT],
    "attention": ["attention", PROMPT],
    "paths": ["paths", "the cat sat"],
    "geometry": ["geometry", "BOOK", "--sample", 64],
    "quantize": ["quantize", "BOOK", "--bits", 4, "--sample", 32, "--random-plans", 1, "--out", "OUT"],
    "convert": ["convert", "MODEL", "--out", "OUT"],
    "compare": ["compare", "MODEL", "MODEL", "BOOK", "--chunk", 16, "--limit", 64],
}


@pytest.mark.parametrize("family", ["llama", "qwen2_moe"])
@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_gives_what_it_does_on_the_cpu(command, family, cli, book, store, tmp_path, monkeypatch):
    folder = tiny.save(tiny.live(family), tmp_path / "model")
    pair = {"clean": "the cat sat in the", "corrupt": "the dog sat in the", "answer": " cat", "wrong": " dog"}
    (tmp_path / "pairs.jsonl").write_text(json.dumps(pair))
    names = {"BOOK": book, "MODEL": folder, "PAIRS": tmp_path / "pairs.jsonl", "OUT": "out"}
    words = [names.get(word, word) for word in COMMANDS[command]]
    if folder not in words:
        words += ["--model", folder]
    if command in ("explain", "survey", "export", "attention", "geometry", "quantize", "compare"):
        words += ["--store", store.info().name]

    results = []
    for device in ("cuda", "cpu"):
        (tmp_path / device).mkdir()
        monkeypatch.chdir(tmp_path / device)
        results.append(cli.json(*words, "--device", device))
    assert_close(*results)


def test_a_store_and_a_gguf_file_are_made_on_a_card(book, tmp_path):
    live = tiny_gguf.live("llama")
    on_card, on_host = (maslov.load(live, tiny.tokenizer(), device=device) for device in ("cuda", "cpu"))
    stores = [maslov.Store.capture(one, tokens=200, out=tmp_path / one.device) for one in (on_card, on_host)]
    assert stores[0].info().keys == stores[1].info().keys

    files = [
        maslov.quantize_gguf(one, book, tmp_path / f"{one.device}.gguf", size=0.1, sample=64)
        for one in (on_card, on_host)
    ]
    assert files[0].kl == pytest.approx(files[1].kl, rel=0.5)


@pytest.mark.slow
def test_each_worker_takes_a_card_of_its_own(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    local = {
        "processes": False,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
        "protocol": "tcp",
    }
    with distributed.LocalCluster(n_workers=3, **local) as cluster, distributed.Client(cluster) as client:

        def devices(asked="cuda"):
            tasks = {
                one: client.submit(cards.own_device, asked, workers=[one], pure=False) for one in client.nthreads()
            }
            return client.gather(tasks)

        first = devices()
        assert sorted(first.values()) == ["cuda:0", "cuda:1", "cuda:2"]
        assert devices() == first
        assert set(devices("cuda:1").values()) == {"cuda:1"}

        client.retire_workers([address for address, device in first.items() if device == "cuda:1"])
        cluster.scale(4)
        client.wait_for_workers(3, timeout=60)
        assert {"cuda:0", "cuda:1", "cuda:2"} <= set(devices().values())
