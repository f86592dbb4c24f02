"""What `explain` prints: the answer first, and the tables only on request."""

import re
from dataclasses import replace

import pytest

import maslov
import tiny
from maslov.views.terminal import Screen, quoted
from maslov.views.trace import show_trace

SCREEN_LINES = 30
NUMBER = r"([-+]?\d+\.\d\d)"
LONG_PROMPT = "once " + "the cat sat by the dog and " * 8 + "ran"


@pytest.fixture
def shown(capsys):
    def show(trace, everything=False):
        capsys.readouterr()
        show_trace(Screen(), trace, everything)
        return capsys.readouterr().out

    return show


def unwrapped(out):
    return " ".join(out.split())


def test_the_answer_has_the_token_its_route_what_carried_it_and_the_flip(shown, model, store):
    trace = maslov.explain(model, "the cat sat", store=store)
    last = trace[-1]
    out = unwrapped(shown(trace))
    largest_block = max(last.blocks, key=last.blocks.get)
    in_order = [
        f"predicts {quoted(last.token)}, with probability {last.prob:.1%}",
        f"It is {last.route}",
        f"({largest_block}, {last.blocks[largest_block]:+.2f})",
        f"({last.top_source}, {last.top_dla:+.2f})",
        f"runner-up is {quoted(last.rivals[1].token)}",
        f"margin of {last.margin:.2f}",
        f"nearest flip is to {quoted(last.facet_token)}",
        "centred convention",
        store.name,
        "--all shows the rest",
    ]
    places = [out.index(unwrapped(expected)) for expected in in_order]
    assert places == sorted(places)
    assert "Each decision" not in out
    assert "circuit" not in out


@pytest.mark.parametrize(
    ("route", "reason"),
    [("retrieved", "this very token"), ("selected", "but has this token"), ("composed", "does not even have")],
)
def test_each_route_is_explained(shown, model, store, route, reason):
    trace = maslov.explain(model, "the cat sat", store=store)
    decisions = [*trace[:-1], replace(trace[-1], route=route)]
    out = unwrapped(shown(replace(trace, decisions=decisions)))
    assert f"It is {route}" in out
    assert reason in out


def test_without_a_store_there_is_no_route(shown, model):
    out = unwrapped(shown(maslov.explain(model, "the cat sat", store="none", generate=3)))
    assert "No store, so no routes" in out
    assert not re.search("retrieved|selected|composed", out)


def test_a_long_prompt_is_cut_so_that_the_answer_fits_on_a_screen(shown, model, store):
    trace = maslov.explain(model, LONG_PROMPT, store=store, generate=4, against=" dog")
    trace = replace(trace, model="tiny", store=replace(trace.store, name="store"))  # not this test's long paths
    out = shown(trace)
    assert len(out.splitlines()) <= SCREEN_LINES
    assert out.startswith("  ...")
    assert "once" not in out.splitlines()[0]
    assert "  once the cat" in shown(trace, everything=True)


def test_a_continuation_has_its_routes_under_it(shown, model, store):
    trace = maslov.explain(model, "the cat sat", store=store, generate=3)
    text, letters, *_ = shown(trace).splitlines()
    assert text.startswith("  the cat sat")
    assert letters[: len("  the cat sat")].isspace()
    assert letters.strip()[0] == trace[-4].route[0].upper()


def test_the_logit_is_the_vocabularys_mean_plus_the_parts(shown, model):
    trace = maslov.explain(model, "the cat sat", store="none")
    logits = tiny.logits(tiny.live("llama"), trace.ids)[-1]
    out = unwrapped(shown(trace, everything=True))

    sentence = re.search(f"of {NUMBER} is the vocabulary's mean of {NUMBER}, plus {NUMBER}", out)
    logit, mean, parts = map(float, sentence.groups())
    assert logit == pytest.approx(mean + parts, abs=1e-9)
    assert logit == pytest.approx(logits.max(), abs=0.006)
    assert mean == pytest.approx(logits.mean(), abs=0.011)

    rows = re.search(rf"sum {NUMBER} \S+ vocabulary's mean {NUMBER} logit {NUMBER}", out)
    assert [float(number) for number in rows.groups()] == [parts, mean, logit]


def test_the_papers_convention_leaves_out_no_mean(shown, model):
    trace = maslov.explain(model, "the cat sat", store="none", convention="paper")
    out = unwrapped(shown(trace, everything=True))
    assert "vocabulary's mean" not in out
    assert f"sum {trace[-1].logit:+.2f}" in out


def test_against(shown, model):
    trace = maslov.explain(model, "the cat sat", store="none", against=" dog")
    out = unwrapped(shown(trace))
    assert f"ranks {trace.against.rank}," in out
    assert f"by {trace.against.margin:.2f}" in out

    own = maslov.explain(model, "the cat sat", store="none", against=trace[-1].token_id)
    assert "is the model's own token" in unwrapped(shown(own, everything=True))


def test_everything_puts_the_tables_after_the_answer(shown, model, store):
    trace = maslov.explain(model, "the cat sat", store=store, against=" dog")
    answer, _ = shown(trace).split("Model: ")
    out = shown(trace, everything=True)
    assert out.startswith(answer)
    for heading in ("The text", "Each decision", "Rivals", "Blocks that set", "Top heads and neurons", "the gap"):
        assert heading in out.removeprefix(answer)
    assert "--all" not in out
