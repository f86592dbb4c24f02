"""Faults that similar tools have shipped, on real checkpoints. The values are those of float32 transformers."""

import json
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import transformers

import brute
import maslov
import tiny
from maslov.checkpoints.checkpoint import Checkpoint

GPT2, PYTHIA, SMOL = "openai-community/gpt2", "EleutherAI/pythia-70m", "HuggingFaceTB/SmolLM2-135M-Instruct"
FRANCE = "The capital of France is"
PETS = "The cat and the dog sat by the door, and then the dog looked at the"


def last(model, prompt, **options):
    return maslov.explain(model, prompt, store="none", **options)[-1]


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_parts_sum_to_the_logit(real):
    trace = maslov.explain(real(GPT2), PETS, store="none", convention="paper", against=" dog")
    decision = trace[-1]
    assert (decision.token, decision.token_id) == (" cat", 3797)
    assert (decision.logit, decision.bias) == pytest.approx((-88.647, -8.150), abs=2e-3)
    assert (decision.rivals[1].token, decision.margin) == (" door", pytest.approx(0.724, abs=2e-3))
    assert trace.against.margin == pytest.approx(1.431, abs=2e-3)
    assert sum(decision.blocks.values()) + decision.bias == pytest.approx(-88.647, abs=2e-3)


def test_the_logit_is_raw_and_the_attributions_centred(real):
    decision = last(real(PYTHIA), PETS)
    assert (decision.token, decision.token_id) == (" door", 3369)
    assert decision.logit == pytest.approx(1075.60, abs=0.03)
    assert sum(decision.blocks.values()) + decision.bias == pytest.approx(1075.60 - 1055.31, abs=0.03)


def test_a_head_is_zeroed_before_the_output_projection(real):
    done = maslov.ablate(real(GPT2), PETS, "L9.H9", against=" dog")
    assert (done.gap, done.results[0].gap) == pytest.approx((1.431, 1.582), abs=2e-3)


def test_the_future_does_not_leak(real):
    model = real(PYTHIA)
    ids = model.tokenizer.encode(PETS)
    logits = model.logits(ids)
    assert logits.dtype == np.float32 and np.isfinite(logits).all()
    np.testing.assert_allclose(logits[:5], model.logits(ids[:5] + ids[:4:-1])[:5], atol=0.02)
    np.testing.assert_allclose(logits[:5], model.logits(ids[:5]), atol=0.02)


def test_padding_does_not_shift_positions_and_no_bos_is_added(real):
    logits = real(GPT2).batch_logits([PETS, FRANCE])[1]
    assert (len(logits), logits[-1].argmax()) == (5, 262)
    assert logits[-1].max() == pytest.approx(-100.250, abs=2e-3)


def test_a_chat_prompt_has_one_bos(real):
    ids = maslov.explain(real(SMOL), "Hi", chat=True, store="none").ids
    assert (len(ids), ids[:3]) == (31, [1, 9690, 198])


def test_bfloat16_and_grouped_queries(real):
    decision = last(real(SMOL), FRANCE)
    assert (decision.token, decision.token_id) == (" Paris", 7042)
    assert decision.logit == pytest.approx(15.966, abs=2e-3)
    assert (real(SMOL).spec.heads, real(SMOL).spec.key_heads) == (9, 3)


@pytest.mark.parametrize("name", [PYTHIA, SMOL, "distilbert/distilgpt2"])
def test_verify_passes(real, name):
    assert maslov.verify(real(name)).passed


def test_verify_fails_a_wrong_rope_base_that_keeps_the_token(real, tmp_path):
    real(SMOL)
    folder = shutil.copytree(Checkpoint.find(SMOL, None).folder, tmp_path / "wrong")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"rope_theta": 10_000}))
    wrong = maslov.load(folder)
    decision = last(wrong, FRANCE)
    assert (decision.token, decision.logit) == (" Paris", pytest.approx(15.912, abs=2e-3))
    assert not maslov.verify(wrong, FRANCE, reference=SMOL).passed


def test_rows_that_are_no_token_have_labels(real):
    assert last(real(PYTHIA), [50300]).read == "<id 50300>"


def test_a_character_split_over_tokens(real):
    trace = maslov.explain(real(GPT2), "\U0001f9ec", store="none")
    assert trace.ids == [8582, 100, 105]
    assert len({decision.read for decision in trace}) == 3 and trace.text == "\U0001f9ec"


def test_against_keeps_the_leading_space(real):
    spaced, bare, split = (
        maslov.explain(real(GPT2), FRANCE, store="none", against=text).against
        for text in (" Paris", "Paris", " Eiffel")
    )
    assert (spaced.logit, bare.logit) == pytest.approx((-101.214, -110.272), abs=2e-3)
    assert split.split and len(split.ids) == 3


def test_all_neurons_take_megabytes(real):
    model = real(GPT2)
    assert peak_bytes(lambda: last(model, tiny.random_ids(128))) < 250e6


@pytest.mark.download
def test_a_long_context_limit_costs_nothing():
    live = tiny.live("llama", max_position_embeddings=131_072)
    assert peak_bytes(lambda: last(maslov.load(live), [1, 2, 3], generate=2)) < 10e6


@pytest.mark.download
def test_from_text_to_report(cli, tmp_path):
    train, holdout, store, run = (tmp_path / name for name in ("train.txt", "holdout.txt", "store", "run"))
    train.write_text(f"{PETS} door. {tiny.prose(2000)}", encoding="utf-8")
    holdout.write_text(f"{PETS} cat. {FRANCE} Paris.", encoding="utf-8")
    cli("store", "build", train, "--model", PYTHIA, "--no-grammar", "--out", store)
    summary = cli.json("survey", holdout, "--model", PYTHIA, "--store", store, "--out", run)
    tokenizer = transformers.AutoTokenizer.from_pretrained(PYTHIA)
    live = transformers.AutoModelForCausalLM.from_pretrained(PYTHIA, dtype="float32").requires_grad_(False)
    corpus, ids = (tokenizer(path.read_text(encoding="utf-8"))["input_ids"] for path in (train, holdout))
    rows, rules = pd.read_parquet(run / "decisions"), brute.Rules.of_corpus([corpus], [])
    routes = [rules.route(ids[: i + 1], token)["route"] for i, token in enumerate(tiny.logits(live, ids).argmax(1))]
    assert rows.route.tolist() == routes
    for name, value in brute.measures(live, ids, "centred")[0].items():
        assert rows.iloc[-1][name] == (pytest.approx(value, rel=0.02, abs=0.02) if isinstance(value, float) else value)
    assert summary["routes"]["composed"]["share"] == pytest.approx(routes.count("composed") / len(ids))
    assert cli.json("report", run)["routes"] == summary["routes"]
