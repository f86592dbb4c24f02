"""A small sample is spread over enough passages for an interval, and favours no decision."""

import numpy as np
import pandas as pd
import pytest

import maslov
import tiny
from maslov.core.intervals import Bootstrap
from maslov.surveys.sampling import spread_sample


def sampled(sizes, decisions, passages, seed):
    """The numbers of the sampled decisions, and the passage of each."""
    firsts, kept = spread_sample(np.cumsum(sizes) - sizes, sizes, decisions, passages, seed)
    numbers = np.concatenate([np.arange(first, first + size) for first, size in zip(firsts, kept)])
    return numbers, np.repeat(np.arange(len(kept)), kept)


@pytest.mark.parametrize("decisions", [1, 20, 300, 1000, 3000, 20_000])
def test_a_sample_has_about_its_size_and_enough_passages(decisions):
    numbers, passages = sampled(np.full(400, 256), decisions, 32, seed=0)
    assert len(numbers) == pytest.approx(decisions, rel=0.05)
    assert len(set(numbers)) == len(numbers)
    assert len(set(passages)) >= min(decisions, 21)


def test_a_short_text_still_gives_the_whole_sample():
    numbers, passages = sampled(np.full(4, 256), 300, 32, seed=0)
    assert len(numbers) == pytest.approx(300, rel=0.2)
    assert len(set(passages)) == 4


def test_every_decision_is_as_likely_as_any_other():
    sizes = np.array([16, 16, 3, 16, 1, 16, 16, 9] * 3)
    rounds = 3000
    counts = np.bincount(np.concatenate([sampled(sizes, 20, 8, seed)[0] for seed in range(rounds)]))
    assert len(counts) == sizes.sum()
    assert np.abs(counts - counts.mean()).max() < 4.5 * np.sqrt(counts.mean())


def test_the_interval_of_300_decisions_covers_the_truth():
    rng = np.random.default_rng(0)
    is_hit = rng.random(400 * 256) < np.repeat(rng.beta(3, 7, 400), 256)  # each chunk has its own rate
    covered = 0
    for seed in range(200):
        numbers, passages = sampled(np.full(400, 256), 300, 32, seed)
        share = Bootstrap(passages).share(is_hit[numbers])
        covered += share.low <= is_hit.mean() <= share.high
        assert share.high - share.low < 0.3
    assert covered >= 180


@pytest.mark.parametrize("options", [{"chunk": 16}, {"chunk": 16, "ablate": True, "quant": 4}, {"window": 5}])
def test_a_small_sample_has_the_whole_surveys_own_rows(model, store, tmp_path, options):
    (tmp_path / "a.txt").write_text(tiny.prose(250, seed=2), encoding="utf-8")
    whole = maslov.survey(model, tmp_path / "a.txt", out=tmp_path / "whole", store=store, **options)
    small = maslov.survey(model, tmp_path / "a.txt", out=tmp_path / "small", store=store, sample=20, **options)
    assert small.passages >= 10
    found = small.to_frame().set_index("position").drop(columns="passage")
    expected = whole.to_frame().set_index("position").loc[found.index, found.columns]
    pd.testing.assert_frame_equal(found, expected, atol=1e-3, check_dtype=False)


def test_one_passage_means_whole_chunks(cli, checkpoint, book, tmp_path):
    command = ("survey", book, "--chunk", 16, "--model", checkpoint, "--store", "none", "--out", tmp_path)
    assert "give --sample too" in cli.refusal(*command, "--passages", 1)
    cli(*command, "--sample", 32, "--passages", 1)
    assert maslov.Survey.load(tmp_path).to_frame()["context_length"].tolist() == [*range(1, 17)] * 2
