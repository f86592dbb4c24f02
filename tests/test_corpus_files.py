"""A corpus gives the same documents in every form, and what cannot be read is refused by name."""

import csv
import gzip
import io
import json
import os
import pickle
import tarfile
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import maslov
import tiny
from corpus_forms import COMPRESSIONS, json_lines, npy, saved, table_forms
from maslov.text import documents, pieces
from maslov.text.corpus_reader import CorpusReader
from maslov.text.files import json_rows, streams
from maslov.text.files.text_files import with_pipes_saved

TEXTS = ["the cat sat.\nthe dog ran", 'café, it was; "so"\tit is', "a b"]
LINES = json_lines({"text": text} for text in TEXTS)
FORMS = table_forms("text", TEXTS)
BOM = b"\xef\xbb\xbf"


def ids_of(model, files, **how):
    parts = CorpusReader(model.tokenizer, maslov.TextFiles(files, **how)).parts()
    return [document.ids.tolist() for document in documents.whole_documents(parts) if len(document.ids)]


def read(model, files, **how):
    return [model.tokenizer.decode(ids) for ids in ids_of(model, files, **how)]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def stdin(monkeypatch):
    return lambda content: monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))


def short(value):
    """A test's id leaves out a file's bytes."""
    return value[:30] if isinstance(value, str) else ""


# Forms


@pytest.fixture(scope="module")
def fingerprint(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    for number, text in enumerate(TEXTS):
        (folder / f"{number}.txt").write_text(text, encoding="utf-8")
    return maslov.Store.build(model, folder, grammar=False).info().fingerprint


@pytest.mark.parametrize("suffix", COMPRESSIONS)
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_store_from_a_file_or_a_pipe(model, fingerprint, write, stdin, name, suffix):
    content = COMPRESSIONS[suffix](FORMS[name])
    assert maslov.Store.build(model, write(name + suffix, content), grammar=False).info().fingerprint == fingerprint
    stdin(content)
    assert read(model, "-") == TEXTS


@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_compressed_text_and_arrays(model, write, suffix):
    compress = COMPRESSIONS[suffix]
    assert read(model, write("A.TXT" + suffix.upper(), compress(b"the ") + compress(b"cat"))) == ["the cat"]
    assert ids_of(model, write("a.npy" + suffix, compress(npy(np.array([5, 6, 7], ">u2"))))) == [[5, 6, 7]]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_that_is_written_a_byte_at_a_time(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")

    def trickle():
        with (tmp_path / "pipe").open("wb", buffering=0) as stream:
            for byte in gzip.compress(LINES):
                stream.write(bytes([byte]))

    threading.Thread(target=trickle, daemon=True).start()
    assert read(model, tmp_path / "pipe") == TEXTS


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_saved_pipe_is_still_what_its_name_says(model, tmp_path):
    pipe = tmp_path / "rows.jsonl.gz"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(LINES)], daemon=True).start()
    files = with_pipes_saved(maslov.TextFiles(pipe), tmp_path)
    for _ in range(2):
        parts = CorpusReader(model.tokenizer, files).parts()
        assert [model.tokenizer.decode(part.ids) for part in parts] == TEXTS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("A.JSONL", BOM + (b"\n" + LINES).replace(b"\n", b"\r\n \r\n")),
        ("a.jsonl", LINES.replace(b'"text"', b'" Text"')),
        ("a.jsonl", LINES + b'{"text": null}\n{"text": ""}\n{}\nnull'),
        ("a.jsonl", LINES.replace(b"\n", b"\n" + BOM)),
        ("c4.json", LINES),
        ("c4.json.gz", gzip.compress(LINES)),
        ("a.jl", LINES),
        ("a.jsonl.001", LINES),
        ("shard", LINES),
        ("a.json", json.dumps(TEXTS)),
        ("a.json", "".join(json.dumps({"text": text}, indent=1) for text in TEXTS)),
        ("a.parquet.gzip", pd.DataFrame({"text": TEXTS}).to_parquet(compression="gzip")),
        ("a.csv", pd.DataFrame({"text": TEXTS}).to_csv()),
        ("a.csv", pd.DataFrame({"text": TEXTS}).to_csv(index=False)),
        ("a.csv", pd.DataFrame({"text": TEXTS}).to_csv(index=False, sep=";")),
    ],
    ids=short,
)
def test_rows_as_people_save_them(model, write, name, content):
    assert read(model, write(name, content)) == TEXTS


def test_text_with_a_mark_and_windows_line_ends(model, write):
    assert read(model, write("a.txt", BOM + TEXTS[0].replace("\n", "\r\n").encode())) == TEXTS[:1]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("above", [[], [["Export of 3 May"], []], [["Notes, all of them", "", ""], ["", "", ""]]])
@pytest.mark.parametrize("header", [["id", "text", "label"], [" ID", "TEXT ", "Label", ""]])
def test_tables_as_spreadsheets_save_them(model, write, separator, above, header):
    stream = io.StringIO()
    rows = [[number, text, "x"] for number, text in enumerate(TEXTS)]
    csv.writer(stream, delimiter=separator).writerows([*above, header, rows[0], [], ["", "", ""], header, *rows[1:]])
    assert read(model, write("a.csv", BOM + stream.getvalue().encode())) == TEXTS


@pytest.mark.parametrize(
    ("content", "how", "texts"),
    [
        ("sep=:\nid:text\n1:a, b\n", {}, ["a, b"]),
        ("text\nthe cat, the dog\nthe end; so\n", {}, ["the cat, the dog", "the end; so"]),
        ('id, text\n1, the cat\n2, "a, b"\n', {}, ["the cat", "a, b"]),
        ("id,text\n1, the cat\n", {}, [" the cat"]),
        ("id,text\n1,[12]\n2,[4]\n", {}, ["[12]", "[4]"]),
        ("id,note\n1,[12]\n2,see above\n", {"field": "note"}, ["[12]", "see above"]),
        ("Text\nid,text\n1,a\n", {}, ["a"]),
        ("kind,body\ntext,a\n", {"field": "body"}, ["a"]),
        ('id\ttext\n1\t"So," she said\n2\t"a"\n', {"read_as": "unquoted-tsv"}, ['"So," she said', '"a"']),
        ("id,text\n1,a\n", {"read_as": "text"}, ["id,text\n1,a\n"]),
        ("id,text\n", {}, []),
    ],
)
def test_awkward_tables(model, write, content, how, texts):
    assert read(model, write("a.csv", content), **how) == texts


def test_a_row_of_data_is_not_taken_for_the_header(model, write):
    table = pd.DataFrame({"body": list("abcd"), "kind": ["text", "image", "text", "audio"]}).to_csv()
    with pytest.raises(maslov.InputError, match=r"choose one of \['body', 'kind'\]"):
        read(model, write("a.csv", table))


def test_a_column_of_ids_may_begin_with_a_short_row(model, write):
    assert ids_of(model, write("a.csv", 'n,tokens\n1,\n2,[5]\n3,"[1, 2]"\n'), field="tokens") == [[5], [1, 2]]


def test_rows_that_a_stray_quote_joins_are_warned_of(model, write, caplog):
    path = write("a.tsv", 'id\ttext\n1\t"the cat\n2\tsat\n3\tby 6"\n4\tso\n')
    assert len(read(model, path)) == 2
    assert "line 2 opens a quote" in caplog.text and "unquoted-tsv" in caplog.text
    assert len(read(model, path, read_as="unquoted-tsv")) == 4


def test_a_named_field_makes_a_list_of_messages_rows(model, write):
    rows = json.dumps([{"role": "cook", "content": text} for text in TEXTS])
    assert read(model, write("a.json", rows), field="content") == TEXTS


def test_arrow_streams_that_were_joined(model, write):
    assert read(model, write("a.arrow", FORMS["rows.arrow"] * 2)) == TEXTS * 2


def test_a_missing_field_is_named_in_full(model, write):
    with pytest.raises(maslov.InputError, match=r"no field 'meta\.text'"):
        read(model, write("a.jsonl", '{"meta": {"body": "a"}}'), field="meta.text")


def test_any_table_that_the_csv_module_writes(model, write):
    cells = st.text(alphabet='ab ,;|\t\n"', min_size=1, max_size=8).map(lambda text: f"x{text}")

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.lists(cells, min_size=1, max_size=4), st.sampled_from(",;\t|"), st.integers(0, 2), st.integers(0, 1))
    def check(texts, separator, before, after):
        stream = io.StringIO()
        rows = [["n"] * before + [text] + ["m"] * after for text in ["text", *texts]]
        csv.writer(stream, delimiter=separator).writerows(rows)
        assert read(model, write("a.csv", stream.getvalue())) == texts

    check()


def test_json_is_the_same_wherever_its_blocks_end(model, write, monkeypatch):
    rows = [{"text": text, "n": [1.5e10, None, True]} for text in TEXTS] + [[5, 6, 7], "é\\"]
    expected = [*TEXTS, model.tokenizer.decode([5, 6, 7]), "é\\"]
    for size in range(1, 24):
        monkeypatch.setattr(streams, "HEAD", size)
        monkeypatch.setattr(streams, "BLOCK", size)
        assert read(model, write("a.json", json.dumps(rows, indent=1))) == expected
        assert read(model, write("a.jsonl", json_lines(rows))) == expected


@pytest.mark.parametrize("name", FORMS)
def test_a_column_of_ids(model, write, name):
    rows = [[5, 6, 7], [8], [9, 10]]
    assert ids_of(model, write(name, table_forms("input_ids", rows)[name])) == rows
    assert ids_of(model, write(name, table_forms("pieces", rows)[name]), field="pieces") == rows


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        ("a.json", "[1, 2, 3]", [[1, 2, 3]]),
        ("a.JSON", BOM + b'{"holdout_ids": [1, 2]}', [[1, 2]]),
        ("a.json", "[[1, 2], [3]]", [[1, 2], [3]]),
        ("a.jsonl", "[1, 2]\n[3]\n", [[1, 2], [3]]),
        ("a.jsonl", '{"input_ids": [0, 4, 5], "attention_mask": [0, 1, 1]}', [[4, 5]]),
        ("a.npy", npy(np.array([[1, 2, 3], [4, 5, 6]])), [[1, 2, 3], [4, 5, 6]]),
        ("a.npy", npy(np.asfortranarray([[1, 2, 3], [4, 5, 6]])), [[1, 2, 3], [4, 5, 6]]),
    ],
    ids=short,
)
def test_files_of_ids(model, write, name, content, rows):
    assert ids_of(model, write(name, content)) == rows


NESTED = {"meta": {"text": "a", "n": 1}, "dotted.name": "b", "turns": [{"say": "c"}, {"say": "d"}]}


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    ("field", "texts"),
    [("meta.text", ["a"]), ("dotted.name", ["b"]), ("turns.1.say", ["d"]), ("turns.*.say", ["c", "d"])],
)
def test_nested_fields(model, write, name, field, texts):
    path = write(name, json_lines([NESTED]) if name == "a.jsonl" else pd.DataFrame([NESTED]).to_parquet())
    assert read(model, path, field=field) == texts
    with pytest.raises(maslov.InputError, match=r"one of \['meta.text', 'dotted.name', 'turns.\*.say'\]"):
        read(model, path)


def test_the_advice_for_pandas_own_json_works(model, write):
    path = write("a.json", pd.DataFrame({"text": TEXTS}).to_json())
    with pytest.raises(maslov.InputError, match=r"give `field='text.\*'`"):
        read(model, path)
    assert read(model, path, field="text.*") == TEXTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_another_encoding_is_read_only_when_it_is_named(model, write, encoding, name):
    path = write(name, FORMS[name].decode().replace("\\u00e9", "é").encode(encoding))
    with pytest.raises(maslov.InputError, match="`encoding="):
        read(model, path)
    assert read(model, path, encoding=encoding) == TEXTS
    assert maslov.Store.build(model, path, encoding=encoding).info().documents == len(TEXTS)


def test_a_long_document_in_parts_gives_the_same_store_and_survey(model, write, tmp_path, monkeypatch):
    text = tiny.prose(900)
    files = [write("a.txt", text), write("b.npy", npy(np.array(model.tokenizer.encode(text)))), write("c.txt", "a b")]

    def made(folder):
        stores = [maslov.Store.build(model, files, tokens=tokens) for tokens in (None, 700)]
        survey = maslov.survey(model, files, out=tmp_path / folder, store="none", window=4, stride=200, limit=7)
        tables = [table.firsts.tolist() + table.keys.tolist() for store in stores for table in store.tables.values()]
        return [store.info() for store in stores], tables, survey.folder.run_file.text

    whole = made("whole")
    monkeypatch.setattr(documents, "PART", 50)
    monkeypatch.setattr(pieces, "PIECE", 300)
    monkeypatch.setattr("maslov.text.files.npy.BLOCK_TOKENS", 17)
    assert len(list(CorpusReader(model.tokenizer, maslov.TextFiles(files)).parts())) > 20
    assert made("in parts") == whole


# Folders


def test_files_in_the_order_given_and_folders_sorted(model, write, tmp_path):
    for name in ("z", "in/c", "in/b/x", "in/a", "in/.hidden"):
        write(name, name)
    assert read(model, [tmp_path / "z", tmp_path / "in"]) == ["z", "in/a", "in/b/x", "in/c"]


@pytest.mark.parametrize(
    "name", ["README.md", "LICENSE", "Thumbs.db", "cover.png", "metadata.json", "_common_metadata", ".DS_Store"]
)
def test_what_is_no_document_is_skipped_and_said(cli, checkpoint, model, write, tmp_path, name):
    write("data/rows.jsonl", LINES)
    write(f"data/{name}", "the cat")
    status, _, err = cli.run("store", "build", tmp_path / "data", "--model", checkpoint, "--out", tmp_path / "store")
    tokens = sum(len(model.tokenizer.encode(text)) for text in TEXTS)
    read_line, skipped_line = err.splitlines()
    assert status == 0
    assert read_line == f"Read 1 file (JSON Lines): 3 documents, {tokens} tokens."
    assert name in skipped_line


def test_a_skipped_file_is_read_when_it_is_named(model, write):
    assert read(model, write("README.md", "the cat")) == ["the cat"]
    with pytest.raises(maslov.InputError, match=r"no documents, only the like of README\.md"):
        read(model, write("only/README.md", "the cat").parent)


def test_maslovs_own_output_is_skipped(cli, checkpoint, model, write, tmp_path):
    write("a.txt", "the cat sat")
    common = ("the cat", "--model", checkpoint, "--store", "none")
    write("trace.json", cli("explain", *common, "--html", tmp_path / "page.html", "--json"))
    cli("export", *common, "--out", tmp_path / "decision.dl")
    maslov.Store.build(model, tmp_path / "a.txt", out=tmp_path / "store")
    assert read(model, tmp_path) == ["the cat sat"]


def test_the_saved_results_of_other_commands_are_skipped(cli, checkpoint, model, write, tmp_path):
    text = write("a.txt", "the cat sat")
    store = tmp_path / "store"
    program = tmp_path / "decision.dl"
    common = ("--model", checkpoint, "--store", store)
    write("build.json", cli("store", "build", text, "--model", checkpoint, "--out", store, "--json"))
    write("find.json", cli("store", "find", store, "the", "--json"))
    write("survey.json", cli("survey", text, *common, "--out", tmp_path / "survey", "--json"))
    cli("export", "the cat", *common, "--out", program)
    write("eval.json", cli("eval", program, "--json"))
    write("b.json", json.dumps({"schema": 1, "text": "the dog"}))
    assert read(model, tmp_path) == ["the cat sat", "the dog"]


@pytest.mark.slow
def test_a_saved_data_set_is_read_without_its_caches(model, tmp_path):
    datasets = pytest.importorskip("datasets")
    datasets.DatasetDict(train=datasets.Dataset.from_dict({"text": TEXTS})).save_to_disk(
        tmp_path, num_shards={"train": 2}
    )
    datasets.load_from_disk(tmp_path).map(lambda row: {"text": row["text"].upper()})
    assert list(tmp_path.glob("train/cache-*.arrow"))
    assert read(model, tmp_path) == read(model, tmp_path / "train") == TEXTS


# Remarks


@pytest.mark.parametrize(
    ("name", "content", "options", "said"),
    [
        ("a.txt", "the cat sat", ["--field", "text"], "--field has no effect"),
        ("a.parquet", FORMS["rows.parquet"], ["--encoding", "cp1252"], "--encoding has no effect"),
        ("a.parquet", FORMS["rows.parquet"], ["--read-as", "csv"], "--read-as has no effect"),
        ("a.json", json.dumps(TEXTS), ["--field", "body"], "--field has no effect"),
        ("a.txt", LINES, [], "give --read-as json."),
        ("a.txt", FORMS["rows.tsv"], [], "give --read-as csv."),
        ("table", "id,body\n1,the cat\n2,the dog\n", [], "give --read-as csv."),
    ],
    ids=short,
)
def test_warnings(cli, checkpoint, write, tmp_path, name, content, options, said):
    status, _, err = cli.run(
        "store", "build", write(name, content), *options, "--model", checkpoint, "--out", tmp_path / "store"
    )
    assert status == 0
    assert said in err.splitlines()[1]


@pytest.mark.parametrize("text", ["[1] Introduction\n", "So, text, and more\nAnd, so, on\nOn, and, on\n", "BZh9 is\n"])
def test_prose_that_begins_oddly_is_prose(model, stdin, text):
    stdin(text.encode())
    assert read(model, "-") == [text]


def test_a_field_makes_a_txt_file_a_table(model, write):
    assert read(model, write("a.txt", FORMS["rows.tsv"]), field="text") == TEXTS


@pytest.mark.parametrize(
    "command",
    [
        ["survey", "-", "--out", "run", "--store", "none"],
        ["store", "capture", "-", "--out", "store"],
        ["ablate", "the cat", "--source", "L0.mlp", "--mode", "mean", "--files", "-"],
        ["attention", "--files", "-", "--no-hard-set", "--no-layers", "--beta", "2", "--store", "none"],
        ["geometry", "-", "--store", "none", "--no-polytope"],
        ["quantize", "-", "--bits", "4", "--out", "plan.json", "--store", "none"],
    ],
    ids=lambda command: command[0],
)
def test_every_command_reads_a_pipe_and_says_what_it_read(cli, checkpoint, stdin, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    stdin(gzip.compress(table_forms("body", TEXTS)["rows.csv"].decode().encode("utf-16")))
    status, _, err = cli.run(*command, "--field", "body", "--encoding", "utf-16", "--model", checkpoint)
    assert status == 0, err
    assert err.count("Read 1 file (CSV): 3 documents") == 1


# Refusals


def zipped(member):
    def write(stream):
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(member, "the cat")

    return saved(write)


def tarred():
    def write(stream):
        with tarfile.open(fileobj=stream, mode="w:gz") as archive:
            archive.addfile(tarfile.TarInfo("a.txt"))

    return saved(write)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.zip", zipped("a.txt"), "is a zip archive; unpack"),
        ("a.xlsx", zipped("xl/workbook.xml"), "is an Excel workbook"),
        ("a.npz", saved(lambda stream: np.savez(stream, np.arange(3))), "is a NumPy .npz"),
        ("a.tar.gz", tarred(), "is a tar archive; unpack"),
        ("a.pdf", "%PDF-1.7\n", "is a PDF"),
        ("a.pkl", pickle.dumps(TEXTS), "is a Python pickle"),
        ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        ("a.gz", gzip.compress(gzip.compress(b"the cat")), "is compressed twice"),
        ("a.gz", "", "is named as gzip but is not"),
        ("a.txt", "café".encode("latin-1"), "is not UTF-8"),
        ("a.txt", "the cat".encode("utf-16-le"), "if it is UTF-16"),
        ("a.txt", "кот сидел у двери и смотрел".encode("utf-16-be"), "if it is UTF-16"),  # noqa: RUF001
        ("a.jsonl", LINES + b"\n{oops", "line 5 is not valid JSON"),
        ("a.jsonl", LINES + b'{"body": "x"}', r"line 4 has no field 'text'; choose one of \['body'\]"),
        ("a.jsonl", '{"text": 3}', "line 1: 'text' holds int"),
        ("a.jsonl", '{"text": "\\ud800"}', "line 1 holds half"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.json", "[1, 2.5]", "whole numbers"),
        ("a.json", "[1, -1]", "out of range"),
        ("a.json", "[1, 1000000000000000000000000]", "out of range"),
        ("a.json", '["a" "b"]', "not valid JSON"),
        ("a.csv", "Title\nid,body\n1,a\n", r"no field 'text'; choose one of \['id', 'body'\]"),
        ("a.csv", "kind,body\ntext,a\ntext,b\n", r"choose one of \['kind', 'body'\]"),
        ("a.csv", "id,text\n1,the cat, the dog\n", "line 2 has 3 cells, and the header has 2"),
        ("a.csv", "id,text,label\n1,the cat\n", "line 2 has 2 cells"),
        ("a.csv", "text,text\na,b\n", "two columns named 'text'"),
        ("a.tsv", 'id\ttext\n1\t"So," she said\n', "line 2 has a quote.*unquoted-tsv"),
        ("a.parquet", "not parquet", "as Parquet"),
        ("a.npy", npy(np.ones(3)), "array of float64"),
        ("a.npy", npy(np.array([[1], [2, 3]], object)), "array of object"),
        ("a.npy", npy(np.ones((2, 2, 2), int)), "has the shape"),
        ("a.npy", npy(np.arange(3)) * 2, "goes on after its array"),
    ],
    ids=short,
)
def test_what_is_not_read_is_named(model, write, name, content, said):
    with pytest.raises(maslov.InputError, match=said) as refusal:
        read(model, write(name, content))
    assert name in str(refusal.value)


WHOLE = {"a.npy": npy(np.arange(40)), "rows.csv": b'id,text,label\n1,"a, b",x\n2,"the cat, the dog and all",x\n'}
WHOLE |= {name: content for name, content in FORMS.items() if not name.endswith("sv")}
WHOLE |= {f"a.txt{suffix}": compress(tiny.prose(300).encode()) for suffix, compress in COMPRESSIONS.items() if suffix}


@pytest.mark.parametrize("name", WHOLE)
def test_a_truncated_file_gets_one_line_and_leaves_nothing(cli, checkpoint, write, tmp_path, name):
    path = write(name, WHOLE[name][:-14])
    for command in (["store", "build"], ["survey", "--store", "none"]):
        assert name in cli.refusal(*command, path, "--model", checkpoint, "--out", tmp_path / "out")
        assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", WHOLE)
def test_a_damaged_file_is_read_or_named(model, write, name):
    rng = np.random.default_rng(0)
    refusals = []
    for _ in range(40):
        content = bytearray(WHOLE[name])
        content[rng.integers(len(content))] = rng.integers(256)
        try:
            read(model, write(name, bytes(content)))
        except maslov.InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(name in refusal and "\n" not in refusal for refusal in refusals)


def test_a_row_past_the_limit(model, write, monkeypatch):
    monkeypatch.setattr(json_rows, "MOST_CHARACTERS", 100_000)
    with pytest.raises(maslov.InputError, match="over the limit"):
        read(model, write("a.jsonl", json_lines([{"text": "a " * 500_000}])))


@pytest.mark.parametrize("how", [{"encoding": "klingon"}, {"encoding": "hex"}, {"read_as": "xml"}, {"field": 3}])
def test_bad_arguments(book, how):
    with pytest.raises(maslov.InputError):
        maslov.TextFiles(book, **how)


def test_a_piped_table_may_have_a_title(model, stdin):
    stdin(BOM + b"My quotes;\r\n;\r\nid;Text\r\n1;the cat\r\n2;the dog\r\n")
    assert read(model, "-") == ["the cat", "the dog"]


def test_piped_prose_that_quotes_a_table_is_one_text(model, stdin):
    prose = "It looks like this\nid;text\n1;the cat\nand so on\n"
    stdin(prose.encode())
    assert read(model, "-") == [prose]


@pytest.mark.parametrize(("filler", "is_doubted"), [([0] * 20, True), (list(range(20)), False)])
def test_padding_without_a_mask_is_noticed(model, write, caplog, filler, is_doubted):
    maslov.Store.build(model, write("ids.npy", npy(np.array([[5, 6, 7, *filler], [*filler, 5, 6, 7]]))))
    assert ("87% of the ids repeat one token" in caplog.text) == is_doubted


def test_json_that_is_cut_off_says_so(model, write):
    with pytest.raises(maslov.InputError, match="cut off"):
        read(model, write("rows.jsonl", LINES[:-5]))
