"""The arithmetic of `quantize --gguf`, each part against a slow or an independent way."""

import itertools

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as TensorType

from maslov.core.backend import Backend
from maslov.quantization.to_gguf.choices import estimate_costs
from maslov.quantization.to_gguf.compensation import round_matrix, round_rows
from maslov.quantization.to_gguf.feedback import Feedback, costliest_first, costliest_groups_first
from maslov.quantization.to_gguf.grids import GRIDS
from maslov.quantization.to_gguf.knapsack import Option, cheapest_within
from maslov.quantization.to_gguf.packing import pack
from maslov.quantization.to_gguf.probes import probes_for
from maslov.quantization.to_gguf.scales import Units, candidates
from maslov.quantization.to_gguf.sensitivity import Moments, Observed, Sensitivity

INPUTS = 512
each_grid = pytest.mark.parametrize("grid", GRIDS.values(), ids=lambda grid: grid.type.name)


def correlated(rows, size, seed):
    """Samples that lie mostly in a few directions, as activations do."""
    rng = np.random.default_rng(seed)
    mixed = rng.normal(size=(rows, 8)) @ rng.normal(size=(8, size)) + rng.normal(size=(rows, size))
    return (mixed * rng.uniform(0.5, 2, size)).astype(np.float32)


def curvature(size, seed=0):
    samples = correlated(4 * size, size, seed)
    return samples.T @ samples / len(samples)


def weights_of(rows, inputs=INPUTS):
    return np.random.default_rng(1).normal(size=(rows, inputs)).astype(np.float32)


@pytest.fixture(scope="module")
def feedback():
    return Feedback.of(curvature(INPUTS), costliest_groups_first(curvature(INPUTS)))


@each_grid
def test_the_gguf_package_unpacks_exactly_the_values_that_were_chosen(grid, feedback):
    weights = weights_of(9)
    weights[0] = 0
    weights[1] = np.abs(weights[1]) + 3
    weights[2] = -np.abs(weights[2]) - 3
    weights[3] *= 1e-9
    weights[4] *= 1e4
    weights[5, 100] = 500
    weights[6] = 0.37
    rounded = round_rows(grid, weights, feedback)
    np.testing.assert_array_equal(gguf.dequantize(pack(rounded), grid.type), rounded.values())
    assert np.abs(rounded.values()[0]).max() < 1e-6
    typical_error = np.abs(rounded.values() - weights)[7:].mean()
    assert typical_error < 1.5 / len(grid.levels)


@each_grid
def test_the_nearest_level_is_the_nearest(grid):
    x = np.random.default_rng(0).uniform(grid.levels[0] - 9, grid.levels[-1] + 9, 5000).astype(np.float32)
    found = np.empty_like(x)
    grid.nearest_levels(x, found)
    levels = np.array(grid.levels)
    np.testing.assert_array_equal(found, levels[np.abs(x[:, None] - levels).argmin(1)])


def best_completion(h, errors, known, unknown):
    """The errors in `unknown` that cost least, given those in `known`."""
    return -np.linalg.solve(h[np.ix_(unknown, unknown)], h[np.ix_(unknown, known)] @ errors[known])


def slowly_rounded(grid, row, h, order):
    """Every target comes from solving for the best completion, and every candidate's cost from the full form."""
    levels = np.array(grid.levels)
    units = Units.of(grid, row[:, None])
    errors = np.zeros(len(row))
    for start in range(0, len(row), grid.group):
        members = order[start : start + grid.group]
        targets = row[members] - best_completion(h, errors, order[:start], order[start:])[: grid.group]
        tried = candidates(grid, targets[:, None].astype(np.float32), units.of_block(members[0] // grid.block))
        trials = []
        for scale, offset in zip(tried[0][:, 0], tried[1][:, 0]):
            trial = errors.copy()
            for place, weight in enumerate(members, start):
                target = row[weight] - best_completion(h, trial, order[:place], order[place:])[0]
                values = scale * levels - offset
                trial[weight] = row[weight] - values[np.abs(values - target).argmin()]
            done, rest = np.split(order, [start + grid.group])
            trial[rest] = best_completion(h, trial, done, rest)
            trials.append(trial)
        errors = min(trials, key=lambda trial: trial @ h @ trial)
    return row - errors


@pytest.mark.parametrize("tensor_type", [TensorType.IQ4_NL, TensorType.Q4_1, TensorType.Q5_0], ids=lambda one: one.name)
def test_rounding_equals_solving_for_each_weight_afresh(tensor_type):
    h = curvature(64)
    order = costliest_groups_first(h)
    weights = weights_of(2, 64)
    fast = round_rows(GRIDS[tensor_type], weights, Feedback.of(h, order)).values()
    slow = [slowly_rounded(GRIDS[tensor_type], row, h.astype(np.float64), order) for row in weights]
    np.testing.assert_allclose(fast, slow, atol=1e-5)


@pytest.mark.parametrize("tensor_type", [TensorType.Q4_1, TensorType.Q5_0, TensorType.Q8_0], ids=lambda one: one.name)
def test_it_costs_far_less_than_the_gguf_packages_own_rounding(tensor_type, feedback):
    weights = weights_of(32)
    ours = weights - round_rows(GRIDS[tensor_type], weights, feedback).values()
    theirs = weights - gguf.dequantize(gguf.quantize(weights, tensor_type), tensor_type)
    costs = [np.vecdot(errors @ curvature(INPUTS), errors) for errors in (ours, theirs)]
    np.testing.assert_allclose(feedback.cost_of(ours), costs[0], rtol=1e-3)
    assert costs[0].sum() < 0.3 * costs[1].sum()


def errors_of(grid, weights, of_inputs, of_outputs):
    errors = np.full_like(weights, np.nan)
    for rows, rounded in round_matrix(grid, weights, of_inputs, of_outputs):
        errors[rows] = weights[rows] - rounded.values()
    return errors


def test_later_rows_make_up_for_earlier_ones(feedback):
    weights = weights_of(96)
    g = curvature(96, seed=3)
    costs = []
    for of_outputs in (None, Feedback.of(g, costliest_first(g))):
        errors = errors_of(GRIDS[TensorType.Q4_K], weights, feedback, of_outputs)
        costs.append(np.trace(g @ errors @ curvature(INPUTS) @ errors.T))
    assert costs[1] < 0.6 * costs[0]


def test_groups_of_either_size_stay_whole_even_when_they_tie():
    for h in (np.eye(128), curvature(128)):
        order = costliest_groups_first(h)
        assert sorted(order) == list(range(128))
        for size in (16, 32):
            assert (np.ptp(order.reshape(-1, size) // size, axis=1) == 0).all()


def sensitivity_of(inputs, gradients, all_outputs):
    moments = Moments.empty(gradients.shape[1], inputs.shape[1], all_outputs)
    moments.add(Backend(), [Observed.of(Backend(), inputs, gradients, all_outputs)])
    return Sensitivity.from_arrays(Sensitivity.of(moments, len(inputs)).to_arrays())


@pytest.mark.parametrize("all_outputs", [False, True])
def test_the_estimate_from_a_few_rows_is_near_what_rounding_them_all_costs(all_outputs):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(8000, 64)).astype(np.float32)
    gradients = (rng.normal(size=(8000, 200)) * rng.lognormal(size=200)).astype(np.float32)
    weights = weights_of(200, 64)
    sensitivity = sensitivity_of(inputs, gradients, all_outputs)
    for name, estimate in estimate_costs(weights, sensitivity).items():
        errors = errors_of(GRIDS[TensorType[name]], weights, sensitivity.of_inputs, sensitivity.of_outputs)
        assert estimate == pytest.approx(np.mean(np.vecdot(inputs @ errors.T, gradients) ** 2) / 2, rel=0.25)


@pytest.mark.parametrize("tokens", [0, 1])
def test_an_expert_that_was_hardly_ever_chosen_is_still_rounded_well(tokens):
    moments = Moments.empty(16, 64, all_outputs=True)
    if tokens:
        moments.add(Backend(), [Observed.of(Backend(), correlated(1, 64, 0), correlated(1, 16, 1), True)])
    sensitivity = Sensitivity.of(moments, decisions=100)
    weights = weights_of(16, 64)
    errors = errors_of(GRIDS[TensorType.Q5_0], weights, sensitivity.of_inputs, sensitivity.of_outputs)
    assert errors.std() < 0.1  # less than a step of the grid
    assert np.isfinite(list(estimate_costs(weights, sensitivity).values())).all()


def test_the_probes_covariance_is_the_fisher_information(model):
    logits = np.array([2.0, 1.0, 0.0, -3.0, 1.5], np.float32)
    p = np.exp(logits) / np.exp(logits).sum()
    probes = probes_for(model.kernel, np.tile(logits, (40_000, 1)), np.random.default_rng(0))
    np.testing.assert_allclose(probes.T @ probes / len(probes), np.diag(p) - np.outer(p, p), atol=3e-3)


@pytest.mark.parametrize("seed", range(20))
def test_the_allocation_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    menus = []
    for _ in range(5):
        sizes = rng.integers(1, 12, rng.integers(1, 5)).tolist()
        menus.append([Option(place, size, cost=int(rng.integers(9))) for place, size in enumerate(sizes)])
    capacity = sum(min(option.size for option in menu) for menu in menus) + int(rng.integers(20))

    def cost_and_size(options):
        return sum(option.cost for option in options), sum(option.size for option in options)

    fitting = [one for one in map(cost_and_size, itertools.product(*menus)) if one[1] <= capacity]
    chosen = cheapest_within(menus, capacity)
    assert all(option in menu for option, menu in zip(chosen, menus))
    assert cost_and_size(chosen) == min(fitting)
