"""`survey --watch` records single heads and neurons, and the report finds where each is strongest."""

import numpy as np
import pytest

import brute
import maslov
import tiny
import zoo
from browsing import chromium, opened
from brute_experts import Plain
from brute_sites import models

CUT = {"store": "none", "chunk": 4, "limit": 8}
WATCHED = ["L1.H2", "L2.N5"]


@pytest.fixture(scope="module")
def run(model, book, tmp_path_factory):
    return maslov.survey(model, book, out=tmp_path_factory.mktemp("run"), store="none", chunk=32, watch=WATCHED)


def assert_equals_brute_force(live, run, names):
    """`names` gives the name in `live` of each source that was watched."""
    hooked = brute.Hooked(live)
    rows = live.get_output_embeddings().weight.double().numpy()
    if run.convention == "centred":
        rows = rows - rows.mean(0)
    for _, row in run.to_frame().iterrows():
        ids = run.context_ids(row["document"], row["position"])
        logits, _, writes, sizes = hooked.sources(ids)
        activations = hooked.activations(ids)
        for name, plain_name in names.items():
            layer, _, neuron = plain_name.partition(".N")
            activation = float(activations[f"{layer}.mlp"][-1, int(neuron)]) if neuron else sizes[plain_name]
            assert row[f"{name}_activation"] == pytest.approx(activation, abs=1e-4), name
            assert row[f"{name}_attribution"] == pytest.approx(writes[plain_name] @ rows[logits.argmax()], abs=1e-4)


@pytest.mark.parametrize(
    ("family", "engine", "convention"),
    [
        ("gpt2", "native", "paper"),
        ("gpt_neox", "native", "centred"),
        ("gemma2", "native", "centred"),
        ("olmo2", "native", "centred"),
        ("gemma2", "transformers", "centred"),
    ],
)
def test_the_columns_equal_brute_force(family, engine, convention, book, tmp_path):
    live, model = models(family, engine)
    run = maslov.survey(model, book, out=tmp_path, watch=WATCHED, convention=convention, **CUT)
    assert_equals_brute_force(live, run, {name: name for name in WATCHED})


@pytest.mark.parametrize("engine", ["native", "transformers"])
def test_an_experts_neuron_is_zero_where_others_are_chosen(engine, book, tmp_path):
    plain = Plain(tiny.live("qwen2_moe"))
    of_experts = [f"L2.E{expert}.N3" for expert in range(6)]
    watched = [*of_experts, "L0.shared.N4", "L1.N7"]
    run = maslov.survey(models("qwen2_moe", engine)[1], book, out=tmp_path, watch=watched, **CUT)
    assert_equals_brute_force(plain.model, run, {name: plain.parts(name)[0] for name in watched})
    is_active = run.to_frame()[[f"{name}_activation" for name in of_experts]] != 0
    assert set(is_active.sum(axis=1)) == {3}


def test_the_report_has_the_strongest_decisions(run, cli):
    frame = run.to_frame()
    reported = cli.json("report", run.path)["watched"]
    assert [source["source"] for source in reported] == WATCHED
    for source in reported:
        activations = frame[f"{source['source']}_activation"]
        attributions = frame[f"{source['source']}_attribution"]
        assert source["mean_activation"] == pytest.approx(activations.mean())
        assert source["mean_attribution"] == pytest.approx(attributions.mean())
        for key, strengths in [("by_activation", activations.abs()), ("by_attribution", attributions)]:
            strongest = frame.loc[strengths.nlargest(8).index]
            assert [peak["position"] for peak in source[key]] == strongest["position"].tolist()
            assert [peak["token"] for peak in source[key]] == strongest["token"].tolist()
            for peak in source[key]:
                assert run.context(peak["document"], peak["position"]).endswith(peak["before"] + peak["read"])


def test_the_command_takes_several_names_and_keeps_each_once(cli, checkpoint, book, run, tmp_path):
    command = ("survey", book, "--model", checkpoint, "--store", "none", "--chunk", 32, "--out", tmp_path)
    assert cli.json(*command, "--watch", "l1.h2", "L2.N5", "L1.H2")["options"]["watch"] == WATCHED
    columns = ["L1.H2_attribution", "L2.N5_activation"]
    np.testing.assert_allclose(maslov.Survey.load(tmp_path).to_frame()[columns], run.to_frame()[columns], atol=1e-5)
    assert "Watched: L1.H2, L2.N5" in cli(*command, "--watch", *WATCHED)
    assert "--watch was L1.H2 L2.N5, not L0.H0" in cli.refusal(*command, "--watch", "L0.H0")
    assert "--watch was L1.H2 L2.N5, not unset" in cli.refusal(*command)


def test_refusals(cli, checkpoint, book, tmp_path):
    command = ("survey", book, "--model", checkpoint, "--store", "none", "--out", tmp_path / "run", "--watch")
    assert "cannot take all of L1.mlp" in cli.refusal(*command, "L1.mlp")
    assert "L1.H9" in cli.refusal(*command, "L1.H9")
    assert "cat" in cli.refusal(*command, "cat")
    coarse = maslov.load(zoo.live("mamba"), tiny.tokenizer())
    with pytest.raises(maslov.InputError, match="survey without it"):
        maslov.survey(coarse, book, store="none", out=tmp_path / "run", watch="L1.H0")
    assert not (tmp_path / "run").exists()


@pytest.mark.browser
def test_passages_stay_text_in_the_terminal_and_the_page(model, cli, tmp_path):
    (tmp_path / "text.txt").write_text("<i>\x1b[31m\n" * 4, encoding="utf-8")
    run = maslov.survey(model, tmp_path / "text.txt", out=tmp_path / "run", store="none", watch="L1.H2")
    printed = cli("report", run.path, "--html", tmp_path / "page.html")
    assert "\x1b" not in printed
    assert "<i>\\x1b[31m\\n" in printed
    with chromium() as browser, opened(browser, tmp_path / "page.html", width=360) as page:
        section = page.locator("section", has_text="Where L1.H2 is strongest")
        assert "<i>\\x1b[31m\\n" in section.text_content()
        assert not section.locator("i").count()
