"""Files written by each released format version. Never rewrite them: a new version gets a new folder."""

import json
import shutil
from dataclasses import make_dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import maslov
from maslov.readout.columns import Row
from maslov.theory.claims.folder import Settings, is_version_1, open_folder, read_figures


@pytest.fixture(params=sorted(Path(__file__).parent.glob("formats/[0-9]*/")), ids=lambda folder: folder.name)
def saved(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "saved"))
    return maslov.load("bundle")


def test_bundle(saved):
    reference = json.loads(Path("transformers.json").read_text())
    assert saved.logits(reference["ids"])[-1] == pytest.approx(reference["logits"], abs=1e-4)
    assert saved.tokenizer.encode("the cat sat") == reference["ids"]


def test_a_bundle_of_experts():
    folder = Path(__file__).parent / "formats/experts"
    reference = json.loads((folder / "transformers.json").read_text())
    assert maslov.load(folder / "bundle").logits(reference["ids"])[-1] == pytest.approx(reference["logits"], abs=1e-4)


def test_store(saved):
    old = maslov.Store.load("store")
    new = maslov.Store.build(saved, "text.txt")
    assert old.info().keys == new.info().keys
    assert maslov.find(old, "cat sat").occurrences == 2
    explained = [maslov.explain(saved, Path("text.txt").read_text(), store=store) for store in (old, new)]
    unmatched = dict.fromkeys(
        ["match", "match_length", "match_count", "match_token_id", "match_prob", "recited_length"]
    )
    assert explained[0].decisions == [replace(decision, **unmatched) for decision in explained[1]]


def test_survey(saved):
    old = maslov.Survey.load("survey")
    new = maslov.survey(saved, "text.txt", store="store", chunk=8, out="new")
    rows = old.to_frame()[pd.read_parquet("survey/decisions").columns]  # columns added since then are null
    pd.testing.assert_frame_equal(rows, new.to_frame()[rows.columns], atol=1e-4)
    assert maslov.report("survey", store="store").to_json()["n"] == 22


def test_an_unfinished_survey_goes_on(saved):
    next(Path("survey/decisions").glob("shard-*")).unlink()
    assert maslov.survey(saved, "text.txt", store="store", chunk=8, out="survey").n == 22


def test_a_sample_of_version_1_goes_on_with_its_own_rows(tmp_path, monkeypatch):
    """It has whole chunks, and took a README and a CSV file for plain text."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "formats/1", tmp_path / "saved"))
    rows = pd.read_parquet("sampled/decisions")
    for shard in Path("sampled/decisions").glob("shard-*"):
        shard.unlink()
    go_on = partial(maslov.survey, maslov.load("bundle"), store="store", chunk=4, sample=16, out="sampled")

    with pytest.raises(maslov.InputError, match="`passages` was unset, not 8"):
        go_on("texts", passages=8)
    go_on("texts")
    pd.testing.assert_frame_equal(pd.read_parquet("sampled/decisions"), rows, atol=1e-4)


def test_a_survey_of_version_2_and_an_audit(saved):
    folder = Path(__file__).parent / "formats/rows"
    old_survey = maslov.Survey.load(folder / "survey")
    new_survey = maslov.survey(saved, "text.txt", store="none", chunk=8, need=True, out="new")
    rows = old_survey.to_frame()[pd.read_parquet(folder / "survey/decisions").columns]
    pd.testing.assert_frame_equal(rows, new_survey.to_frame()[rows.columns], atol=1e-4)

    old_audit = maslov.Audit.load(folder / "audit")
    pd.testing.assert_frame_equal(old_audit.to_frame(), maslov.recite(saved, "text.txt", chunk=8).to_frame(), atol=1e-4)


def test_a_comparison(saved):
    old = maslov.Comparison.load(Path(__file__).parent / "formats/rows/comparison")
    rounded = maslov.PrecisionPlan.load("plan.json").apply(saved)
    new = maslov.compare(saved, rounded, "text.txt", store="store", sampling=maslov.Sampling(chunk=8))
    pd.testing.assert_frame_equal(old.to_frame(), new.to_frame(), atol=1e-4)
    assert old.to_json()["blocks"][0]["block"] == new.blocks[0].block


def test_a_survey_of_version_1_has_no_tap_and_watches_nothing(saved):
    options = maslov.Survey.load("survey").options
    assert (options.tap, options.watch) == (None, ())
    assert maslov.report("survey").to_json()["watched"] == []


def test_plan(saved):
    cost = maslov.evaluate_plan(saved, "text.txt", "plan.json", store="store", chunk=8)
    assert cost.plan.mean_bits == maslov.PrecisionPlan.load("plan.json").mean_bits == 4.5


def test_certificate(saved):
    check = maslov.check_certificate("certificate.json", saved)
    assert check.valid and not check.unconfirmed


def test_reproduction(saved):
    settings = Settings(
        quick=True,
        convention="paper",
        seed=0,
        store=None,
        train="15913c95501e00e2",
        holdout="483e94f6e6f5faa2",
        code="579f38d60efb974f",
    )
    open_folder(Path("reproduction"), settings)
    with pytest.raises(maslov.InputError, match="another `seed`"):
        open_folder(Path("reproduction"), replace(settings, seed=1))
    assert read_figures(Path("reproduction/attention.json"))["hard_agreement"].n == 512


def test_a_reproduction_that_measured_nothing_is_no_longer_of_version_1(saved):
    folder = Path("reproduction")
    assert is_version_1(folder)
    (folder / "attention.json").rename(folder / ".DS_Store")
    assert not is_version_1(folder)


def test_a_column_added_later_is_null_in_an_older_survey(saved, monkeypatch):
    later_row = make_dataclass("LaterRow", [("later", float)], bases=(Row,), frozen=True, kw_only=True)
    monkeypatch.setattr("maslov.surveys.folder.Row", later_row)
    frame = maslov.Survey.load("survey").to_frame()
    assert frame["later"].isna().all()
    assert frame["margin"].notna().all()
