"""`explain`, in Python and on the command line."""

import io
import json
import shutil
import subprocess
import sys

import pytest

import maslov
import tiny
from checks import assert_row

MARKUP = 'a<b & "c" </script><!-- [bold]x[/bold] \x1b[31m \u202e \\'


@pytest.fixture
def explain(checkpoint, store):
    return "explain", "--model", checkpoint, "--store", store.name


def test_json(cli, explain, model, store):
    document = cli.json(*explain, "the cat sat", "--generate", 3)
    trace = maslov.explain(model, "the cat sat", store=store, generate=3)
    assert document["ids"] == trace.ids
    assert document["convention"] == "centred"
    assert document["store"]["tokens"] == 2000
    assert len(document["decisions"]) == len(trace.ids) == len(trace.to_frame())
    assert [row["next_id"] for row in document["decisions"]] == [*trace.ids[1:], None]
    assert [row["token_id"] for row in document["decisions"][-4:-1]] == trace.ids[-3:]
    last = document["decisions"][-1]
    assert len(last["blocks"]) == 7
    assert len(last["circuits"]) == 12
    assert last["route"] == trace[-1].route


def test_a_prompt_comes_as_text_a_file_stdin_or_ids(cli, explain, tmp_path, monkeypatch):
    expected = cli.json(*explain, "the cat\nsat")
    (tmp_path / "prompt").write_bytes(b"\xef\xbb\xbfthe cat\r\nsat")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"the cat\nsat")))
    for form in (["--file", tmp_path / "prompt"], ["--file", "-"], ["--ids", ",".join(map(str, expected["ids"]))]):
        assert cli.json(*explain, *form) == expected


def test_a_bos_is_seen_but_makes_no_decision(store):
    model = maslov.load(tiny.live("llama"), tiny.tokenizer(bos=True))
    trace = maslov.explain(model, "the cat sat", store=store)
    assert trace.ids == tiny.tokenizer(bos=True)("the cat sat")["input_ids"]
    assert trace.ids[0] == 0
    as_ids = maslov.explain(model, trace.ids, store=store)
    assert [row.position for row in trace] == list(range(len(as_ids) - 1))
    for ours, theirs in zip(trace, as_ids[1:]):
        assert_row(ours, {"margin": theirs.margin, "candidates": theirs.candidates, "route": theirs.route})


def test_against(model):
    contrast = maslov.explain(model, "the cat sat", store="none", against=" dog ran").against
    logits = tiny.logits(tiny.live("llama"), model.tokenizer.encode("the cat sat"))[-1]
    assert contrast.split
    assert contrast.token == " dog"
    assert contrast.margin == pytest.approx(logits.max() - logits[contrast.token_id], abs=1e-4)
    assert sum(contrast.blocks.values()) + contrast.bias == pytest.approx(contrast.margin, abs=1e-4)


def test_the_terminal_names_the_store_and_needs_no_colour(cli, explain, model, store):
    out = cli(*explain, "the cat sat", "--against", " dog ran")
    last = maslov.explain(model, "the cat sat", store=store)[-1]
    for expected in (store.name, "2,000 tokens", f"It is {last.route}", last.top_source, "splits into 2 tokens"):
        assert expected in " ".join(out.split())
    assert "\x1b" not in out


def test_markup_stays_text(cli, explain):
    out = cli(*explain, MARKUP)
    assert "[bold]x[/bold]" in out
    assert "\\x1b[31m" in out
    assert "\x1b" not in out
    assert "\u202e" not in out
    assert "".join(cli.json(*explain, MARKUP)["texts"]) == MARKUP


def test_a_chat_template_runs_in_a_sandbox(cli, checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint, tmp_path / "chat")
    chat = ("explain", "hi", "--chat", "--model", folder, "--store", "none")
    assert "no chat template" in cli.refusal(*chat)
    (folder / "chat_template.jinja").write_text("{{ bos_token }}{{ messages[0].content }}:")
    assert "".join(cli.json(*chat)["texts"]) == "<s>hi:"
    (folder / "chat_template.jinja").write_text("{{ ''.__class__.__mro__[1].__subclasses__() }}")
    assert "template failed" in cli.refusal(*chat)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([""], "empty"),
        ([], "give one prompt"),
        (["a", "--ids", "1"], "give one prompt"),
        (["the " * 200], "context is 96"),
        (["a", "--generate", 96], "lower --generate"),
        (["--ids", "1,400"], "0 to 399"),
        (["--ids", "1,x"], "not a list of ids"),
        (["--file", "absent.txt"], "absent.txt"),
        (["a", "--against", ""], "--against is empty"),
        (["a", "--convention", "raw"], "centred, paper"),
        (["a", "--device", "tpu"], "unknown device"),
        (["a", "--caps", "bi=3"], "--caps"),
        (["a", "--generate", "many"], "--generate"),
        (["a", "--no-such-option"], "--help"),
    ],
)
def test_refusals(cli, explain, arguments, said):
    assert said in cli.refusal(*explain, *arguments)


def test_python_dash_m_prints_only_json(explain):
    done = subprocess.run([sys.executable, "-m", "maslov", *explain, "a", "--json"], capture_output=True, check=True)
    assert len(json.loads(done.stdout)["decisions"]) == 1


def test_every_public_name_resolves():
    for name in set(maslov.__all__) - {"algebra", "__version__"}:
        assert getattr(maslov, name).__name__ == name
