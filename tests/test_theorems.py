"""Each statement of Scott's paper in its true form, with the counterexample where the printed form is false."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import softmax

import maslov
from maslov import algebra
from maslov.algebra import Contest, Frame


@pytest.fixture(params=range(10))
def rng(request):
    return np.random.default_rng(request.param)


def deciding(table):
    contest = Contest.of_table(table)
    subsets = (kept for size in range(1, len(table) + 1) for kept in combinations(range(len(table)), size))
    return [kept for kept in subsets if algebra.isolated_bound(contest, kept).survives]


def test_theorem_1_needs_all_rivals():
    first = Contest.of_table([(0, 0, -3), (3, 2, 4)])
    second = Contest.of_table([(0, 0, 0), (3, 2, 1)])
    assert first.margins.argmin() == second.margins.argmin() == 1
    assert (first.pivotalities([1]) == second.pivotalities([1])).all()
    assert [algebra.isolated_bound(contest, [1]).survives for contest in (first, second)] == [False, True]


def test_theorem_1(rng):
    table = rng.normal(size=(6, 5))
    token = table.sum(0).argmax()
    contest = Contest.of_table(table, token)
    rivals = np.delete(np.arange(5), token)
    for removed in map(list, combinations(range(6), 2)):
        kept = (contest.pivotalities(rivals)[:, removed].sum(1) < contest.margins[rivals]).all()
        assert kept == (np.delete(table, removed, 0).sum(0).argmax() == token)


def test_theorem_2_fails_for_rows_of_unequal_length():
    frame = Frame([(2, 0), (1, 0)])
    assert (frame.coherence(0, 1), frame.pivotalities([(1, 0)], 0, 1).item()) == (1, 1)


def test_theorem_2(rng):
    frame = Frame(rng.normal(size=(2, 4)))
    sources = rng.normal(size=(50, 4))
    assert (abs(frame.pivotalities(sources, 0, 1)) <= frame.pivotality_bounds(sources, 0, 1)).all()
    aligned = frame.directions[0] - frame.directions[1]
    assert frame.pivotalities(aligned, 0, 1) == pytest.approx(frame.pivotality_bounds(aligned, 0, 1))


def test_a_diagonal_gram_is_classical_incidence_calculus(rng):
    worlds = algebra.Worlds(rng.random(6))
    disjoint = [worlds.incidence(some) for some in ([0, 1], [2], [3, 4, 5])]
    frame = Frame.of_incidences(disjoint)
    sources = rng.normal(size=(4, 6))
    np.testing.assert_allclose(frame.gram(), np.diag([one.probability for one in disjoint]))
    a, b, c = frame.classical(sources)
    np.testing.assert_allclose([x.probability for x in (a, b, c)], softmax(frame.directions @ sources.sum(0)))
    assert ((a & b).probability, (a | b).probability) == pytest.approx((0, (~c).probability))
    overlapping = Frame.of_incidences([disjoint[0], worlds.incidence([1, 2])])
    assert overlapping.gram()[0, 1] == pytest.approx(worlds.weights[1])
    with pytest.raises(maslov.InputError, match="overlap"):
        overlapping.classical(sources)


@pytest.mark.parametrize(
    ("table", "proper", "verdict"),
    [
        ([(2, 3, 0), (2, 0, 3)], [], "irreducible"),
        ([(3, 4, 0), (3, 0, 4), (0, 1, 1)], [(0, 1)], "reducible"),
        ([(0, -3, 1, 1), (0, 1, -3, 1), (0, 1, 1, -3)], [], "irreducible"),
        ([(0, -2, 1), (0, 1, -2), (0, -2, 2), (0, 2, -2)], [(0, 1)], "reducible"),  # yet no single source can go
    ],
)
def test_theorem_3s_witnesses(table, proper, verdict):
    """All are emergent. Even an irreducible one is a Horn rule, whose body is all the sources."""
    assert all(np.argmax(row) != 0 for row in table)
    assert deciding(table) == [*proper, tuple(range(len(table)))]
    assert algebra.support_number(Contest.of_table(table)).reducibility == verdict


def test_theorem_4(rng):
    table = rng.normal(size=(5, 4))
    mass = np.exp(table).prod(0)
    np.testing.assert_allclose(algebra.product_of_experts(table), mass / mass.sum())
    worlds = (table.sum(0) + rng.gumbel(size=(40_000, 4))).argmax(1)
    np.testing.assert_allclose(algebra.product_of_experts(table), np.bincount(worlds, minlength=4) / 40_000, atol=0.01)


def test_theorem_5s_probability_clause_fails():
    table = [(1, 0)] * 100 + [(0, 99.5)]
    contest = Contest.of_table(table)
    assert algebra.participation_ratio(np.array(table)[:100, 0]) == 100
    assert not any(algebra.isolated_bound(contest, np.arange(101) != gone).survives for gone in range(100))


def test_theorem_5(rng):
    parts = rng.normal(0.3, 1, 40)
    bounds = abs(parts.sum()) * np.sqrt(np.arange(1, 41) / algebra.participation_ratio(parts))
    assert (np.sort(parts)[::-1].cumsum() <= bounds + 1e-9).all()


def test_proposition_1(rng):
    rows = rng.normal(size=(9, 3))
    biases = rng.normal(size=9)
    points = rng.normal(size=(100, 3))
    powers = ((points[:, None] - rows) ** 2).sum(2) - (rows**2).sum(1) - 2 * biases
    assert (powers.argmin(1) == (Frame(rows).pairings(points) + biases).argmax(1)).all()


def test_proposition_2_takes_the_wrong_rival():
    rows = [(0, 0), (-1, 0), (0, -3)]
    point = (2, 1)
    assert Frame(rows[:2]).facet_distance(point, 0) == 2
    assert Frame(rows).facet_distance(point, 0) == 1


def test_proposition_2(rng):
    frame = Frame(rng.normal(size=(7, 2)))
    point = rng.normal(size=2)
    token = frame.pairings(point).argmax()
    turns = np.linspace(0, 2 * np.pi, 2000)
    circle = frame.facet_distance(point, token) * np.column_stack([np.cos(turns), np.sin(turns)])
    assert (frame.pairings(point + 0.99 * circle).argmax(1) == token).all()
    assert (frame.pairings(point + 1.01 * circle).argmax(1) != token).any()


def maxima(table):
    ring = algebra.MAX_PLUS
    maximum_of_sums = ring.sum(ring.product(column) for column in zip(*table))
    sum_of_maxima = ring.product(ring.sum(row) for row in table)
    return maximum_of_sums, sum_of_maxima


def test_a_decision_is_no_mixed_monomial(rng):
    assert maxima([(2, 3, 0), (2, 0, 3)]) == (4, 6)
    for table in rng.integers(3, size=(30, 2, 3)):
        of_sums, summed = maxima(table)
        assert of_sums <= summed
        assert (of_sums == summed) == (table == table.max(1, keepdims=True)).all(0).any()


def test_theorem_6_needs_the_mass_of_the_other_tokens():
    shortlist = ".decl logit(t:number, s:float) .decl decide(t:number) decide(0). logit(0, 1). logit(1, 0)."
    assert maslov.evaluate(text=shortlist, semiring="log").probs[0] == pytest.approx(0.731, abs=1e-3)
    whole = maslov.evaluate(text=f"{shortlist} .decl rest(l:float) rest({np.log(2)}).", semiring="log")
    assert whole.probs[0] == pytest.approx(softmax([1, 0, 0, 0])[0]) == pytest.approx(0.475, abs=1e-3)


def test_theorem_6_is_a_limit(rng):
    logits = rng.normal(size=30).tolist()
    for temperature in (5, 1, 0.1, 0.001):
        assert 0 <= algebra.log_semiring(temperature).sum(logits) - max(logits) <= temperature * np.log(30)
    assert algebra.log_semiring(1).plus(0, 0) != algebra.MAX_PLUS.plus(0, 0)
