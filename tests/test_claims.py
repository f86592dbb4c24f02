"""Every claim's measured value, against a computation that goes through neither the reports nor the claims' code."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import brute
import claims_by_pandas
import claims_by_transformers
import maslov
import tiny
from maslov.core.defaults import STUDY_PASSAGES
from maslov.theory.claims import probe_setup, studies
from maslov.theory.claims.verdicts import CLAIMS
from maslov.theory.tropical import chains

pytestmark = pytest.mark.slow

# Enough decisions that every route, and every case that a claim compares, occurs on the first model.
SIZES = {
    "windows": 384,
    "repair": 256,
    "code": 64,
    "quant": 384,
    "chunks": 1024,
    "attention": 256,
    "geometry": 768,
    "paths": 6,
    "chains": 3,
}
SHAPES = {  # only the first reads enough tokens for the chains of reasoning
    "large": {"num_hidden_layers": claims_by_pandas.LAYERS, "max_position_embeddings": 256},
    "small": {"num_hidden_layers": 1},
    "medium": {"num_hidden_layers": 2, "num_attention_heads": 8},
}

CHECKED = set()  # the names of the claims that this file checks
# A claim that cannot be checked on a tiny model goes here, with a checked claim whose value is made in the same way.
OF_THE_SAME_KIND: dict[str, str] = {}


def checks(*claims):
    """Record that a test checks these claims."""
    CHECKED.update(claims)
    return lambda test: test


def checks_each(table):
    """Run a test on each `key` of a table: a claim's name, or its name and a control's label."""
    CHECKED.update(key for key in table if isinstance(key, str))
    return pytest.mark.parametrize("key", table, ids=lambda key: key if isinstance(key, str) else ", ".join(key))


@dataclass
class ProbedModel:
    live: torch.nn.Module
    folder: Path  # of its probes

    @property
    def parameters(self):
        return sum(weight.numel() for weight in self.live.parameters())

    @property
    def heads(self):
        return self.live.config.num_hidden_layers * self.live.config.num_attention_heads

    def rows(self, survey):
        return pd.read_parquet(self.folder / survey / "decisions")


@dataclass
class Run:
    """A reproduction on three models. The claims about one model are checked on the first."""

    result: maslov.Reproduction
    models: list[ProbedModel]
    model: maslov.Model
    store: maslov.Store
    book: Path

    @property
    def live(self):
        return self.models[0].live

    def rows(self, survey):
        return self.models[0].rows(survey)

    def judgement(self, claim):
        return next(judgement for judgement in self.result.claims if judgement.name == claim)

    def measured(self, claim, beside=None):
        judgement = self.judgement(claim)
        if beside is None:
            return judgement.measured
        return next(reading.measured for reading in judgement.beside if reading.name == beside)

    def measured_at(self, key):
        return self.measured(key) if isinstance(key, str) else self.measured(*key)

    def slices(self, sample, length, passages=STUDY_PASSAGES):
        """For each passage of a sample of the book, the ids that are read, and how many of the last ones decide."""
        out = self.book.with_name(f"sample-{sample}-{length}-{passages}")
        sampling = maslov.Sampling(sample=sample, chunk=length, passages=passages)
        survey = maslov.survey(self.model, self.book, store="none", sampling=sampling, out=out)
        by_passage = survey.to_frame().groupby("passage").position
        return [(survey.context_ids(0, positions.max()), len(positions)) for _, positions in by_passage]

    def chunks(self, sample, length):
        """The token ids of a sample of whole chunks."""
        return [ids for ids, _ in self.slices(sample, length, passages=1)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("claims")
    book = home / "book.txt"
    book.write_text(tiny.prose(3000, seed=1), encoding="utf-8")
    code = home / "code.py"
    code.write_text("".join(f"x{i} = f(x{i - 1}, {i * i})\n" for i in range(300)))
    lives = {name: tiny.live("llama", **shape) for name, shape in SHAPES.items()}
    checkpoints = [tiny.save(live, home / name) for name, live in lives.items()]
    model = maslov.load(checkpoints[0])
    store = maslov.Store.capture(model, tokens=1000, out=home / "store")

    with pytest.MonkeyPatch.context() as patch:
        for probe, size in SIZES.items():
            patch.setitem(probe_setup.SIZES, probe, probe_setup.ProbeSize(usual=size, least=1))
        patch.setattr(chains.Chains, "above_chance", True)  # which a random model never is
        result = maslov.reproduce(checkpoints, holdout=book, code=code, store=store, out=home / "out", progress=False)
    models = [ProbedModel(live, next(home.glob(f"out/{name}-*"))) for name, live in lives.items()]
    return Run(result=result, models=models, model=model, store=store, book=book)


def test_no_claim_is_left_unchecked():
    assert {claim.name for claim in CLAIMS} == CHECKED | OF_THE_SAME_KIND.keys()
    assert set(OF_THE_SAME_KIND.values()) <= CHECKED


SURVEY_OF = {key: survey for survey, table in claims_by_pandas.ON_ONE_SURVEY.items() for key in table}


@checks_each(SURVEY_OF)
def test_a_claim_on_one_survey(run, key):
    survey = SURVEY_OF[key]
    value_of = claims_by_pandas.ON_ONE_SURVEY[survey][key]
    assert run.measured_at(key) == pytest.approx(value_of(run.rows(survey)), rel=1e-5)


@pytest.mark.parametrize(("reading", "survey"), [("chunks", "chunks-paper"), ("centred", "chunks-centred")])
def test_the_second_readings_are_of_the_chunks(run, reading, survey):
    rows = run.rows(survey)
    in_windows = claims_by_pandas.ON_WINDOWS | claims_by_pandas.ON_REPAIR
    expected = {claim: value_of(rows) for claim, value_of in in_windows.items() if isinstance(claim, str)}
    measured = {claim: run.measured(claim, beside=reading) for claim in expected}
    assert measured == pytest.approx(expected, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("claim", ["near_miss", "emergent"])
def test_a_share_of_composed_decisions_on_every_model(run, claim):
    """The store was captured from the first model, so the others have many more composed decisions."""
    expected = [claims_by_pandas.ON_WINDOWS[claim](model.rows("windows")) for model in run.models]
    measured = [judgement.measured for judgement in run.result.claims if judgement.name == claim]
    assert measured == pytest.approx(expected)
    assert any(0 < share < 1 for share in expected)


@checks_each(claims_by_pandas.ON_PROSE_AND_CODE)
def test_a_claim_on_prose_and_code(run, key):
    expected = claims_by_pandas.ON_PROSE_AND_CODE[key](run.rows("windows"), run.rows("code"))
    assert run.measured_at(key) == pytest.approx(expected)


@checks_each(claims_by_pandas.ACROSS_MODELS)
def test_a_claim_across_models(run, key):
    assert run.measured_at(key) == pytest.approx(claims_by_pandas.ACROSS_MODELS[key](run.models), rel=1e-5)


@checks("faithful")
def test_the_agreement_with_transformers(run):
    ids = np.array(maslov.verify(run.model).ids)
    agrees = run.model.logits(ids).argmax(1) == tiny.logits(run.live, ids).argmax(1)
    assert run.measured("faithful") == agrees.mean()
    assert run.judgement("faithful").n == len(ids)


@checks("dequantization", "tropical_product", "best_path")
def test_the_identities_of_attention(run):
    (ids,) = run.chunks(sample=32, length=32)
    expected = claims_by_transformers.attention_identities(run.live, ids)
    assert {claim: run.measured(claim) for claim in expected} == pytest.approx(expected)


@checks("skeleton")
def test_hard_attention(run):
    slices = run.slices(sample=SIZES["attention"], length=64)
    assert run.measured("skeleton") == pytest.approx(claims_by_transformers.hard_agreement(run.live, slices))


@checks("data_aware")
def test_the_low_rank_fits(run):
    slices = run.slices(sample=SIZES["geometry"], length=128)
    kl = claims_by_transformers.low_rank_kls(run.live, slices, rank=claims_by_pandas.WIDTH // 8)
    assert run.measured("data_aware") == pytest.approx(kl["data_aware"] - kl["svd"], rel=1e-4)
    controls = [reading.measured for reading in run.judgement("data_aware").beside]
    assert controls == pytest.approx([kl["data_aware"], kl["svd_with_mean"]], rel=1e-4)


@checks("paths_matter")
def test_cutting_the_best_paths(run):
    prompts = run.chunks(sample=16 * SIZES["paths"], length=16)
    expected = claims_by_transformers.random_paths_outdone(run.live, run.model, prompts)
    assert run.measured("paths_matter") == pytest.approx(expected)


@checks("pr_treewidth", "rank_by_route")
def test_the_figures_of_the_geometry(run):
    """These are bounds found by heuristics, so the peer is `geometry`, whose own tests check them."""
    surface = maslov.geometry(
        run.model, run.book, store=run.store, convention="paper", sample=SIZES["geometry"], per_route=32, polytope=False
    )
    assert run.measured("pr_treewidth") == pytest.approx(surface.correlations["pr_treewidth"].value)

    composed = min(surface.walls["composed"].ranks, key=lambda rank: rank.epsilon)
    retrieved = min(surface.walls["retrieved"].ranks, key=lambda rank: rank.epsilon)
    ratios = np.divide.outer([composed.lower, composed.upper], [retrieved.lower, retrieved.upper])
    found = run.judgement("rank_by_route")
    assert found.measured == pytest.approx(composed.upper / retrieved.upper)
    assert [found.low, found.high] == pytest.approx([ratios.min(), ratios.max()])


@checks("chain_of_thought")
def test_the_chains_of_reasoning(run):
    """The peer is `follow_chains`, which gives a row for each problem."""
    unsaid = chains.follow_chains(run.model, hops=2, written_out=False, chains=SIZES["chains"])
    written = chains.follow_chains(run.model, hops=2, written_out=True, chains=SIZES["chains"])
    assert run.measured("chain_of_thought") == pytest.approx(unsaid.best.mean() - unsaid.random.mean())
    controls = [reading.measured for reading in run.judgement("chain_of_thought").beside]
    written_gap = written.best.mean() - written.random.mean()
    assert controls == pytest.approx([unsaid.correct.mean(), written_gap, written.correct.mean()])


@checks("no_lookup", "one_word")
@pytest.mark.parametrize(
    ("corpus", "plain_route"),
    [("It is Paris.", "retrieved"), ("The is, is, Paris.", "selected"), ("the cat sat", "composed")],
)
def test_the_route_of_paris(tmp_path, corpus, plain_route):
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.add_tokens([" Paris"])
    (paris,) = tokenizer.encode(" Paris")
    live = tiny.live("gpt_neox")
    live.gpt_neox.final_layer_norm.bias += 100 * live.get_output_embeddings().weight[paris]  # it always says Paris
    model = maslov.load(live, tokenizer)
    (tmp_path / "corpus.txt").write_text(corpus)
    store = maslov.Store.build(model, tmp_path / "corpus.txt", grammar=False, out=tmp_path / "store")
    setup = probe_setup.ProbeSetup(
        model, store, holdout=[], code=[], convention="paper", seed=0, quick=True, progress=False
    )
    figures = studies.capital_of_france(setup)
    measured = {claim.name: claim.measure(figures) for claim in CLAIMS if claim.probe == "prompts"}

    rules = brute.Rules.of_corpus([tokenizer.encode(corpus)], closed=())

    def route_after(prompt):
        return rules.route(tokenizer.encode(prompt), paris)["route"]

    assert route_after("The capital of France is") == plain_route
    assert measured["no_lookup"].value == (plain_route == "retrieved")
    asked = [route_after(f"Q: {question}\nA:") for question in studies.ONE_WORD_PROMPTS]
    assert measured["one_word"].value == asked.count("composed") / len(asked)
    assert measured["one_word"].n == len(asked)
