"""Treewidth, hulls, ranks and spectra, on cases whose answers are known."""

import itertools

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from maslov import algebra


def joined(count, edges):
    matrix = np.zeros((count, count), bool)
    for a, b in edges:
        matrix[a, b] = matrix[b, a] = True
    return matrix


def test_known_treewidths():
    assert algebra.treewidth_bounds(joined(5, [])) == (0, 0)
    assert algebra.treewidth_bounds(joined(15, [(n, (n - 1) // 2) for n in range(1, 15)])) == (1, 1)
    assert algebra.treewidth_bounds(joined(9, [(n, n - 1) for n in range(9)])) == (2, 2)
    assert algebra.treewidth_bounds(np.ones((7, 7))) == (6, 6)
    grid = [(n, n + 4) for n in range(12)] + [(n, n + 1) for n in range(16) if n % 4 < 3]
    lower, upper = algebra.treewidth_bounds(joined(16, grid))
    assert lower <= 4 <= upper


def eliminated(matrix, choose):
    """The width of the elimination in which `choose` picks each node, from the neighbours of those that are left."""
    near = {node: set(np.flatnonzero(row)) for node, row in enumerate(matrix)}
    width = 0
    while near:
        node = choose(near)
        clique = near.pop(node)
        width = max(width, len(clique))
        for other in clique:
            near[other] = (near[other] | clique) - {node, other}
    return width


@pytest.mark.parametrize("seed", range(30))
def test_min_fill_equals_recounting(seed):
    def least_fill(near):
        return min(near, key=lambda node: sum(b not in near[a] for a, b in itertools.combinations(near[node], 2)))

    rng = np.random.default_rng(seed)
    count = 6 if seed < 10 else 30
    matrix = np.triu(rng.random((count, count)) < rng.uniform(0.1, 0.7), 1)
    matrix |= matrix.T
    lower, upper = algebra.treewidth_bounds(matrix)
    assert upper == eliminated(matrix, least_fill)
    if count == 6:
        orders = (iter(order) for order in itertools.permutations(range(6)))
        assert lower <= min(eliminated(matrix, lambda near, order=order: next(order)) for order in orders) <= upper


@pytest.mark.parametrize("seed", range(6))
def test_vertices_equal_qhull(seed, monkeypatch):
    monkeypatch.setattr(algebra.hull, "BLOCK", 16)
    rng = np.random.default_rng(seed)
    width = 2 + seed % 3
    points = rng.normal(size=(150, width)) @ rng.normal(size=(width, width)) + 50
    flat = np.column_stack([points, points.sum(1)])  # in a subspace
    for hull in (algebra.hull_vertices(points), algebra.hull_vertices(flat)):
        assert not hull.undecided and set(range(150)) - set(hull.inside) == set(ConvexHull(points).vertices)


def test_twins_and_rows_on_a_face_never_win_outright():
    points = [[0, 0], [2, 0], [0, 2], [1, 0], [2, 2], [2, 2]]
    assert algebra.hull_vertices(points).inside == [3, 4, 5]
    assert algebra.hull_vertices(np.ones((3, 2))).inside == [0, 1, 2]
    hurried = algebra.hull_vertices(points, time_limit=0)
    assert not hurried.inside and {3, 4, 5} <= set(hurried.undecided)


@pytest.mark.parametrize("terms", [1, 3, 6])
def test_known_ranks(terms):
    rng = np.random.default_rng(terms)
    basis = 10 * np.eye(terms, 40) + rng.normal(size=(terms, 40))
    mixes = np.concatenate([np.where(np.eye(terms), 0, -np.inf), 3 * rng.normal(size=(20, terms))])
    tropical = algebra.tropical_product(mixes, basis).values
    tight, loose = algebra.rank_bounds(tropical + rng.uniform(-0.01, 0.01, tropical.shape), [0.1, 100])
    assert tight.lower == terms <= tight.upper < 20
    assert (loose.lower, loose.upper) == (1, 1)
    (linear,) = algebra.rank_bounds(rng.normal(size=(20, terms)) @ basis, [1e-6])
    assert linear.linear_rank == linear.linear_upper == terms


def test_a_lookup_table_has_full_rank():
    (bounds,) = algebra.rank_bounds(5 * np.eye(9), [1])
    assert (bounds.lower, bounds.upper, bounds.linear_rank) == (9, 9, 9)


def test_known_spectra():
    flat = algebra.Spectrum.of(np.eye(40))
    falling = algebra.Spectrum.of(np.diag(np.arange(1, 41) ** -1.5))
    assert (flat.effective_rank, flat.top_share, falling.decay) == pytest.approx((40, 1 / 40, 1.5))
