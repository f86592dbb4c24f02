"""`patch` as a user meets it: files of pairs, pairs that are amiss, the terminal and the page."""

import csv
import gzip
import io
import json

import pandas as pd
import pytest

import maslov
import tiny
from browsing import chromium, opened
from maslov.patching import pairs, study

CLEAN = [1, 2, 3, 4, 5, 6]
CORRUPT = [1, 2, 9, 4, 5, 6]
GOOD = {"clean": CLEAN, "corrupt": CORRUPT, "answer": 20, "wrong": 21}
HOSTILE = "</script><img src=x>$a^$\x1b[31m"


@pytest.fixture(scope="module")
def rows(model):
    """Pairs of text, in which the corrupt prompt has two of the clean one's words the other way round."""
    words = [word for word in dict.fromkeys(tiny.prose(400).split()) if len(model.tokenizer.encode(f" {word}")) == 1]
    made = []
    for start in range(8):
        first, second, last = words[start : start + 3]
        prompts = {"clean": f'"so, {first} {second} {last}', "corrupt": f'"so, {second} {first} {last}'}
        made.append(prompts | {"answer": f" {first}", "wrong": f" {second}"})
    return made


def as_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_table(rows, delimiter=",", header=pairs.FIELDS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


@pytest.fixture
def pairs_file(rows, tmp_path):
    path = tmp_path / "pairs.jsonl"
    path.write_text(as_json_lines(rows), encoding="utf-8")
    return path


def estimates(model, given, **options):
    return [source.estimate for source in maslov.patch(model, given, confirm=0, **options).sources]


def test_every_form_of_the_pairs_gives_the_same(model, rows, tmp_path):
    expected = estimates(model, rows)
    saved = {
        "pairs.jsonl": as_json_lines(rows).encode(),
        "pairs.jsonl.gz": gzip.compress(as_json_lines(rows).encode()),
        "windows.jsonl": as_json_lines(rows).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        "pairs.json": json.dumps(rows, indent=2).encode(),
        "pairs.csv": as_table(rows).encode(),
        "pairs.tsv": as_table(rows, "\t").encode(),
        "excel.csv": as_table(rows, ";", header=["Clean", "Corrupt", "Answer", "Wrong"]).encode("utf-8-sig"),
        "titled.csv": ("My pairs\r\n\r\n" + as_table(rows) + ",,,\r\n").encode(),
    }
    for name, content in saved.items():
        (tmp_path / name).write_bytes(content)
        assert estimates(model, tmp_path / name) == expected, name
    assert estimates(model, pd.DataFrame(rows)) == expected
    assert any(expected)
    assert estimates(model, pd.DataFrame(rows).iloc[0]) == estimates(model, rows[0]) == estimates(model, rows[:1])


@pytest.mark.parametrize(
    ("change", "kind", "left_out"),
    [
        ({"corrupt": [*CORRUPT, 7]}, "lengths_differ", True),
        ({"wrong": 20}, "same_answers", True),
        ({"corrupt": CLEAN}, "same_prompts", False),
        ({"answer": " zqxj"}, "several_tokens", False),
        ({"clean": "the cat", "corrupt": "the cat", "answer": "a"}, "spacing", False),
        ({"clean": "the cat ", "corrupt": "the cat "}, "spacing", False),
        ({"clean": "3+4=", "corrupt": "3+5=", "answer": 7}, "id_answer", False),
    ],
)
def test_a_pair_that_is_amiss_is_named(model, change, kind, left_out):
    patching = maslov.patch(model, [GOOD, GOOD | change], confirm=0)
    (remark,) = [remark for remark in patching.remarks if remark.kind == kind]
    assert (remark.pair, remark.left_out) == ("row 2", left_out)
    assert patching.n == (1 if left_out else 2)


def test_a_pair_that_the_model_gets_wrong_is_named_and_kept(model):
    logits = model.logits(CLEAN)[-1]
    best, worst = int(logits.argmax()), int(logits.argmin())
    given = [GOOD | {"answer": best, "wrong": worst}, GOOD | {"answer": worst, "wrong": best}]
    patching = maslov.patch(model, given, confirm=0)
    assert [(remark.pair, remark.kind) for remark in patching.remarks] == [("row 2", "model_is_wrong")]
    assert patching.clean_gap == pytest.approx(0, abs=1e-4)


def test_answers_that_begin_alike_are_compared_where_they_part(model):
    *opening, answer = model.tokenizer.encode_as_typed(" zqx")
    *same_opening, wrong = model.tokenizer.encode_as_typed(" zqj")
    assert opening == same_opening != []
    by_hand = {"clean": CLEAN + opening, "corrupt": CORRUPT + opening, "answer": answer, "wrong": wrong}
    assert estimates(model, [GOOD | {"answer": " zqx", "wrong": " zqj"}]) == estimates(model, [by_hand])


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([], {}, "there are no pairs"),
        ([GOOD, "text"], {}, "row 2 is no pair"),
        ([GOOD | {"wrong": None}], {}, "row 1 has no 'wrong'"),
        ([GOOD, GOOD | {"corrupt": ""}], {}, "only one of row 1 and row 2 has a corrupt prompt"),
        ([GOOD | {"corrupt": [1]}], {}, "no pair can be patched: in row 1, the clean prompt has 6 tokens"),
        ([GOOD, GOOD | {"answer": 10**6}], {}, "in row 2, "),
        ([GOOD], {"token": 3}, "`token` is for one prompt"),
        ([GOOD], {"files": "book.txt"}, "corrupt prompts stand in"),
        ([GOOD], {"level": "layer"}, "head, block, neuron"),
        ([GOOD], {"faithfulness": 90}, "at most 1"),
        ([GOOD], {"confirm": -1}, "confirm"),
        ([GOOD], {"confirm": 2.5}, "whole number"),
        ([{"clean": CLEAN, "corrupted": CORRUPT, "answer": 1, "wrong": 2}], {}, "has 'corrupted' but no 'corrupt'"),
        ([{"clean": CLEAN, "corupt": CORRUPT, "answer": 1, "wrong": 2}], {}, "has 'corupt' but no 'corrupt'"),
        ("pairs.csv", {}, "pairs.csv"),
    ],
)
def test_refusals(model, given, options, message):
    with pytest.raises(maslov.InputError, match=message):
        maslov.patch(model, given, **options)


@pytest.mark.parametrize(
    ("module", "limit", "options", "message"),
    [
        (pairs, "MOST_PAIRS", {}, "give a sample"),
        (study, "MOST_CELLS", {"by_position": True}, "leave out `by_position`"),
        (study, "MOST_EDGE_BYTES", {"edges": True}, "leave out `edges`"),
    ],
)
def test_past_a_limit_nothing_is_run(model, monkeypatch, module, limit, options, message):
    monkeypatch.setattr(module, limit, 1)
    monkeypatch.setattr(study.Study, "estimate", pytest.fail)
    with pytest.raises(maslov.InputError, match=message):
        maslov.patch(model, [GOOD, GOOD], **options)


def test_prompts_that_do_not_differ_have_no_subgraph(model):
    patching = maslov.patch(model, [GOOD | {"corrupt": CLEAN}])
    assert patching.subgraph is None
    assert "do not differ" in patching.no_subgraph


def test_the_command_gives_what_the_function_does(cli, checkpoint, model, pairs_file):
    document = cli.json("patch", pairs_file, "--model", checkpoint, "--by-position", "--edges", "--confirm", 2)
    expected = maslov.patch(model, pairs_file, by_position=True, edges=True, confirm=2).to_json()
    assert {key: document[key] for key in expected} == expected
    assert [source["effect"] is None for source in document["sources"]].count(False) == 2


def test_the_terminal_leaves_an_unconfirmed_effect_blank(cli, checkpoint, model, pairs_file):
    first, second = maslov.patch(model, pairs_file, confirm=1).largest(2)
    printed = cli("patch", pairs_file, "--model", checkpoint, "--confirm", 1)
    cells = {line.split()[0]: line.split()[1:] for line in reversed(printed.splitlines()) if line.startswith("  L")}
    assert cells[first.source][:2] == [f"{first.estimate:+.3f}", f"{first.effect:+.3f}"]
    assert cells[second.source] == [f"{second.estimate:+.3f}", f"{second.direct:+.3f}"]


def test_one_prompt_on_the_command_line(cli, checkpoint, model, rows, book):
    row = rows[0]
    common = ("patch", row["clean"], "--model", checkpoint, "--confirm", 0)
    paired = cli.json(*common, "--corrupt", row["corrupt"], "--token", row["answer"], "--against", row["wrong"])
    assert [source["estimate"] for source in paired["sources"]] == estimates(model, [row])

    over_book = cli.json(*common, "--files", book)
    assert over_book["stand_in"] == "mean"
    assert over_book["sources"] != cli.json(*common)["sources"]
    assert "give a file of pairs" in cli.refusal("patch", "--model", checkpoint)


def test_a_corrupt_prompt_gives_the_wrong_token(model):
    corrupt = [7, 8, 9, 10, 11, 12]
    best = int(model.logits(CLEAN)[-1].argmax())
    best_if_corrupt = int(model.logits(corrupt)[-1].argmax())
    patching = maslov.patch(model, CLEAN, corrupt=corrupt, confirm=0)
    assert best != best_if_corrupt
    assert (patching.answer, patching.wrong) == tuple(map(model.tokenizer.label, (best, best_if_corrupt)))


def test_a_position_has_a_token_only_if_every_prompt_has_it(model):
    longer = GOOD | {"clean": [9, 1, 2, 3, 4, 7, 6], "corrupt": [9, 1, 2, 8, 4, 7, 6]}
    patching = maslov.patch(model, [GOOD, GOOD, longer], by_position=True, confirm=0)
    label = model.tokenizer.label
    assert patching.tokens == [None, label(1), label(2), label(3), label(4), None, label(6)]
    assert patching.example_tokens == [label(token) for token in longer["clean"]]


def test_a_word_that_names_no_file_is_a_prompt_with_a_warning(cli, checkpoint):
    status, _, err = cli.run("patch", "pairs.jsnl", "--model", checkpoint, "--confirm", 0)
    assert status == 0
    assert "No file is named 'pairs.jsnl'" in err


def test_the_page_draws_maps_and_the_graph_and_keeps_text_as_text(cli, checkpoint, rows, tmp_path):
    hostile = [row | {"clean": HOSTILE + row["clean"], "corrupt": HOSTILE + row["corrupt"]} for row in rows]
    (tmp_path / "pairs.jsonl").write_text(as_json_lines(hostile), encoding="utf-8")
    path = tmp_path / "page.html"
    options = ("--by-position", "--edges", "--confirm", 3, "--html", path)
    document = cli.json("patch", tmp_path / "pairs.jsonl", "--model", checkpoint, *options)
    with chromium() as browser, opened(browser, path, width=360) as page:
        assert f"its faithfulness is {document['subgraph']['faithfulness']:.2f}" in page.text_content("main")
        assert page.locator("table.map").count() == 3
        assert page.locator("td.unmeasured").count() == len(document["sources"]) - 3
        assert page.locator("figure svg").count() == 5
        assert not page.locator("img").count()
    assert "\x1b" not in cli("patch", tmp_path / "pairs.jsonl", "--model", checkpoint, "--by-position")


def test_a_column_named_correct_is_no_misspelling_of_corrupt(model):
    rows = [{"clean": clean, "answer": 1, "wrong": 2, "correct": True} for clean in (CLEAN, CORRUPT)]
    assert maslov.patch(model, rows, confirm=0).n == 2


def test_it_says_when_heads_carry_little(cli, tmp_path):
    live = tiny.live("llama")
    for layer in live.model.layers:
        layer.self_attn.o_proj.weight *= 1e-3
    (tmp_path / "pairs.jsonl").write_text(as_json_lines([GOOD | {"corrupt": [*CLEAN[:-1], 9]}]))
    shown = cli("patch", tmp_path / "pairs.jsonl", "--model", tiny.save(live, tmp_path / "model"))
    assert "so heads carry little of this behaviour" in " ".join(shown.split())
