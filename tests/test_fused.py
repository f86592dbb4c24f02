"""Each loop in C, against float64 or against the NumPy code that it stands in for."""

import os
import shutil

import numpy as np
import pytest
import scipy.special
from threadpoolctl import threadpool_limits

import maslov
import tiny
from checks import assert_same_rows
from maslov.core import fused
from maslov.core.backend import Backend
from maslov.core.fused import library

COMPILER = os.environ.get("CC", "cc").split()[0]
pytestmark = pytest.mark.skipif(not shutil.which(COMPILER), reason="without a compiler the loops are not built")
WIDTHS = [1, 15, 64, 65, 5000]  # around the lengths of a vector and of a block


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def test_the_library_was_built_from_these_sources():
    assert library.library() is not None, "install maslov again"


def test_it_takes_only_what_it_can_read():
    x = normal(4, 6)
    assert fused.takes(x[1:])
    assert fused.takes_view(x[:, :3])
    for other in (x.T, x[:, :3], x.astype(float), x.tolist()):
        assert not fused.takes(other)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_survey_is_the_same_without_it(family, book, tmp_path, monkeypatch):
    model = maslov.load(tiny.live(family), tiny.tokenizer())
    with_it = maslov.survey(model, book, out=tmp_path / "with", store="none", chunk=80)
    monkeypatch.setattr(library, "library", lambda: None)
    assert not fused.takes(normal(2, 2))
    assert_same_rows(maslov.survey(model, book, out=tmp_path / "without", store="none", chunk=80), with_it)


@pytest.mark.parametrize("name", ["gelu", "gelu_tanh", "silu"])
def test_activations_at_the_extremes(name, monkeypatch):
    x = np.array([[-1e15, -200, -20, -1e-20, 0, 1e-20, 20, 200, 1e15, np.nan]], np.float32)
    ours = Backend().activate(name, x.copy())
    monkeypatch.setattr(library, "library", lambda: None)
    np.testing.assert_allclose(ours, Backend().activate(name, x.copy()), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("window", [None, 1, 7, 1000])
def test_the_softmax_sees_only_its_window(window):
    scores = 30 * normal(2, 3, 5, 70) - 150_000
    places = np.array([0, 69, 3, 3, 40])
    back = places[:, None] - np.arange(70)
    is_seen = (back >= 0) & (back < (window or 70))
    exact = scipy.special.softmax(np.where(is_seen, scores.astype(float), -np.inf), -1)
    fused.causal_softmax(scores, places, window)
    np.testing.assert_allclose(scores, exact, rtol=5e-7, atol=1e-37)
    assert not scores[..., ~is_seen].any()


@pytest.mark.parametrize("width", WIDTHS)
def test_passes_over_rows(width):
    x = 5 * normal(7, width)
    exact = x.astype(float)
    below = exact - exact.max(1, keepdims=True)
    sums = [np.exp(below).sum(1), (below * np.exp(below)).sum(1)]
    np.testing.assert_allclose(fused.softmax_sums(x, x.max(1)), sums, rtol=2e-6)

    positive = exact.clip(min=0)
    sums = [positive.sum(1), (positive**2).sum(1), exact.sum(1), (exact**2).sum(1)]
    np.testing.assert_allclose(fused.participation_sums(x), sums, rtol=1e-6, atol=1e-3)
    np.testing.assert_array_equal(fused.count_above(x, x[:, 0]), (x > x[:, :1]).sum(1))

    norms, reach, floors = abs(normal(width, seed=1)), abs(normal(7, seed=2)), 9 * normal(7, seed=3)
    rows, columns = fused.within_reach(x, norms, reach, floors, 20)
    for row in range(7):
        passing = np.flatnonzero(x[row] + reach[row] * norms >= floors[row])
        np.testing.assert_array_equal(columns[rows == row], passing[:20])


@pytest.mark.parametrize("width", WIDTHS)
def test_top_breaks_ties_by_column_and_shows_a_nan(width):
    x = normal(9, width).round(1)
    x[0] = -np.inf
    k = min(width, 16)
    np.testing.assert_array_equal(fused.top(x, k), np.argsort(-x, 1, kind="stable")[:, :k])
    x[:, -1] = np.nan
    assert (fused.top(x, k)[:, 0] == width - 1).all()
    assert np.isnan(fused.softmax_sums(x, np.zeros(9))).all()


@pytest.mark.parametrize("kind", ["plain", "far from the origin", "one loud input", "near twins", "tiny", "top levels"])
@pytest.mark.parametrize("width", [4, 36, 512])
@pytest.mark.parametrize("may_use_vnni", [True, False])
def test_the_screen_is_exact(kind, width, may_use_vnni):
    rows = normal(1003, width) * np.linspace(0.3, 1, 1003, dtype=np.float32)[:, None]
    writes = normal(150, width, seed=1)
    if kind == "far from the origin":
        rows += 50
    if kind == "one loud input":
        rows[:, 0] *= 100
        writes[:, 1] *= 100
    if kind == "near twins":  # far nearer than bytes can tell apart
        rows[500:1000] = rows[:500] + 1e-3 * normal(500, width, seed=2)
    if kind == "tiny":
        writes *= 1e-25
    if kind == "top levels":  # whose products overflow most easily
        rows = np.sign(rows) + 0.01 * rows
        writes = np.sign(writes) + 0.01 * writes
    if not fused.Screen.is_possible(rows):
        pytest.skip("this processor does not multiply bytes")

    screen = fused.Screen(rows, rows.mean(0))
    screen.with_vnni &= may_use_vnni
    logits = writes.astype(float) @ rows.T.astype(float)
    best, second = np.argsort(-logits, 1)[:, :2].T
    assert screen.unbeaten(writes, best, slice(None)).all()
    assert not screen.unbeaten(writes, second, slice(None)).any()
    np.testing.assert_array_equal(screen.unbeaten(writes, second, slice(101, 700)), (best < 101) | (best >= 700))


def test_the_screen_gives_a_tie_to_the_lowest_id():
    rows = np.tile(normal(10, 8), (2, 1))
    if not fused.Screen.is_possible(rows):
        pytest.skip("this processor does not multiply bytes")
    screen = fused.Screen(rows, rows.mean(0))
    writes = normal(5, 8, seed=1)
    writes[0] = 0
    best = (writes @ rows[:10].T).argmax(1)
    assert screen.unbeaten(writes, best, slice(None)).all()
    assert not screen.unbeaten(writes, best + 10, slice(None)).any()


@pytest.fixture
def one_core():
    with threadpool_limits(1):
        if not fused.suits_product(normal(2, 2), normal(2, 2), normal(2, 2)):
            pytest.skip("this processor has no AVX-512")
        yield


@pytest.mark.parametrize("rows", [2, 16, 17, 40, 63, 65, 272, 273, 530])  # around a vector, a panel and a slab
@pytest.mark.parametrize(("outputs", "inputs"), [(1, 1), (7, 17), (48, 768), (101, 769), (50, 1600)])
def test_a_product_fills_its_own_columns_and_no_others(rows, outputs, inputs, one_core):
    x = normal(rows, inputs)
    weights = normal(outputs, inputs, seed=1)
    expected = np.full((rows + 1, outputs + 20), np.nan)
    expected[:rows, 3:-17] = x.astype(float) @ weights.T.astype(float)

    larger = np.full(expected.shape, np.nan, np.float32)
    fused.product_into(larger[:rows, 3:-17], x, weights)
    np.testing.assert_allclose(larger, expected, atol=1e-5 * inputs**0.5)


def test_a_product_that_the_loop_cannot_take_goes_to_blas(one_core):
    x = normal(20, 800)
    weights = normal(800, 800, seed=1)
    out = np.zeros_like(x)
    assert fused.suits_product(out, x, weights)
    assert not fused.suits_product(x, x, weights)
    assert not fused.suits_product(out, x, weights.T)
    assert not fused.suits_product(out, x, weights.astype(np.float16))
    assert not fused.suits_product(out.astype(float), x, weights)
    assert not fused.suits_product(out, x, weights[1:])
    assert not fused.suits_product(out, x[:, :0], weights[:, :0])


def test_a_row_that_is_not_finite_spoils_no_other(one_core):
    x = normal(300, 20)
    x[[5, 299], 0] = [np.nan, np.inf]
    is_finite = np.isfinite(Backend().product(x, normal(30, 20).T))
    np.testing.assert_array_equal(np.flatnonzero(~is_finite.all(1)), [5, 299])


def test_the_model_is_the_same_with_the_products_of_blas(pair, one_core, monkeypatch):
    _, model = pair
    ids = list(range(70))
    ours = model.logits(ids)
    monkeypatch.setattr(fused, "suits_product", lambda out, x, weights: False)
    np.testing.assert_allclose(ours, model.logits(ids), atol=1e-4)


def test_a_library_that_cannot_be_loaded_is_done_without(cli, model, tmp_path, monkeypatch):
    assert cli.run("--version")[2] == ""
    expected = model.logits([1, 2, 3])
    (tmp_path / "other.so").write_text("built for another system")
    monkeypatch.setattr(library, "library_path", lambda: tmp_path / "other.so")
    monkeypatch.setattr(library, "library", library.library.__wrapped__)  # which remembers nothing
    assert "were not compiled" in cli.run("--version")[2]
    np.testing.assert_allclose(model.logits([1, 2, 3]), expected, atol=1e-4)


def test_tied_experts_are_chosen_alike_without_it(monkeypatch):
    model = maslov.load(tiny.live("mixtral"))
    level = maslov.SiteTap(["router"], lambda site, layer, logits: 0 * logits)
    with_it = model.logits([1, 2, 3], level)
    monkeypatch.setattr(library, "library", lambda: None)
    np.testing.assert_allclose(model.logits([1, 2, 3], level), with_it, atol=1e-4)
