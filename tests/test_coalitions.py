"""Bounds, flip numbers and support numbers against enumeration."""

from itertools import product

import numpy as np
import pytest

from maslov import algebra
from maslov.algebra import Contest, contest


def subsets(count):
    return np.array(list(product([False, True], repeat=count)))


def leads(table, token, masks):
    sums = masks @ table
    return sums[:, token] - np.delete(sums, token, 1).max(1)


def random_case(seed, monkeypatch):
    """Whole numbers, which tie often, or reals; as a table, or factored; for the winner, or another token."""
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 9)
    tokens = rng.choice([2, 5, 40, 300])
    width = rng.integers(2, 7)
    sources = rng.normal(size=(count, width))
    rows = rng.normal(size=(tokens, width))
    if seed % 2:
        sources = sources.round()
        rows = (2 * rows).round()
    table = sources @ rows.T
    token = int(table.sum(0).argmax() if seed % 5 else rng.integers(tokens))
    if seed % 3:
        return table, token, Contest.of_table(table, token)
    monkeypatch.setattr(contest, "LARGEST_TABLE", 0)
    return table, token, Contest.of_vectors(sources, rows, token)


@pytest.mark.parametrize("seed", range(150))
def test_against_enumeration(seed, monkeypatch):
    table, token, found = random_case(seed, monkeypatch)
    masks = subsets(len(table))
    sizes = masks.sum(1)
    isolated = leads(table, token, masks)
    # The lead is concave in the sources' scales, so its least value is at a corner.
    robust = np.array([isolated[(masks >= kept).all(1)].min() for kept in masks])
    for i in np.random.default_rng(seed).integers(len(masks), size=5):
        assert algebra.isolated_bound(found, masks[i]).lead == pytest.approx(isolated[i])
        assert algebra.coalition_bound(found, masks[i]).lead == pytest.approx(robust[i])
    flip = algebra.flip_number(found)
    assert flip.number == (len(table) - sizes)[isolated <= 0].min()
    assert not algebra.isolated_bound(found, ~found.mask(flip.sources)).survives
    for solve, values in ((algebra.support_number, isolated), (algebra.robust_support_number, robust)):
        support = solve(found)
        assert support.exact and support.upper == min(sizes[values > 0], default=None)
        if support.sources:
            assert values[(masks == found.mask(support.sources)).all(1)] > 0


@pytest.mark.parametrize("solve", [algebra.support_number, algebra.robust_support_number])
def test_without_time_there_are_still_bounds(solve):
    table = np.random.default_rng(3).normal(size=(14, 500))
    found = Contest.of_table(table, table.sum(0).argmax())
    hurried = solve(found, time_limit=0)
    exact = solve(found)
    assert hurried.lower <= exact.upper <= hurried.upper


def test_an_open_question_is_undecided():
    each_holds_off_one = Contest.of_table(np.column_stack([np.zeros(5), 1 - 6 * np.eye(5)]))
    assert algebra.support_number(each_holds_off_one, 0).reducibility == "undecided"
    assert algebra.support_number(each_holds_off_one).reducibility == "irreducible"
