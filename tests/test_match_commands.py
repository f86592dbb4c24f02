"""The match columns and the rule `longest`, through explain, survey and report."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import brute_matches as brute
import maslov
import tiny
from browsing import chromium, opened

COLUMNS = ["match_length", "match_count", "match_token_id", "match_prob", "recited_length", "copied_length"]
PROMPT = "the cat sat on the mat and the dog"


@pytest.fixture(scope="module")
def written(model):
    """The prompt's ids, and what the model writes after them."""
    return maslov.explain(model, PROMPT, store="none", generate=20).ids


@pytest.fixture(scope="module")
def documents(model, written):
    return [model.tokenizer.encode(tiny.prose(60, seed=2)), [5, 6, *written]]


@pytest.fixture(scope="module")
def folder(model, documents, tmp_path_factory):
    """It has the documents in `texts`, and their store in `store`."""
    folder = tmp_path_factory.mktemp("matches")
    maslov.Store.build(model, brute.id_files(documents, folder), out=folder / "store")
    return folder


def expected_row(documents, context, token):
    return brute.match_columns(documents, context, token) | {"copied_length": brute.copied_length(context, token)}


def test_explain_has_the_columns(model, folder, documents, written):
    trace = maslov.explain(model, written, store=folder / "store")
    for position, decision in enumerate(trace):
        expected = expected_row(documents, written[: position + 1], decision.token_id)
        assert {name: getattr(decision, name) for name in COLUMNS} == expected


@pytest.mark.parametrize("sampling", [{"chunk": 16}, {"window": 8, "stride": 3}, {"chunk": 32, "sample": 40}])
def test_a_survey_has_the_columns(model, folder, documents, sampling, tmp_path):
    run = maslov.survey(
        model, folder / "texts", store=folder / "store", out=tmp_path / "run", shard_size=32, **sampling
    )
    rows = run.folder.read(run.shards).to_pylist()
    assert max(row["match_length"] for row in rows) >= 8
    for row in rows:
        context = run.context_ids(row["document"], row["position"]).tolist()
        assert {name: row[name] for name in COLUMNS} == expected_row(documents, context, row["token_id"])


def test_without_an_index_only_copies_are_measured(model, store, written, caplog):
    for without in ("none", store):
        frame = maslov.explain(model, written * 2, store=without).to_frame()
        assert frame[COLUMNS[:-1]].isna().all(axis=None) and frame["copied_length"].max() >= len(written)
    assert not caplog.messages
    assert "longest" in {one.rule for one in maslov.explain(model, written * 2, store=store, rules="longest")}
    assert "looks only in the context" in caplog.text


def test_a_report_routes_by_either_set_of_rules(cli, checkpoint, folder, tmp_path):
    store = ("--store", folder / "store")
    survey = ("survey", folder / "texts", "--model", checkpoint, *store, "--out")
    cli(*survey, tmp_path / "paper")
    printed = cli(*survey, tmp_path / "longest", "--rules", "longest")
    assert "with the rule longest" in " ".join(printed.split())  # the folder's path moves the line breaks
    frames = [maslov.Survey.load(tmp_path / rules).to_frame() for rules in ("paper", "longest")]
    pd.testing.assert_frame_equal(frames[0][COLUMNS], frames[1][COLUMNS])
    assert "longest" in set(frames[1]["rule"]) - set(frames[0]["rule"])

    for rules, other in (("paper", "longest"), ("longest", "paper")):
        own = cli.json("report", tmp_path / rules)
        rerouted = cli.json("report", tmp_path / other, *store, "--rules", rules)
        assert own["rules"] == rerouted["rules"] == rules
        assert own["surveys"][0]["tables"] == rerouted["surveys"][0]["tables"]
        assert ("longest" in own["surveys"][0]["tables"]["coverage_by_rule"]["rows"]) == (rules == "longest")
        assert "give --store too" in cli.refusal("report", tmp_path / other, "--rules", rules)
    assert "different rules" in cli("report", tmp_path / "paper", tmp_path / "longest", "--html", tmp_path / "a.html")
    assert "--rules was longest" in cli.refusal(*survey, tmp_path / "longest")
    assert "choose from paper, longest" in cli.refusal(*survey, tmp_path / "new", "--rules", "long")


def test_the_terminal_names_the_passage_and_the_store(cli, checkpoint, model, folder, store, written):
    explain = ("explain", PROMPT, "--generate", 10, "--model", checkpoint, "--store", folder / "store")
    length = len(written) - 10
    for rules, sentence in (("paper", f"The last {length} tokens occur 1 time"), ("longest", "The longest rule")):
        said = " ".join(cli(*explain, "--rules", rules).split())
        assert sentence in said and f"(001.json, token {length + 1})" in said

    trace = maslov.explain(model, tiny.prose(20), store=folder / "store")
    composed = next(decision for decision in trace if decision.route == "composed")
    ids = ",".join(map(str, trace.ids[: composed.position + 1]))
    said = cli("explain", "--ids", ids, "--model", checkpoint, "--store", folder / "store")
    assert f"That is relative to one store: {trace.store}".replace(" ", "") in "".join(said.split())


@pytest.mark.browser
def test_the_page_shows_the_match(model, folder, written, tmp_path):
    maslov.explain(model, written, store=folder / "store").save_html(tmp_path / "page.html")
    with chromium() as browser, opened(browser, tmp_path / "page.html") as page:
        page.keyboard.press("ArrowLeft")
        assert f"The last {len(written) - 1} tokens occur 1 time" in page.locator("#match").text_content()
        assert page.locator("#match-passage").text_content().endswith(f"(001.json, token {len(written)})")


def test_a_store_of_version_1_says_how_to_upgrade(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "formats/1", tmp_path / "saved"))
    explain = ("explain", "the cat sat", "--model", "bundle", "--store", "store")
    status, _, err = cli.run(*explain)
    assert (status, err.count("\n")) == (0, 1) and "maslov store upgrade store" in err
    assert "maslov store upgrade store" in cli.refusal(*explain, "--rules", "longest")

    before = cli.json("store", "info", "store")
    after = cli.json("store", "upgrade", "store")
    assert after == before | {"index": after["index"]} == cli.json("store", "upgrade", "store")
    cli("store", "build", "text.txt", "--model", "bundle", "--out", "new")
    upgraded, new = (cli.json(*explain[:-1], store)["decisions"] for store in ("store", "new"))
    assert upgraded == new and upgraded[-1]["match_length"] == 3


def test_a_store_of_version_2():
    formats = Path(__file__).parent / "formats"
    model = maslov.load(formats / "1/bundle")
    last = maslov.explain(model, "the cat sat", store=formats / "index/store")[-1]
    assert (last.match_length, last.match_count, last.match.passage.document) == (3, 2, "text.txt")
