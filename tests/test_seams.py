"""The core's seams hold: weights may be stored another way, and a recording may come from another engine."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import brute
import maslov
import tiny
from checks import assert_row
from maslov.core.backend import Backend
from maslov.model import weights
from maslov.model.matrix import DenseMatrix, Linear, Matrix
from maslov.model.norm import FrozenNorm, Norm
from maslov.model.recording import Recording, SublayerRecord
from maslov.model.source_index import SourceIndex
from maslov.model.unembedding import Unembedding
from maslov.readout.reader import Reader

IDS = tiny.random_ids(12, seed=7).tolist()


@dataclass(frozen=True, eq=False)
class HalfMatrix(Matrix):
    """Keeps float16, and has only the three methods that a matrix must have."""

    backend: Backend
    halves: np.ndarray

    @classmethod
    def of(cls, backend, array):
        return cls(backend, array.astype(np.float16))

    @property
    def shape(self):
        return self.halves.shape

    def rows(self, which):
        return self.halves[which].astype(np.float32)

    def outputs(self, part):
        return HalfMatrix(self.backend, self.halves[part])


def results_of(model):
    """Numbers from each part of maslov that meets the weights."""
    decision = maslov.explain(model, IDS, store="none")[-1]
    ablation = maslov.ablate(model, IDS, each="head", scope="position")
    study = maslov.attention(model, IDS, store="none", betas=[2], layers=False)
    return [
        decision.margin,
        decision.pr,
        decision.mu,
        decision.facet_distance,
        *(result.lead for result in ablation.results),
        *(result.static_lead for result in ablation.results),
        study.sweep[0].kl,
        maslov.paths(model, IDS).beam[0].contribution,
        maslov.export(model, IDS, store="none", level="head").logit,
    ]


@pytest.mark.parametrize("family", ["gpt2", "gemma2"])
def test_weights_are_reached_only_through_matrix(family, monkeypatch):
    live = tiny.live(family).half().float()
    expected = results_of(maslov.load(live))

    monkeypatch.setattr(weights, "DenseMatrix", HalfMatrix)
    model = maslov.load(live)
    assert isinstance(model.host_weights.unembed, HalfMatrix)
    model.arrays = None
    assert results_of(model) == pytest.approx(expected, rel=1e-3, abs=1e-4)


def recorded_by_transformers(live, sources):
    """A recording of the last position of a Llama, made with hooks and without maslov's kernel."""
    backend = Backend()
    hooked = brute.Hooked(live)
    activations = {}
    writes = {}
    hooked.run(IDS, activations.__setitem__, writes.__setitem__)

    sublayers = []
    for source in sources.sublayers:
        projection = hooked.projections[source.name]
        out = Linear(DenseMatrix.of(backend, projection.weight.numpy()), projection.bias.numpy())
        last_activations = activations[source.name][-1:].numpy()
        write = writes[source.name][-1:].numpy()
        sublayers.append(SublayerRecord(source, activations=last_activations, post_norm=None, write=write, out=out))

    residual = sum(writes.values())[-1:]
    epsilon = hooked.norm.variance_epsilon
    norm = Norm(backend, hooked.norm.weight.numpy(), None, centres=False, epsilon=epsilon)
    scale = torch.rsqrt(residual.pow(2).mean(-1, keepdim=True) + epsilon)
    return Recording(
        backend=backend,
        sources=sources,
        decisions=slice(0, 1),
        embedding=writes["embed"][-1:].numpy(),
        sublayers=sublayers,
        final_norm=FrozenNorm(norm, scale.numpy()),
        final=hooked.norm(residual).numpy(),
    )


@pytest.mark.parametrize("convention", ["centred", "paper"])
def test_the_readout_does_not_know_which_engine_ran(model, convention):
    live = tiny.live("llama")
    sources = SourceIndex(model.spec)
    unembedding = Unembedding(DenseMatrix.of(Backend(), live.lm_head.weight.numpy()))
    columns = Reader(unembedding, sources, convention).read(recorded_by_transformers(live, sources)).columns

    expected, _, _ = brute.measures(live, IDS, convention)
    row = SimpleNamespace(**{name: column.tolist()[0] for name, column in columns.items()})
    assert_row(row, expected)


@pytest.mark.parametrize("centres", [True, False])
def test_a_frozen_norm_is_linear_and_pulls_back_by_its_transpose(centres):
    rng = np.random.default_rng(0)
    gain, bias = rng.normal(size=(2, 16))
    writes = rng.normal(size=(5, 3, 16))  # [rows, sources, width]
    directions = rng.normal(size=(5, 16))
    normalised, frozen = Norm(Backend(), gain, bias, centres, 1e-5).normalise_and_freeze(writes.sum(1))

    np.testing.assert_allclose(frozen.apply(writes).sum(1) + bias, normalised)
    forwards = np.vecdot(frozen.apply(writes), directions[:, None])
    np.testing.assert_allclose(np.vecdot(writes, frozen.pull_back(directions)[:, None]), forwards)
