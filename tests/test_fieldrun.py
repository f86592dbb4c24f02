"""fieldrun's bundles, stores and command lines."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import maslov
import tiny
from fieldrun_files import write_bundle

IDS = tiny.random_ids(70, below=12)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-4), ("f16", 0.03), ("i8", 0.4)])
@pytest.mark.parametrize("architecture", ["gpt2", "neox", "rope"])
def test_bundles(architecture, dtype, tolerance, tmp_path):
    live = write_bundle(tmp_path / "m.v1", architecture, dtype)
    for name in ("m.v1", "m.v1.fieldrun.json"):
        np.testing.assert_allclose(maslov.load(tmp_path / name).logits(IDS), tiny.logits(live, IDS), atol=tolerance)
    with pytest.raises(maslov.InputError, match="only as float32"):
        maslov.load(tmp_path / "m.v1", weights="stored")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"rope"', '"gemma"', "gemma"),
        ('"f32"', '"q4a"', "q4a"),
        ('"version": 1', '"version": 2', "version 1"),
        ('"offset": 0', '"offset": 99999999', "outside"),
        ('"offset": 0', '"offset": -4', "damaged"),
    ],
)
def test_bundles_are_refused_by_name(old, new, said, cli, tmp_path):
    write_bundle(tmp_path / "m", "rope")
    manifest = tmp_path / "m.fieldrun.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    assert said in cli.refusal("explain", "--ids", "1", "--model", tmp_path / "m", "--store", "none")


def test_a_store_routes_the_same_after_the_round_trip(cli, model, store, book, tmp_path):
    cli("store", "export", store.name, "--format", "fieldrun", "--out", tmp_path / "store.json")
    saved = json.loads((tmp_path / "store.json").read_text())
    assert len(saved["quad"]) == store.info().keys["quad"] and "3:O/O/O" in saved["skel"]
    own = maslov.survey(model, book, store=store, chunk=32, out=tmp_path / "own").to_frame()
    imported = maslov.survey(model, book, store=tmp_path / "store.json", chunk=32, out=tmp_path / "imported").to_frame()
    assert own.drop(columns="rules_fired").equals(imported.drop(columns="rules_fired"))
    assert "from fieldrun" in maslov.explain(model, "the cat", store=tmp_path / "store.json").to_html()
    assert "no text" in cli.refusal("store", "find", tmp_path / "store.json", "the")


def test_a_store_s_keys_read_in_order(model, tmp_path):
    saved = {"quad": {"1,2,3": [7]}, "uni": [9], "closed_ids": [5], "skel": {"2:5/O": [8]}}
    (tmp_path / "store.json").write_text(json.dumps(saved), encoding="utf-8-sig")
    trace = maslov.explain(model, [1, 2, 3, 5, 4], store=tmp_path / "store.json")
    assert [row.store_token_id for row in trace] == [9, 9, 7, 9, 8]
    faults = [
        ({"min_induction_match": 4}, "min_induction_match"),
        ({"bi": {"4": [400]}}, "lacks"),
        ({"bi": {"4": [True]}}, "damaged"),
        ({"bi": {"4,5": [1]}}, "damaged"),
        ({"skel": {"4:O/O/O/O": [1]}}, "damaged"),
    ]
    for changes, said in faults:
        (tmp_path / "store.json").write_text(json.dumps(saved | changes))
        with pytest.raises(maslov.InputError, match=said):
            maslov.explain(model, [1], store=tmp_path / "store.json")


def test_the_command_lines_of_the_paper(cli, checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("holdout.json").write_text(json.dumps({"holdout_ids": IDS.tolist()}))
    cli("store", "build", "holdout.json", "--model", checkpoint, "--out", "store")
    cli("store", "export", "store", "--format", "fieldrun", "--out", "store.json")
    cli("fieldrun", "convert", "--model", checkpoint, "--arch", "rope")
    common = ("fieldrun", "--bundle", checkpoint.name, "--ids", "holdout.json", "--store", "store.json")
    lines = {
        "--attribute": "The split",
        "--probe-dla --n-eval 500": "Margin and multiplicity",
        "--probe-facet": "The nearest facet",
        "--probe-ablate --n-eval 300 --head-sweep": "Flips by route",
        "--probe-reconstruct --n-eval 300": "reconstruction",
        "--probe-quant --bits 4 --n-eval 80": "uantisation",
        "export --logic --ctx 32 --candidates 24 --out decode.dl": "Wrote decode.dl",
    }
    for line, shown in lines.items():
        status, out, err = cli.run(*common, *line.split())
        assert status == 0 and shown in out and "The native command: maslov" in err
    token = maslov.load(checkpoint).logits(IDS[:32])[-1].argmax()
    for semiring in ("max", "log"):
        assert cli.json("fieldrun", "eval", "decode.dl", "--semiring", semiring)["token_id"] == token
    _, out, err = cli.run(*common, "--attribute", "--ctx", 16, "--json")
    native = shlex.split(err.partition("maslov ")[2].partition(";")[0])
    assert json.loads(out)["routes"] == cli.json(*native)["routes"]
    assert "--attribute" in cli.refusal(*common)


def test_a_bundle_s_own_store(cli, tmp_path):
    write_bundle(tmp_path / "m", "gpt2", store={"uni": [3], "quad": {}, "tri": {}, "bi": {}})
    (tmp_path / "h.json").write_text(json.dumps(IDS.tolist()))
    document = cli.json("fieldrun", "--bundle", tmp_path / "m", "--ids", tmp_path / "h.json", "--attribute")
    assert document["store"]["kind"] == "fieldrun" and document["n"] == 7
