"""`compare`, `--plan`, and a report's paired differences, against `transformers` and pandas."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.special import log_softmax

import maslov
import tiny
import tiny_adapters
from maslov.comparisons.comparer import Comparer
from maslov.model import recorder
from maslov.views.plots.reports import report_plots

CHUNKS = maslov.Sampling(chunk=16)


def nudged(part, family="llama", **changes):
    """The tiny model, with noise on the weights whose names hold `part`."""
    live = tiny.live(family, **changes)
    generator = torch.Generator().manual_seed(7)
    for name, weight in live.named_parameters():
        if part in name:
            weight += 0.05 * torch.randn(weight.shape, generator=generator)
    return live


@pytest.fixture(scope="module")
def changed_folder(tmp_path_factory):
    return tiny.save(nudged("layers.1.mlp"), tmp_path_factory.mktemp("changed"))


@pytest.fixture(scope="module")
def changed(changed_folder):
    return maslov.load(changed_folder)


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shelf")
    for seed, words in enumerate([150, 40, 90]):
        (folder / f"{seed}.txt").write_text(tiny.prose(words, seed), encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def comparison(model, changed, shelf, store):
    return maslov.compare(model, changed, shelf, store=store, sampling=CHUNKS, cluster=maslov.Cluster(shard_size=64))


def by_transformers(a, b, result):
    """The rows again, with one pass for each passage."""
    parts = []
    for _, rows in result.to_frame().groupby("passage"):
        ids = result.context_ids(int(rows["document"].iloc[-1]), int(rows["position"].iloc[-1]))
        with torch.no_grad():
            log_a, log_b = (log_softmax(tiny.logits(live, ids)[-len(rows) :].astype(float), 1) for live in (a, b))
        every = np.arange(len(rows))
        next_ids = rows["next_id"].fillna(0).to_numpy(int)
        has_next = np.where(rows["next_id"].isna(), np.nan, 1)
        columns = {
            "token_id_a": log_a.argmax(1),
            "token_id_b": log_b.argmax(1),
            "agrees": log_a.argmax(1) == log_b.argmax(1),
            "kl": (np.exp(log_a) * (log_a - log_b)).sum(1),
            "loss_a": -log_a[every, next_ids] * has_next,
            "loss_b": -log_b[every, next_ids] * has_next,
            "loss_change": (log_a - log_b)[every, next_ids] * has_next,
            "prob_a": np.exp(log_a.max(1)),
            "prob_b": np.exp(log_b[every, log_a.argmax(1)]),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize(
    ("family", "changes", "loading"),
    [
        ("llama", {}, {}),
        ("gemma2", {"final_logit_softcapping": 3.0}, {}),
        ("mixtral", {}, {"device": "torch-cpu"}),
        ("gpt_neox", {}, {"engine": "transformers"}),
    ],
)
def test_every_row_equals_transformers(family, changes, loading, shelf):
    lives = tiny.live(family, **changes), nudged("layers.1", family, **changes)
    a, b = (maslov.load(live, tiny.tokenizer(bos=True), **loading) for live in lives)
    result = maslov.compare(a, b, shelf, store="none", sampling=CHUNKS)
    expected = by_transformers(*lives, result)
    pd.testing.assert_frame_equal(result.to_frame(list(expected)), expected, atol=2e-4)


def test_gpt2_and_distilgpt2_disagree_on_about_two_tokens_in_five(real):
    text = Path(__file__).parents[1] / "examples/texts/holdout.txt"
    sampling = maslov.Sampling(chunk=128, limit=384)
    result = maslov.compare(real("gpt2"), real("distilgpt2"), text, store="none", sampling=sampling)
    lives = (transformers.AutoModelForCausalLM.from_pretrained(name) for name in ("gpt2", "distilgpt2"))
    expected = by_transformers(*lives, result)
    assert result.kl.value == pytest.approx(expected["kl"].mean(), rel=1e-4)
    assert result.agreement.value == pytest.approx(expected["agrees"].mean(), abs=0.003)
    assert 0.5 < result.agreement.value < 0.7
    assert result.blocks == []


def test_a_model_against_itself_gives_zero(cli, checkpoint, book):
    command = ("compare", checkpoint, checkpoint, book, "--store", "none", "--chunk", 16)
    document = cli.json(*command)
    assert [document[key]["value"] for key in ("kl", "agreement", "loss_change")] == [0, 1, 0]
    assert (document["worst"], document["by_route"], document["path"]) == ([], {}, None)
    assert {block["change"]["value"] for block in document["blocks"]} == {0}
    assert "highest KL" not in cli(*command)


def assert_summarises(difference, rows):
    assert difference.n == len(rows)
    if len(rows):
        measured = [difference.kl.value, difference.agreement.value, difference.loss_change.value]
        assert measured == pytest.approx(rows[["kl", "agrees", "loss_change"]].mean().tolist())


def test_the_splits_are_those_of_a_survey_of_the_first_model(comparison, model, shelf, store, tmp_path):
    rows = comparison.to_frame()
    survey = maslov.survey(model, shelf, out=tmp_path / "run", store=store, sampling=CHUNKS).to_frame()
    shared = ["document", "position", "context_length", "passage", "next_id", "margin", "route"]
    pd.testing.assert_frame_equal(rows[shared], survey[shared], atol=1e-4)
    assert rows["token_a"].tolist() == survey["token"].tolist()

    assert_summarises(comparison.overall, rows)
    assert comparison.kl.low < comparison.kl.value < comparison.kl.high
    for route, difference in comparison.by_route.items():
        assert_summarises(difference, rows[rows["route"] == route])
    bands = pd.cut(rows["margin"], [0, 0.25, 1, 3, np.inf], right=False, labels=list(comparison.by_margin))
    for band, difference in comparison.by_margin.items():
        assert_summarises(difference, rows[bands == band])
    ranked = rows.groupby("document")["kl"].mean().sort_values(ascending=False).index.tolist()
    assert [document.document for document in comparison.by_document] == ranked
    for document in comparison.by_document:
        assert document.name.endswith(f"{document.document}.txt")
        assert_summarises(document, rows[rows["document"] == document.document])


def test_pairing_narrows_the_interval_of_the_loss(comparison):
    unpaired = comparison.losses["a"]
    assert comparison.loss_change.high - comparison.loss_change.low < (unpaired.high - unpaired.low) / 2


def test_the_worst_tokens_can_be_explained_again(comparison, model, changed):
    rows = comparison.to_frame().nlargest(50, "kl")
    assert [(worst.document, worst.position) for worst in comparison.worst] == list(zip(rows.document, rows.position))
    lost = comparison.to_frame().query("not agrees").nlargest(50, "margin")
    assert [(one.document, one.position) for one in comparison.lost] == list(zip(lost.document, lost.position))
    worst = comparison.worst[0]
    assert worst.name == comparison.documents().name[worst.document]
    ids = comparison.context_ids(worst.document, worst.position)
    assert model.tokenizer.decode(ids) == worst.context
    assert [maslov.explain(one, ids, store="none")[-1].token for one in (model, changed)] == [
        worst.token_a,
        worst.token_b,
    ]


def test_the_changed_block_comes_first_and_its_change_equals_the_activations(comparison, model, changed):
    changes = {block.block: block.change.value for block in comparison.blocks}
    assert next(iter(changes)) == "L1.mlp"
    assert [changes[block] for block in ("embed", "L0.attn", "L0.mlp", "L1.attn")] == [0, 0, 0, 0]

    row = comparison.to_frame().iloc[9]
    ids = comparison.context_ids(row.document, row.position)
    before, after = (one.activations(ids, "attn")["attn", 2][-1] for one in (model, changed))
    expected = np.linalg.norm(after - before) / max(np.linalg.norm(before), np.linalg.norm(after))
    assert row.block_changes[5] == pytest.approx(expected, rel=1e-3)


def test_no_block_is_blamed_for_a_changed_unembedding(comparison, model, book):
    assert {worst.block for worst in comparison.worst} <= {"L1.mlp", "L2.attn", "L2.mlp"}
    result = maslov.compare(model, maslov.load(nudged("lm_head"), tiny.tokenizer()), book, store="none")
    assert {worst.block for worst in result.worst} == {None}
    with pytest.raises(maslov.InputError, match="unknown column 'nope'"):
        result.to_frame(["nope"])


def test_a_gguf_file_is_compared_with_its_checkpoint(cli, checkpoint, book, tmp_path):
    maslov.convert(checkpoint, tmp_path / "f16.gguf")
    document = cli.json("compare", checkpoint, tmp_path / "f16.gguf", book, "--store", "none", "--weights", "stored")
    assert 0 < document["kl"]["value"] < 1e-4
    assert len(document["blocks"]) == 7


def test_a_text_that_is_read_in_spans_gives_the_same_rows(comparison, model, changed, shelf, store, monkeypatch):
    monkeypatch.setattr(recorder, "positions_at_once", lambda spec, device: 5 if spec is model.spec else 7)
    monkeypatch.setattr("maslov.comparisons.comparer.positions_at_once", lambda spec, device: 5)
    in_spans = maslov.compare(model, changed, shelf, store=store, sampling=CHUNKS)
    pd.testing.assert_frame_equal(in_spans.to_frame(), comparison.to_frame(), atol=1e-4)


def test_rows_that_only_pad_a_vocabulary_are_left_out(model, book):
    live = tiny.live("llama")
    live.resize_token_embeddings(tiny.ROWS + 16, mean_resizing=False)
    result = maslov.compare(model, maslov.load(live, tiny.tokenizer()), book, store="none", sampling=CHUNKS)
    assert result.kl.value == pytest.approx(0, abs=1e-6)


def test_different_tokenizers_are_refused(cli, checkpoint, book, tmp_path):
    tiny.live("llama").save_pretrained(tmp_path)
    tiny.tokenizer(seed=1).save_pretrained(tmp_path)
    assert "different tokenizers" in cli.refusal("compare", checkpoint, tmp_path, book, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_it_goes_on_from_its_folder_and_only_with_the_same_models(model, changed, book, tmp_path, monkeypatch):
    out = tmp_path / "out"
    options = {"out": out, "store": "none", "sampling": CHUNKS, "cluster": maslov.Cluster(shard_size=64)}
    whole = maslov.compare(model, changed, book, **options).to_frame()
    pd.testing.assert_frame_equal(pd.read_parquet(out / "decisions"), whole)

    (out / "decisions/shard-00000001.parquet").unlink()
    unfinished = maslov.Comparison.load(out)
    assert unfinished.n == len(whole) - 64
    assert unfinished.worst[0].kl == whole.drop(range(64, 128))["kl"].max()

    measured = []
    measure = Comparer.__call__
    monkeypatch.setattr(Comparer, "__call__", lambda self, batch: measured.append(len(batch)) or measure(self, batch))
    pd.testing.assert_frame_equal(maslov.compare(model, changed, book, **options).to_frame(), whole)
    assert sum(measured) == 64

    for pair in [(model, model), (changed, changed)]:
        with pytest.raises(maslov.InputError, match="holds a comparison with another model"):
            maslov.compare(*pair, book, **options)
    with pytest.raises(maslov.InputError, match="is not a maslov survey, but a maslov comparison"):
        maslov.report(out)

    for shard in (out / "decisions").glob("shard-*"):
        shard.unlink()
    empty = maslov.Comparison.load(out)
    assert (empty.to_json()["n"], empty.kl.value) == (0, None)
    assert "unfinished" in empty.to_html()


def test_an_adapter_goes_on_the_second_model_alone(cli, checkpoint, book, tmp_path):
    tiny_adapters.save(checkpoint, tmp_path / "lora", target_modules=["v_proj"], layers_to_transform=[2])
    options = (book, "--store", "none", "--sample", 100)
    by_flag = cli.json("compare", checkpoint, checkpoint, *options, "--adapter", tmp_path / "lora")
    by_name = cli.json("compare", checkpoint, tmp_path / "lora", *options)
    assert by_flag["kl"] == by_name["kl"]
    assert {block["block"] for block in by_flag["blocks"] if block["change"]["value"]} == {"L2.attn", "L2.mlp"}


def test_users_text_stays_text(cli, checkpoint, changed_folder, tmp_path):
    hostile = "</script><img src=x> [bold]\x1b[31m"
    rows = [json.dumps({"text": f"{hostile} {tiny.prose(3, seed)}"}) for seed in range(3)]
    (tmp_path / "<b>.jsonl").write_text("\n".join(rows))
    options = ("--store", "none", "--html", tmp_path / "page.html")
    printed = cli("compare", checkpoint, changed_folder, tmp_path / "<b>.jsonl", *options)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "\x1b" not in printed
    assert "<b>.jsonl" in printed
    assert "&lt;b&gt;.jsonl" in page
    assert "<img" not in page
    assert page.count("<svg") >= 2


# A saved plan.


@pytest.fixture(scope="module")
def plan_file(model, book, tmp_path_factory):
    path = tmp_path_factory.mktemp("plan") / "plan.json"
    maslov.quantize(model, book, 4.5, out=path, store="none", sample=64, chunk=16)
    return path


def test_a_plan_applies_in_explain_survey_and_compare(cli, checkpoint, model, plan_file, book, tmp_path):
    rounded = maslov.PrecisionPlan.load(plan_file).apply(model)
    options = ("--plan", plan_file, "--store", "none")
    explained = cli.json("explain", "the cat sat", "--model", checkpoint, *options)
    assert explained["model"].endswith("bits")
    assert explained["decisions"][-1]["logit"] == pytest.approx(rounded.logits("the cat sat")[-1].max(), abs=1e-4)

    cli("survey", book, "--model", checkpoint, "--chunk", 16, "--out", tmp_path / "run", *options)
    cli("compare", checkpoint, checkpoint, book, "--chunk", 16, "--out", tmp_path / "compared", *options)
    compared = maslov.Comparison.load(tmp_path / "compared")
    assert compared.to_frame()["token_b"].tolist() == maslov.Survey.load(tmp_path / "run").to_frame()["token"].tolist()
    cost = maslov.evaluate_plan(model, book, plan_file, store="none", chunk=16, random_plans=0)
    assert compared.kl.value == pytest.approx(cost.plan.kl["all"].value, rel=1e-3)

    refusal = cli.refusal("explain", "the", "--model", checkpoint, "--engine", "transformers", *options)
    assert "a precision plan needs the native engine" in refusal


@pytest.mark.slow
def test_workers_load_both_models_and_apply_the_plan(model, plan_file, book):
    rounded = maslov.PrecisionPlan.load(plan_file).apply(model)
    here, there = (
        maslov.compare(model, rounded, book, store="none", sampling=CHUNKS, cluster=maslov.Cluster(workers=workers))
        for workers in (None, 1)
    )
    assert here.kl.value > 0.01
    pd.testing.assert_frame_equal(there.to_frame(), here.to_frame(), atol=1e-4)


# A report on two surveys.


@pytest.fixture(scope="module")
def surveys(model, changed, shelf, store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("surveys")
    return [
        maslov.survey(one, shelf, out=folder / name, store=store, sampling=CHUNKS)
        for name, one in (("before", model), ("after", changed))
    ]


def test_a_report_pairs_two_surveys_as_compare_does(surveys, comparison, cli):
    (pair,) = maslov.report(surveys).pairs
    assert (pair.n, pair.agreement) == (comparison.n, comparison.agreement)
    loss = pair.tables["means"].rows["loss"]["difference"]
    expected = comparison.loss_change
    assert (loss.value, loss.low, loss.high) == pytest.approx((expected.value, expected.low, expected.high), abs=1e-5)

    before, after = (survey.to_frame() for survey in surveys)
    composed = pair.tables["shares"].rows["composed"]["difference"]
    assert composed.value == pytest.approx((after.route == "composed").mean() - (before.route == "composed").mean())
    assert pair.tables["means"].rows["pr"]["difference"].value == pytest.approx((after.pr - before.pr).mean())

    paths = [survey.path for survey in surveys]
    assert "decision by decision" in cli("report", *paths)
    assert cli.json("report", *paths)["pairs"][0]["n"] == pair.n


def test_only_the_same_decisions_are_paired(surveys, changed, shelf, book, cli, tmp_path):
    sampled = maslov.survey(changed, shelf, out=tmp_path / "sampled", store="none", chunk=16, sample=60)
    (pair,) = maslov.report([surveys[0], sampled]).pairs
    assert (pair.n, list(pair.tables["shares"].rows)) == (sampled.n, ["accuracy"])

    longer = maslov.survey(changed, shelf, out=tmp_path / "longer", store="none", chunk=32)
    (pair,) = maslov.report([surveys[0], longer]).pairs
    assert pair.n == (longer.to_frame()["context_length"] <= 16).sum()

    with_bos = maslov.load(tiny.live("llama"), tiny.tokenizer(bos=True))
    begun_otherwise = maslov.survey(with_bos, shelf, out=tmp_path / "bos", store="none", chunk=16)
    assert maslov.report([surveys[0], begun_otherwise]).pairs == []

    other_text = maslov.survey(changed, book, out=tmp_path / "other", store="none", chunk=16)
    assert maslov.report([surveys[0], other_text]).pairs == []
    assert "share no decision" in cli("report", surveys[0].path, other_text.path)


def test_each_later_survey_is_paired_with_the_first_under_each_store(surveys, model, store, book):
    report = maslov.report([*surveys, surveys[0]], store=[store, maslov.Store.build(model, book)])
    assert [(pair.first, pair.second) for pair in report.pairs] == [(0, 2), (1, 3), (0, 4), (1, 5)]
    for pair in report.pairs:
        first, second = (report.surveys[place].routes["composed"].share for place in (pair.first, pair.second))
        assert pair.tables["shares"].rows["composed"]["difference"].value == pytest.approx(second - first)


def test_two_surveys_are_drawn_on_shared_axes(surveys):
    from matplotlib.figure import Figure

    limits = {}
    for plots in report_plots(maslov.report(surveys)).values():
        for plot in plots:
            axes = Figure().subplots()
            plot.draw(axes)
            limits.setdefault(plot.name.split("-")[0], []).append((axes.get_xlim(), axes.get_ylim()))
    drawn_twice = {name: found for name, found in limits.items() if len(found) == 2}
    assert {"margin_by_route", "pr_by_route", "split_by_context"} <= set(drawn_twice)
    assert [name for name, (first, second) in drawn_twice.items() if first != second] == []
