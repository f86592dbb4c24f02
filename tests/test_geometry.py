import numpy as np
import pytest
from scipy.special import log_softmax

import maslov
import tiny
from maslov.algebra.ranks import centred_moments
from maslov.theory.tropical.low_rank import CentredRows, low_rank_fits


def test_the_spectrum_and_the_neighbours_equal_brute_force(pair):
    live, model = pair
    ids = tiny.random_ids(9)
    rows = live.get_output_embeddings().weight.double().numpy()
    found = maslov.geometry(model, prompt=ids, top=20)
    for name, matrix in (("raw", rows), ("centred", rows - rows.mean(0))):
        assert found.spectrum[name].eigenvalues == pytest.approx(np.linalg.svdvals(matrix) ** 2, rel=1e-5)
    logits = tiny.logits(live, ids)[-1]
    token = logits.argmax()
    around = found.neighbourhood
    lengths = np.linalg.norm(rows - rows[token], axis=1) + 1e-30
    nearest = np.argsort((logits[token] - logits) / lengths)[1:11]
    assert [neighbour.token_id for neighbour in around.neighbours] == nearest.tolist()
    for neighbour in around.neighbours:
        normal = (rows[neighbour.token_id] - rows[token]) / lengths[neighbour.token_id]
        at_tie = logits + neighbour.distance * rows @ normal
        assert at_tie[neighbour.token_id] == pytest.approx(at_tie[token], abs=1e-4)
        assert neighbour.touches == (at_tie.max() < at_tie[token] + 1e-4)
    axes, upper = np.linalg.qr((rows[nearest[:2]] - rows[token]).T)
    slopes = rows @ (axes * np.sign(upper.diagonal()))
    assert {token, *nearest[:2]} <= {cell.token_id for cell in around.section.cells}
    for cell in around.section.cells:
        at_corners = logits + np.array(cell.corners) @ slopes.T
        assert at_corners[:, cell.token_id] == pytest.approx(at_corners.max(1), abs=1e-3)


def test_tokens_that_never_win():
    live = tiny.live("llama")
    rows = live.lm_head.weight
    rows.copy_((64 * rows).round() / 64)  # so that a mean is exact
    rows[5] = (rows[6] + rows[7]) / 2
    rows[9] = rows[8]
    polytope = maslov.geometry(maslov.load(live, tiny.tokenizer())).polytope
    assert list(polytope.never_win) == [5, 8, 9]
    assert polytope.undecided == {}
    assert polytope.vertices == tiny.ROWS - 3


def test_low_rank_fits_equal_their_definitions():
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(60, 9)) + 3).astype("f")
    finals = rng.normal(size=(400, 9)) @ rng.normal(size=(9, 9)) / 3 + 1
    fitting, scoring = np.split(finals.astype("f"), 2)
    centred = rows.astype(float) - rows.mean(0)
    mean = fitting.mean(0)
    true = log_softmax(scoring @ centred.T, 1)
    mean_row, gram = centred_moments(rows)
    passages = np.arange(200) // 10
    fits = low_rank_fits(CentredRows(rows, mean_row, gram), fitting, scoring, passages, lambda count: None)
    assert [fit.rank for fit in fits] == [1, 2, 4, 8]
    for fit in fits:
        aware = np.linalg.svd(centred @ fitting.T).U[:, : fit.rank]
        plain = np.linalg.svd(centred).U[:, : fit.rank]
        for kept, left, shift in ((fit.data_aware, aware, 0), (fit.svd, plain, 0), (fit.svd_with_mean, plain, 1)):
            logits = (scoring - shift * mean) @ centred.T @ left @ left.T + shift * centred @ mean
            kl = (np.exp(true) * (true - log_softmax(logits, 1))).sum(1).mean()
            assert kept.kl.value == pytest.approx(kl, rel=1e-3, abs=1e-5)
            assert kept.agreement.value == (logits.argmax(1) == true.argmax(1)).mean()


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_the_measures_by_route_equal_a_survey(checkpoint, tmp_path, device):
    model = maslov.load(checkpoint, device=device)
    text = tmp_path / "text.txt"
    text.write_text(tiny.prose(20), encoding="utf-8")
    found = maslov.geometry(model, text, store="none", chunk=8, top=16, polytope=False)
    rows = maslov.survey(model, text, store="none", chunk=8, certify="block", out=tmp_path / "run").to_frame()
    wall = found.walls["all"]
    assert (wall.n, wall.pr, wall.sigma) == pytest.approx((len(rows), rows.pr.median(), rows.sigma.median()), rel=1e-3)
    assert found.correlations["pr_sigma"].value == pytest.approx(rows.pr.corr(rows.sigma, "spearman"), abs=1e-6)
    assert wall.ranks[0].lower == max(1, rows.token_id[rows.margin > 0.5].nunique())


def test_the_command(cli, checkpoint, store, book, tmp_path):
    common = ("--model", checkpoint, "--store", store.info().name, "--top", "16", "--per-route", "8")
    document = cli.json("geometry", book, *common)
    assert {wall["n"] for wall in document["walls"].values()} == {8} and len(document["low_rank"]) == 5
    assert all(rank["lower"] <= rank["upper"] <= rank["rows"] for rank in document["ranks"])
    assert "One wall or three" in cli("geometry", book, *common)
    assert "give FILES" in cli("geometry", "--prompt", "the cat", *common)
    assert "low-rank fit needs" in cli("geometry", book, "--sample", "20", "--chunk", "20", *common)
    (tmp_path / "short.txt").write_text("the cat")
    assert "more text" in cli.refusal("geometry", tmp_path / "short.txt", *common)
