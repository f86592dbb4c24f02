"""Special tokens, from a folder or a live tokenizer, as transformers has them."""

import json
from dataclasses import replace

import pytest
import tokenizers
import transformers

import maslov
import tiny
from maslov.text.chat import render_chat
from maslov.text.tokenizer_classes import CLASS_OF_FAMILY, DEFAULT_TOKENS, FAMILIES_WITHOUT_A_CLASS
from test_tokenizer_files import assert_same_ids, byte_level, save, sentence_piece

TEMPLATE = "{{ bos_token }}{{ messages[0].content }}{{ eot_token }}{{ eos_token }}"
OWN_TOKENS = [
    {"extra_special_tokens": {"eot_token": "<eot>"}},
    {"eot_token": "<eot>", "additional_special_tokens": ["<extra>", "<new>", "<extra>"]},
    {"eot_token": {"__type": "AddedToken", "content": "<eot>", "lstrip": True}},
    {"extra_special_tokens": {"eot_token": "<eot>"}, "additional_special_tokens": ["<extra>"]},
    {"model_specific_special_tokens": {"eot_token": "<eot>"}, "split_special_tokens": True},
]


def assert_same_tokens(ours, theirs):
    named = {name: text for name, text in ours.settings.items() if name.endswith("_token")}
    assert named == theirs.special_tokens_map
    assert ours.engine.get_vocab() == theirs.get_vocab()
    text = " a ".join(theirs.all_special_tokens).replace("<FILL_ME>", "")  # which would have the text rearranged
    assert ours.encode(text, True) == theirs(text)["input_ids"]


@pytest.mark.parametrize("settings", OWN_TOKENS)
def test_a_template_sees_the_model_s_own_tokens(settings, tmp_path):
    save(tmp_path, "llama", byte_level(), tokenizer_class="TokenizersBackend", chat_template=TEMPLATE, **settings)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    from_folder = maslov.load_tokenizer(tmp_path)
    from_live = maslov.load(tiny.live("llama"), theirs).tokenizer
    assert_same_tokens(from_folder, theirs)
    assert_same_tokens(from_live, theirs)
    expected = theirs.apply_chat_template([{"role": "user", "content": "the cat "}], return_dict=False)
    assert from_folder.encode(render_chat(from_folder, "the cat ")) == expected


@pytest.mark.parametrize("nulls", [{}, {"bos_token": None, "pad_token": None}])
@pytest.mark.parametrize("class_name", DEFAULT_TOKENS)
def test_a_class_has_its_own_tokens_unless_they_are_null(class_name, nulls, tmp_path):
    engine = sentence_piece() if "Llama" in class_name or class_name == "Gemma" else byte_level()
    save(tmp_path, "llama", engine)
    config = {"tokenizer_class": f"{class_name}Tokenizer"} | nulls
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert_same_tokens(maslov.load_tokenizer(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path))
    assert_same_ids(tmp_path)


@pytest.mark.parametrize("settings", [{}, {"legacy": True}, {"add_prefix_space": False}, {"add_bos_token": False}])
def test_code_llama(settings, tmp_path):
    save(tmp_path, "llama", sentence_piece(), tokenizer_class="CodeLlamaTokenizer", **settings)
    assert_same_ids(tmp_path)


@pytest.mark.parametrize("named", [None, "GPT2Tokenizer"])
@pytest.mark.parametrize("family", [*CLASS_OF_FAMILY, *FAMILIES_WITHOUT_A_CLASS])
def test_each_family_chooses_its_class(family, named, tmp_path):
    save(tmp_path, family, sentence_piece() if "gemma" in family else byte_level(), tokenizer_class=named)
    config = json.loads((tmp_path / "config.json").read_text())
    ours = maslov.text.tokenizer_files.read_tokenizer(tmp_path, config, 1000)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert_same_tokens(ours, theirs)
    text = " the door 1889 cafe\u0301"
    assert ours.encode(text, True) == theirs(text)["input_ids"]


def test_a_token_that_no_vocabulary_file_holds_leaves_stores_fitting(tmp_path, book):
    save(tmp_path, "llama", byte_level(), tokenizer_class="GPT2Tokenizer")
    without = maslov.load_tokenizer(tmp_path)
    store = maslov.Store.build(without, [book], out=tmp_path / "store")
    save(tmp_path, "llama", byte_level(), tokenizer_class="GPT2Tokenizer", eot_token="<eot>")
    with_token = maslov.load_tokenizer(tmp_path)
    assert len(with_token.encode("<eot>")) == 1 < len(without.encode("<eot>"))
    restored = maslov.Tokenizer.restore(tmp_path, with_token.save(tmp_path))
    assert restored.fingerprint == with_token.fingerprint == without.fingerprint
    store.check_fits(with_token)


def test_a_saved_login_is_no_token(tmp_path):
    save(tmp_path, "llama", byte_level(), use_auth_token="private")
    assert "private" not in json.dumps(maslov.load_tokenizer(tmp_path).save(tmp_path))


@pytest.mark.parametrize(("template", "bos", "eos"), [("$A", (), ()), ("<s> $A", (0,), ()), ("$A <s>", (), (0,))])
def test_the_tokens_around_a_text(template, bos, eos):
    engine = byte_level()
    engine.post_processor = tokenizers.processors.TemplateProcessing(template, special_tokens=[("<s>", 0)])
    tokenizer = maslov.Tokenizer(engine.to_str(), tiny.ROWS)
    assert (tokenizer.bos, tokenizer.eos) == (bos, eos)


@pytest.mark.parametrize("too_high", ["openings", "bos"])
def test_a_tokenizer_with_more_ids_than_the_model_has_rows(too_high, tmp_path, cli):
    engine = byte_level()
    rows = engine.get_vocab_size()
    engine.add_tokens(["The"])
    if too_high == "bos":
        engine.post_processor = tokenizers.processors.TemplateProcessing("The $A", special_tokens=[("The", rows)])
    folder = tmp_path / "model"
    tiny.live("llama", vocab_size=rows).save_pretrained(folder)
    engine.save(str(folder / "tokenizer.json"))
    (tmp_path / "text.txt").write_text(tiny.prose(100))
    commands = [("store", "capture", "--out", tmp_path / "store"), ("explain", "the cat"), ("verify",)]
    if too_high == "bos":
        commands.append(("survey", tmp_path / "text.txt", "--store", "none", "--out", tmp_path / "survey"))
    for command in commands:
        status, _, err = cli.run(*command, "--model", folder)
        assert status == 2 and f"has 'The', but the model has only {rows} rows" in err.splitlines()[-1]


def test_verify_checks_the_chat_template(tmp_path, cli, model):
    assert maslov.verify(model).same_chat_ids is None
    tiny.live("llama").save_pretrained(tmp_path)
    byte_level().save(str(tmp_path / "tokenizer.json"))
    config = {"tokenizer_class": "TokenizersBackend", "chat_template": TEMPLATE, "eot_token": "<eot>"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert cli.json("verify", "--model", tmp_path)["same_chat_ids"] is True

    forgetful = maslov.load(tmp_path)
    del forgetful.tokenizer.settings["eot_token"]
    result = maslov.verify(forgetful)
    assert result.same_chat_ids is False and not result.passed
    assert replace(result, same_chat_ids=None).passed
