"""A folder's ids are those that transformers gives, however its tokenizer was saved."""

import json

import pytest
import tokenizers
import transformers

import maslov
import tiny
from maslov.text.chat import render_chat

TEXTS = [
    "the cat sat",
    " In 1889,  the door\n\n  42 cafe\u0301's",
    "<s>the<new> dog <|endoftext|> a<extra>",
    "\U0001f9ec",
]
CLASSES = [None, "PreTrainedTokenizerFast", "GPT2Tokenizer", "GPTNeoXTokenizerFast", "Qwen2Tokenizer", "LlamaTokenizer"]


def save(folder, family, engine=None, **config):
    transformers.AutoConfig.for_model(family, vocab_size=1000).save_pretrained(folder)
    config = {"bos_token": "<s>", "eos_token": "<s>", "unk_token": "<s>", "pad_token": "<s>"} | config
    (folder / "tokenizer_config.json").write_text(json.dumps({k: v for k, v in config.items() if v is not None}))
    if engine:
        engine.save(str(folder / "tokenizer.json"))


def byte_level():
    """With a BOS, and a way of splitting that no class has."""
    engine = tokenizers.Tokenizer.from_str(tiny.tokenizer(bos=True).backend_tokenizer.to_str())
    engine.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(
        [tokenizers.pre_tokenizers.Split("o", "isolated"), engine.pre_tokenizer]
    )
    engine.add_special_tokens(["<|endoftext|>"])
    return engine


def sentence_piece():
    engine = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=True, fuse_unk=True, unk_token="<s>"))
    engine.normalizer = tokenizers.normalizers.Sequence(
        [tokenizers.normalizers.Prepend("▁"), tokenizers.normalizers.Replace(" ", "▁")]
    )
    specials = ["<s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=340, special_tokens=specials, show_progress=False)
    engine.train_from_iterator(tiny.prose(1000).split(), trainer)
    saved = json.loads(engine.to_str())
    engine = tokenizers.Tokenizer.from_str(json.dumps(saved | {"added_tokens": saved["added_tokens"][:1]}))
    engine.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return engine


def assert_same_ids(folder):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    ours = maslov.load_tokenizer(folder)
    (folder / "kept").mkdir()
    restored = type(ours).restore(folder / "kept", ours.save(folder / "kept"))
    for text in TEXTS:
        assert ours.encode(text, True) == restored.encode(text, True) == theirs(text)["input_ids"]


@pytest.mark.parametrize("named", CLASSES)
@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3", "phi3", "olmo2"])
def test_a_class_brings_its_own_splitting(family, named, tmp_path):
    save(tmp_path, family, byte_level(), tokenizer_class=named, add_bos_token=False)
    assert_same_ids(tmp_path)


@pytest.mark.parametrize("settings", [{}, {"legacy": True}, {"add_prefix_space": False}])
@pytest.mark.parametrize(
    ("family", "named"),
    [("llama", "Llama"), ("mistral", "Llama"), ("phi3", "Llama"), ("gemma2", "Gemma"), ("gemma3_text", None)],
)
def test_sentence_pieces(family, named, settings, tmp_path):
    tokenizer_class = None if named is None else f"{named}Tokenizer"
    save(tmp_path, family, sentence_piece(), tokenizer_class=tokenizer_class, **settings)
    assert_same_ids(tmp_path)


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"add_prefix_space": True, "add_bos_token": True},
        {"additional_special_tokens": ["<extra>"], "pad_token": {"__type": "AddedToken", "content": "<new>"}},
        {"split_special_tokens": True},
    ],
)
def test_older_files_and_added_tokens(whole, settings, tmp_path):
    engine = byte_level()
    save(tmp_path, "gpt2", engine if whole else None, **settings)
    engine.model.save(str(tmp_path))
    added = {"<|endoftext|>": engine.get_vocab_size() - 1, "<new>": engine.get_vocab_size()}
    (tmp_path / "added_tokens.json").write_text(json.dumps(added))
    assert_same_ids(tmp_path)


def test_tokens_that_only_the_config_lists(tmp_path):
    engine = byte_level()
    listed = {
        place: {"content": one.content, "special": True} for place, one in engine.get_added_tokens_decoder().items()
    }
    listed[engine.get_vocab_size()] = {"content": "<new>", "rstrip": True, "special": False}
    save(tmp_path, "llama", engine, tokenizer_class="PreTrainedTokenizerFast", added_tokens_decoder=listed)
    assert_same_ids(tmp_path)


@pytest.mark.parametrize("name", ["gpt2", "EleutherAI/pythia-70m", "HuggingFaceTB/SmolLM2-135M-Instruct"])
@pytest.mark.download
def test_real_tokenizers(name):
    theirs = transformers.AutoTokenizer.from_pretrained(name)
    ours = maslov.load_tokenizer(name)
    assert [ours.encode(text, True) for text in TEXTS] == theirs(TEXTS)["input_ids"]


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{% set n = range(99999) %}{% for a in n %}{% for b in n %}{% endfor %}{% endfor %}", "ran for over"),
        ("{{ messages[0].content * 10**10 }}", "MemoryError"),
    ],
)
def test_a_chat_template_is_confined(template, said, tmp_path, monkeypatch):
    monkeypatch.setattr(maslov.text.chat, "MOST_SECONDS", 1 if "over" in said else 30)
    save(tmp_path, "llama", byte_level(), chat_template=template)
    with pytest.raises(maslov.InputError, match=said):
        render_chat(maslov.load_tokenizer(tmp_path), "hi")


def test_a_template_that_marks_generated_text(tmp_path):
    template = "{{ bos_token }} {%- generation %}{{ messages[0] | tojson }}{% endgeneration -%} !"
    save(tmp_path, "llama", byte_level(), chat_template=template)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    expected = theirs.apply_chat_template([{"role": "user", "content": "é <"}], tokenize=False)
    assert render_chat(maslov.load_tokenizer(tmp_path), "é <") == expected
