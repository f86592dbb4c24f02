"""Every other command, on a mixture of experts: it gives what `transformers` implies."""

import numpy as np
import pytest
import torch

import maslov
import test_geometry
import test_paths
import tiny
from browsing import chromium, opened
from brute import Hooked
from brute_experts import Plain
from maslov.readout.decomposition import last_decision, source_names, source_vectors
from maslov.theory.claims import probe_setup
from test_attention import kl, sharpened
from test_pages import cells, number

PROMPT = "the cat sat in the river and the"
IDS = tiny.random_ids(24, seed=6).tolist()


@pytest.fixture(scope="module", params=["granitemoe", "qwen2_moe"])
def live(request):
    return tiny.live(request.param)


@pytest.fixture(scope="module")
def mixture(live):
    return maslov.load(live, tiny.tokenizer())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tiny.save(tiny.live("qwen2_moe"), tmp_path_factory.mktemp("mixture"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def test_explain_names_the_experts(cli, saved):
    explain = ("explain", PROMPT, "--model", saved, "--store", "none")
    experts = cli.json(*explain)["decisions"][-1]["experts"]
    assert len(experts) == 2 * (3 + 1) and set(experts[0]) == {"name", "weight", "attribution", "pivotality"}
    shown = " ".join(cli(*explain, "--all").split())
    first = experts[0]
    assert "Among the 8 experts at work" in shown and f"({first['name']}, {first['attribution']:+.2f})" in shown
    for expert in experts:
        assert f"{expert['name']} {expert['weight']:.2f} {expert['attribution']:+.2f}" in shown


def test_the_page_shows_each_decisions_experts(cli, saved, browser, tmp_path):
    path = tmp_path / "page.html"
    decisions = cli.json("explain", PROMPT, "--model", saved, "--store", "none", "--html", path)["decisions"]
    with opened(browser, path) as page:
        for decision in decisions[:-3:-1]:
            assert page.locator("#experts").is_visible()
            for (name, *numbers), expert in zip(cells(page, "#experts"), decision["experts"], strict=True):
                assert name == expert["name"]
                expected = [expert["weight"], expert["attribution"], expert["pivotality"]]
                assert [number(text) for text in numbers] == pytest.approx(expected, abs=0.006)
            page.click("#previous")


def test_from_a_captured_store_to_a_report(cli, saved, book, tmp_path):
    model = ("--model", saved)
    cli("store", "capture", *model, "--tokens", 500, "--out", tmp_path / "store")
    cli("survey", book, *model, "--store", tmp_path / "store", "--repair", "--out", tmp_path / "run")
    rows = maslov.Survey.load(tmp_path / "run").to_frame()
    assert rows.top_source.str.contains(r"\.E\d\.N").any() and rows.top_source.str.contains("shared").any()
    assert cli.json("report", tmp_path / "run")["n"] == len(rows)
    assert "L2.shared" in cli("ablate", PROMPT, *model, "--each", "expert", "--html", tmp_path / "ablation.html")


def test_each_active_neuron_has_its_vector(live, mixture):
    plain = Plain(live)
    _, _, circuits, sizes = Hooked(plain.model).sources(IDS)
    recording, _ = last_decision(mixture, np.array(IDS))
    names = source_names(mixture, "neuron", recording)
    found = dict(zip(names, next(source_vectors(mixture, recording, "neuron")), strict=True))
    active = {plain.name(name): write for name, write in circuits.items() if sizes[name]}
    assert set(active) == {name for name in names if maslov.Source.parse(name).is_circuit}
    for name, write in active.items():
        np.testing.assert_allclose(found[name], write, atol=1e-4)


@pytest.mark.parametrize("level", ["block", "head"])
def test_export(live, mixture, level):
    done = maslov.export(mixture, IDS, store="none", level=level, candidates=5)
    greedy = maslov.evaluate(text=done.program, semiring="max")
    logits = tiny.logits(live, IDS)[-1]
    assert (greedy.token_id, greedy.value) == (logits.argmax(), pytest.approx(logits.max(), abs=1e-4))
    last = maslov.explain(mixture, IDS, store="none")[-1]
    parts = {source: weight for source, token, weight in greedy["contrib"] if token == last.token_id}
    for name, attribution in last.blocks.items():
        if level != "head" or "attn" not in name:
            assert parts[name] == pytest.approx(attribution, abs=1e-4)


@pytest.mark.parametrize("level", ["block", "head", "neuron"])
def test_a_certificate_checks(mixture, level, tmp_path):
    maslov.certify(mixture, IDS, level=level, out=tmp_path / "c.json", time_limit=0.3, controls=0)
    check = maslov.check_certificate(tmp_path / "c.json", mixture, time_limit=0.3)
    assert check.valid, check.fault


def test_quantize_rounds_the_experts_and_not_the_routers(live, mixture, tmp_path):
    (tmp_path / "ids.json").write_text(str(IDS))
    plan = maslov.quantize(mixture, tmp_path / "ids.json", 4.5, store="none")
    assert sum("experts.down_proj" in name for name in plan.weights) == len(mixture.spec.mixture.layers)
    rounded = tiny.live(live.config.model_type)
    for name, bits in plan.weights.items():
        assert not name.endswith(("router.weight", "gate.weight"))
        for group in rounded.get_parameter(name).split(32, dim=-1):
            step = group.abs().amax(-1, keepdim=True) / (2 ** (bits - 1) - 1)
            group.copy_(torch.round(group / step) * step)
    np.testing.assert_allclose(plan.apply(mixture).logits(IDS), tiny.logits(rounded, IDS), atol=1e-3)
    cost = maslov.evaluate_plan(mixture, tmp_path / "ids.json", plan, store="none", random_plans=0)
    assert cost.plan.kl["all"].value == pytest.approx(kl(tiny.logits(live, IDS), tiny.logits(rounded, IDS)), 2e-3)


def test_attention_equals_transformers(live, mixture):
    (row,) = maslov.attention(mixture, IDS, betas=[3], store="none").sweep
    logits = tiny.logits(sharpened(live, 3, np.full((3, 4), True)), IDS)
    assert row.kl == pytest.approx(kl(tiny.logits(live, IDS), logits), abs=1e-4, rel=1e-3)


def test_paths_equal_enumeration_and_sum_to_the_margin(live, mixture):
    test_paths.test_the_best_paths_equal_enumeration((live, mixture))
    test_paths.test_long_prompts_still_sum_to_the_margin((live, mixture))
    assert maslov.paths(mixture, IDS[:6], top=1, validate=True, random_paths=2).beam


@pytest.mark.slow
def test_reproduce(saved, tmp_path, monkeypatch):
    for probe in probe_setup.SIZES:
        least = 2 if probe == "paths" else 128
        monkeypatch.setitem(probe_setup.SIZES, probe, probe_setup.ProbeSize(usual=0, least=least))
    for seed, name in enumerate(["train.txt", "book.txt"]):
        (tmp_path / name).write_text(tiny.prose(1500, seed), encoding="utf-8")
    texts = {"train": tmp_path / "train.txt", "holdout": tmp_path / "book.txt"}
    result = maslov.reproduce([saved], out=tmp_path / "out", quick=True, progress=False, **texts)
    verdicts = {found.name: found.verdict for found in result.claims}
    assert verdicts["dequantization"] == verdicts["faithful"] == "holds"


def test_geometry_equals_brute_force(live, mixture):
    test_geometry.test_the_spectrum_and_the_neighbours_equal_brute_force((Plain(live).model, mixture))
