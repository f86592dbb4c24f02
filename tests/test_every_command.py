"""Every command, on every kind of model and under either engine, works or says in one line why not."""

import json
import shlex
from dataclasses import dataclass

import pytest

import maslov
import tiny
import tiny_gguf
import zoo
from introspection import commands
from maslov.checkpoints.checkpoint import Checkpoint
from maslov.theory.claims import probe_setup

# What a command line needs of a model. Each need includes those before it.
TOKENIZER, ANY_ENGINE, CIRCUITS, KERNEL = range(4)
LINES = {
    "explain PROMPT --store STORE --lens --need --generate 1": ANY_ENGINE,
    "explain PROMPT --store none --plan PLAN": KERNEL,
    "store build BOOK --out out": TOKENIZER,
    "store capture --tokens 40 --out out": ANY_ENGINE,
    "survey BOOK --store STORE --limit 4 --chunk 4 --need --quant 4 --certify block --out out": ANY_ENGINE,
    "survey BOOK --store STORE --limit 4 --chunk 4 --ablate --watch L0.H0 --out out": CIRCUITS,
    "recite BOOK --limit 64 --store STORE": ANY_ENGINE,
    "ablate PROMPT --each block": ANY_ENGINE,
    "patch PROMPT --corrupt 'the dog' --level block": ANY_ENGINE,
    "patch PROMPT --corrupt 'the dog' --confirm 1": CIRCUITS,
    "patch PROMPT --corrupt 'the dog' --edges --confirm 0": KERNEL,
    "serve --store STORE --no-browser --port 0": ANY_ENGINE,
    "quantize BOOK --gguf out --size 1MB --sample 64 --chunk 16": KERNEL,
    "quantize BOOK --bits 4 --sample 16 --store STORE --out out": KERNEL,
    "quantize BOOK --plan PLAN --sample 16 --random-plans 0 --store none": KERNEL,
    "compare MODEL MODEL BOOK --limit 8 --store STORE": ANY_ENGINE,
    "compare MODEL MODEL BOOK --limit 8 --store none --plan PLAN": KERNEL,
    "export PROMPT --store STORE --out out": ANY_ENGINE,
    "certify PROMPT --controls 0 --out out": KERNEL,
    "certify --check CERTIFICATE": KERNEL,
    "attention PROMPT --beta 2 --no-layers --store STORE": KERNEL,
    "paths PROMPT --top 1": KERNEL,
    "geometry --no-polytope": KERNEL,
    "convert MODEL --out out": KERNEL,
    "convert MODEL --out out --format gguf": KERNEL,
    "verify PROMPT --reference CHECKPOINT": ANY_ENGINE,
}
REPRODUCE = "reproduce --store STORE --holdout HOLDOUT --quick --out out"  # it is slow, and has its own test
FIELDRUN = "fieldrun --bundle MODEL --ids IDS --store none --ctx 4 --probe-dla"  # it has no --engine


@dataclass(frozen=True)
class Case:
    model: str  # a key of the fixture `models`
    engine: str
    offers: int
    ran_by: str | None = None
    remedy: str | None = None  # how the refusal of a greater need ends


CASES = [
    Case("llama", "native", KERNEL, "native"),
    Case("llama", "transformers", CIRCUITS, "transformers", "needs the native engine; leave out --engine"),
    Case("mixtral", "native", KERNEL, "native"),
    Case("mixtral", "transformers", CIRCUITS, "transformers", "needs the native engine; leave out --engine"),
    Case("gguf", "auto", KERNEL, "native"),
    Case("gguf", "transformers", TOKENIZER, remedy="; leave out --engine"),
    Case("phi", "auto", CIRCUITS, "transformers", "needs; use a model that this engine runs"),
    Case("phi", "native", TOKENIZER),
    Case("mamba", "auto", ANY_ENGINE, "transformers"),
]


def name_of(case):
    return f"{case.model}-{case.engine}"


@pytest.fixture(scope="module")
def models(book, tmp_path_factory):
    """For each model, what stands for the capitalised words of a line."""
    folder = tmp_path_factory.mktemp("models")
    (folder / "ids.json").write_text(json.dumps(list(range(1, 12))))
    (folder / "holdout.txt").write_text(tiny.prose(400, seed=2), encoding="utf-8")
    paths = {family: tiny.save(tiny_gguf.live(family), folder / family) for family in ("llama", "mixtral")}
    paths |= {family: tiny.save(zoo.live(family), folder / family) for family in ("phi", "mamba")}
    paths["gguf"] = tiny_gguf.write("llama", folder / "llama.gguf")

    for name in ("llama", "mixtral", "gguf"):
        model = maslov.load(paths[name])
        maslov.quantize(model, book, 4, sample=16, store="none", out=folder / f"{name}.plan")
        maslov.certify(model, "the cat", controls=0, out=folder / f"{name}.json")
    store = maslov.Store.build(model, book, out=folder / "store")

    places = {}
    for name, path in paths.items():
        planned = "llama" if name in ("phi", "mamba") else name  # these can have no plan or certificate of their own
        places[name] = {
            "MODEL": path,
            "CHECKPOINT": paths["llama" if name == "gguf" else name],
            "PLAN": folder / f"{planned}.plan",
            "CERTIFICATE": folder / f"{planned}.json",
            "PROMPT": "the cat",
            "BOOK": book,
            "HOLDOUT": folder / "holdout.txt",
            "STORE": store.name,
            "IDS": folder / "ids.json",
        }
    return places


@pytest.fixture
def words_for(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(maslov.Server, "wait", lambda server: None)

    def words(line, case):
        if "MODEL" not in line:
            line += " --model MODEL"
        if not line.startswith("fieldrun"):
            line += f" --engine {case.engine}"
        return [models[case.model].get(word, word) for word in shlex.split(line)]

    return words


def test_every_command_that_takes_a_model_has_a_line():
    lines = [*LINES, REPRODUCE, FIELDRUN]
    for name, command in commands().items():
        takes_a_model = {"model", "engine"} & {parameter.name for parameter in command.params}
        assert any(line.startswith(f"{name} ") for line in lines) == bool(takes_a_model), name


@pytest.mark.parametrize(
    ("line", "case"),
    [
        pytest.param(line, case, id=f"{name_of(case)}: {line}")
        for case in CASES
        for line, need in LINES.items()
        if need <= case.offers
    ],
)
def test_it_works(line, case, words_for, cli):
    document = cli.json(*words_for(line, case))
    assert document.get("engine", case.ran_by) == case.ran_by


@pytest.mark.parametrize(
    ("line", "case"),
    [
        pytest.param(line, case, id=f"{name_of(case)}: {line}")
        for case in CASES
        for line, need in (LINES | {REPRODUCE: KERNEL}).items()
        if need > case.offers
    ],
)
def test_it_says_why_not(line, case, words_for, cli, tmp_path, monkeypatch):
    lacks_circuits = LINES.get(line) == CIRCUITS and case.offers == ANY_ENGINE
    if not lacks_circuits:  # a level is known only once the model has run
        monkeypatch.setattr(Checkpoint, "tensors", lambda *arguments: pytest.fail("the weights were read"))

    refusal = cli.refusal(*words_for(line, case)).strip()
    cause, _, remedy = refusal.partition("; ")
    assert ("splits only into blocks" if lacks_circuits else "native engine") in cause
    assert remedy
    assert refusal.endswith(case.remedy or "")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("case", [case for case in CASES if case.engine == "auto"], ids=name_of)
def test_fieldrun_chooses_the_engine(case, words_for, cli):
    assert cli.json(*words_for(FIELDRUN, case))["engine"] == case.ran_by


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in CASES if case.offers == KERNEL], ids=name_of)
def test_reproduce_works(case, words_for, cli, monkeypatch):
    for probe in probe_setup.SIZES:
        least = 4 if probe == "paths" else 64
        monkeypatch.setitem(probe_setup.SIZES, probe, probe_setup.ProbeSize(usual=0, least=least))
    assert cli.json(*words_for(REPRODUCE, case))["claims"]


def test_the_functions_that_need_the_kernel_say_so_too(checkpoint, book):
    hooked = maslov.load(checkpoint, engine="transformers")
    for function, *inputs in (
        (maslov.quantize, book, 4),
        (maslov.certify, "the cat"),
        (maslov.attention, "the cat"),
        (maslov.paths, "the cat"),
        (maslov.geometry,),
    ):
        with pytest.raises(maslov.InputError, match="needs the native engine"):
            function(hooked, *inputs)
