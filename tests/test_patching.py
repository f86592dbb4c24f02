"""What `patch` measures, against hooks on `transformers`."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

import brute_patching
import maslov
import tiny
import zoo
from brute import Hooked
from brute_patching import edge_gaps, effect, gap, patched_gap
from maslov.core import defaults
from maslov.patching import part_way, study
from maslov.patching.edges import Graph

CLOSE = {"abs": 2e-4}


def random_pairs(count, seed=0):
    """They differ in length, and in where the corrupt prompt first differs."""
    generator = np.random.default_rng(seed)
    pairs = []
    for _ in range(count):
        clean = generator.integers(tiny.ROWS, size=generator.integers(9, 13))
        corrupt = clean.copy()
        corrupt[generator.integers(3, 6) :: 3] += 1
        answer, wrong = generator.choice(tiny.ROWS, 2, replace=False).tolist()
        pairs.append(
            {"clean": clean.tolist(), "corrupt": (corrupt % tiny.ROWS).tolist(), "answer": answer, "wrong": wrong}
        )
    return pairs


PAIRS = random_pairs(3)


def confirmed(rows):
    found = [row for row in rows if row.effect is not None]
    assert found
    return found


def loaded(family, **options):
    live = tiny.live(family)
    return live, maslov.load(live, tiny.tokenizer(), **options)


@pytest.mark.parametrize("level", ["head", "block", "neuron"])
def test_confirmed_effects_equal_hooks(pair, level):
    live, model = pair
    patching = maslov.patch(model, PAIRS, level=level, by_position=True, confirm=3)
    corrupt_gaps = [gap(Hooked(live).run(one["corrupt"]), one) for one in PAIRS]
    assert patching.clean_gap == pytest.approx(np.mean([patched_gap(live, one, []) for one in PAIRS]), **CLOSE)
    assert patching.corrupt_gap == pytest.approx(np.mean(corrupt_gaps), **CLOSE)
    for row in confirmed(patching.sources):
        assert row.effect == pytest.approx(effect(live, PAIRS, [row.source]).mean(), **CLOSE)
        assert sum(row.by_position) == pytest.approx(row.estimate)
    for cell in confirmed(patching.positions):
        before_end = len(patching.tokens) - 1 - cell.position
        assert cell.effect == pytest.approx(effect(live, PAIRS, [cell.source], before_end).mean(), **CLOSE)


@pytest.mark.parametrize("level", ["head", "block", "neuron"])
@pytest.mark.parametrize("family", ["gemma2", "gpt_neox", "qwen2_moe"])
def test_every_way_of_running_gives_the_same(family, level, monkeypatch):
    _, model = loaded(family)
    options = {"level": level, "by_position": True, "confirm": 4}
    expected = maslov.patch(model, PAIRS, **options).to_frame()
    others = [maslov.patch(loaded(family, engine="transformers")[1], PAIRS, **options)]
    others.append(maslov.patch(loaded(family, device="torch-cpu")[1], PAIRS, **options))
    monkeypatch.setattr(study, "PASS_TOKENS", 1)  # one pair to a batch, and one row to a rerun
    others.append(maslov.patch(model, PAIRS, **options))
    for other in others:
        for column in ("estimate", "direct", "effect"):
            np.testing.assert_allclose(other.to_frame()[column], expected[column], atol=2e-4)


@pytest.mark.parametrize("family", ["gpt2", "gemma2", "granitemoe", "qwen2_moe"])
@pytest.mark.parametrize("level", ["head", "block", "neuron"])
def test_one_pair_agrees_with_ablate(family, level):
    """`ablate` patches a mixture's neurons by other code, and its static gap is the direct part."""
    _, model = loaded(family)
    (one,) = random_pairs(1, seed=3)
    rows = confirmed(maslov.patch(model, [one], level=level, confirm=6).sources)
    names = [row.source for row in rows]
    ablation = maslov.ablate(
        model, one["clean"], names, patch=one["corrupt"], token=one["answer"], against=one["wrong"]
    )
    for row, outcome in zip(rows, ablation.results):
        assert row.effect == pytest.approx(outcome.gap - ablation.gap, **CLOSE)
        assert row.low is None
        if family != "gemma2" or level != "block":  # `ablate` keeps the scale of a norm after the block frozen
            assert row.direct == pytest.approx(outcome.static_gap - ablation.gap, **CLOSE)


def test_one_prompt_is_patched_from_its_mean(pair):
    live, model = pair
    ids = PAIRS[0]["clean"]
    patching = maslov.patch(model, ids)
    hooked = Hooked(live)
    answer, wrong = np.argsort(-hooked.run(ids))[:2]
    one = {"answer": answer, "wrong": wrong}

    def gap_without(sources):
        return gap(hooked.ablated(ids, sources, "all", hooked.means([ids])), one)

    assert (patching.n, patching.stand_in) == (1, "mean")
    assert patching.corrupt_gap == pytest.approx(gap_without([row.source for row in patching.sources]), **CLOSE)
    for row in patching.sources[::3]:
        assert row.effect == pytest.approx(gap_without([row.source]) - gap_without([]), **CLOSE)


@pytest.mark.parametrize("level", ["head", "block", "neuron"])
@pytest.mark.parametrize("family", ["gpt2", "mixtral"])
def test_estimates_of_small_changes_are_their_effects(family, level):
    """The corrupt token's embedding is made almost the clean one's."""
    live = tiny.live(family)
    rows = live.get_input_embeddings().weight
    rows[8] = rows[7] + 0.004 * rows[9]
    pairs = [{"clean": [3, 1, 7, 4, 2], "corrupt": [3, 1, 8, 4, 2], "answer": 20, "wrong": 21}]
    patching = maslov.patch(maslov.load(live, tiny.tokenizer()), pairs, level=level, confirm=8, edges=True)
    for rows in (confirmed(patching.sources), confirmed(patching.edges)):
        effects = np.array([row.effect for row in rows])
        np.testing.assert_allclose([row.estimate for row in rows], effects, atol=0.05 * np.abs(effects).max())


def test_intervals_are_students_over_the_pairs():
    live, model = loaded("llama")
    pairs = random_pairs(12)
    (row,) = confirmed(maslov.patch(model, pairs, level="block", confirm=1).sources)
    low, high = stats.ttest_1samp(effect(live, pairs, [row.source]), 0).confidence_interval()
    assert (row.low, row.high) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_the_subgraph_is_as_faithful_as_hooks_find():
    live, model = loaded("llama")
    pairs = random_pairs(8)
    patching = maslov.patch(model, pairs, faithfulness=0.5)
    subgraph = patching.subgraph
    outside = [row.source for row in patching.sources if row.source not in subgraph.sources]
    kept = np.array([patched_gap(live, one, outside) for one in pairs])
    clean = np.array([patched_gap(live, one, []) for one in pairs])
    corrupt = np.array([gap(Hooked(live).run(one["corrupt"]), one) for one in pairs])
    is_held_out = np.array([f"row {number + 1}" in subgraph.held_out_pairs for number in range(8)])

    def faithfulness(some):
        return (kept - corrupt)[some].mean() / (clean - corrupt)[some].mean()

    assert outside
    assert is_held_out.sum() == 2
    assert subgraph.faithfulness == pytest.approx(faithfulness(slice(None)), abs=2e-3)
    assert subgraph.held_out == pytest.approx(faithfulness(is_held_out), abs=2e-3)
    assert abs(1 - faithfulness(~is_held_out)) <= 0.5
    assert set(subgraph.sources) <= {row.source for row in confirmed(patching.sources)}
    assert (subgraph.curve[-1].size, subgraph.curve[-1].faithfulness) == (12, pytest.approx(1))


def test_one_prompt_has_every_head_rerun_and_ranked_by_its_effect(model, monkeypatch):
    monkeypatch.setattr(defaults, "CONFIRMED", 2)
    patching = maslov.patch(model, PAIRS[0]["clean"], faithfulness=0.5)
    kept = patching.subgraph.sources
    assert confirmed(patching.sources) == patching.sources
    assert 0 < len(kept) < len(patching.sources)
    assert {row.source for row in patching.largest(len(kept))} == set(kept)


@pytest.mark.parametrize("confirm", [2, 100], ids=["ranked by estimates", "ranked by effects"])
def test_held_out_pairs_have_no_say_in_the_subgraph(model, confirm):
    pairs = random_pairs(8)
    first = maslov.patch(model, pairs, faithfulness=0.5, confirm=confirm).subgraph
    for name, other in zip(first.held_out_pairs, random_pairs(2, seed=1)):
        pairs[int(name.split()[1]) - 1] = other
    second = maslov.patch(model, pairs, faithfulness=0.5, confirm=confirm).subgraph
    assert second.sources == first.sources
    assert second.held_out != pytest.approx(first.held_out)


@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "llama", "qwen3", "gemma2", "olmo2"])
def test_edges_equal_hooks(family):
    live, model = loaded(family)
    pairs = PAIRS[:2]
    patching = maslov.patch(model, pairs, edges=True, confirm=10_000, faithfulness=0.3)
    clean = edge_gaps(live, pairs, lambda *edge: False).mean()

    for name in ("query", "key", "value", None):
        edge = next(edge for edge in patching.edges if edge.input == name and ".H" in edge.source)
        only = (edge.source, edge.target, edge.input)
        assert edge.effect == pytest.approx(edge_gaps(live, pairs, lambda *edge: edge == only).mean() - clean, **CLOSE)  # noqa: B023

    kept = {(edge.source, edge.target, edge.input) for edge in patching.subgraph.edges}
    found = edge_gaps(live, pairs, lambda *edge: edge not in kept).mean()
    assert 0 < len(kept) < patching.subgraph.out_of == len(patching.edges)
    expected = (found - patching.corrupt_gap) / (clean - patching.corrupt_gap)
    assert patching.subgraph.faithfulness == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("family", tiny.FAMILIES | tiny.MIXTURES)
def test_every_edge_kept_is_the_clean_run_and_none_the_corrupt_one(family):
    _, model = loaded(family, device="torch-cpu" if family == "llama" else "cpu")
    subgraph = maslov.patch(model, PAIRS, edges=True, confirm=1).subgraph
    none, *_, every = subgraph.curve
    assert (none.size, none.faithfulness) == (0, pytest.approx(0, abs=2e-3))
    assert (every.size, every.faithfulness) == (subgraph.out_of, pytest.approx(1, abs=2e-3))


def test_the_estimates_of_a_senders_edges_sum_to_its_own(monkeypatch):
    monkeypatch.setitem(part_way.SHARES, "edge", part_way.SHARES["head"])
    _, model = loaded("qwen3")
    patching = maslov.patch(model, PAIRS, edges=True, confirm=0)
    by_sender = patching.to_frame("edges").groupby("source").estimate.sum()
    assert patching.subgraph is None
    for row in patching.sources:
        assert row.effect is None
        assert by_sender[row.source] == pytest.approx(row.estimate, **CLOSE)


def test_edges_off_every_path_change_nothing():
    live, model = loaded("llama")
    graph = Graph(model)
    edges = np.random.default_rng(0).choice(graph.count, 40, replace=False)
    connected = graph.connected(edges)

    def gaps_with_only(kept):
        names = {tuple(vars(graph.name(edge)).values()) for edge in kept}
        return edge_gaps(live, PAIRS[:1], lambda *edge: edge not in names)

    assert 0 < len(connected) < len(edges)
    assert gaps_with_only(connected) == pytest.approx(gaps_with_only(edges), **CLOSE)


def test_edges_of_one_prompt_are_patched_from_their_means():
    live, model = loaded("gemma2")
    ids = PAIRS[0]["clean"]
    (edge,) = confirmed(maslov.patch(model, ids, token=3, against=4, edges=True, confirm=1).edges)
    plain = brute_patching.EdgeRun(live, ids)
    means = {sender: write.mean(1, keepdim=True) for sender, write in plain.writes.items()}
    patched = brute_patching.EdgeRun(live, ids, lambda *one: one == (edge.source, edge.target, edge.input), means)
    one = {"answer": 3, "wrong": 4}
    assert edge.effect == pytest.approx(gap(patched.logits, one) - gap(plain.logits, one), **CLOSE)


@pytest.mark.parametrize("architecture", ["phi", "gpt_oss", "nemotron_h", "mamba", "openai-gpt"])
def test_models_that_transformers_runs_agree_with_ablate(architecture):
    model = maslov.load(zoo.live(architecture), tiny.tokenizer())
    one = PAIRS[0]
    rows = confirmed(
        maslov.patch(model, [one], level="head" if model.level == "circuit" else "block", confirm=3).sources
    )
    names = [row.source for row in rows]
    ablation = maslov.ablate(
        model, one["clean"], names, patch=one["corrupt"], token=one["answer"], against=one["wrong"]
    )
    for row, outcome in zip(rows, ablation.results):
        assert row.effect == pytest.approx(outcome.gap - ablation.gap, **CLOSE)
        assert row.direct == pytest.approx(outcome.static_gap - ablation.gap, **CLOSE)
    with pytest.raises(maslov.InputError, match="`edges` needs the native engine"):
        maslov.patch(model, [one], edges=True)


def test_activations_are_held_for_one_batch_at_a_time(model, monkeypatch):
    monkeypatch.setattr(model.backend, "map", map)

    def peak(count):
        pairs = random_pairs(count)
        tracemalloc.start()
        maslov.patch(model, pairs, level="neuron", confirm=1)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(2)  # imports
    assert peak(240) < 2 * peak(80)
