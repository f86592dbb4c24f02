"""Every command and page on models that transformers runs, at each level."""

import pytest

import maslov
import tiny
import zoo
from browsing import chromium, opened

PROMPT = "the cat sat in the tower"
LEVELS = {"nemotron_h": "circuit", "mamba": "block", "openai-gpt": "layer"}
CIRCUIT_COLUMNS = ["pr", "pr_signed", "mu", "top_source", "top_dla", "top_pivotality", "top_supports"]


@pytest.fixture(scope="module", params=LEVELS)
def folder(request, tmp_path_factory):
    return tiny.save(zoo.live(request.param), tmp_path_factory.mktemp("models") / request.param)


@pytest.fixture(scope="module")
def hooked(folder):
    return maslov.load(folder)


@pytest.fixture(scope="module")
def run(hooked, book, store, tmp_path_factory):
    probes = {"head_sweep": True} if hooked.level == "circuit" else {}
    return maslov.survey(hooked, book, store=store, out=tmp_path_factory.mktemp("run"), limit=60, chunk=6, **probes)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def test_what_the_level_cannot_give_is_null_with_the_reason(folder, run, store, cli):
    level = LEVELS[folder.name]
    is_coarse = level != "circuit"
    common = (PROMPT, "--model", folder)
    explained = cli.json("explain", *common, "--store", store.name, "--against", " dog")
    reported = cli.json("report", run.path)
    for document in (explained, reported, run.to_json(), cli.json("ablate", *common, "--each", "block")):
        assert (document["engine"], document["level"]) == ("transformers", level)
        assert bool(document["level_reason"]) == is_coarse

    assert [explained["decisions"][-1][name] is None for name in CIRCUIT_COLUMNS] == [is_coarse] * 7
    assert (run.to_frame()[CIRCUIT_COLUMNS].isna() == is_coarse).all(axis=None)
    assert ("participation" not in reported["surveys"][0]["tables"]) == is_coarse
    for words in (("explain", *common, "--store", "none", "--all"), ("report", run.path)):
        assert ("Heads and neurons are not measured" in " ".join(cli(*words).split())) == is_coarse


def test_an_exported_program_gives_the_models_token(folder, hooked, store, cli, tmp_path):
    exported = cli.json("export", PROMPT, "--model", folder, "--store", store.name, "--out", tmp_path / "d.dl")
    assert exported["engine"] == "transformers"
    assert cli.json("eval", tmp_path / "d.dl")["relations"]["decide"] == [[hooked.logits(PROMPT)[-1].argmax()]]


def test_asking_for_heads_of_a_coarse_model(book, cli, tmp_path):
    common = ("--model", tiny.save(zoo.live("mamba"), tmp_path / "mamba"))
    for words in (
        ("ablate", PROMPT, "--source", "L0.H0"),
        ("ablate", PROMPT, "--each", "head"),
        ("survey", book, "--ablate", "--store", "none", "--out", tmp_path / "out"),
        ("survey", book, "--repair", "--store", "none", "--out", tmp_path / "out"),
        ("export", PROMPT, "--level", "head", "--store", "none", "--out", tmp_path / "out"),
    ):
        assert "splits only into blocks" in cli.refusal(*words, *common)
    assert not (tmp_path / "out").exists()


def test_commands_that_need_the_kernel_say_so(checkpoint, book, store, cli, tmp_path):
    out = ("--out", tmp_path / "out")
    cli("certify", PROMPT, "--model", checkpoint, "--controls", 0, "--out", tmp_path / "c.json")
    for words in (
        ("quantize", book, "--bits", 4),
        ("certify", PROMPT),
        ("certify", "--check", tmp_path / "c.json"),
        ("attention", PROMPT),
        ("paths", PROMPT),
        ("geometry",),
        ("reproduce", "--store", store.name, "--holdout", book, "--out", tmp_path / "claims"),
    ):
        assert "needs the native engine" in cli.refusal(*words, "--model", checkpoint, "--engine", "transformers")
    assert "needs the native engine" in cli.refusal("convert", checkpoint, *out, "--engine", "transformers")
    assert not (tmp_path / "out").exists()


def test_the_pages(browser, hooked, run, store, tmp_path):
    is_coarse = hooked.level != "circuit"
    trace = maslov.explain(hooked, PROMPT, store=store)
    trace.save_html(tmp_path / "trace.html")
    with opened(browser, tmp_path / "trace.html") as page:
        page.keyboard.press("ArrowLeft")
        assert page.text_content("#margin") == f"{trace[-2].margin:.3f}"
        assert page.is_visible("#heads") == page.is_visible("#mu") == (not is_coarse)
        assert ("Heads and neurons are not measured" in page.inner_text("body")) == is_coarse
        assert not any(word in page.inner_text("body") for word in ("undefined", "NaN", "null"))

    maslov.ablate(hooked, PROMPT, each="block").save_html(tmp_path / "ablation.html")
    with opened(browser, tmp_path / "ablation.html") as page:
        assert hooked.sources.blocks[-1].name in page.inner_text("body")
