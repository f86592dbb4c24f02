"""Every kind of intervention, in both scopes and on each family, against hooks on `transformers`."""

import numpy as np
import pytest
import torch

import maslov
import tiny
from brute import Hooked, measures
from checks import assert_row, assert_same_rows
from maslov.interventions import ablate, outcomes
from maslov.readout.columns import DEPTHS
from maslov.surveys import measurer

IDS = tiny.random_ids(13, seed=3).tolist()
SOURCES = ["embed", "L0.H1", "L0.N5", "L1.attn", "L1.H3+L1.N0", "L0.mlp+L2.H0+L2.H2", "L2.N47", "embed+L1.mlp"]
SCOPES = pytest.mark.parametrize("scope", ["all", "position"])


def assert_outcome(outcome, before, after):
    t, v = np.argsort(-before)[:2]
    first, second = np.sort(after)[::-1][:2]
    lead = after[t] - np.delete(after, t).max()
    assert (outcome.token_id, outcome.flip) == (after.argmax(), after.argmax() != t), outcome.source
    found = (outcome.margin, outcome.lead, outcome.gap, outcome.margin_change)
    assert found == pytest.approx((first - second, lead, after[t] - after[v], lead - before[t] + before[v]), abs=3e-4)


@SCOPES
@pytest.mark.parametrize("fill", ["zero", "mean", "reference", "patch"])
def test_named_sources(pair, scope, fill, tmp_path):
    hooked, other = Hooked(pair[0]), tiny.random_ids(13, seed=4).tolist()
    long = tiny.random_ids(130, seed=5).tolist()
    (tmp_path / "long.json").write_text(str(long))
    options, fills = {
        "zero": ({}, None),
        "mean": ({"mode": "mean"}, hooked.means([IDS])),
        "reference": ({"mode": "mean", "reference": tmp_path / "long.json"}, hooked.means([long[:96], long[96:]])),
        "patch": ({"patch": other}, hooked.activations(other)),
    }[fill]
    done = maslov.ablate(pair[1], IDS, SOURCES, scope=scope, **options)
    assert [outcome.source for outcome in done.results] == SOURCES
    for outcome in [*done.results, done.together]:
        assert_outcome(outcome, hooked.run(IDS), hooked.ablated(IDS, outcome.source.split("+"), scope, fills))


@SCOPES
@pytest.mark.parametrize(("each", "count"), [("head", 12), ("block", 7)])
@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_sweeps_in_small_batches(pair, scope, each, count, device, monkeypatch):
    monkeypatch.setattr(outcomes, "ROWS_AT_ONCE", 5)
    monkeypatch.setattr(ablate, "positions_at_once", lambda *_: 1 if scope == "position" else 40)
    hooked, done = Hooked(pair[0]), maslov.ablate(maslov.load(pair[0], device=device), IDS, each=each, scope=scope)
    assert len({outcome.source for outcome in done.results}) == count and done.together is None
    for outcome in done.results:
        assert_outcome(outcome, hooked.run(IDS), hooked.ablated(IDS, [outcome.source], scope))


def test_the_static_prediction_meets_every_rival(pair):
    logits, blocks, circuits, _ = Hooked(pair[0]).sources(IDS)
    rows, (t, v) = pair[0].get_output_embeddings().weight.double().numpy(), np.argsort(-logits)[:2]
    for outcome in maslov.ablate(pair[1], IDS, ["embed", "L0.H1+L2.N3", *(f"L2.H{i}" for i in range(4))]).results:
        static = logits - rows @ sum((blocks | circuits)[name] for name in outcome.source.split("+"))
        assert (outcome.static_token_id, outcome.static_flip) == (static.argmax(), static.argmax() != t)
        expected = (static[t] - np.delete(static, t).max(), static[t] - static[v])
        assert (outcome.static_lead, outcome.static_gap) == pytest.approx(expected, abs=3e-4)


@SCOPES
def test_a_users_tap(pair, scope):
    def halve(name, value):
        if name == "L1.mlp":
            value[-1 if scope == "position" else 0 :] *= 0.5

    hooked, halving = Hooked(pair[0]), lambda site, layer, value: value / 2 if (site, layer) == ("mlp", 1) else None
    (outcome,) = maslov.ablate(pair[1], IDS, tap=halving, scope=scope).results
    assert_outcome(outcome, hooked.run(IDS), hooked.run(IDS, write=halve))
    assert outcome.static_token_id is None


def test_a_tap_that_scribbles_and_fails_leaves_the_model_alone(pair):
    def scribble(site, layer, value):
        value[:] = 0
        if (site, layer) == ("mlp", 2):
            raise KeyError

    before = pair[1].logits(IDS)
    with pytest.raises(KeyError):
        maslov.ablate(pair[1], IDS, tap=scribble)
    np.testing.assert_array_equal(pair[1].logits(IDS), before)


def probed(live, ids, scope, convention):
    hooked, (row, _, tops) = Hooked(live), measures(live, ids, convention)
    t, names, layers = row["token_id"], [top[0] for top in tops], len(Hooked(live).layers)
    after = {k: hooked.ablated(ids, names[:k], scope).argmax() for k in DEPTHS}
    expected = {f"flip_{k}": after[k] != t for k in DEPTHS} | {"ablated_token_id": after[1]}
    expected |= {f"pivotality_{k}": sum(top[2] for top in tops[:k]) for k in DEPTHS}
    expected["rescued"] = tops[0][2] > row["margin"] and after[1] == t
    if not expected["rescued"]:
        return expected | dict.fromkeys(["undoing_blocks", "undoing_heads", "undoing_sources"])
    later = range(int(names[0][1]) + 1, layers)
    blocks, heads = (
        [f"L{i}.{p}" for i in later for p in parts if hooked.ablated(ids, [names[0], f"L{i}.{p}"], scope).argmax() != t]
        for parts in (("attn", "mlp"), [f"H{head}" for head in range(hooked.heads)])
    )
    return expected | {"undoing_blocks": len(blocks), "undoing_heads": len(heads), "undoing_sources": (*blocks, *heads)}


def quant_flip_rate(live, ids, bits):
    hooked = Hooked(live)

    def flips(block):
        def round_write(name, value):
            if name == block:
                step = value.abs().amax(1, keepdim=True) / (2 ** (bits - 1) - 1)
                value.copy_(torch.round(value / step) * step)

        return hooked.run(ids, write=round_write).argmax() != hooked.run(ids).argmax()

    return float(np.mean([flips(block) for block in ["embed", *hooked.projections]]))


@SCOPES
@pytest.mark.parametrize(
    ("cut", "bos", "convention"), [({"chunk": 11}, True, "centred"), ({"window": 9}, False, "paper")]
)
@pytest.mark.slow
def test_a_surveys_columns(pair, scope, cut, bos, convention, book, tmp_path):
    model = maslov.load(pair[0], tiny.tokenizer(bos))
    probes = {"repair": True, "head_sweep": True, "quant": 3, "scope": scope, "convention": convention}
    run = maslov.survey(model, book, store="none", out=tmp_path, **cut, **probes)
    rows = run.to_frame()
    assert rows.rescued.any()
    for row in rows[(rows.rescued & (rows.rescued.cumsum() <= 4)) | (rows.index % 67 == 0)].itertuples():
        ids = [0] * bos + run.context_ids(row.document, row.position).tolist()
        assert_row(row, probed(pair[0], ids, scope, convention) | {"quant_flip_rate": quant_flip_rate(pair[0], ids, 3)})


@SCOPES
def test_probes_give_the_same_rows_however_they_run(checkpoint, model, book, scope, tmp_path, monkeypatch):
    (tmp_path / "short.txt").write_text("the cat sat")

    def run(name, model=model, **options):
        options |= {"repair": True, "head_sweep": True, "quant": 4, "scope": scope, "chunk": 40, "limit": 90}
        return maslov.survey(model, [tmp_path / "short.txt", book], store="none", out=tmp_path / name, **options)

    plain = run("plain")
    assert_same_rows(run("torch", maslov.load(checkpoint, device="torch-cpu")), plain)
    if scope == "position":
        assert_same_rows(run("cluster", workers=1), plain)
    run("resumed", shard_size=30)
    next((tmp_path / "resumed").glob("decisions/shard-*")).unlink()
    monkeypatch.setattr(measurer, "batch_positions", lambda *_: 16)  # shorter than a chunk
    assert_same_rows(run("resumed"), plain)
    assert_same_rows(run("pieces"), plain)


def test_scopes_default_by_the_cut_and_cannot_change(cli, checkpoint, book, tmp_path):
    command = ("survey", book, "--model", checkpoint, "--store", "none", "--limit", 4, "--repair", "--out")
    assert cli.json(*command, tmp_path / "chunks")["options"]["scope"] == "position"
    assert cli.json(*command, tmp_path / "windows", "--window", 8)["options"]["scope"] == "all"
    assert "--scope was position" in cli.refusal(*command, tmp_path / "chunks", "--scope", "all")
    assert "from 2 to 8" in cli.refusal(*command, tmp_path / "other", "--quant", 9)


def test_the_command(cli, checkpoint, book):
    model = ("--model", checkpoint)
    document = cli.json("ablate", "--source", "L0.H1", "l1.MLP", "the cat sat", *model)
    assert [row["source"] for row in document["results"]] == ["L0.H1", "L1.mlp"]
    assert {"source", "token_id", "flip", "margin"} <= document["together"].keys()
    assert {"model", "convention", "ids"} <= document.keys()
    shown = cli("ablate", "[bold]\x1b", "--each", "head", "--mode", "mean", "--reference", book, book, *model)
    assert "L2.H3" in shown and "static" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--source", "L3.H0"], "L0.H0 to L2.H3"),
        (["--source", "L0.N48"], "L0.N0 to L2.N47"),
        (["--source", "L0.attn.bias"], "L0.attn to L2.mlp"),
        ([], "--source NAME"),
        (["--source", "embed", "--each", "head"], "in one way"),
        (["--each", "neuron"], "head, block"),
        (["--each", "head", "--scope", "some"], "all, position"),
        (["--each", "head", "--reference", __file__], "--mode mean"),
        (["--each", "head", "--mode", "mean", "--reference", "absent"], "does not exist"),
        (["--each", "head", "--patch", "a"], "equally long"),
    ],
)
def test_refusals(cli, checkpoint, arguments, said):
    assert said in cli.refusal("ablate", "the cat sat", "--model", checkpoint, *arguments)


def test_the_gap_of_two_named_tokens(cli, checkpoint, model):
    def silence(site, layer, value):
        return value * 0 if layer == 1 else None

    plain, edited = (model.logits("the cat sat", tap)[-1] for tap in (None, maslov.SiteTap(["neurons"], silence)))
    done = maslov.ablate(model, "the cat sat", "L1.mlp", token=7, against=9)
    assert (done.gap, done.results[0].gap) == pytest.approx((plain[7] - plain[9], edited[7] - edited[9]), abs=1e-4)
    assert maslov.ablate(model, "the cat sat", "L1.mlp", token=int(plain.argmin())).against_id == plain.argmax()
    assert '"the cat sat"' in cli("ablate", "the cat sat", "--each", "head", "--token", "a", "--model", checkpoint)


def test_scope_all_holds_on_a_prompt_longer_than_one_batch(pair, monkeypatch):
    live, model = pair
    monkeypatch.setattr("maslov.model.recorder.positions_at_once", lambda *_: 5)
    hooked = Hooked(live)
    (outcome,) = maslov.ablate(model, IDS, "L0.H1", scope="all").results
    assert_outcome(outcome, hooked.run(IDS), hooked.ablated(IDS, ["L0.H1"], "all"))


def test_a_tap_that_could_edit_nothing_is_refused(model):
    with pytest.raises(maslov.InputError, match=r"write \['mlp'\]"):
        maslov.SiteTap("mlp", print)
    with pytest.raises(maslov.InputError, match="layer 99"):
        maslov.ablate(model, IDS, tap=maslov.SiteTap(["mlp"], print, layers=[99]))
