"""Faults that pages have had, each as a whole kind: other scripts, long tokens, narrow screens and reloads."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import maslov
import tiny
from browsing import chromium, opened
from maslov.views.pages.page import Page
from maslov.views.pages.spellings import spelling_notes
from maslov.views.plots.paths import path_grid

ARABIC = "السَّلَامُ عَلَيْكُمْ"
FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
ENGLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f"
TEXTS = [
    ARABIC,
    "北京\u3000今天天气很好",
    f"{FAMILY} \U0001f1eb\U0001f1f7 \U0001f44d\U0001f3fd \u2764\ufe0f",
    f"\u200b{ENGLAND} cafe\u0301 a\u00adb\u200e",
]
PROMPT = "the cat sat in the tower, and the dog sat in the"

# The width of a line's own text, and that of the same text in one piece.
WIDTHS = """line => {
  const spans = [...line.querySelectorAll("span:not(.next)")];
  const plain = document.createElement("span");
  plain.textContent = spans.map(span => span.textContent).join("");
  const copy = line.cloneNode();
  copy.append(plain);
  line.after(copy);
  const width = elements => elements.reduce((total, one) => total + one.getBoundingClientRect().width, 0);
  const widths = [plain.textContent, width(spans), width([plain])];
  copy.remove();
  return widths;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def page_of(result, tmp_path):
    result.save_html(tmp_path / "page.html")
    return tmp_path / "page.html"


@pytest.mark.parametrize("text", TEXTS, ids=["arabic", "chinese", "emoji", "invisible"])
def test_a_text_is_drawn_as_in_one_piece_and_every_token_can_be_clicked(text, browser, model, store, tmp_path):
    trace = maslov.explain(model, text, store=store)
    with opened(browser, page_of(trace, tmp_path)) as page:
        page.check("#guesses")
        shown, width, plain_width = page.locator("#text > div").evaluate(WIDTHS)
        assert shown == text
        assert width == pytest.approx(plain_width, abs=1)

        click_through = """span => {
          const reached = new Set();
          for (let clicks = 0; span.getBoundingClientRect().width >= 1 && reached.size === clicks; clicks++) {
            span.click();
            reached.add(location.hash.match(/at=(\\d+)/)[1]);
          }
          return [...reached];
        }"""
        reached = {at for span in page.locator("#text span").all() for at in span.evaluate(click_through)}
        assert reached == {str(position) for position in range(len(trace))}


def test_a_part_of_a_character_and_a_mark_are_named(browser, model, tmp_path):
    with opened(browser, page_of(maslov.explain(model, "a 北", store="none"), tmp_path)) as page:
        page.click("#text span:text('北')")
        assert "is part of 北, CJK UNIFIED IDEOGRAPH-5317." in page.text_content("#spelling")
        assert page.locator("#spelling button").count() == 3
    labels = ["a", "\u064e", "\\xe2\\x80", "\\x8d b", " \\xe5", "\\x8c\\x97", "\\xf0"]
    texts = ["a", "\u064e", "", "\u200d b", " ", "北", "\\xf0"]
    north = "part of 北, CJK UNIFIED IDEOGRAPH-5317"
    joiner = "part of ZERO WIDTH JOINER"
    assert spelling_notes(labels, texts) == ["", "ARABIC FATHA", joiner, joiner, north, north, "part of a character"]


@pytest.mark.parametrize("width", [390, 1280])
def test_long_tokens_stay_in_their_cards(width, browser, model, store, tmp_path, monkeypatch):
    monkeypatch.setattr(type(model.tokenizer), "label", lambda self, token: " -"[token % 2] * 96)
    with opened(browser, page_of(maslov.explain(model, PROMPT, store=store), tmp_path), width=width) as page:
        overhang = "cell => cell.getBoundingClientRect().right - cell.closest('.card').getBoundingClientRect().right"
        assert page.locator("td, .token").evaluate_all(f"all => Math.max(...all.map({overhang}))") < 0


def test_no_table_is_cut_off_on_a_phone(browser, model, store, book, tmp_path):
    survey = maslov.survey(model, book, store=store, chunk=16, limit=160, ablate=True, out=tmp_path / "run")
    for result in (maslov.report(survey), maslov.attention(model, PROMPT, store=store)):
        with opened(browser, page_of(result, tmp_path), width=390) as page:
            hidden = "all => all.map(table => table.parentElement.scrollWidth - table.parentElement.clientWidth)"
            assert set(page.locator("table:not(.map)").evaluate_all(hidden)) == {0}
            if isinstance(result, maslov.Report):
                assert page.locator(".stacked td.number").first.get_attribute("data-column")
                page.set_viewport_size({"width": 1280, "height": 800})
                page.wait_for_selector(".stacked", state="detached")
                page.set_viewport_size({"width": 390, "height": 800})
                page.wait_for_selector(".stacked")


def test_the_heads_that_are_named_are_the_maps_strongest_and_it_reads_by_touch(browser, model, tmp_path):
    trace = maslov.explain(model, PROMPT, store="none")
    with opened(browser, page_of(trace, tmp_path), width=390, has_touch=True) as page:
        for position in reversed(range(len(trace))):
            leads = np.array(trace.details[position].heads)
            layer, head = np.unravel_index(leads.argmax(), leads.shape)
            assert page.text_content("#heads-answer").startswith(f"L{layer}.H{head} (+")
            page.keyboard.press("ArrowLeft")
        page.locator("#heads td").nth(5).tap()
        page.wait_for_selector("#heads .chosen")  # a tap becomes a click a moment later
        assert page.text_content("#heads-readout") == f"L1.H1: {leads[1, 1]:+.2f}".replace("-", "\u2212")
        page.locator("#heads").press("ArrowDown")
        assert page.text_content("#heads-readout").startswith("L2.H1: ")


def test_with_every_block_switched_off_it_is_a_tie(browser, model, tmp_path):
    with opened(browser, page_of(maslov.explain(model, PROMPT, store="none"), tmp_path)) as page:
        for switch in page.locator("#waterfall input").all():
            if switch.get_attribute("value") == "bias":  # which this model lacks
                assert "It is a tie between" in page.text_content("#static-verdict")
            switch.uncheck()
        assert "all tokens tie" in page.text_content("#static-verdict")


def test_a_long_text_opens_at_its_start_and_a_reload_keeps_the_theme_and_the_keys(browser, model, tmp_path):
    trace = maslov.explain(model, "the cat\n" * 20, store="none")
    with opened(browser, page_of(trace, tmp_path)) as page:
        assert page.evaluate("document.getElementById('text').scrollTop") == 0
        page.click("#theme")
        page.reload()
        assert page.evaluate("document.documentElement.style.colorScheme") == "dark"
        page.keyboard.press("ArrowDown")
        assert int(page.get_attribute("[aria-selected=true]", "data-at")) > 1


def test_paths_have_one_scale_and_give_the_answer_first(cli, checkpoint, model):
    result = maslov.paths(model, PROMPT)
    widths = []
    for path in (result.beam[0], result.pointer_chain):
        axes = Figure().subplots()
        path_grid(result, [path]).draw(axes)
        widths.append(axes.lines[-1].get_linewidth())
    assert abs(result.beam[0].contribution) > abs(result.pointer_chain.contribution)
    assert widths[0] > widths[1]

    printed = cli("paths", PROMPT, "--model", checkpoint)
    order = [printed.index(words) for words in (PROMPT, "position and token", "Best paths")]
    assert order == sorted(order)


def test_attention_states_its_text_its_order_and_each_column(cli, checkpoint):
    printed = cli("attention", PROMPT, "--model", checkpoint, "--store", "none", "--no-layers")
    header = next(line for line in printed.splitlines() if "top weight  " in line)
    names = [name.strip() for name in header.split("  ") if name]
    assert len(set(names)) == len(names)
    assert PROMPT in printed
    assert "They are ordered by" in printed


def test_a_report_on_a_small_sample_says_what_it_can_tell(cli, model, store, book, tmp_path):
    def report(name, files, **options):
        survey = maslov.survey(model, files, store=store, chunk=16, out=tmp_path / name, **options)
        return " ".join(cli("report", survey.path).split())

    small = report("small", book, sample=100)
    assert "It cannot tell which of two shares is larger" in small
    assert "Too few decisions are" in small
    assert "--sample" in small
    assert "tell nothing of any other text" in report("one", book, limit=16)
    (tmp_path / "long.txt").write_text(tiny.prose(3000), encoding="utf-8")
    assert "small sample" not in report("large", tmp_path / "long.txt")


def test_a_quotation_from_right_to_left_keeps_the_number_after_it_outside(browser, model, tmp_path):
    words = f'it followed "{ARABIC}" 1 of 1 time'
    document = Page()
    document.say(words)
    (tmp_path / "document.html").write_text(document.html("A page"), encoding="utf-8")
    lefts = """(paragraph, word) => {
      const texts = document.createTreeWalker(paragraph, NodeFilter.SHOW_TEXT);
      const found = {};
      while (texts.nextNode()) {
        for (const wanted of [word, "1"]) {
          const place = texts.currentNode.data.indexOf(wanted);
          const range = new Range();
          range.setStart(texts.currentNode, Math.max(place, 0));
          found[wanted] ??= place < 0 ? null : range.getBoundingClientRect().left;
        }
      }
      return [found[word], found["1"]];
    }"""
    with opened(browser, tmp_path / "document.html") as page:
        word, number = page.locator("main p").evaluate(lefts, ARABIC[1])
        assert word < number
    with opened(browser, page_of(maslov.explain(model, "a", store="none"), tmp_path)) as page:
        page.evaluate("words => put('why', ...sentence(words))", words)
        word, number = page.locator("#why").evaluate(lefts, ARABIC[1])
        assert word < number
