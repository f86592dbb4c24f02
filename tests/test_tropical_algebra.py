"""Tropical matrices, the limits of attention and tropical polynomials, against enumeration and SciPy."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csgraph
from scipy.special import logsumexp, softmax

from maslov import InputError, algebra

NONE = -np.inf


def graph(seed, nodes=6, low=-9, high=9):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((nodes, nodes)) < 0.45, rng.integers(low, high, (nodes, nodes)), NONE)


def weight(edges, path):
    return sum(edges[step] for step in itertools.pairwise(path))


@pytest.mark.parametrize("seed", range(10))
def test_products_and_powers_equal_enumeration(seed, monkeypatch):
    monkeypatch.setattr(algebra.tropical, "PIECE", 1 + 5 * seed)
    a = graph(seed, 5)
    b = graph(seed + 50, 5)[:, :3]
    product = algebra.tropical_product(a, b)
    assert (product.values == (a[:, :, None] + b).max(1)).all()
    for (i, j), k in np.ndenumerate(product.witnesses):
        assert product.values[i, j] == (NONE if k < 0 else a[i, k] + b[k, j])
    assert (algebra.tropical_product(-a, -b[:, 0], algebra.MIN_PLUS).values == -product.values[:, 0]).all()
    walks = algebra.tropical_power(a, 3)
    for (i, j), value in np.ndenumerate(walks.values):
        assert value == max(weight(a, (i, *middle, j)) for middle in itertools.product(range(5), repeat=2))
        path = walks.path(i, j)
        if value == NONE:
            assert path is None
        else:
            assert (path[0], path[3], weight(a, path)) == (i, j, value)


@pytest.mark.parametrize("seed", range(60))
def test_closure_and_bellman_ford_equal_scipy(seed):
    edges = -graph(seed, high=4)
    sparse = csgraph.csgraph_from_dense(edges, null_value=np.inf)
    try:
        expected = csgraph.bellman_ford(sparse)
    except csgraph.NegativeCycleError:
        searches = [algebra.bellman_ford(edges, node, algebra.MIN_PLUS) for node in range(6)]
        cycles = [search.cycle for search in searches if search.cycle]
        assert cycles and all(cycle[0] == cycle[-1] and weight(edges, cycle) < 0 for cycle in cycles)
        with pytest.raises(InputError, match="cycle"):
            algebra.closure(edges, algebra.MIN_PLUS)
        return
    closed = algebra.closure(edges, algebra.MIN_PLUS)
    assert (closed.values == expected).all()
    for (i, j), value in np.ndenumerate(expected):
        found = algebra.bellman_ford(edges, i, algebra.MIN_PLUS)
        assert found.values[j] == value
        for path in (found.path(j), closed.path(i, j)):
            if value == np.inf:
                assert path is None
            else:
                assert (path[0], path[-1], weight(edges, path)) == (i, j, value)


def test_a_product_works_in_pieces():
    a = np.zeros((400, 400))
    tracemalloc.start()
    algebra.tropical_product(a, a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * a.nbytes


def test_figure_2():
    scores = np.where(np.eye(4), 0, NONE)
    scores[[0, 0, 0, 1, 2], [1, 2, 3, 3, 3]] = 4, 6, 5, 4, 1
    walks = algebra.tropical_power(scores, 2)
    assert (walks.path(0, 3), walks.values[0, 3]) == ([0, 1, 3], 8)
    assert algebra.hard_attention(scores.T, np.arange(4))[3] == 0  # the direct edge


def test_attention_does_not_tend_to_the_tropical_product():
    scores = np.eye(2)
    values = [0, 5]
    assert algebra.soft_attention(scores, values, 50).value == pytest.approx([0, 5])
    assert algebra.tropical_product(scores, values).values.tolist() == [5, 6]
    assert algebra.log_attention(scores, values, 50).value == pytest.approx([5 - 1, 6 - 1])


@pytest.mark.parametrize("beta", [0.1, 1, 7, np.inf])
@pytest.mark.parametrize("seed", range(5))
def test_each_limit_is_within_its_bound(beta, seed):
    rng = np.random.default_rng(seed)
    scores = np.where(np.tri(6), rng.integers(4, size=(6, 6)), NONE)  # with ties
    values = rng.normal(size=(6, 3))
    finite = min(beta, 1e9)
    soft = algebra.soft_attention(scores, values, beta)
    log = algebra.log_attention(scores, values, beta)
    top = algebra.dequantize(scores, beta)
    assert soft.value == pytest.approx(softmax(finite * scores, 1) @ values)
    assert top.value == pytest.approx(logsumexp(finite * scores, 1) / finite, abs=1e-7)
    if beta < np.inf:
        assert log.value == pytest.approx(np.log(softmax(beta * scores, 1) @ np.exp(beta * values)) / beta)
    for found in (soft, log, top):
        assert (abs(found.value - found.limit) <= found.bound + 1e-12).all()
        assert beta < np.inf or not found.bound.any()


@pytest.mark.parametrize("seed", range(10))
def test_polynomials_and_their_diagrams(seed):
    rng = np.random.default_rng(seed)
    f = algebra.TropicalPolynomial(rng.normal(size=(200, 5)), rng.normal(size=200))
    g = algebra.TropicalPolynomial(rng.normal(size=(3, 5)), rng.normal(size=3))
    x = rng.normal(size=(50, 5))
    assert (f + g)(x) == pytest.approx(np.maximum(f(x), g(x)))
    assert (f * g)(x) == pytest.approx(f(x) + g(x))
    sites, weights = f.power_diagram()
    assert ((((x[:, None] - sites) ** 2).sum(2) - weights).argmin(1) == f.winner(x)).all()
    cells = f.section(x[0], x[1:3], 2)
    area = 0
    assert cells[0].term == f.winner(x[0])
    for cell in cells:
        corners = np.array(cell.corners)
        assert f.terms(x[0] + corners @ x[1:3])[:, cell.term] == pytest.approx(f(x[0] + corners @ x[1:3]))
        area += (corners[:, 0] @ np.roll(corners[:, 1], -1) - corners[:, 1] @ np.roll(corners[:, 0], -1)) / 2
    assert area == pytest.approx(16)


@pytest.mark.parametrize(
    "call",
    [
        lambda: algebra.dequantize([1, 2], 0),
        lambda: algebra.dequantize([1, 2], np.nan),
        lambda: algebra.soft_attention([[NONE, NONE]], [1, 2]),
        lambda: algebra.log_attention([[1, 2]], [1]),
        lambda: algebra.tropical_product([[1, 2]], [[1, 2]]),
        lambda: algebra.tropical_product([[np.inf]], [[NONE]]),
        lambda: algebra.tropical_power([[1, 2]], 2),
        lambda: algebra.bellman_ford([[1]], 0).path(0),
        lambda: algebra.closure([[0]], algebra.REAL),
        lambda: algebra.treewidth_bounds([[0, 1], [0, 0]]),
    ],
)
def test_refusals(call):
    with pytest.raises(InputError):
        call()
