"""The explorer and the other pages, as a browser shows them."""

from concurrent.futures import ThreadPoolExecutor
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.special import softmax

import maslov
import tiny
from browsing import chromium, opened
from maslov.views.terminal import quoted

PROMPT = "the cat sat in the tower, and the dog sat in the river. the cat sat in the"
HOSTILE = (
    'a<b & "c" </script><!-- [bold] $x^$ {{ 1 }}\n\n\t\x1b[31m \u202e\u05e9\u05dc\u05d5\u05dd \U0001f9ec <img src=x> \\'
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def explained(cli, checkpoint, store, tmp_path):
    path = tmp_path / "page.html"
    document = cli.json("explain", PROMPT, "--model", checkpoint, "--store", store.name, "--html", path)
    return path, document["decisions"]


def cells(page, table):
    return [row.locator("td").all_text_contents() for row in page.locator(f"{table} tr:has(td)").all()]


def number(text):
    return float(text.replace("\u2212", "-").rstrip("%"))


def test_details_equal_brute_force(pair, store):
    live, model = pair
    trace = maslov.explain(model, PROMPT, store=store)
    logits = tiny.logits(live, trace.ids).astype(float)  # [positions, vocabulary]
    for row, detail, own in zip(trace, trace.details, logits, strict=True):
        top_probs = [softmax(own * 10 / tenths).max() for tenths in range(1, 11)]
        leads = [own.max() - own[rival.token_id] for rival in row.rivals[1:]]
        proposed_probs = softmax(own)[[proposal.token_id for proposal in detail.proposed]]
        assert detail.top_probs[1:] == pytest.approx(top_probs, abs=1e-3)
        assert np.sum(detail.leads, axis=1) == pytest.approx(leads, abs=1e-4)
        assert detail.section.facet_distance == pytest.approx(row.facet_distance, abs=1e-4)
        assert detail.proposed[0].token_id == row.store_token_id
        assert [proposal.prob for proposal in detail.proposed] == pytest.approx(proposed_probs, abs=1e-5)
    static = [trace[-1].margin - row.static_gap for row in maslov.ablate(model, PROMPT, each="head").results]
    assert np.ravel(trace.details[-1].heads) == pytest.approx(static, abs=1e-4)


def test_picking_by_mouse_keyboard_and_address(browser, explained):
    path, decisions = explained

    def shows(at):
        row = decisions[at]
        headline = page.text_content("#headline")
        assert f"{quoted(row['read'])} at position {at}, the model predicts {quoted(row['token'])}" in headline
        assert page.text_content("#summary").startswith(f"It is {row['route']}")
        for name in ("margin", "facet_distance"):
            assert number(page.text_content(f"#{name}")) == pytest.approx(row[name], abs=6e-4)
        assert page.text_content("#mu") == f"{row['mu']} of 12"
        assert [(name, own.removesuffix(" ✓")) for name, _, _, own in cells(page, "#circuits")] == [
            (circuit["name"], quoted(circuit["own_token"])) for circuit in row["circuits"]
        ]
        assert row["route"] in page.get_attribute("[aria-selected=true]", "class")
        assert page.locator("#heads td").count() == 12
        assert page.locator("#section polygon").count() > 2

    with opened(browser, path) as page:
        shows(len(decisions) - 1)
        page.click("#at-4")
        shows(4)
        for key, at in (("ArrowRight", 5), ("End", len(decisions) - 1), ("Home", 0), ("ArrowLeft", 0)):
            page.keyboard.press(key)
            shows(at)
        page.click("#next")
        page.select_option("#colour", "margin")
        assert page.locator("#text .scaled").count() == len(decisions)
        assert page.evaluate("location.hash") == "#at=1&colour=margin"
        page.reload()
        assert page.input_value("#colour") == "margin"
        assert "at position 1," in page.text_content("#headline")
    with opened(browser, path, "#at=-x&colour=<b>", width=360, color_scheme="dark") as page:
        shows(len(decisions) - 1)
        page.focus("#text")
        page.keyboard.press("ArrowUp")
        assert int(page.get_attribute("[aria-selected=true]", "data-at")) < len(decisions) - 1


def test_the_slider_and_the_switches(browser, explained, model):
    path, decisions = explained
    row = decisions[-1]
    logits = model.logits(PROMPT)[-1].astype(float)
    rivals = [rival["token_id"] for rival in row["rivals"]]
    with opened(browser, path) as page:
        for stop, temperature in (("0", 1), ("7", 0.3), ("10", 1e-9)):
            page.fill("#temperature", stop)
            probs = 100 * softmax(logits / temperature)[rivals]
            shown = [number(prob) for _, _, prob, _ in cells(page, "#rivals")]
            assert shown == pytest.approx([*probs, 100 - probs.sum()], abs=0.06)

        parts = row["block_pivotalities"]
        total = page.locator("#waterfall .number").last
        shown = [number(text) for text in page.locator("#waterfall .number").all_text_contents()]
        assert shown == pytest.approx([*parts.values(), row["bias_pivotality"], row["margin"]], abs=0.006)
        helping = [name for name, part in parts.items() if part > 0]
        for name in helping:
            page.uncheck(f"#waterfall [value='{name}']")
        assert number(total.text_content()) == pytest.approx(row["margin"] - sum(map(parts.get, helping)), abs=0.01)
        assert "flips" in page.text_content("#static-verdict")
        assert "static" in page.text_content("#static-verdict")
        page.click("#restore")
        assert number(total.text_content()) == pytest.approx(row["margin"], abs=0.006)


def test_text_stays_text_in_the_explorer(browser, model, store, tmp_path):
    for rules in (store, "none"):
        maslov.explain(model, HOSTILE, store=rules).save_html(tmp_path / "page.html")
        with opened(browser, tmp_path / "page.html", width=360) as page:
            lines = "\n".join(page.locator("#text > div").all_text_contents())
            assert lines.startswith(HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e"))
            for _ in HOSTILE:
                page.keyboard.press("ArrowLeft")
            assert not page.locator("img").count()


def test_every_other_page(browser, cli, tmp_path):
    folder = tiny.save(tiny.live("llama"), tmp_path / "$a^$ <img src=x>")
    text = tmp_path / "text.txt"
    path = tmp_path / "page.html"
    store = tmp_path / "store"
    text.write_text((HOSTILE + tiny.prose(20)) * 4, encoding="utf-8")
    cli("store", "capture", text, "--model", folder, "--out", store)
    common = ("--model", folder, "--store", store)
    cli("survey", text, *common, "--chunk", 32, "--ablate", "--out", tmp_path / "run")
    # Each command, and what its page must show of its JSON document.
    commands = {
        ("ablate", HOSTILE, "--each", "head", *common): lambda d: f"{d['results'][0]['lead']:+.3f}",
        ("attention", HOSTILE, *common): lambda d: f"{d['sweep'][-1]['agreement']:.1%}",
        ("paths", HOSTILE, "--validate", *common): lambda d: f"{d['beam'][0]['contribution']:+.3g}",
        ("geometry", text, "--prompt", HOSTILE, "--per-route", 8, *common): lambda d: d["model"],
        ("report", tmp_path / "run"): lambda d: f"{d['routes']['retrieved']['share']:.1%}",
    }
    for arguments, figure in commands.items():
        document = cli.json(*arguments, "--html", path)
        with opened(browser, path, width=360) as page:
            shown = page.text_content("main")
            assert figure(document) in shown
            assert folder.name in shown
            assert page.locator("figure svg").count()
            assert not page.locator("img").count()
    _, _, from_first_plot = path.read_text(encoding="utf-8").partition("<svg")
    assert folder.name in unescape(from_first_plot)


@pytest.mark.slow
def test_figures_and_the_size_of_a_report(cli, model, store, book, tmp_path):
    small = maslov.Store.build(model, book, out=tmp_path / "small")
    short = maslov.survey(model, [book], store=store, chunk=32, out=tmp_path / "short")
    long = maslov.survey(model, [book] * 8, store=store, chunk=32, out=tmp_path / "long")
    assert len(maslov.report(long).to_html()) < 1.15 * len(maslov.report(short).to_html())
    cli("report", short.path, "--store", small.name, "--store", store.name, "--figures", tmp_path / "figures")
    for name in ("split", "store_size", "margin_by_route", "simplex", "best_path"):
        assert (tmp_path / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert "</svg>" in (tmp_path / f"figures/{name}.svg").read_text()


def test_a_page_made_in_python_names_no_flag(model, store, book, tmp_path):
    routed = maslov.survey(model, [book], store=store, chunk=32, out=tmp_path / "routed")
    unrouted = maslov.survey(model, [book], store="none", chunk=32, out=tmp_path / "unrouted")
    assert "`store` gives them one" in maslov.report([routed, unrouted]).to_html()
    sweep = maslov.ablate(model, PROMPT, [f"L0.N{neuron}" for neuron in range(21)]).to_html()
    assert "JSON gives every one" in sweep
    assert "--json" not in sweep


def test_a_page_replaces_only_a_page(cli, checkpoint, tmp_path):
    (tmp_path / "notes.html").write_text("mine")
    arguments = ("explain", "the cat", "--model", checkpoint, "--store", "none", "--html")
    assert "something other" in cli.refusal(*arguments, tmp_path / "notes.html")
    assert "no folder" in cli.refusal(*arguments, tmp_path / "absent/page.html")
    assert (tmp_path / "notes.html").read_text() == "mine"


def test_in_a_notebook_a_link_leads_to_its_section(browser, model, tmp_path):
    trace = maslov.explain(model, PROMPT, store="none", lens=True)
    notebook = tmp_path / "notebook.html"
    notebook.write_text("<meta charset=utf-8>" + trace._repr_html_(), encoding="utf-8")
    with opened(browser, notebook) as page:
        frame = page.frame_locator("iframe")
        frame.locator("#at-2").click()
        for _ in range(2):  # the second time, the frame's address already names the section
            frame.locator("#below a").click()
            expect(frame.locator("#part-1 h2")).to_be_in_viewport(timeout=20_000)
        assert "position 2," in frame.locator("#headline").text_content()


def frames_of(notebook):
    frames = []
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            markup = output.get("data", {}).get("text/html", "")
            if "<iframe" in markup:
                frames.append(markup)
    return frames


@pytest.mark.download
def test_the_tour_runs_and_its_results_do_not_clash(browser, tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(Path(__file__).parents[1] / "examples/tour.ipynb", 4)
    with ThreadPoolExecutor(1) as pool:  # Playwright holds this thread's event loop
        pool.submit(nbclient.execute, notebook, cwd=tmp_path).result()
    frames = frames_of(notebook)
    (tmp_path / "tour.html").write_text("<meta charset=utf-8>" + "".join([frames[0], *frames]), encoding="utf-8")
    with opened(browser, tmp_path / "tour.html") as page:
        first, second, report, ablation = page.frames[1:]
        first.click("#at-2")
        assert "position 2," in first.text_content("#headline")
        assert "position 16," in second.text_content("#headline")
        assert "The split" in report.text_content("main")
        assert ablation.locator(".map").count() == 2
        assert page.locator("iframe").first.bounding_box()["height"] > 800
