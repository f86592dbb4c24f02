"""The report's figures against pandas, and its intervals against simulation."""

import numpy as np
import pandas as pd
import pytest

import maslov
import tiny
from maslov.core.intervals import Bootstrap, Estimate


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "long.txt"
    path.write_text(tiny.prose(1500, seed=4), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def run(model, store, text, tmp_path_factory):
    return maslov.survey(model, text, store=store, out=tmp_path_factory.mktemp("run"), chunk=32)


def test_figures_are_those_of_the_rows(run):
    rows = run.to_frame()
    tables = maslov.report(run).surveys[0].tables
    composed = rows[rows.route == "composed"]
    selected = rows[rows.route == "selected"]
    known = rows.dropna(subset="next_id")
    low = rows[rows.margin <= rows.margin.quantile(1 / 3)]
    expected = {
        ("split", "composed", "share"): rows.route == "composed",
        ("split", "floor_covered", "share"): rows.floor_covered,
        ("coverage_by_rule", "bi", "cumulative"): rows.rule.isin(["induction", "quad", "tri", "bi"]),
        ("coverage_by_rule", "uni", "of_selected"): selected.rule == "uni",
        ("coverage_by_candidates", "all", "candidates"): rows.candidates,
        ("split_by_context", "5-16", "retrieved"): rows.route[rows.context_length.between(5, 16)] == "retrieved",
        ("accuracy", "all", "store"): known.store_token_id == known.next_id,
        ("participation", "selected", "pr"): selected.pr,
        ("separation", "composed", "facet_distance"): composed.facet_distance,
        ("separation", "composed", "emergent"): composed.mu == 0,
        ("matched_gap", "low margin", "covered"): low.mu[low.route != "composed"] >= 1,
        ("nearest_facet", "selected", "is_store_prediction"): selected.facet_id == selected.store_token_id,
        ("blocks", "all", "blocks_to_flip"): rows.blocks_to_flip.dropna(),
    }
    for (table, row, column), values in expected.items():
        estimate = tables[table].rows[row][column]
        assert (estimate.value, estimate.n) == (pytest.approx(values.mean()), len(values)), (table, row, column)
        assert estimate.low <= estimate.value <= estimate.high
    assert tables["correlation"].rows["all"]["margin"].value == pytest.approx(rows.margin.corr(rows.mu))


def test_the_probe_is_held_out(run):
    rows = run.to_frame().query("route == 'selected'")
    rows = rows.assign(fold=rows.passage % 5, state=rows.rules_fired.map(" ".join))
    hits = 0
    for row in rows.itertuples():
        others = rows[rows.fold != row.fold]
        alike = others[others.state == row.state]
        counts = (alike if len(alike) else others).rule.value_counts()
        hits += row.rule == min(counts.index[counts == counts.max()], key=maslov.retrieval.routes.RULES.index)
    probe = maslov.report(run).surveys[0].tables["selection_probe"]
    assert probe.rows["from rules_fired"]["accuracy"].value == pytest.approx(hits / len(rows))


def test_near_misses(run):
    rows = run.to_frame().query("route == 'selected' and facet_id == store_token_id")
    counts = rows.groupby(["token_id", "store_token_id"]).size()
    pairs = maslov.report(run).surveys[0].near_misses["selected"]
    assert [pair.count for pair in pairs] == counts.nlargest(10).tolist() != []
    assert all(counts[pair.token_id, pair.store_token_id] == pair.count for pair in pairs)


@pytest.mark.parametrize("cut", [{"chunk": 20}, {"window": 10, "sample": 200}])
def test_another_store_gives_what_surveying_with_it_would(store, text, tmp_path, cut):
    model = maslov.load(tiny.live("llama"), tiny.tokenizer(bos=True))
    without = maslov.survey(model, text, store="none", out=tmp_path / "without", shard_size=100, **cut)
    direct = maslov.survey(model, text, store=store, out=tmp_path / "direct", shard_size=100, **cut)
    assert maslov.report(without, store=store).surveys[0].tables == maslov.report(direct).surveys[0].tables


def test_several_surveys_side_by_side(cli, run, store, text, tmp_path):
    other = maslov.load(tiny.live("gpt2"), tiny.tokenizer())
    maslov.survey(other, text, store="none", out=tmp_path, limit=3)
    document = cli.json("report", run.path, tmp_path)
    assert [part["n"] for part in document["surveys"]] == [run.n, 3]
    assert document["routes"]["composed"]["share"] == run.routes["composed"].share
    assert "different stores" in cli("report", run.path, tmp_path)
    assert isinstance(maslov.report([run, tmp_path]).to_frame(), pd.DataFrame)


def test_a_mean_over_no_decisions_says_so(cli, model, store, text, tmp_path):
    maslov.survey(model, text, store=store, out=tmp_path, limit=1)
    assert "no decisions" in cli("report", tmp_path)
    groups = cli.json("report", tmp_path)["surveys"][0]["tables"]["participation"]["rows"]
    assert [cells["pr"] for cells in groups.values()].count({"value": None, "low": None, "high": None, "n": 0}) == 2
    next(tmp_path.glob("decisions/shard-*")).unlink()
    assert cli.json("report", tmp_path)["routes"]["composed"] == {"share": None, "low": None, "high": None, "n": 0}


@pytest.mark.parametrize("passages", [12, 60])
def test_intervals_cover_the_truth_on_correlated_data(passages):
    rng = np.random.default_rng(passages)
    size = 50
    trials = 400
    bootstrap = Bootstrap(np.repeat(np.arange(passages), size))

    def correlated_normal():
        return rng.normal(size=passages * size) + np.repeat(rng.normal(size=passages), size)

    covered = np.zeros(3)
    for _ in range(trials):
        flags = rng.random(passages * size) < np.repeat(rng.beta(3, 7, passages), size)
        x = correlated_normal()
        noise = correlated_normal()
        found = [(bootstrap.share(flags), 0.3), (bootstrap.mean(x), 0), (bootstrap.correlation(x, x + noise), 0.5**0.5)]
        covered += [estimate.low <= truth <= estimate.high for estimate, truth in found]
    assert ((covered >= 0.90 * trials) & (covered <= 0.98 * trials)).all(), covered / trials


def test_a_gap_between_few_decisions_is_uncertain():
    first = np.arange(10) < 8
    found = Bootstrap(np.arange(10)).gap(np.zeros(10, bool), first, ~first)
    assert (found.value, found.n) == (0, 2)
    assert found.low < -0.5
    assert found.high > 0.3


def test_matching_removes_a_gap_that_the_strata_explain():
    strata = np.tile([0, 0, 0, 1, 0, 1, 1, 1], 20)
    first = np.tile(np.arange(8) < 4, 20)
    bootstrap = Bootstrap(np.arange(160) // 8)
    assert bootstrap.gap(strata, first, ~first).value == pytest.approx(-0.5)
    assert bootstrap.gap(strata, first, ~first, strata).value == 0


def test_no_false_certainty():
    assert Bootstrap(np.zeros(9)).share(np.ones(9, bool)) == Estimate(1.0, 0.0, 1.0, 9)
    assert Bootstrap(np.arange(20)).share(np.zeros(20, bool)).high > 0.1
