"""Models from a mock hub: what is fetched, what the cache stands in for, and what its failures say."""

import json
import shutil

import numpy as np
import pytest
import transformers
from huggingface_hub import constants

import maslov
import mock_hub
import tiny

REPO = "lab/tiny"
IDS = tiny.random_ids(12)
REFUSALS = [
    (401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "rejects your token"),
    (401, {"X-Error-Code": "RepoNotFound"}, "unknown to the hub"),
    (403, {"X-Error-Code": "GatedRepo"}, "accept its terms"),
    (403, {"X-Error-Message": "This token may not read gated repos"}, "403: This token may not read gated repos"),
    (429, {}, "rate limit"),
    (503, {}, "try again later"),
]


@pytest.fixture
def hub(tmp_path, checkpoint):
    with mock_hub.serving(tmp_path) as served:
        served.first_commit = served.push(REPO, checkpoint)
        yield served


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "copy")


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    return tiny.save(tiny.live("llama", seed=1), tmp_path_factory.mktemp("retrained"), max_shard_size="50KB")


def assert_same_logits(model, folder):
    np.testing.assert_array_equal(model.logits(IDS), maslov.load(folder).logits(IDS))


def go_offline(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def test_a_cached_branch_takes_one_request_and_a_cached_commit_none(hub, checkpoint):
    first = maslov.load(REPO)
    hub.requests.clear()
    assert maslov.load(REPO).fingerprint == first.fingerprint
    assert len(hub.requests) == 1
    assert_same_logits(maslov.load(REPO, revision=hub.first_commit), checkpoint)
    assert len(hub.requests) == 1


def test_a_tokenizer_fetches_no_weights(hub):
    maslov.load_tokenizer(REPO)
    assert "tokenizer.json" in hub.downloads and "model.safetensors" not in hub.downloads


def test_a_new_commit_is_followed_and_the_old_one_is_named(hub, checkpoint, retrained, caplog, monkeypatch):
    old = maslov.load(REPO)
    new_commit = hub.push(REPO, retrained)
    with caplog.at_level("INFO", "maslov"):
        new = maslov.load(REPO)
    assert hub.first_commit in caplog.text and new.provenance.commit == new_commit
    assert_same_logits(new, retrained)

    go_offline(monkeypatch)
    assert maslov.load(REPO).fingerprint == new.fingerprint
    assert maslov.load(REPO, revision=hub.first_commit).fingerprint == old.fingerprint
    theirs = transformers.AutoModelForCausalLM.from_pretrained(REPO).requires_grad_(False)
    np.testing.assert_allclose(new.logits(IDS), tiny.logits(theirs, IDS), atol=1e-4)


def test_a_survey_names_the_commit_that_it_needs(hub, retrained, book, tmp_path):
    options = {"store": "none", "limit": 4, "out": tmp_path / "run"}
    maslov.survey(maslov.load(REPO), book, **options)
    hub.push(REPO, retrained)
    with pytest.raises(maslov.InputError, match=f"another commit.*revision.*{hub.first_commit}"):
        maslov.survey(maslov.load(REPO), book, **options)
    assert maslov.survey(maslov.load(REPO, revision=hub.first_commit), book, **options).complete


def test_branches_keep_their_own_weights(hub, checkpoint, retrained, monkeypatch):
    hub.push(REPO, retrained, branch="refs/pr/1")
    for _ in ("online", "offline"):
        assert_same_logits(maslov.load(REPO, revision="refs/pr/1"), retrained)
        assert_same_logits(maslov.load(REPO), checkpoint)
        go_offline(monkeypatch)


def test_a_cache_that_only_a_tokenizer_filled_is_completed(hub, copy):
    (copy / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, 7]}))
    hub.push(REPO, copy)
    transformers.AutoTokenizer.from_pretrained(REPO)
    assert "generation_config.json" not in hub.downloads
    assert maslov.load(REPO).spec.end_ids == (0, 7)


def test_a_template_for_tools_is_kept(hub, copy):
    theirs = transformers.AutoTokenizer.from_pretrained(copy)
    theirs.chat_template = {"default": "plain", "tool_use": "with tools"}
    theirs.save_pretrained(copy)
    hub.push(REPO, copy)
    for ours in (maslov.load_tokenizer(REPO), maslov.load(tiny.live("llama"), theirs).tokenizer):
        assert (ours.settings["chat_template"], ours.settings["tool_use_template"]) == ("plain", "with tools")


def test_a_cache_that_may_lack_a_file_is_used_with_a_warning(hub, monkeypatch, caplog, tmp_path):
    maslov.load(REPO)
    next(tmp_path.rglob("snapshots/*/generation_config.json")).unlink()
    go_offline(monkeypatch)
    maslov.load(REPO)
    assert "lacks generation_config.json" in caplog.text


@pytest.mark.parametrize("trouble", ["dropped", "silent", "offline", 401, 429, 503])
def test_the_cache_stands_in_after_one_try(hub, checkpoint, trouble, monkeypatch, caplog):
    maslov.load(REPO)
    hub.requests.clear()
    if trouble == "offline":
        go_offline(monkeypatch)
    elif isinstance(trouble, int):
        hub.refusal = (trouble, {})
    else:
        hub.connection = trouble
        monkeypatch.setattr(maslov.checkpoints.hub, "SHORT_WAIT", 0.2)
    with caplog.at_level("INFO", "maslov"):
        assert_same_logits(maslov.load(REPO), checkpoint)
    assert len(hub.requests) <= 1
    assert ("Using the cached commit" in caplog.text) == (trouble != "offline")
    assert "lacks" not in caplog.text


@pytest.mark.parametrize("refused", ["refusal", "file_refusal"])
@pytest.mark.parametrize(("status", "headers", "said"), REFUSALS)
def test_a_refusal_keeps_its_cause(hub, refused, status, headers, said, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)  # between retries
    setattr(hub, refused, (status, headers))
    with pytest.raises(maslov.InputError, match=said) as refusal:
        maslov.load(REPO)
    assert "\n" not in str(refusal.value)


def test_other_failures_are_named(hub, cli, monkeypatch, tmp_path):
    explain = ("explain", "a", "--model")
    assert "unknown to the hub" in cli.refusal(*explain, "lab/other")
    assert "check --revision" in cli.refusal(*explain, REPO, "--revision", "step9")
    assert "neither a folder nor a hub id" in cli.refusal(*explain, "no/such/folder")
    (tmp_path / "hub-cache").write_text("a file is in the way")
    assert "set HF_HUB_CACHE" in cli.refusal(*explain, REPO)
    hub.connection = "dropped"
    assert "check the connection" in cli.refusal(*explain, REPO)
    go_offline(monkeypatch)
    assert "HF_HUB_OFFLINE is set" in cli.refusal(*explain, REPO)


def test_weights_never_come_from_another_commit(hub, retrained, monkeypatch, cli):
    maslov.load(REPO)
    hub.push(REPO, retrained)
    maslov.load_tokenizer(REPO)
    go_offline(monkeypatch)
    assert f"--revision {hub.first_commit}, which is in the cache" in cli.refusal("explain", "a", "--model", REPO)


def test_a_refused_commit_leaves_the_cache_at_the_one_before(hub, checkpoint, retrained, monkeypatch):
    maslov.load(REPO)
    hub.push(REPO, retrained)
    hub.file_refusal = (403, {})
    with pytest.raises(maslov.InputError, match="denies access"):
        maslov.load(REPO)
    go_offline(monkeypatch)
    assert_same_logits(maslov.load(REPO), checkpoint)


def test_an_adapter_is_told_from_one_that_was_merged(hub, copy, checkpoint, caplog):
    (copy / "adapter_config.json").write_text("{}")
    hub.push(REPO, copy)
    assert_same_logits(maslov.load(REPO), checkpoint)
    assert "adapter_config.json beside whole weights" in caplog.text
    (copy / "model.safetensors").rename(copy / "adapter_model.safetensors")
    hub.push(REPO, copy)
    with pytest.raises(maslov.InputError, match="has no peft_type"):
        maslov.load(REPO)
