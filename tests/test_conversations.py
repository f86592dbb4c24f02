"""Conversations give the ids of `apply_chat_template`, as prompts and as a corpus."""

import gzip
import json
import shutil
from itertools import pairwise

import pandas as pd
import pytest
from transformers import AutoTokenizer

import maslov
from corpus_forms import json_lines, table_forms
from maslov.text.corpus_reader import CorpusReader

PLAIN = (
    "{{ bos_token }}{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for m in messages %}{{ m.role[0] }}\n{% if 'name' in m %}{{ m.name }}:{% endif %}"
    "BODY{{ '\n' }}{% endfor %}{% if add_generation_prompt %}a\n{% endif %}"
)
BODY = "{{ m.content | trim }}{{ eos_token }}"
TAGGED = "{% if m.role == 'assistant' %}{% generation %}BODY{% endgeneration %}{% else %}BODY{% endif %}"
TEMPLATES = {"plain": PLAIN.replace("BODY", BODY), "tagged": PLAIN.replace("BODY", TAGGED.replace("BODY", BODY))}


def chat(*contents):
    return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(contents)]


ASKED = chat("the cat?", " sat ", "the dog?")
CHATS = [chat("the cat?", " sat by the door ", "the dog?", "ran é"), chat("so?"), chat("the cat sat", "the cat sat")]


@pytest.fixture(scope="module")
def folders(checkpoint, tmp_path_factory):
    made = {}
    for name, template in TEMPLATES.items():
        made[name] = shutil.copytree(checkpoint, tmp_path_factory.mktemp(name) / "model")
        tokenizer = AutoTokenizer.from_pretrained(checkpoint, chat_template=template)
        tokenizer.eos_token = tokenizer.bos_token = tokenizer.all_special_tokens[0]
        tokenizer.save_pretrained(made[name])
    return made


@pytest.fixture(scope="module")
def folder(folders):
    return folders["plain"]


@pytest.fixture(scope="module")
def chat_model(folder):
    return maslov.load(folder)


@pytest.fixture(scope="module")
def theirs(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return lambda messages, **options: tokenizer.apply_chat_template(messages, **options)["input_ids"]


@pytest.mark.parametrize("flag", [False, True])
def test_a_list_of_messages(chat_model, theirs, flag):
    assert maslov.explain(chat_model, ASKED, chat=flag, store="none").ids == theirs(ASKED, add_generation_prompt=True)


@pytest.mark.parametrize("reply", ["sat by", "sat by "])
def test_a_last_reply_is_continued(chat_model, theirs, reply):
    messages = chat("the cat?", reply)
    assert maslov.ablate(chat_model, messages, "L0.mlp").ids == theirs(messages, continue_final_message=True)


@pytest.mark.parametrize("option", [["--messages"], ["--chat", "--file"]])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ASKED, indent=1).encode("utf-8-sig"),
        gzip.compress(json.dumps({"messages": ASKED}).encode()),
        json_lines(ASKED),
        json.dumps([{"from": {"user": "human"}.get(m["role"], "gpt"), "value": m["content"]} for m in ASKED]).encode(),
    ],
    ids=["list", "row", "lines", "sharegpt"],
)
def test_a_file_of_messages(cli, folder, theirs, tmp_path, option, content):
    (tmp_path / "chat.json").write_bytes(content)
    trace = cli.json("explain", *option, tmp_path / "chat.json", "--model", folder, "--store", "none")
    assert trace["ids"] == theirs(ASKED, add_generation_prompt=True)


@pytest.mark.parametrize(
    "command",
    [
        ["ablate", "--source", "L0.mlp"],
        ["export", "--out", "a.dl", "--store", "none"],
        ["certify", "--level", "block"],
        ["paths"],
        ["attention", "--beta", "2", "--store", "none"],
        ["geometry", "--no-polytope"],
        ["verify"],
    ],
    ids=lambda command: command[0],
)
def test_every_command_with_a_prompt_takes_messages(cli, folder, theirs, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chat.json").write_text(json.dumps(ASKED))
    ids = ",".join(map(str, theirs(ASKED, add_generation_prompt=True)))
    results = [
        cli.json(*command, *prompt, "--model", folder) for prompt in (["--messages", "chat.json"], ["--ids", ids])
    ]
    for result in results:
        for varying in ("seconds", "tokenizer_agrees", "tokenizer_matches"):
            result.pop(varying, None)
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("chat.json", json.dumps(chat("a")).encode(), "give it as --messages"),
        ("ids.json", b"[1, 2]", "give it as --ids"),
        ("pairs.jsonl", json_lines([{"a": "b"}] * 2), "give its file to survey"),
        ("rows.jsonl.gz", gzip.compress(json_lines([{"text": "a"}] * 2)), "give its file to survey"),
        ("rows.csv", b"id,text\n1,a\n", "give it to survey"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rows_given_as_a_plain_prompt_are_noticed(cli, folder, tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    status, _, err = cli.run("ablate", "--file", tmp_path / name, "--source", "L0.mlp", "--model", folder)
    assert status == 0
    assert said in err


@pytest.mark.parametrize("prompt", ["[1] the cat", '{"a": ', "12", '"the cat"'])
def test_prose_is_not_taken_for_json(model, caplog, prompt):
    maslov.explain(model, prompt, store="none")
    assert not caplog.records


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('[{"role": "user", "content": "a"}', "not valid JSON"),
        ("[]", "not one conversation"),
        ('[{"role": "user", "content": "a"}, {"content": "b"}]', "message 2 of"),
        ('[{"role": "user", "content": 3}]', "no text as its content"),
        (json_lines({"messages": messages} for messages in CHATS).decode(), "give many of them to survey"),
    ],
)
def test_bad_messages(cli, folder, tmp_path, content, said):
    (tmp_path / "chat.json").write_text(content)
    assert said in cli.refusal("explain", "--messages", tmp_path / "chat.json", "--model", folder)


def test_a_reply_stops_at_the_end_of_the_turn(folder, chat_model, theirs, tmp_path):
    ids = theirs(ASKED, add_generation_prompt=True)
    first = maslov.explain(chat_model, ids, store="none")[-1].token_id
    copy = shutil.copytree(folder, tmp_path / "model")
    (copy / "generation_config.json").write_text(json.dumps({"eos_token_id": first}))
    model = maslov.load(copy)
    assert len(maslov.explain(model, ids, generate=3, store="none").ids) > len(ids) + 1
    assert len(maslov.explain(model, ASKED, generate=3, store="none").ids) <= len(ids) + 1


def test_messages_need_a_template(model):
    with pytest.raises(maslov.InputError, match="no chat template"):
        maslov.explain(model, ASKED)


@pytest.mark.parametrize("command", [["explain", "--store", "none"], ["ablate", "--source", "L0.mlp"]])
def test_an_end_token_after_the_prompt_is_warned_of(cli, folder, tmp_path, command):
    ending = shutil.copytree(folder, tmp_path / "model")
    AutoTokenizer.from_pretrained(folder, add_eos_token=True).save_pretrained(ending)
    ids = AutoTokenizer.from_pretrained(ending)("the cat")["input_ids"]
    status, _, err = cli.run(*command, "the cat", "--model", ending)
    assert status == 0
    assert "add_eos_token=False" in err
    assert f"({','.join(map(str, ids[:-1]))})" in err


# A corpus of conversations


def documents_of(corpus):
    return [corpus.ids(number).tolist() for number in range(len(corpus))]


@pytest.mark.parametrize("name", table_forms("messages", CHATS))
def test_rows_of_messages(chat_model, theirs, tmp_path, name):
    chats = [*CHATS, [{"role": "user", "content": "a", "name": "b"}]]  # so that Arrow gives the others a null name
    (tmp_path / name).write_bytes(table_forms("messages", chats)[name])
    assert documents_of(maslov.Store.build(chat_model, tmp_path / name).corpus) == [theirs(each) for each in chats]


def test_a_row_of_sharegpts(chat_model, theirs, tmp_path):
    row = {"conversations": [{"from": "human", "value": "the cat?"}]}
    (tmp_path / "a.jsonl").write_bytes(json_lines([row]))
    assert documents_of(maslov.Store.build(chat_model, tmp_path / "a.jsonl").corpus) == [theirs(chat("the cat?"))]
    assert maslov.explain(chat_model, row, store="none").ids == theirs(chat("the cat?"), add_generation_prompt=True)


def test_a_row_brings_its_tools(chat_model, theirs, tmp_path):
    tools = [{"type": "function", "function": {"name": "cat"}}]
    rows = [{"messages": ASKED, "tools": tools}, {"messages": ASKED, "tools": json.dumps(tools)}]
    (tmp_path / "a.jsonl").write_bytes(json_lines(rows))
    assert documents_of(maslov.Store.build(chat_model, tmp_path).corpus) == [theirs(ASKED, tools=tools)] * 2


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    path = tmp_path_factory.mktemp("chats") / "chats.jsonl"
    path.write_bytes(json_lines({"messages": messages} for messages in CHATS))
    return path


@pytest.fixture(scope="module")
def reply_positions(folders):
    """By `transformers`' own mask, the decisions that predict a token of a reply."""
    tokenizer = AutoTokenizer.from_pretrained(folders["tagged"])
    positions = []
    for document, messages in enumerate(CHATS):
        mask = tokenizer.apply_chat_template(messages, return_assistant_tokens_mask=True)["assistant_masks"]
        positions += [(document, position) for position, (_, is_reply) in enumerate(pairwise(mask)) if is_reply]
    assert positions
    return positions


@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("options", [{"chunk": 64}, {"chunk": 5, "shard_size": 4}, {"chunk": 64, "ablate": True}])
def test_replies_are_those_rows_of_the_whole_survey(folders, chats, reply_positions, tmp_path, template, options):
    model = maslov.load(folders[template])
    store = maslov.Store.build(model, chats)
    whole = maslov.survey(model, chats, out=tmp_path / "whole", store=store, **options).to_frame()
    maslov.survey(model, chats, out=tmp_path / "replies", store=store, replies=True, **options)
    replies = maslov.Survey.load(tmp_path / "replies").to_frame()

    expected = whole.set_index(["document", "position"]).loc[reply_positions].drop(columns="passage")
    found = replies.set_index(["document", "position"]).drop(columns="passage")
    pd.testing.assert_frame_equal(found, expected, atol=1e-3, check_dtype=False)
    assert maslov.report(tmp_path / "replies", store=store).to_json()["n"] == len(reply_positions)


def test_replies_with_a_limit_resume(cli, folder, chats, reply_positions, tmp_path):
    command = ("survey", chats, "--replies", "--limit", 5, "--model", folder, "--store", "none", "--out", tmp_path)
    assert "from the assistant's replies" in " ".join(cli(*command).split())
    next(tmp_path.glob("decisions/shard-*")).unlink()
    cli(*command)
    frame = maslov.Survey.load(tmp_path).to_frame()
    assert list(zip(frame["document"], frame["position"])) == reply_positions[:5]
    assert "--replies was set" in cli.refusal(*[word for word in command if word != "--replies"])


def test_replies_that_cannot_be_found_are_refused(cli, folder, chats, book, tmp_path):
    options = ("--replies", "--store", "none", "--out", tmp_path / "run")
    assert "not a conversation" in cli.refusal("survey", book, *options, "--model", folder)
    assert "leave out --window" in cli.refusal("survey", chats, *options, "--model", folder, "--window", 4)
    (tmp_path / "asked.json").write_text(json.dumps(chat("so?")))
    assert "no conversation has" in cli.refusal("survey", tmp_path / "asked.json", *options, "--model", folder)

    cutting = shutil.copytree(folder, tmp_path / "model")
    (cutting / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content[3:] }}{% endfor %}")
    assert "rewrites a reply in" in cli.refusal("survey", chats, *options, "--model", cutting)


def test_a_template_that_fails_names_the_row(chat_model, folder, chats, tmp_path):
    fussy = shutil.copytree(folder, tmp_path / "model")
    (fussy / "chat_template.jinja").write_text(
        "{% if messages | length < 2 %}{{ raise_exception('more') }}{% endif %}a"
    )
    with pytest.raises(maslov.InputError, match=r"failed \(more\) on .*chats.jsonl line 2"):
        maslov.Store.build(maslov.load_tokenizer(fussy), chats)


@pytest.mark.download
def test_a_real_templates_replies(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    (tmp_path / "a.json").write_text(json.dumps(chat("Hi", "Hello there.", "And?", "Bye.")))
    tokenizer = maslov.load_tokenizer(name)
    (document,) = CorpusReader(tokenizer, maslov.TextFiles(tmp_path), replies=True).parts()
    replies = [tokenizer.decode(document.ids[first:stop]) for first, stop in document.replies]
    assert replies == ["Hello there.<|im_end|>", "Bye.<|im_end|>"]


def test_conversations_without_a_reply_are_named_with_their_odd_roles(folders, tmp_path, caplog):
    odd = [{"role": "user", "content": "so?"}, {"role": "model", "content": "the cat"}]
    (tmp_path / "chats.jsonl").write_bytes(json_lines({"messages": messages} for messages in (ASKED, odd, odd)))
    maslov.survey(
        maslov.load(folders["plain"]), tmp_path / "chats.jsonl", out=tmp_path / "run", store="none", replies=True
    )
    assert "chats.jsonl line 2, nor in 1 more. Only the role 'assistant' replies, and not 'model'." in caplog.text


def test_messages_that_a_row_holds_as_a_string_are_messages(folders, tmp_path):
    model = maslov.load(folders["plain"])
    for name, messages in {"list": ASKED, "string": json.dumps(ASKED), "python": repr(ASKED)}.items():
        (tmp_path / name).write_bytes(json_lines([{"messages": messages}]))
    as_list, as_string = (maslov.Store.build(model, tmp_path / name).info() for name in ("list", "string"))
    assert as_string.fingerprint == as_list.fingerprint
    with pytest.raises(maslov.InputError, match="Python's notation"):
        maslov.Store.build(model, tmp_path / "python")


def test_a_conversation_that_is_passed_over_for_a_text_is_mentioned(model, tmp_path, caplog):
    (tmp_path / "both.jsonl").write_bytes(json_lines([{"text": "the title", "messages": ASKED}]))
    maslov.Store.build(model, tmp_path / "both.jsonl")
    assert "`field='messages'` reads the other" in caplog.text
