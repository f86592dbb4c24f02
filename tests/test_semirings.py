"""The semiring laws, and the geometry-valued semiring's evaluation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

import maslov
from maslov import algebra
from maslov.algebra import GEOMETRIC, Vectors

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
numbers = st.floats(-50, 50)
leaves = st.lists(st.tuples(*[st.integers(-3, 3)] * 3), min_size=1, max_size=3).map(
    lambda rows: Vectors.of(np.array(rows)[:, 1:], np.array(rows)[:, 0])
)
RINGS = [
    (algebra.BOOLEAN, st.booleans()),
    (algebra.COUNTING, st.integers(0, 10**20)),
    (algebra.REAL, numbers),
    (algebra.MAX_PLUS, numbers),
    (algebra.MIN_PLUS, numbers),
    (algebra.log_semiring(0.01), numbers),
    (algebra.log_semiring(1), numbers),
    (algebra.log_semiring(7), numbers),
    (GEOMETRIC, leaves),
]


def same(a, b):
    if isinstance(a, Vectors):
        return (a * Vectors.of([0, 0])).expand() == (b * Vectors.of([0, 0])).expand()
    return a == (pytest.approx(b, abs=1e-9) if isinstance(b, float) else b)


@pytest.mark.parametrize(("ring", "values"), RINGS, ids=[repr(ring) for ring, _ in RINGS])
@seeded
@given(data=st.data())
def test_laws(ring, values, data):
    members = values | st.sampled_from([ring.zero, ring.one])
    a = data.draw(members)
    b = data.draw(members)
    c = data.draw(members)
    for combine, neutral in ((ring.plus, ring.zero), (ring.times, ring.one)):
        assert same(combine(combine(a, b), c), combine(a, combine(b, c)))
        assert same(combine(a, b), combine(b, a))
        assert same(combine(a, neutral), a)
    assert same(ring.times(a, ring.plus(b, c)), ring.plus(ring.times(a, b), ring.times(a, c)))
    assert same(ring.times(a, ring.zero), ring.zero)


@seeded
@given(leaves, leaves, st.tuples(numbers, numbers), st.sampled_from([0, 0.3, 1, 4]))
def test_evaluation_is_a_homomorphism(a, b, point, temperature):
    ring = algebra.log_semiring(temperature)
    x = a.evaluate(point, temperature)
    y = b.evaluate(point, temperature)
    assert same((a + b).evaluate(point, temperature), ring.plus(x, y))
    assert same((a * b).evaluate(point, temperature), ring.times(x, y))
    assert (GEOMETRIC.zero.evaluate(point, temperature), GEOMETRIC.one.evaluate(point, temperature)) == (-np.inf, 0)


def test_one_value_answers_every_static_ablation_under_a_dense_gram():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 4))
    sources = rng.normal(size=(6, 4))
    value = GEOMETRIC.sum(map(Vectors.of, rows))
    for scales in rng.random((3, 6)):
        logits = rows @ (scales @ sources)
        assert value.evaluate(scales @ sources) == pytest.approx(logsumexp(logits))
        assert value.evaluate(scales @ sources, 0) == pytest.approx(logits.max())


def test_products_stay_lazy():
    value = GEOMETRIC.product([Vectors.of([[0], [1]])] * 200)
    assert value.count() == 2**200
    assert value.evaluate([1.0]) == pytest.approx(200 * np.log1p(np.e))
    with pytest.raises(maslov.InputError, match="without expanding"):
        value.expand()


def test_classical_incidences_combine_where_probabilities_do_not():
    worlds = algebra.Worlds(4)
    a = worlds.incidence([0, 1])
    like_a = worlds.incidence([0, 1])
    unlike_a = worlds.incidence([2, 3])
    assert like_a.probability == unlike_a.probability == 0.5
    assert ((a & like_a).probability, (a & unlike_a).probability, (a | unlike_a).probability) == (0.5, 0, 1)
    assert (a.implies(unlike_a).probability, a.given(worlds.incidence([1, 2, 3]))) == (0.5, pytest.approx(1 / 3))
    rules = [("c", ["a", "b"], worlds.incidence([0, 1, 2])), ("b", ["a"], worlds.incidence([1, 2]))]
    assert worlds.lower_bounds({"a": a}, rules)["c"].holds.tolist() == [False, True, False, False]
