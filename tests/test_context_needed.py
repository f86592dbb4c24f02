"""`context_needed` and the columns of the text's own next token, against `transformers`."""

import math

import numpy as np
import pytest
from scipy.special import log_softmax

import maslov
import tiny

IDS = tiny.random_ids(45, seed=5)


def needed_by_brute_force(live, bos, ids):
    def pick(context):
        return tiny.logits(live, [*bos, *context])[-1].argmax()

    token = pick(ids)
    return next((min(k, len(ids)) for k in (1, 2, 3, 4, 8, 16, 32) if pick(ids[-k:]) == token), None)


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_the_next_tokens_columns(pair, device):
    live, _ = pair
    logprobs = log_softmax(tiny.logits(live, IDS).astype(np.float64), axis=1)  # after any soft-cap
    *decisions, last = maslov.explain(maslov.load(live, device=device), IDS, store="none", detail=False)
    assert (last.next_logprob, last.next_rank) == (None, None)
    for decision, row, next_id in zip(decisions, logprobs, IDS[1:]):
        assert decision.next_logprob == pytest.approx(row[next_id], abs=1e-4)
        assert (row > row[next_id] + 1e-4).sum() < decision.next_rank <= (row > row[next_id] - 1e-4).sum()
        assert decision.entropy == pytest.approx(-(np.exp(row) * row).sum(), abs=1e-4)


def test_a_generated_token_ranks_first(model):
    trace = maslov.explain(model, "the cat", generate=5, store="none")
    for decision in trace[-6:-1]:
        assert decision.next_rank == 1
        assert decision.next_logprob == pytest.approx(math.log(decision.prob), abs=1e-5)


@pytest.mark.parametrize(
    ("family", "bos", "engine"), [("llama", True, "native"), ("gpt2", False, "native"), ("llama", True, "transformers")]
)
def test_context_needed(family, bos, engine):
    live = tiny.live(family)
    model = maslov.load(live, tiny.tokenizer(bos), engine=engine)
    text = model.tokenizer.decode(model.tokenizer.encode(tiny.prose(60, seed=3))[:45])
    ids = model.tokenizer.encode(text)
    found = [decision.context_needed for decision in maslov.explain(model, text, need=True, store="none")]
    assert found == [needed_by_brute_force(live, model.tokenizer.bos, ids[:stop]) for stop in range(1, len(ids) + 1)]
    assert len(set(found)) > 3


@pytest.mark.parametrize("cut", [{"chunk": 40, "sample": 150}, {"window": 35, "limit": 20}])
def test_a_survey_has_explains_columns(tmp_path, book, cut):
    model = maslov.load(tiny.live("llama"), tiny.tokenizer(bos=True))
    run = maslov.survey(model, book, store="none", out=tmp_path, need=True, **cut)
    live = tiny.live("llama")
    for row in run.to_frame()[::7].itertuples():
        ids = run.context_ids(row.document, row.position).tolist()
        expected = needed_by_brute_force(live, model.tokenizer.bos, ids)
        assert np.isnan(row.context_needed) if expected is None else row.context_needed == expected
        logprobs = log_softmax(tiny.logits(live, [*model.tokenizer.bos, *ids])[-1])
        assert row.next_logprob == pytest.approx(logprobs[int(row.next_id)], abs=1e-4)


def test_the_reports_tables(cli, checkpoint, store, book, tmp_path):
    cli("survey", book, "--model", checkpoint, "--store", store.name, "--chunk", 64, "--need", "--out", tmp_path)
    frame = maslov.Survey.load(tmp_path).to_frame()
    tables = cli.json("report", tmp_path)["surveys"][0]["tables"]

    perplexity = tables["perplexity"]["rows"]["all"]["perplexity"]
    assert perplexity["value"] == pytest.approx(math.exp(-frame["next_logprob"].mean()), rel=1e-5)
    assert perplexity["low"] < perplexity["value"] < perplexity["high"]

    long = frame[frame["context_length"] > 32]
    is_short = long["context_needed"].between(2, 4)
    is_selected = long["route"] == "selected"
    assert tables["need_by_route"]["rows"]["selected"]["2 to 4"]["value"] == pytest.approx(is_short[is_selected].mean())
    assert tables["split_by_need"]["rows"]["2 to 4"]["selected"]["value"] == pytest.approx(is_selected[is_short].mean())
    assert sum(cell["value"] for cell in tables["need_by_route"]["rows"]["all"].values()) == pytest.approx(1)


def test_explain_says_it_only_when_asked(cli, checkpoint):
    command = ("explain", "the cat sat by the door", "--model", checkpoint, "--store", "none")
    assert "It needs" not in cli(*command)
    assert "It needs" in cli(*command, "--need", "--all")
    assert all(decision["context_needed"] is None for decision in cli.json(*command)["decisions"])
