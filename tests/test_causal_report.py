"""The causal tables against pandas, an optimiser and real shuffles."""

import itertools

import numpy as np
import pytest
from scipy.optimize import minimize

import maslov
import tiny
from maslov.core.intervals import Bootstrap
from maslov.reports.logistic import fit_logistic

PROBES = {"repair": True, "head_sweep": True, "quant": 4}


@pytest.fixture(scope="module")
def run(model, store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("probed")
    (folder / "text.txt").write_text(tiny.prose(1500, seed=4), encoding="utf-8")
    return maslov.survey(model, folder / "text.txt", store=store, out=folder / "run", chunk=32, **PROBES)


@pytest.fixture(scope="module")
def tables(run):
    return maslov.report(run).surveys[0].tables


def test_figures_are_those_of_the_rows(run, tables):
    rows = run.to_frame()
    low = rows[rows.margin <= rows.margin.quantile(1 / 3)]
    predicted = rows[rows.pivotality_1 > rows.margin]
    supported = rows[rows.top_supports]
    rescued = rows[rows.rescued]
    close = supported[supported.margin <= supported.margin.median()]
    expected = {
        ("flips_by_route", "composed", "flip_3"): rows.flip_3[rows.route == "composed"],
        ("flips_by_margin", "low margin", "mu_0"): low.flip_1[low.mu == 0],
        ("backups", "low margin", "no_backup"): close.flip_1[close.mu == 1],
        ("flip_identity", "predicted to hold", "flipped"): (rows.pivotality_1 <= rows.margin) & rows.flip_1,
        ("additivity", "k = 5", "agreement"): (rows.pivotality_5 > rows.margin) == rows.flip_5,
        ("coherence", "highest quarter", "abs_pivotality"): rows.pivotality_1[
            rows.coherence > rows.coherence.quantile(0.75)
        ].abs(),
        ("rescue", "lowest quarter", "rescued"): predicted.rescued[predicted.margin <= predicted.margin.quantile(0.25)],
        ("repair_by_blocks", "all rescues", "none_undoes"): rescued.undoing_blocks == 0,
        ("quantisation", "selected", "low_margin"): low.quant_flip_rate[low.route == "selected"],
    }
    for (table, row, column), values in expected.items():
        estimate = tables[table].rows[row][column]
        assert (estimate.value, estimate.n) == (pytest.approx(values.mean()), len(values)), (table, row, column)
        assert estimate.low <= estimate.value <= estimate.high
    rates = rows.groupby("route").quant_flip_rate.mean()
    raw = tables["quantisation_matched"].rows["retrieved less composed"]["raw"]
    assert raw.value == pytest.approx(rates.retrieved - rates.composed)


def test_the_undo_rate_and_its_clustering(run, tables):
    rescued = run.to_frame().query("rescued")
    rescued = rescued.assign(tried=4 * (2 - rescued.top_source.str[1].astype(int))).query("tried > 0")
    rate = rescued.undoing_heads.sum() / rescued.tried.sum()
    found = [cells["value"].value for cells in tables["repair_by_heads"].rows.values()]
    assert found == pytest.approx([rate, 1 / rescued.pr.mean(), 1 / 12, rate * rescued.pr.mean(), rate * 12])

    def shared(layers):
        return sum(a == b for a, b in itertools.combinations(layers, 2))

    observed = sum(shared(name[1] for name in names if ".H" in name) for names in rescued.undoing_sources)
    shuffled = sum(
        np.mean([shared(heads) for heads in itertools.combinations(np.arange(row.tried) // 4, int(row.undoing_heads))])
        for row in rescued.itertuples()
    )
    assert tables["repair_clustering"].rows["observed over shuffled"]["value"].value == pytest.approx(
        observed / shuffled
    )


def test_the_logistic_fit(run, tables):
    rows = run.to_frame()
    x = np.column_stack([rows.margin, rows.pivotality_1, rows.mu >= 2])
    x = (x - x.mean(0)) / x.std(0)
    signs = np.where(rows.flip_1, -1, 1)

    def log_loss(weights, features):
        return np.logaddexp(0, signs * (features @ weights[1:] + weights[0])).mean()

    full = minimize(log_loss, np.zeros(4), args=(x,), tol=1e-9)
    without = minimize(log_loss, np.zeros(3), args=(x[:, :2],), tol=1e-9)
    found = [cells["value"].value for cells in tables["flip_logistic"].rows.values()]
    assert found == pytest.approx([*full.x[1:], full.fun, without.fun - full.fun], rel=0.02, abs=1e-4)


def test_the_fits_interval_covers_the_truth():
    rng = np.random.default_rng(0)
    bootstrap = Bootstrap(np.arange(1200) // 30)
    covered = 0
    for _ in range(200):
        x = rng.normal(size=1200) + np.repeat(rng.normal(size=40), 30)
        outcome = rng.logistic(size=1200) < x
        weight = fit_logistic(bootstrap, {"x": x}, outcome).weights["x"]
        covered += weight.low <= x.std() <= weight.high
    assert 180 <= covered <= 197


@pytest.mark.parametrize("limit", [1, 9])
def test_a_tiny_survey_still_reports(cli, model, store, book, tmp_path, limit):
    maslov.survey(model, book, store=store, out=tmp_path, limit=limit, **PROBES)
    assert "no decisions" in cli("report", tmp_path)
    assert cli.json("report", tmp_path)["n"] == limit
    next(tmp_path.glob("decisions/shard-*")).unlink()
    assert cli.json("report", tmp_path)["n"] == 0
