"""Which decisions a survey makes, and that they are `explain`'s."""

import json
from dataclasses import asdict, fields

import numpy as np
import pandas as pd
import pytest
import torch
from threadpoolctl import threadpool_limits

import maslov
import tiny
from checks import assert_row, assert_same_rows
from maslov.readout.columns import Row
from maslov.surveys import measurer as measuring
from maslov.surveys.arguments import SurveyKeywords
from maslov.surveys.options import SurveyOptions

PLACES = ("document", "position", "context_length", "next_id")


def assert_rows_are_explains(model, store, run, bos=(), **options):
    for row in run.to_frame().itertuples():
        ids = run.context_ids(row.document, row.position)
        assert len(ids) == row.context_length
        following = [] if pd.isna(row.next_id) else [int(row.next_id)]
        alone = maslov.explain(model, [*bos, *ids, *following], store=store, **options)[-1 - len(following)]
        expected = {field.name: getattr(alone, field.name) for field in fields(Row) if field.name not in PLACES}
        if following:  # a batch rounds differently, which can swap two logits that all but tie
            assert abs(row.next_rank - expected.pop("next_rank")) <= 1
        assert_row(row, expected)


@pytest.fixture
def rows_file(tmp_path):
    """Documents of many lengths, with an empty one and one of a single token."""
    texts = [tiny.prose(25, 1), "", "a", tiny.prose(4, 2), tiny.prose(14, 3)]
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path, [tiny.tokenizer()(text)["input_ids"] for text in texts if text]


@pytest.mark.parametrize("bos", [False, True])
def test_chunks(pair, store, rows_file, tmp_path, bos):
    model, (path, documents) = maslov.load(pair[0], tiny.tokenizer(bos)), rows_file
    run = maslov.survey(model, path, store=store, out=tmp_path / "run", chunk=10, shard_size=25)
    frame = pd.read_parquet(tmp_path / "run" / "decisions").fillna({"next_id": -1})
    assert frame[list(PLACES)].to_numpy().tolist() == [
        [number, i, i % 10 + 1, [*ids, -1][i + 1]] for number, ids in enumerate(documents) for i in range(len(ids))
    ]
    assert (run.text["empty_documents"], run.text["one_token_documents"]) == (1, 1)
    assert_rows_are_explains(model, store, run, [0] * bos)


@pytest.mark.parametrize("bos", [False, True])
def test_windows(pair, store, rows_file, tmp_path, bos):
    model, (path, documents) = maslov.load(pair[0], tiny.tokenizer(bos)), rows_file
    run = maslov.survey(model, path, store=store, out=tmp_path / "run", window=9, stride=2, convention="paper")
    assert run.to_frame(["document", "position"]).to_numpy().tolist() == [
        [number, i] for number, ids in enumerate(documents) for i in range(8, len(ids), 2)
    ]
    assert run.text["short_documents"] == 2
    assert_rows_are_explains(model, store, run, [0] * bos, convention="paper")


@pytest.mark.parametrize(
    "groups",
    [
        {
            "sampling": maslov.Sampling(window=6, stride=2, sample=32, seed=3),
            "probes": maslov.Probes(repair=True, head_sweep=True, quant=4, scope="position"),
            "cluster": maslov.Cluster(shard_size=10),
        },
        {
            "sampling": maslov.Sampling(chunk=4, limit=6),
            "probes": maslov.Probes(ablate=True, certify="block", time_limit=30.0),
        },
    ],
)
def test_groups_and_keywords_give_the_same_survey(model, store, book, tmp_path, groups):
    keywords = {}
    for group in groups.values():
        keywords |= asdict(group)

    by_groups = maslov.survey(model, book, store=store, out=tmp_path / "groups", **groups)
    by_keywords = maslov.survey(model, book, store=store, out=tmp_path / "keywords", **keywords)

    assert by_groups.folder.run == by_keywords.folder.run
    pd.testing.assert_frame_equal(by_groups.to_frame(), by_keywords.to_frame())
    assert by_groups.options.quant == groups["probes"].quant
    assert by_groups.options.window == groups["sampling"].window


def test_the_groups_hold_every_keyword_with_the_options_defaults():
    row_settings = asdict(maslov.Sampling()) | asdict(maslov.Probes())
    assert row_settings.items() <= asdict(SurveyOptions()).items()
    assert [*row_settings, *asdict(maslov.Cluster())] == list(SurveyKeywords.__annotations__)


def test_one_group_goes_with_the_keywords_of_another(model, book, tmp_path):
    run = maslov.survey(model, book, store="none", out=tmp_path, sampling=maslov.Sampling(limit=4), ablate=True)
    assert run.n == 4
    assert run.options.ablate


@pytest.mark.parametrize(
    ("arguments", "error", "said"),
    [
        ({"sampling": maslov.Sampling(limit=4), "limit": 4}, maslov.InputError, "`limit` is a field of"),
        ({"probes": maslov.Probes(ablate=False), "ablate": True}, maslov.InputError, "`ablate` is a field of"),
        ({"cluster": maslov.Cluster(shard_size=8), "shard_size": 4}, maslov.InputError, "`shard_size` is a field of"),
        ({"sampling": maslov.Probes()}, maslov.InputError, "give a maslov.Sampling"),
        ({"sampling": maslov.Sampling(stride=2)}, maslov.InputError, "give `window` too"),
        ({"chunks": 8}, TypeError, "unexpected keyword argument 'chunks'"),
    ],
)
def test_refused_arguments(model, book, tmp_path, arguments, error, said):
    with pytest.raises(error, match=said):
        maslov.survey(model, book, store="none", out=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


def test_an_id_file_gets_no_bos(store, tmp_path):
    model = maslov.load(tiny.live("llama"), tiny.tokenizer(bos=True))
    (tmp_path / "ids.json").write_text("[5, 6, 399, 8]")
    assert_rows_are_explains(model, store, maslov.survey(model, tmp_path / "ids.json", store=store, out=tmp_path / "r"))


@pytest.mark.parametrize("cut", [{"chunk": 10}, {"window": 5}])
@pytest.mark.parametrize("limit", [1, 27, 33])
def test_limit_takes_exactly_the_first(model, rows_file, tmp_path, cut, limit):
    whole, first = (
        maslov.survey(model, rows_file[0], store="none", out=tmp_path / str(n), limit=n, **cut).to_frame(list(PLACES))
        for n in (None, limit)
    )
    pd.testing.assert_frame_equal(first, whole[:limit], check_dtype=False)


@pytest.mark.parametrize("cut", [{"chunk": 8}, {"window": 8}])
def test_a_sample_is_seeded_and_spread(model, book, tmp_path, cut):
    first, again, other = (
        maslov.survey(model, book, store="none", out=tmp_path / str(i), sample=128, seed=seed, **cut)
        .to_frame()
        .position
        for i, seed in enumerate((1, 1, 2))
    )
    assert first.equals(again) and not first.equals(other)
    assert len(first) == pytest.approx(128, rel=0.1)
    assert np.histogram(first, 3, (0, len(model.tokenizer.encode(book.read_text(encoding="utf-8")))))[0].min() >= 16


@pytest.mark.parametrize("cut", [{"chunk": 96}, {"window": 12, "limit": 100}])
def test_pytorch_gives_numpys_rows(pair, store, book, tmp_path, cut):
    runs = [
        maslov.survey(maslov.load(pair[0], tiny.tokenizer(), device=d), book, store=store, out=tmp_path / d, **cut)
        for d in ("cpu", "torch-cpu")
    ]
    assert_same_rows(*runs)


def test_tf32_is_off_while_computing_and_put_back(checkpoint):
    products, seen = torch.backends.cuda.matmul, set()
    before, products.fp32_precision = products.fp32_precision, "tf32"
    try:
        maslov.load(checkpoint, device="torch-cpu").logits([1], lambda *_: seen.add(products.fp32_precision))
        assert (seen, products.fp32_precision) == ({"ieee"}, "tf32")
    finally:
        products.fp32_precision = before


def test_a_batch_that_does_not_fit_is_made_smaller(checkpoint, store, book, tmp_path, monkeypatch):
    model = maslov.load(checkpoint, device="torch-cpu")
    roomy = maslov.survey(model, book, store=store, out=tmp_path / "roomy")
    record, room = measuring.record, 20

    def cramped(model, contexts, span, keys, tap):
        if min(span, contexts.tokens.size) > room:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return record(model, contexts, span, keys, tap)

    monkeypatch.setattr(measuring, "record", cramped)
    assert_same_rows(maslov.survey(model, book, store=store, out=tmp_path / "cramped"), roomy)
    room = 0
    with pytest.raises(maslov.InputError, match="does not fit"):
        maslov.survey(model, book, store=store, out=tmp_path / "none")


def test_the_command_prints_the_split_beside_its_controls(cli, checkpoint, store, book, tmp_path):
    command = ("survey", book, "--model", checkpoint, "--store", store.name, "--chunk", 32, "--out", tmp_path / "run")
    out, document = cli(*command), cli.json(*command)
    rows = pd.read_parquet(tmp_path / "run" / "decisions")
    assert document["n"] == len(rows)
    for route, share in document["routes"].items():
        assert share["low"] < share["share"] == pytest.approx((rows.route == route).mean())
        assert share["share"] < share["high"] and f"{share['share']:.1%}" in out
    assert "floor_covered" in out and "frequency_covered" in out and "2,000 tokens" in " ".join(out.split())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--chunk", 8, "--window", 8], "one or the other"),
        (["--limit", 8, "--sample", 8], "one or the other"),
        (["--chunk", 97], "at most 96"),
        (["--limit", 0], "at least 1"),
        (["--stride", 2], "--window"),
        (["--window", 90], "no document is as long"),
        (["--field", "body"], "rows.jsonl line 1"),
        (["absent.txt"], "absent.txt"),
    ],
)
def test_refusals_leave_nothing(cli, checkpoint, rows_file, tmp_path, arguments, said):
    command = ("survey", rows_file[0], "--model", checkpoint, "--store", "none", "--out", tmp_path / "run")
    assert said in cli.refusal(*command, *arguments)
    assert list(tmp_path.iterdir()) == [rows_file[0]]


def test_a_folder_that_holds_something_else(cli, checkpoint, rows_file, tmp_path):
    assert "something other" in cli.refusal("survey", rows_file[0], "--model", checkpoint, "--out", tmp_path)
    assert list(tmp_path.iterdir()) == [rows_file[0]]


def test_several_threads_give_the_same_rows(model, book, store, tmp_path):
    runs = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            runs.append(maslov.survey(model, book, store=store, out=tmp_path / str(threads), chunk=16, shard_size=32))
    assert_same_rows(*runs)
