"""Each measure and fast path against brute force."""

import numpy as np
import pytest

import brute
import maslov
import tiny
from checks import assert_row
from maslov.core.backend import backend_for
from maslov.model.matrix import DenseMatrix
from maslov.model.recorder import record
from maslov.model.unembedding import Unembedding
from maslov.readout import facets, multiplicity
from maslov.readout.reader import Reader
from maslov.text.contexts import Contexts

IDS = tiny.random_ids(14, seed=3)


@pytest.mark.parametrize("convention", ["centred", "paper"])
@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_every_measure(pair, convention, device):
    live, _ = pair
    for decision in maslov.explain(maslov.load(live, device=device), IDS, store="none", convention=convention):
        row, blocks, circuits = brute.measures(live, IDS[: decision.position + 1], convention)
        assert_row(decision, row)
        assert decision.reconstruction_error < 1e-4
        assert decision.blocks == pytest.approx(blocks, abs=1e-4)
        assert sum(decision.block_pivotalities.values()) + decision.bias_pivotality == pytest.approx(
            decision.margin, abs=1e-4
        )
        for ours, (name, attribution, pivotality, own) in zip(decision.circuits, circuits, strict=True):
            assert (ours.name, ours.own_argmax) == (name, own)
            assert (ours.attribution, ours.pivotality) == pytest.approx((attribution, pivotality), abs=1e-4)


def test_the_papers_shortlist_of_heads():
    live = tiny.live("gpt_neox", num_attention_heads=8, num_hidden_layers=10)
    decision = maslov.explain(maslov.load(live), IDS, store="none", convention="paper")[-1]
    assert_row(decision, brute.measures(live, IDS, "paper")[0])


def test_only_the_paper_convention_moves_with_the_mean_row():
    live = tiny.live("llama")
    before = [maslov.explain(maslov.load(live), IDS, store="none", convention=c)[-1] for c in ("centred", "paper")]
    live.lm_head.weight += 0.5
    after = [maslov.explain(maslov.load(live), IDS, store="none", convention=c)[-1] for c in ("centred", "paper")]
    assert after[0].pr == pytest.approx(before[0].pr, rel=1e-3)
    assert after[1].pr != pytest.approx(before[1].pr, rel=1e-2)
    assert after[1].facet_distance == pytest.approx(before[1].facet_distance, rel=1e-3)


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_refuting_gives_the_same_mu_as_full_products(pair, device, monkeypatch):
    monkeypatch.setattr(multiplicity, "FIRST_STRETCH", 16)
    monkeypatch.setattr(multiplicity, "LONGEST_STRETCH", 64)
    model = maslov.load(pair[0], device=device)
    remembering, supporters = Reader(model.unembedding, model.sources), 0
    for seed in range(6):
        (recording,) = record(model, Contexts.of([tiny.random_ids(90, seed)], [0]))
        slow = Reader(model.unembedding, model.sources).read(recording, own_argmaxes=True)
        np.testing.assert_array_equal(remembering.read(recording).columns["mu"], slow.columns["mu"])
        supporters += slow.columns["mu"].sum()
    assert supporters > 20


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
@pytest.mark.parametrize("width", [2, 8, 64])
def test_nearest_facets(device, width):
    """Rows of very different lengths, far from the origin; in two dimensions the bound leaves a crowd."""
    rng, backend = np.random.default_rng(width), backend_for(device)
    rows = (rng.normal(size=(3000, width)) * rng.uniform(0.2, 1, (3000, 1)) + 3).astype(np.float32)
    logits = (rng.normal(size=(200, width)) @ rows.T).astype(np.float32)
    tokens, runners_up = np.argsort(-logits, 1)[:, :2].T
    lengths = np.linalg.norm(rows[tokens][:, None].astype(float) - rows, axis=2)
    lengths[np.arange(200), tokens] = np.nan
    exact = (logits.max(1, keepdims=True) - logits) / lengths
    unembedding, bounds = Unembedding(DenseMatrix.of(backend, rows)), exact[np.arange(200), runners_up]
    nearest = facets.nearest_facets(unembedding, backend.put(logits), tokens, facets.Facets(runners_up, bounds))
    np.testing.assert_allclose(nearest.distances, np.nanmin(exact, 1), rtol=1e-4)
    np.testing.assert_array_equal(nearest.rivals, np.nanargmin(exact, 1))
    assert (nearest.rivals != runners_up).any()


def test_a_long_context_is_read_in_spans(pair):
    _, model = pair
    contexts, reader = Contexts.of([tiny.random_ids(50)], [20]), Reader(model.unembedding, model.sources)
    (whole,) = (reader.read(recording).columns for recording in record(model, contexts))
    parts = [reader.read(recording).columns for recording in record(model, contexts, span=8)]
    assert len(parts) > 3
    for name in ("margin", "pr", "mu"):
        np.testing.assert_allclose(np.concatenate([part[name] for part in parts]), whole[name], rtol=1e-3, atol=1e-4)


def test_a_tie_has_margin_zero_and_no_nan():
    live = tiny.live("llama")
    live.lm_head.weight[1::2] = live.lm_head.weight[::2]
    frame = maslov.explain(maslov.load(live), IDS, store="none").to_frame()
    assert (frame.runner_up_id == frame.token_id + 1).all()
    assert not frame[["margin", "normalised_margin", "facet_distance"]].to_numpy().any()


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_ranked_facets_and_the_nearest_of_a_token_that_loses(device):
    rng = np.random.default_rng(0)
    backend = backend_for(device)
    rows = rng.normal(size=(500, 8)).astype(np.float32)
    logits = (rng.normal(size=8) @ rows.T).astype(np.float32)
    unembedding = Unembedding(DenseMatrix.of(backend, rows))

    def distances_from(token):
        lengths = np.linalg.norm(rows[token].astype(float) - rows, axis=1)
        lengths[token] = np.nan
        return (logits[token] - logits) / lengths

    winner = int(logits.argmax())
    ranked = facets.rank_facets(unembedding, backend.put(logits[None]), np.array([winner]), 10)
    np.testing.assert_array_equal(ranked.rivals[0], np.argsort(distances_from(winner))[:10])
    for token in (winner, 3):
        nearest = facets.distance_to_nearest_facet(unembedding, logits, token)
        assert nearest == pytest.approx(np.nanmin(distances_from(token)), rel=1e-5)
