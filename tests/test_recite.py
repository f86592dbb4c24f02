"""`recite`, against `transformers`, brute force and real greedy decoding."""

import gc
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special
from playwright.sync_api import expect

import maslov
import tiny
from browsing import chromium, opened
from maslov.recitation import scores
from maslov.views.pages import audit as audit_page

ROOT = Path(__file__).parents[1]
KNOWN = 300  # ids below this are tokens of the tiny tokenizer


def greedy(live, prompt, tokens):
    ids = list(map(int, prompt))
    for _ in range(tokens):
        ids.append(int(tiny.logits(live, ids)[-1].argmax()))
    return ids


def write_ids(path, documents):
    path.write_text("".join(json.dumps({"input_ids": list(map(int, ids))}) + "\n" for ids in documents))
    return path


def occurs(stretch, ids):
    return sum(ids[start : start + len(stretch)] == stretch for start in range(len(ids)))


def copied_length(context, token):
    wanted = [*context, token]
    return max((length for length in range(1, len(wanted)) if occurs(wanted[-length:], context)), default=0)


@pytest.fixture(scope="module")
def live():
    return tiny.live("llama")


@pytest.fixture(scope="module")
def documents(live):
    """The model wrote parts of them itself."""
    first = greedy(live, tiny.random_ids(6, 1, KNOWN), 14)
    first = greedy(live, [*first, *tiny.random_ids(5, 2, KNOWN)], 9)
    return [first, [7], tiny.random_ids(20, 3, KNOWN).tolist(), greedy(live, [5, 9], 12)]


@pytest.fixture(scope="module")
def texts(documents, tmp_path_factory):
    return write_ids(tmp_path_factory.mktemp("audit") / "texts.jsonl", documents)


@pytest.fixture(scope="module")
def corpus(documents):
    noise = tiny.random_ids(30, 4, KNOWN).tolist()
    return [noise, [*noise[:4], *documents[0][3:17], *noise[:9]], documents[0][12:28], documents[3], documents[3][2:]]


@pytest.fixture(scope="module")
def corpus_store(model, corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    return maslov.Store.build(model, write_ids(folder / "corpus.jsonl", corpus), out=folder / "store")


@pytest.mark.parametrize(
    ("family", "changes", "loading", "bos", "chunk"),
    [
        ("llama", {}, {}, True, 8),
        ("gpt2", {}, {"device": "torch-cpu"}, False, 13),
        ("gemma2", {"final_logit_softcapping": 2.0}, {}, True, None),
        ("gpt_neox", {}, {"engine": "transformers"}, False, 3),
    ],
)
def test_rows_are_transformers(family, changes, loading, bos, chunk, tmp_path):
    live = tiny.live(family, **changes)
    model = maslov.load(live, tiny.tokenizer(bos), **loading)
    prose = [tiny.prose(25, 1), "a", tiny.prose(4, 2), tiny.prose(9, 3)]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in prose))
    audit = maslov.recite(model, tmp_path / "rows.jsonl", chunk=chunk, cluster=maslov.Cluster(shard_size=11))

    documents = [tiny.tokenizer()(text)["input_ids"] for text in prose]
    frame = audit.to_frame()
    places = [[number, position] for number, ids in enumerate(documents) for position in range(len(ids) - 1)]
    assert frame[["document", "position"]].to_numpy().tolist() == places
    for row in frame.itertuples():
        ids = documents[row.document]
        seen = ids[audit.folder.plan.context_start(row.position) : row.position + 1]
        assert min(row.position, (chunk or tiny.CONTEXT) // 4) < len(seen) <= (chunk or tiny.CONTEXT)
        context = [0] * bos + seen
        logprobs = scipy.special.log_softmax(tiny.logits(live, context)[-1])
        assert (row.token_id, row.next_id) == (logprobs.argmax(), ids[row.position + 1])
        assert row.next_logprob == pytest.approx(logprobs[row.next_id], abs=2e-4)
        assert row.copied_length == copied_length(context, row.token_id)


def test_the_runs_are_those_that_greedy_decoding_writes(live, model, documents, texts):
    audit = maslov.recite(model, texts, min_length=9)
    assert [(run.document, run.start, run.length) for run in audit.recitations] == [(0, 6, 14), (0, 25, 9), (3, 2, 12)]
    for run in audit.recitations:
        written = greedy(live, audit.prompt_ids(run), run.length)
        assert written == documents[run.document][: run.start + run.length]
        assert run.text == model.tokenizer.decode(written[run.start :])
    assert len(maslov.recite(model, texts, min_length=10).recitations) == 2


def test_without_a_recitation_it_gives_the_longest_run(cli, checkpoint, texts):
    assert cli.json("recite", texts, "--model", checkpoint)["longest_run"] == 14
    shown = cli("recite", texts, "--model", checkpoint, "--limit", 16)
    assert "Its longest has 10." in shown  # the run that starts at token 6
    assert "as many as the limit allows" in shown


def test_figures(live, model, documents, texts):
    audit = maslov.recite(model, texts, min_length=9, min_k=25)
    all_logprobs = []
    for ids, figures in zip(documents, audit.documents, strict=True):
        logprobs = scipy.special.log_softmax(tiny.logits(live, ids), axis=1)[range(len(ids) - 1), ids[1:]]
        all_logprobs += logprobs.tolist()
        if len(ids) == 1:
            assert (figures.loss, figures.min_k, figures.share) == (None, None, 0)
            continue
        assert figures.loss == pytest.approx(-logprobs.mean(), abs=1e-4)
        assert figures.min_k == pytest.approx(np.sort(logprobs)[: len(logprobs) // 4].mean(), abs=1e-4)
    assert [figures.memorised + figures.copied for figures in audit.documents] == [23, 0, 0, 12]
    assert audit.memorised.share + audit.copied.share == pytest.approx(35 / sum(map(len, documents)))
    assert audit.memorised.low < audit.memorised.share < audit.memorised.high
    assert audit.loss.value == pytest.approx(-np.mean(all_logprobs), abs=1e-4)
    assert audit.loss.low < audit.loss.value < audit.loss.high


def test_no_run_is_not_taken_for_certainty(model, texts):
    share = maslov.recite(model, texts).memorised
    assert share.share == 0
    assert share.high > 0.5


def test_a_run_that_repeats_its_context_is_copied(tmp_path):
    live = tiny.live("gemma2", tie_word_embeddings=True)  # which only repeats its input
    ids = greedy(live, tiny.random_ids(5, 0, KNOWN), 40)
    audit = maslov.recite(maslov.load(live, tiny.tokenizer()), write_ids(tmp_path / "loop.jsonl", [ids]))
    (run,) = audit.recitations
    assert run.kind == "copied"
    assert run.copied_from < run.start + run.length - 8
    assert occurs(ids[run.copied_from : run.copied_from + 8], ids[run.copied_from + 1 :])
    assert (audit.memorised.share, audit.copied.share) == (0, run.length / len(ids))


def test_spans_are_brute_forces_and_name_the_runs_sources(model, documents, texts, corpus, corpus_store):
    audit = maslov.recite(model, texts, store=corpus_store, min_length=9, min_span=5)

    def count(ids, start, stop):
        return sum(occurs(ids[start:stop], other) for other in corpus) if start >= 0 and stop <= len(ids) else 0

    expected = [
        (number, start, stop - start, count(ids, start, stop))
        for number, ids in enumerate(documents)
        for start in range(len(ids))
        for stop in range(start + 5, len(ids) + 1)
        if count(ids, start, stop) and not count(ids, start - 1, stop) and not count(ids, start, stop + 1)
    ]
    assert [(span.document, span.start, span.length, span.count) for span in audit.spans] == expected
    assert [figures.sourced for figures in audit.documents] == [25, 0, 0, 14]
    for span in audit.spans:
        for place in span.places:
            assert (
                corpus[place.number][place.position :][: span.length]
                == documents[span.document][span.start :][: span.length]
            )

    assert [run.span and (run.span.start, run.span.length) for run in audit.recitations] == [(6, 11), None, (2, 12)]
    name = corpus_store.index.name
    assert [run.sources for run in audit.recitations] == [[name(1)], [], [name(3), name(4)]]
    assert maslov.recite(model, texts, store=corpus_store, min_length=9, min_span=99).recitations[-1].span.count == 2


def test_a_run_says_where_its_context_was_cut(tmp_path):
    live = tiny.live("gemma2", tie_word_embeddings=True)  # which only repeats its input
    loop = write_ids(tmp_path / "loop.jsonl", [greedy(live, tiny.random_ids(5, 0, KNOWN), 30)])
    audit = maslov.recite(maslov.load(live, tiny.tokenizer()), loop, min_length=1, chunk=8)
    assert any(run.first_chunk_length < run.length for run in audit.recitations)
    for run in audit.recitations:
        prompt = audit.prompt_ids(run)
        written = greedy(live, prompt, run.first_chunk_length)
        assert written == audit.folder.corpus.ids(run.document)[run.context_start :][: len(written)].tolist()
        assert run.first_chunk_length == min(run.length, 8 + 1 - len(prompt))


def test_a_store_without_a_corpus_says_so(cli, checkpoint, texts, store):
    status, out, err = cli.run("recite", texts, "--model", checkpoint, "--store", store.name, "--json")
    assert (status, json.loads(out)["spans"]) == (0, [])
    assert "No sources are named" in err


def test_a_stopped_audit_goes_on(model, texts, tmp_path, monkeypatch):
    options = {"min_length": 9, "cluster": maslov.Cluster(shard_size=8), "out": tmp_path / "audit"}
    whole = maslov.recite(model, texts, **options).to_json()
    last = max((tmp_path / "audit/decisions").iterdir())
    last.unlink()
    with pytest.raises(maslov.InputError, match="unfinished"):
        maslov.Audit.load(tmp_path / "audit")

    scored = []
    score = scores.Scorer.__call__
    monkeypatch.setattr(scores.Scorer, "__call__", lambda self, batch: scored.append(len(batch)) or score(self, batch))
    assert maslov.recite(model, texts, **options).to_json() == whole
    assert scored == [13]
    assert len(maslov.Audit.load(tmp_path / "audit", min_length=10).recitations) == 2

    last.write_bytes(last.read_bytes()[:100])
    with pytest.raises(maslov.InputError, match=f"{last.name} is damaged"):
        maslov.recite(model, texts, **options)


def test_another_audit_is_refused(cli, checkpoint, texts, book, tmp_path):
    command = ("recite", "--model", checkpoint, "--out", tmp_path / "audit")
    cli(*command, texts)
    assert "other text" in cli.refusal(*command, book)
    assert f"--chunk {tiny.CONTEXT}" in cli.refusal(*command, texts, "--chunk", 8)
    assert "no --limit" in cli.refusal(*command, texts, "--limit", 8)
    assert "other than an audit" in cli.refusal("recite", texts, "--model", checkpoint, "--out", checkpoint)


@pytest.mark.parametrize(
    "option", [("--min", 0), ("--min-span", 0), ("--min-k", 0), ("--min-k", "nan"), ("--chunk", 97), ("--limit", 1)]
)
def test_bad_settings_are_refused_by_their_flag(cli, checkpoint, texts, tmp_path, option):
    assert f"{option[0]} " in cli.refusal("recite", texts, "--model", checkpoint, "--out", tmp_path / "audit", *option)
    assert not (tmp_path / "audit").exists()


def test_without_a_folder_the_rows_last_as_long_as_the_audit(model, texts):
    audit = maslov.recite(model, texts, limit=10)
    scratch = audit.folder.path
    assert (audit.path, len(audit.to_frame())) == (None, 9)
    del audit
    gc.collect()
    assert not scratch.exists()


@pytest.mark.slow
def test_workers_give_the_same_rows(model, book):
    here = maslov.recite(model, book, chunk=16)
    there = maslov.recite(model, book, chunk=16, cluster=maslov.Cluster(workers=2, shard_size=64))
    pd.testing.assert_frame_equal(there.to_frame(), here.to_frame(), atol=2e-4)


def test_the_command(cli, checkpoint, texts, corpus_store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    command = ("recite", texts, "--model", checkpoint, "--store", corpus_store.name, "--min", 9)
    document = cli.json(*command)
    assert document["low"] <= document["share"] <= document["high"]
    assert {"document", "start", "length", "kind", "text"} <= set(document["recitations"][0])
    assert {"document", "start", "length", "count", "sources"} <= set(document["spans"][0])
    assert document["spans"][0]["sources"][0] in cli(*command)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_each_mark_on_the_page_leads_to_its_source(browser, model, texts, corpus_store, tmp_path):
    audit = maslov.recite(model, texts, store=corpus_store, min_length=9, min_span=5)
    audit.save_html(tmp_path / "audit.html")
    with opened(browser, tmp_path / "audit.html", width=400) as page:
        targets = page.locator("a[href]:not(.close)").evaluate_all("links => links.map(link => link.hash.slice(1))")
        assert {target.split("-")[0] for target in targets} >= {"run", "span"}
        assert all(page.locator(f"[id='{target}']").count() == 1 for target in targets)
        page.locator("a[href='#run-3-2']").first.click()
        assert corpus_store.index.name(3) in page.locator("aside:visible").inner_text()


def test_in_a_notebook_a_mark_brings_its_source_into_view(browser, model, texts, corpus_store, tmp_path):
    audit = maslov.recite(model, texts, store=corpus_store, min_length=9, min_span=5)
    notebook = tmp_path / "notebook.html"
    notebook.write_text("<meta charset=utf-8>" + audit._repr_html_(), encoding="utf-8")
    with opened(browser, notebook) as page:
        frame = page.frame_locator("iframe")
        frame.locator("a[href^='#run-']").first.click()
        expect(frame.locator("aside:visible")).to_be_in_viewport(timeout=20_000)
        frame.locator("aside:visible .close").click()
        expect(frame.locator("aside:visible")).to_have_count(0, timeout=20_000)
        assert frame.locator("h2", has_text="The text").is_visible()


def test_a_page_keeps_text_as_text_and_stays_small(browser, model, tmp_path, monkeypatch):
    monkeypatch.setattr(audit_page, "MOST_SHOWN", 150)
    hostile = "<img src=x onerror=alert(1)></div> café\n"
    (tmp_path / "<b>.txt").write_text(hostile + tiny.prose(2000), encoding="utf-8")
    (tmp_path / "source.txt").write_text(hostile, encoding="utf-8")
    store = maslov.Store.build(model, tmp_path / "source.txt", out=tmp_path / "store")
    maslov.recite(model, tmp_path / "<b>.txt", store=store).save_html(tmp_path / "audit.html")
    with opened(browser, tmp_path / "audit.html") as page:
        text = page.locator("section > .text").inner_text()
        assert text.startswith(hostile)
        assert text.endswith("tokens not shown")
        assert page.locator("main img, main b").count() == 0


def test_a_full_page_links_only_to_tokens_that_it_shows(model, texts, tmp_path, monkeypatch):
    monkeypatch.setattr(audit_page, "MOST_SHOWN", 100)
    run = maslov.recite(model, texts, min_length=9).recitations[0]
    audit = maslov.recite(model, write_ids(tmp_path / "long.jsonl", [tiny.random_ids(600, 5, KNOWN)]))
    # The first run fills the page. The second is shown as its surroundings, but what it repeats is far away.
    audit.recitations = [
        replace(run, start=400, length=100),
        replace(run, start=370, length=20, kind="copied", copied_from=100),
    ]
    html = audit_page.audit_page(audit)

    targets = set(re.findall(r'href="#((?:run|token)-[^"]+)"', html))
    assert "run-0-370" in targets
    assert targets <= set(re.findall(r' id="([^"]+)"', html))
    assert "It repeats the text at token 100, which is not shown." in html
    assert re.findall(r"(\d+) tokens not shown", html) == ["360", "60"]


def test_pythia_knows_the_licence_and_not_the_novel(real, tmp_path):
    model = real("EleutherAI/pythia-160m")
    store = maslov.Store.build(model, [ROOT / "examples/texts/train.txt", ROOT / "LICENSE"], out=tmp_path / "store")
    audit = maslov.recite(model, ROOT / "LICENSE", store=store, limit=300)
    run = audit.recitations[0]
    assert run.kind == "memorised"
    assert [Path(source).name for source in run.sources] == ["LICENSE"]

    prompt = audit.prompt_ids(run)
    trace = maslov.explain(model, prompt, generate=run.length, store="none")
    assert (
        model.tokenizer.decode([decision.token_id for decision in trace[len(prompt) - 1 :]][: run.length]) == run.text
    )
    assert not maslov.recite(model, ROOT / "examples/texts/holdout.txt", limit=500).recitations
