"""`explain --token` and `--against` split the logit of any token, and its lead over any other."""

import numpy as np
import pytest
from scipy.special import softmax

import brute
import maslov
import tiny
import zoo
from browsing import chromium, opened
from brute_experts import Plain
from brute_sites import disturbing, models
from maslov.views.terminal import quoted

IDS = tiny.random_ids(10).tolist()
TOKEN = 7
OTHER = 9
PROMPT = "the cat sat in the tower, and the dog sat in the"
ENGINES = [*((family, "native") for family in tiny.FAMILIES | tiny.MIXTURES), ("gemma2", "transformers")]


def along(direction, writes):
    return {name: write @ direction for name, write in writes.items()}


def assert_strongest(parts, attributions, sign):
    """`parts` are the 12 of `attributions` that go furthest in the direction of `sign`, in order."""
    names = sorted(attributions, key=lambda name: -sign * attributions[name])[:12]
    assert [part.name for part in parts] == names
    assert [part.attribution for part in parts] == pytest.approx([attributions[name] for name in names], abs=1e-4)


@pytest.mark.parametrize(("family", "engine"), ENGINES)
def test_a_token_and_its_lead_equal_brute_force(family, engine):
    live, model = models(family, engine)
    trace = maslov.explain(model, IDS, store="none", detail=False, token=TOKEN, against=OTHER)
    logits, blocks, circuits, _ = brute.Hooked(live).sources(IDS)
    rows = live.get_output_embeddings().weight.double().numpy()
    direction = rows[TOKEN] - rows.mean(0)
    target = trace.token
    if family in tiny.MIXTURES:
        plain = Plain(tiny.live(family))
        by_neuron = along(direction, circuits)
        experts = {expert: sum(by_neuron[name] for name in names) for expert, names in plain.neurons.items()}
        at_work = {expert: part for expert, part in experts.items() if part}
        assert {part.name: part.attribution for part in target.experts} == pytest.approx(at_work, abs=1e-4)
        circuits = {plain.name(name): write for name, write in circuits.items()}

    assert target.token_id != trace[-1].token_id
    assert target.rank == 1 + np.argsort(-logits).tolist().index(TOKEN)
    assert target.prob == pytest.approx(softmax(logits)[TOKEN], rel=1e-3)
    assert target.behind == pytest.approx(logits.max() - logits[TOKEN], abs=1e-4)
    assert target.blocks == pytest.approx(along(direction, blocks), abs=1e-4)
    assert sum(target.blocks.values()) + target.bias == pytest.approx(logits[TOKEN] - logits.mean(), abs=1e-4)
    assert_strongest(target.circuits, along(direction, circuits), 1)
    assert_strongest(target.opposing, along(direction, circuits), -1)

    lead = trace.against.lead
    difference = rows[TOKEN] - rows[OTHER]
    assert lead.size == pytest.approx(logits[TOKEN] - logits[OTHER], abs=1e-4)
    assert lead.blocks == pytest.approx(along(difference, blocks), abs=1e-4)
    assert sum(lead.blocks.values()) + lead.bias == pytest.approx(lead.size, abs=1e-4)
    assert_strongest(lead.for_token, along(difference, circuits), 1)
    assert_strongest(lead.for_other, along(difference, circuits), -1)


@pytest.mark.parametrize("convention", ["centred", "paper"])
def test_the_models_own_token_is_explained_as_its_decision_is(model, store, convention):
    own = int(model.logits(PROMPT)[-1].argmax())
    trace = maslov.explain(model, PROMPT, store=store, token=own, convention=convention, detail=False)
    target = trace.token
    last = trace[-1]
    assert (target.rank, target.behind) == (1, 0)
    assert target.blocks == pytest.approx(last.blocks, abs=1e-5)
    assert [part.name for part in target.circuits] == [circuit.name for circuit in last.circuits]
    assert (target.route, target.rule, target.evidence) == (last.route, last.rule, last.evidence)


def test_a_token_gets_the_route_that_it_would_have(model, book, tmp_path):
    store = maslov.Store.build(model, book, grammar=False, out=tmp_path / "store")
    rules = brute.Rules.of_corpus([model.tokenizer.encode(book.read_text(encoding="utf-8"))], closed=())
    context = model.tokenizer.encode(PROMPT)
    by_route = {rules.route(context, token)["route"]: token for token in range(tiny.ROWS)}
    assert len(by_route) == 3
    for token in by_route.values():
        target = maslov.explain(model, context, store=store, token=token, detail=False).token
        expected = rules.route(context, token)
        for name in ("route", "rule", "rule_rank", "candidates"):
            assert getattr(target, name) == expected[name]


def test_a_token_changes_none_of_the_released_keys(cli, checkpoint):
    command = ("explain", PROMPT, "--model", checkpoint, "--store", "none", "--against", " cat")
    plain = cli.json(*command)
    asked = cli.json(*command, "--token", " dog")
    assert (plain["token"], plain["lens"], plain["tapped"]) == (None, None, False)
    assert (asked["token"]["token"], asked["token"]["route"]) == (" dog", None)
    assert plain["against"].pop("lead")["size"] == plain["against"]["margin"]
    assert asked["against"].pop("lead")["size"] == pytest.approx(asked["token"]["logit"] - asked["against"]["logit"])
    assert asked | {"token": None} == plain


def test_the_terminal_names_the_sources_on_each_side(cli, checkpoint, store):
    command = ("explain", PROMPT, "--model", checkpoint, "--store", store.name, "--token", " dog", "--against", " cat")
    document = cli.json(*command)
    target = document["token"]
    lead = document["against"]["lead"]
    said = " ".join(cli(*command).split())
    assert f'" dog" ranks {target["rank"]},' in said
    assert f"If the model picked it, it would be {target['route']}" in said
    for_dog, _, for_cat = said.partition('For " dog".')[2].partition('For " cat".')
    assert "{name} ({attribution:+.2f})".format(**lead["for_token"][0]) in for_dog
    assert f"{lead['for_other'][0]['name']} ({-lead['for_other'][0]['attribution']:+.2f})" in for_cat

    tables = " ".join(cli(*command, "--all").split())
    for left, right in [(target["circuits"], target["opposing"]), (lead["for_token"], lead["for_other"])]:
        assert " ".join("{name} {attribution:+.2f}".format(**side[0]) for side in (left, right)) in tables


def test_odd_tokens(cli, checkpoint):
    command = ("explain", PROMPT, "--model", checkpoint, "--store", "none", "--all", "--token")
    assert "The first is explained." in " ".join(cli(*command, " zebra").split())
    assert "the very token that is explained" in " ".join(cli(*command, " dog", "--against", " dog").split())
    assert "\x1b" not in cli(*command, "\x1b[31m", "--lens")
    assert "--token is empty" in cli.refusal(*command, "")


def test_an_id_outside_the_vocabulary_is_refused(model):
    with pytest.raises(maslov.InputError, match="`token`"):
        maslov.explain(model, PROMPT, store="none", token=tiny.ROWS)


def test_a_model_without_heads_and_neurons_gives_its_blocks():
    live = zoo.live("mamba")
    trace = maslov.explain(maslov.load(live, tiny.tokenizer()), IDS, store="none", token=TOKEN, against=OTHER)
    logits = tiny.logits(live, IDS)[-1]
    assert sum(trace.token.blocks.values()) + trace.token.bias == pytest.approx(logits[TOKEN] - logits.mean(), abs=1e-4)
    assert trace.token.circuits == trace.token.opposing == trace.against.lead.for_other == []
    assert "The parts of the logit of" in trace.to_html()


@pytest.mark.browser
def test_the_page_shows_the_token_the_sides_the_lens_and_the_tap(model, store, tmp_path):
    asked = {"token": "<img src=x>", "against": " cat", "lens": True, "tap": disturbing("residual")}
    trace = maslov.explain(model, PROMPT, store=store, **asked)
    trace.save_html(tmp_path / "page.html")
    with chromium() as browser, opened(browser, tmp_path / "page.html", width=360) as page:
        assert f"{quoted(trace.token.token)} ranks {trace.token.rank}," in page.text_content("#against")
        assert f"{trace[-1].tap_parts['L1.mlp']:+.2f} to the logit, which is counted in L1.mlp" in page.text_content(
            "#tap"
        )
        shown = page.text_content("main")
        assert "edited by a tap" in shown
        assert "<img src=x>" in shown
        assert not page.locator("img").count()

        def column(heading, number):
            table = page.locator("section.flow", has_text=heading).locator("table").last
            return table.locator(f"td:nth-child({number})").all_text_contents()

        assert column("The parts of the logit", 3) == [part.name for part in trace.token.opposing]
        assert column("The largest parts of the gap", 1) == [part.name for part in trace.against.lead.for_token]
        assert column("after each layer", 2) == [quoted(layer.token) for layer in trace.lens]
        for link in page.locator("#below a").all():
            assert page.text_content(f"{link.get_attribute('href')} h2") == link.text_content()
