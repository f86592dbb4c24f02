"""The live explorer in Chromium, against the real server."""

import json
import threading
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import maslov
import tiny
from browsing import chromium, opened, visited
from maslov.server import answers
from maslov.server.work_queue import MOST_WAITING
from maslov.views.terminal import quoted
from maslov.views.trace.sentences import need_sentence
from processes import wait_until
from serving import chatty_checkpoint, send, status_of

PROMPT = "the cat sat in the tower, and the dog sat in the"
HOSTILE = 'a<b & "c" </script><!-- <img src=x> #at=1&edits=x\n\t\x1b[31m \\'

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def served(book, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    model = maslov.load(chatty_checkpoint(folder / "model"))
    store = maslov.Store.capture(model, tokens=2000, out=folder / "store")
    (folder / "<img src=x>.txt").write_text(HOSTILE)
    survey = maslov.survey(model, [folder / "<img src=x>.txt", book], store=store, chunk=16, out=folder / "<b>run")
    with maslov.serve(model, survey, store=store, port=0) as server:
        yield SimpleNamespace(model=model, store=store, survey=survey, server=server)


def visit(browser, server, state=None, **options):
    home = f"http://127.0.0.1:{server.port}/"
    return visited(browser, home, f"{server.address}#{urlencode(state or {'view': 'ask'})}", **options)


def ask(page, text, generate):
    page.fill("#generate", str(generate))
    page.fill("#prompt", text)
    page.press("#prompt", "Enter")


def assert_shows(page, decision):
    """A stale verdict does not count: it is the unedited model's, and is shown only until the edited one's comes."""
    verdict = page.locator("#verdict:not(.stale):visible")
    expect(verdict.locator("#headline")).to_contain_text(f"at position {decision.position},")
    assert_margin(page, decision.margin)
    assert verdict.locator(".was-predicted").text_content() == quoted(decision.token)


def assert_margin(page, margin):
    expect(page.locator("#verdict:not(.stale):visible #margin")).to_have_text(f"{margin:.3f}")


def assert_settled(page):
    """The view is whole, and all that is found of a picked token has come."""
    expect(page.locator("#save")).to_be_enabled()
    expect(page.locator("#effects-found")).to_be_visible()
    expect(page.locator(".stale:visible")).to_have_count(0)


def address_of(page):
    """`page.url` follows the page's own changes only after a moment."""
    return page.evaluate("location.href")


def hand_over_token(server, new_tab, old_tab):
    """A new tab leaves the token in the browser's storage, where an older one sees it a moment later."""
    new_tab.goto(server.address)
    wait_until(lambda: old_tab.evaluate("recall('token')") == server.token)


def routes_in(page, selector):
    return page.locator(f"{selector} span").evaluate_all("all => all.map(one => one.classList[0])")


def shown_lines(page):
    lines = "lines => lines.map(line => [...line.querySelectorAll('span:not(.next)')].map(s => s.textContent).join(''))"
    return "\n".join(page.locator("#text > div").evaluate_all(lines))


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark")])
def test_ask_click_edit_and_undo_by_mouse(width, scheme, browser, served):
    model = served.model
    trace = maslov.explain(model, PROMPT, store=served.store, generate=5, need=True)
    with visit(browser, served.server, width=width, color_scheme=scheme) as page:
        page.fill("#prompt", PROMPT)
        page.fill("#generate", "5")
        page.click("#send")
        assert_shows(page, trace[-6])
        assert routes_in(page, "#reply") == [decision.route for decision in trace[-6:-1]]

        page.click("#at-4")
        decision = trace[4]
        ids = trace.ids[:6]
        assert_shows(page, decision)
        assert_settled(page)
        assert page.text_content("#summary").startswith(f"It is {decision.route}")
        assert page.text_content("#need") == need_sentence(decision)
        effects = maslov.ablate(model, ids, each="head").results
        strongest = min(effects, key=lambda outcome: outcome.margin_change)
        assert page.locator("#effects-answer .source").first.text_content() == strongest.source

        page.locator("#effects-answer .source").first.click()
        page.click("#knock-out")
        expect(page.locator("#edit-numbers")).to_contain_text(f"from {decision.margin:.3f} to {strongest.lead:.3f}.")
        assert_margin(page, strongest.margin)

        page.fill("#source", "L1.mlp")
        page.fill("#factor", "-2.5")
        page.click("#scale")
        tap = maslov.scaling_tap(model, {strongest.source: 0, "L1.mlp": -2.5})
        (both,) = maslov.ablate(model, ids, tap=tap).results
        assert_margin(page, both.margin)
        edited = maslov.explain(model, PROMPT, store=served.store, generate=5, tap=tap)
        assert_settled(page)
        assert routes_in(page, "#after") == [decision.route for decision in edited[-6:-1]]
        assert page.text_content("#after") != page.text_content("#before") == page.text_content("#reply")

        page.click("#undo")
        assert_margin(page, strongest.margin)
        page.click("#edit-list button")
        assert_shows(page, decision)
        expect(page.locator("#edited")).to_be_hidden()
        page.go_back()
        assert_margin(page, strongest.margin)
        assert_settled(page)


def tab_to(page, selector, key="Tab"):
    for _ in range(80):
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
        page.keyboard.press(key)
    pytest.fail(f"{key} does not reach {selector}")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "dark"), (390, "light")])
def test_the_same_and_browsing_by_keyboard(width, scheme, browser, served):
    trace = maslov.explain(served.model, PROMPT, store=served.store, generate=16)
    position = len(trace) - 18
    with visit(browser, served.server, width=width, color_scheme=scheme) as page:
        page.keyboard.type(PROMPT)
        page.keyboard.press("Enter")
        assert_shows(page, trace[position + 1])
        tab_to(page, "#text")
        page.keyboard.press("ArrowLeft")
        assert_shows(page, trace[position])
        assert_settled(page)

        tab_to(page, "#effects")
        for key in ("ArrowRight", "ArrowDown", "ArrowRight"):
            page.keyboard.press(key)
        (outcome,) = maslov.ablate(served.model, trace.ids[: position + 2], "L1.H1").results
        assert page.text_content("#effects-readout") == f"L1.H1: {-outcome.margin_change:+.2f}".replace("-", "\u2212")
        for key in ("Tab", "Enter", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#edit-numbers")).to_contain_text(f"to {outcome.lead:.3f}.")
        expect(page.locator("#after span")).to_have_count(16)
        assert_settled(page)

        tab_to(page, "#to-browse", "Shift+Tab")
        page.keyboard.press("Enter")
        expect(page.locator(".row")).to_have_count(25)
        tab_to(page, ".bin")
        page.keyboard.press("Enter")
        expect(page.locator(".bin:focus")).to_have_attribute("aria-pressed", "true")
        tab_to(page, ".row")
        page.keyboard.press("Enter")
        assert_settled(page)
        assert page.text_content("#summary").startswith("It is retrieved")


def test_from_a_bar_to_its_tokens_and_on_to_an_explanation(browser, served):
    frame = served.survey.to_frame()
    wanted = frame.query("route == 'composed' and margin < 0.25").sort_values("prob", ascending=False, kind="stable")
    with visit(browser, served.server, {"view": "browse"}) as page:
        page.click(".bin:has-text('composed')")
        expect(page.locator(".bin[aria-pressed=true]")).to_have_count(1)
        page.click(".bin:has-text('under 0.25')")
        page.select_option("#sort", "-prob")
        expect(page.locator("#rows-heading:not(.stale)")).to_have_text(f"1 to 25 of {len(wanted):,} decisions")
        page.click("#later-rows")
        expect(page.locator("#rows-heading")).to_contain_text("26 to")
        page.reload()
        page.locator(".row").first.click()
        row = wanted.iloc[25]
        assert_margin(page, row.margin)
        expect(page.locator("#origin")).to_contain_text(f"position {row.position:,}")
        assert page.text_content("#summary").startswith("It is composed")
        page.go_back()
        expect(page.locator("#rows-heading")).to_be_visible()

        page.fill("#token-filter", "no such token")
        page.press("#token-filter", "Enter")
        expect(page.locator("#rows-heading")).to_contain_text("No decision")


def test_a_chat_goes_on_from_the_models_own_reply(browser, served):
    first = [{"role": "user", "content": "the cat"}]
    with visit(browser, served.server) as page:
        page.check("#is-chat")
        ask(page, "the cat", 3)
        expect(page.locator("#prompt")).to_have_value("")
        ask(page, "a dog", 3)
        expect(page.locator("#prompt")).to_have_value("")
        messages = json.loads(page.evaluate("new URLSearchParams(location.hash.slice(1)).get('messages')"))
        reply = {"role": "assistant", "content": served.model.generate(first, 3).text}
        assert messages == [*first, reply, {"role": "user", "content": "a dog"}]
        assert_shows(page, maslov.explain(served.model, messages, store=served.store)[-1])
        page.click("#new-chat")
        expect(page.locator("#explorer")).to_be_hidden()


def test_two_tabs_do_not_disturb_each_other(browser, served):
    plain = maslov.explain(served.model, "a dog ran", store=served.store)
    with visit(browser, served.server, {"prompt": PROMPT, "edits": "L0.mlp*0", "at": 3}) as first:
        second = first.context.new_page()
        second.goto(f"{served.server.address}#prompt=a+dog+ran")
        assert_shows(second, plain[-1])
        (outcome,) = maslov.ablate(served.model, served.model.tokenizer.encode(PROMPT, True)[:5], "L0.mlp").results
        assert_margin(first, outcome.margin)
        second.click("#at-0")
        assert_shows(second, plain[0])
        assert "at position 3," in first.text_content("#headline")


def saved_copy(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return path


def test_a_view_is_kept_as_a_page_and_as_python_and_text_stays_text(browser, served, tmp_path, capsys):
    state = {"prompt": HOSTILE, "generate": 2, "edits": "L1.H2*0", "at": 7, "colour": "margin", "origin": HOSTILE}
    permissions = ["clipboard-read", "clipboard-write"]
    with visit(browser, served.server, state, permissions=permissions) as page:
        assert_settled(page)
        assert shown_lines(page).startswith(HOSTILE.replace("\x1b", "\\x1b"))
        parts = ["#headline", "#summary", "#edit-numbers", "#lens", "#effects-answer", "#heads-answer"]
        shown = [page.text_content(part) for part in parts]
        explorer = saved_copy(page, tmp_path / "explorer.html")

        page.click("#copy")
        expect(page.locator("#python-heading")).to_contain_text("clipboard")
        variables = {}
        exec(page.evaluate("navigator.clipboard.readText()"), variables)
        assert_shows(page, variables["decision"])

        page.click("#to-browse")
        expect(page.locator(".row").nth(24)).to_contain_text("<img src=x>.txt")
        rows = saved_copy(page, tmp_path / "rows.html")
        assert not page.locator("img").count()

    with opened(browser, explorer, width=390) as page:
        assert [page.text_content(part) for part in parts] == shown
        assert page.input_value("#colour") == "margin"
        page.keyboard.press("ArrowLeft")
        assert "at position 6," in page.text_content("#headline")
        assert not page.locator("img, form, .row").count()
    with opened(browser, rows, width=390) as page:
        assert page.locator(".row").count() == 25
        assert not page.locator("img, #text").count()
    for path in (explorer, rows):
        assert served.server.token not in path.read_text(encoding="utf-8")


def test_the_page_says_what_was_refused_and_when_the_server_is_busy(browser, served, monkeypatch):
    server = served.server
    with visit(browser, server, {"prompt": PROMPT}, refusals=True) as page:
        assert_settled(page)
        page.fill("#source", "L7.H0")
        page.click("#knock-out")
        expect(page.locator("#notice")).to_contain_text("Unknown source 'L7.H0'")
        assert_settled(page)
        assert "edits" not in address_of(page)

        started = threading.Event()
        release = threading.Event()

        def held_up(*arguments, **options):
            started.set()
            release.wait(60)
            raise ZeroDivisionError

        monkeypatch.setattr(answers, "ablate", held_up)
        with closing(send(server, "/api/effects", {"ids": [0]})):
            assert started.wait(60)
            ask(page, "a dog", 0)
            wait_until(lambda: status_of(server)["waiting"] == 1)
            expect(page.locator("#notice")).to_contain_text("The server is busy")
            page.click("#stop")
            wait_until(lambda: status_of(server)["waiting"] == 0)

            others = [send(server, "/api/python", {"prompt": "cat"}) for _ in range(MOST_WAITING)]
            wait_until(lambda: status_of(server)["waiting"] == MOST_WAITING)
            page.click("#send")
            expect(page.locator("#notice")).to_contain_text("requests are waiting")
            monkeypatch.undo()
            release.set()
            for connection in others:
                connection.getresponse().read()
                connection.close()
        page.click("#retry")
        assert_shows(page, maslov.explain(served.model, "a dog", store="none")[-1])


def test_the_address_outlasts_a_restart_and_so_does_what_was_typed(browser, served):
    first = maslov.serve(served.model, store=served.store, port=0)
    with first, visit(browser, first, {"prompt": PROMPT, "generate": 2}, refusals=True) as page:
        page.click("#at-5")
        page.fill("#source", "L2.H1")
        page.click("#knock-out")
        expect(page.locator("#after span")).to_have_count(2)
        assert_settled(page)
        page.click("#theme")
        bookmark = address_of(page)
        shown = page.text_content("#explorer")

        first.stop()
        ask(page, "typed meanwhile", 0)
        expect(page.locator("#notice")).to_contain_text("does not answer")
        assert page.input_value("#prompt") == "typed meanwhile"

        with maslov.serve(served.model, store=served.store, port=first.port) as second:
            other = page.context.new_page()
            other.goto(bookmark)
            assert "needs its token" in other.text_content("h1")
            hand_over_token(second, other, page)
            page.click("#retry")
            assert_settled(page)
            assert "typed meanwhile" in page.text_content("#text")

            other.goto(bookmark)
            expect(other.locator("#after span")).to_have_count(2)
            assert_settled(other)
            assert other.text_content("#explorer") == shown
            assert other.evaluate("document.documentElement.style.colorScheme") == "dark"

        # A tab never shows parts of two models.
        another = maslov.load(tiny.live("llama", seed=1), tiny.tokenizer())
        with maslov.serve(another, store="none", port=first.port) as third:
            hand_over_token(third, other, page)
            page.click("#at-2")
            knocked_out = maslov.scaling_tap(another, {"L2.H1": 0})  # the edit is still in the address
            assert_shows(page, maslov.explain(another, "typed meanwhile", store="none", tap=knocked_out)[2])


def test_edits_that_come_quickly_or_are_stopped_or_refused(browser, served, monkeypatch):
    release = threading.Event()
    explain = answers.explain

    def held_up(*arguments, **options):
        assert release.wait(60)
        return explain(*arguments, **options)

    with visit(browser, served.server, {"prompt": PROMPT, "generate": 2, "edits": "L9.H0*0"}, refusals=True) as page:
        expect(page.locator("#notice")).to_contain_text("Unknown source")
        page.click("#undo")
        assert_settled(page)

        monkeypatch.setattr(answers, "explain", held_up)
        three_and_an_undo = """() => ["L0.H0", "L1.H1", "L2.H2"].forEach(name => {
          document.getElementById("source").value = name;
          document.getElementById("knock-out").click();
        }) ?? document.getElementById("undo").click()"""
        page.evaluate(three_and_an_undo)
        expect(page.locator("#edit-list b")).to_have_text(["L0.H0 knocked out", "L1.H1 knocked out"])
        page.click("#stop")
        expect(page.locator("#verdict")).to_have_class("card stale")
        expect(page.locator("#save")).to_be_disabled()

        release.set()
        page.click("#retry")
        assert_settled(page)
        assert page.locator("#after span").count() == 2
        assert "the edited model predicts" in page.text_content("#headline")
