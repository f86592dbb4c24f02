"""The first use of a model: the samples that come with the package, and what `explain` shows before a capture."""

import copy
import json
import runpy
import threading
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import transformers
from filelock import FileLock

import maslov
import tiny
import tiny_adapters
from maslov.core import defaults
from maslov.core.cancellation import CancelledError, cancelled_by
from maslov.explanations import routing
from maslov.explanations.explain import with_details
from maslov.interventions.rounding import rounded_model
from maslov.retrieval import capture, shipped_samples, starter
from maslov.retrieval.shipped_samples import SHIPPED_FILE, Samples

SCRIPT = Path(__file__).parents[1] / "scripts" / "make_starter_samples.py"
PROMPT = "the cat sat on the mat and the cat sat on the"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MASLOV_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def small_starter(empty_cache, monkeypatch):
    monkeypatch.setattr(defaults, "STARTER_TOKENS", 4 * capture.SAMPLE_LENGTH)


@pytest.fixture
def tiny_is_shipped(small_starter, checkpoint, tmp_path, monkeypatch):
    """The package comes with the tiny model's samples, which the real script made."""
    runpy.run_path(SCRIPT)["starter_samples"](checkpoint).save(tmp_path / "samples.npz")
    monkeypatch.setattr(shipped_samples, "SHIPPED_FILE", tmp_path / "samples.npz")


def forbid_sampling(monkeypatch):
    monkeypatch.setattr(capture, "sample", Mock(side_effect=AssertionError("the model was sampled")))


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def words(text):
    return " ".join(text.split())


# The samples in the package


@pytest.mark.parametrize("options", [{}, {"weights": "stored"}, {"engine": "transformers"}])
def test_shipped_samples_give_the_store_of_a_capture(
    options, tiny_is_shipped, checkpoint, empty_cache, tmp_path, monkeypatch
):
    model = maslov.load(checkpoint, **options)
    maslov.Store.capture(model, out=tmp_path / "captured")
    forbid_sampling(monkeypatch)
    assert not starter.needs_capture(model)
    maslov.starter_store(model)
    assert files_in(empty_cache / "stores" / starter.starter_key(model)) == files_in(tmp_path / "captured")


def test_another_model_is_sampled_itself(tiny_is_shipped, model, tmp_path):
    other = maslov.load(tiny.save(tiny.live("llama", seed=1), tmp_path / "other"))
    assert starter.needs_capture(other)
    own = maslov.starter_store(other).info().fingerprint
    assert own == maslov.Store.capture(other).info().fingerprint != maslov.starter_store(model).info().fingerprint
    assert not starter.needs_capture(other)


def test_another_tokenizer_size_or_recipe_needs_a_capture(tiny_is_shipped, checkpoint, model, monkeypatch):
    without_text = maslov.load(checkpoint)
    without_text.tokenizer = maslov.Tokenizer(None, model.tokenizer.rows)
    assert starter.needs_capture(without_text)
    for module, name in [(defaults, "STARTER_TOKENS"), (starter, "RECIPE")]:
        with monkeypatch.context() as changed:
            changed.setattr(module, name, getattr(module, name) + 1)
            assert starter.needs_capture(model)
    assert not starter.needs_capture(model)


def test_what_is_made_from_the_shipped_model_needs_a_capture(tiny_is_shipped, checkpoint, model, book, tmp_path):
    tiny_adapters.save(checkpoint, tmp_path / "adapter", target_modules="all-linear")
    plan = maslov.quantize(model, book, 4.5, store="none", sample=64, chunk=16)
    gguf = maslov.convert(checkpoint, tmp_path / "f16.gguf").path
    for changed in [maslov.load(tmp_path / "adapter"), plan.apply(model), maslov.load(gguf)]:
        assert starter.needs_capture(changed)


@pytest.mark.download
@pytest.mark.parametrize("options", [{}, {"weights": "stored"}, {"engine": "transformers"}])
def test_the_default_model_needs_no_capture(options, empty_cache, monkeypatch):
    """If this fails, run scripts/make_starter_samples.py."""
    forbid_sampling(monkeypatch)
    store = maslov.starter_store(maslov.load(defaults.MODEL, **options))
    assert store.info().tokens == defaults.STARTER_TOKENS


def test_the_default_model_needs_a_capture_once_it_is_changed(real, empty_cache):
    """From the hub, a commit stands for the weights. So whatever changes them must show beside that commit."""
    model = real(defaults.MODEL)
    other_revision = copy.copy(model)
    other_revision.provenance = replace(model.provenance, commit="0" * 40)
    vars(other_revision).pop("fingerprint", None)
    assert starter.needs_capture(other_revision)
    assert starter.needs_capture(rounded_model(maslov.load(defaults.MODEL, weights="stored"), [8] * 60, "rounded"))


@pytest.mark.download
def test_the_shipped_tokens_are_the_default_models():
    samples = Samples.load(SHIPPED_FILE)
    live = transformers.AutoModelForCausalLM.from_pretrained(defaults.MODEL, dtype=torch.float32)
    for number in [0, 100, len(samples.ids) - 1]:
        with torch.no_grad():  # this tokenizer adds no BOS
            logits = live(torch.tensor(samples.ids[None, number])).logits[0].double()  # [length, vocabulary]
        assert logits.argmax(1).tolist() == samples.greedy[number].tolist()

        # Each later token is the one whose share of the probability holds its draw. The first draw picks the opening.
        draws = np.random.default_rng([starter.STARTER_SEED, number]).random(len(logits))[1:]
        cumulative = np.pad(logits.softmax(1).cumsum(1).numpy(), [(0, 0), (1, 0)])
        for step, (draw, token) in enumerate(zip(draws, samples.ids[number, 1:])):
            assert cumulative[step, token] - 1e-3 < draw < cumulative[step, token + 1] + 1e-3


# Routes that come after the rest


@pytest.mark.parametrize("rules", defaults.RULE_SETS)
@pytest.mark.parametrize("kind", ["captured", "corpus"])
def test_late_routes_are_those_that_explain_gives(kind, rules, model, store, book, monkeypatch):
    if kind == "corpus":
        store = maslov.Store.build(model, book)
    monkeypatch.setattr(routing, "DECISIONS_AT_ONCE", 5)
    options = {"generate": 4, "token": " cat", "against": " mat", "lens": True, "need": True, "rules": rules}
    options["caps"] = maslov.Caps(recent=6, uni=9)
    expected = maslov.explain(model, PROMPT, store=store, **options)
    early = maslov.explain(model, PROMPT, store="none", detail=False, **options)

    routed = routing.with_routes(early, model.tokenizer, store)
    assert routed == replace(expected, details=None)
    assert with_details(routed, model, store).to_html() == expected.to_html()


def test_explain_answers_before_it_captures(small_starter, cli, checkpoint, monkeypatch):
    command = ["explain", PROMPT, "--model", checkpoint, "--token", " mat", "--against", " cat", "--lens", "--all"]
    printed = []
    sample = capture.sample

    def watched_sample(*arguments):
        printed.append(cli.capture.readouterr())
        return sample(*arguments)

    monkeypatch.setattr(capture, "sample", watched_sample)
    after = cli(*command)
    before = "".join(part.out for part in printed)
    assert "This happens once; --store none skips it." in "".join(part.err for part in printed)
    assert "The model predicts" in before and "Top heads and neurons" in before
    assert "Where it came from." in after and "Each decision" in after

    # Apart from how the routes are brought in, it is what every later run prints, and nothing comes twice.
    trace = maslov.explain(maslov.load(checkpoint), PROMPT, token=" mat")
    after = words(after).replace(f"Where it came from. {json.dumps(trace[-1].token)} is", "It is")
    after = after.replace(f'If the model picked "{trace.token.token}",', "If the model picked it,")
    assert sorted(f"{before} {after}".split()) == sorted(cli(*command).split())


def test_a_generated_text_is_shown_again_with_its_routes(small_starter, cli, checkpoint, monkeypatch):
    explain = Mock(wraps=maslov.explain)
    monkeypatch.setattr(maslov, "explain", explain)
    command = ["explain", PROMPT, "--model", checkpoint, "--generate", 4]
    first = cli(*command)
    assert explain.call_count == 1
    text_with_routes = cli(*command).split("\n\n")[0]
    assert "R retrieved" in text_with_routes
    assert first.index("What carried it.") < first.index(text_with_routes)


def test_the_first_page_and_json_are_like_later_ones(small_starter, cli, checkpoint, tmp_path, monkeypatch):
    command = ["explain", PROMPT, "--model", checkpoint, "--generate", 2]
    cli(*command, "--html", tmp_path / "first.html")
    cli(*command, "--html", tmp_path / "later.html")
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "later.html").read_bytes()
    later = cli.json(*command)
    monkeypatch.setenv("MASLOV_CACHE", str(tmp_path / "another cache"))
    assert cli.json(*command) == later


@pytest.mark.parametrize("output", [[], ["--json"]])
@pytest.mark.parametrize("fault", [[""], [PROMPT, "--generate", 10**6], [PROMPT, "--token", ""], ["--ids", "999999"]])
def test_a_bad_prompt_is_refused_before_the_capture(fault, output, empty_cache, cli, checkpoint):
    cli.refusal("explain", *fault, *output, "--model", checkpoint)
    assert not empty_cache.exists()


def test_an_interrupted_capture_leaves_no_store(small_starter, empty_cache, cli, checkpoint, monkeypatch):
    with monkeypatch.context() as interrupted:
        interrupted.setattr(capture, "sample", Mock(side_effect=KeyboardInterrupt))
        status, out, _ = cli.run("explain", PROMPT, "--model", checkpoint)
    assert status == 130 and "What carried it." in out
    assert [path for path in (empty_cache / "stores").iterdir() if path.suffix != ".lock"] == []
    assert "Where it came from." in cli("explain", PROMPT, "--model", checkpoint)


def test_a_cancelled_batch_of_samples_stops_at_its_next_step(model):
    cancelled = threading.Event()
    bar = Mock()
    bar.update.side_effect = lambda _: cancelled.set()
    with cancelled_by(cancelled), pytest.raises(CancelledError):
        list(capture.over_samples(model, capture.SAMPLE_LENGTH, seed=0, bar=bar))
    assert bar.update.call_count == 1


def test_a_run_says_that_it_waits_for_another(small_starter, empty_cache, model, monkeypatch):
    held = FileLock(empty_cache / "stores" / f"{starter.starter_key(model)}.lock")
    held.acquire()
    log = Mock()
    log.info.side_effect = lambda *_: held.release()  # the other run gives up as soon as this one has spoken
    monkeypatch.setattr(starter, "log", log)
    monkeypatch.setattr(starter, "QUIET_WAIT", 0)
    assert maslov.starter_store(model).info().tokens == defaults.STARTER_TOKENS
    assert [call.args[0].split()[0] for call in log.info.call_args_list] == ["Waiting", "Capturing"]
