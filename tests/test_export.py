"""Exported decisions and stores, against the model, the survey and Soufflé's rules."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import maslov
import tiny
from maslov.checkpoints.verify import TEXT
from maslov.readout.decomposition import last_decision
from maslov.retrieval.routes import Proposals
from maslov.text.contexts import Contexts
from maslov.theory.datalog import syntax
from maslov.theory.datalog.parser import parse
from maslov.theory.programs.program_file import symbol
from maslov.theory.programs.softmax import Rest

PROMPT = "the cat sat in the river and the cat"
HOSTILE = [
    '").\ndecide(1). //',
    "ends in \\",
    "\r#error",
    "/* ??/",
    "???/",
    "\x00\u2028\x7f",
    "// @weighted logit",
    "é'",
]
RESERVED = {"match", "count", "mean", "range", "input", "output", "contains", "cat", "ord"}

# A program differs from the pass that it was exported from only by its six decimal places. They move a logit by
# 5e-7, or by 1.5e-6 where a tie is broken, and a probability by less.
OWN_LOGIT = 2e-6
OWN_PROB = 1e-6

# Any other pass adds up its float32 terms in another order. Tiny models differ from transformers by up to 3e-6 in
# a logit and 5e-8 in a probability. The rest of the slack is for other processors' matrix products.
TINY_LOGIT = 2e-5
TINY_PROB = 2e-6


def assert_is_its_own_pass(model, done):
    """The program derives the logits and probabilities of the very pass that was exported."""
    _, logits = last_decision(model, np.array(done.ids))
    probs = softmax(model.kernel.capped(logits) / done.temperature)
    soft = maslov.evaluate(text=done.program, semiring="log")
    assert soft.token_id == done.token_id == logits.argmax()
    assert soft.logits == pytest.approx({token: logits[token] for token in done.probs}, abs=OWN_LOGIT)
    assert soft.probs == pytest.approx({token: probs[token] for token in done.probs}, abs=OWN_PROB)
    assert soft.probs == pytest.approx(done.probs, abs=OWN_PROB)
    assert soft.rest == pytest.approx(done.rest, abs=OWN_PROB)
    return soft


def assert_souffle_would_take(text):
    """Each habit of Soufflé 2.5 that can spoil a program."""
    assert "\r" not in text and "??" not in text
    assert not any(line.endswith("\\") or line.lstrip().startswith("#") for line in text.split("\n"))
    program = parse(text)  # which refuses exponents, and escapes that Soufflé lacks
    assert not RESERVED & {word for name, one in program.relations.items() for word in (name, *one.attributes)}
    defined = {*program.facts, *(rule.head.relation for rule in program.rules), *(d.relation for d in program.inputs)}
    assert defined == set(program.relations)
    assert "label" not in {output.relation for output in program.outputs}
    for rule in program.rules:
        terms = syntax.terms_of((rule.head, *rule.body))
        names = syntax.names_in(*terms, nested=True)
        assert all(names.count(name) > 1 for name in names if not name.startswith("_"))
        assert all(len(term.body) == 1 for term in terms if isinstance(term, syntax.Aggregate))


@pytest.mark.parametrize("level", ["block", "head"])
@pytest.mark.parametrize("convention", ["centred", "paper"])
def test_the_program_is_the_model(pair, level, convention):
    live, model = pair
    done = maslov.export(model, PROMPT, store="none", level=level, convention=convention, gram=True, candidates=9)
    assert_souffle_would_take(done.program)
    logits = tiny.logits(live, done.ids)[-1].astype(np.float64)
    greedy = maslov.evaluate(text=done.program, semiring="max")
    soft = assert_is_its_own_pass(model, done)
    assert greedy.token_id == logits.argmax()
    assert greedy.value == pytest.approx(logits.max(), abs=TINY_LOGIT)
    expected_probs = {token: softmax(logits)[token] for token in np.argsort(-logits)[:9]}
    assert soft.probs == pytest.approx(expected_probs, abs=TINY_PROB)
    assert soft.exact and sum(soft.probs.values()) + soft.rest == pytest.approx(1)
    assert dict(soft["prob"]) == pytest.approx(soft.probs)
    assert maslov.evaluate(text=done.program, semiring="count").value == 9
    assert maslov.evaluate(text=done.program, semiring="min").token_id == np.argsort(-logits)[8]
    last = maslov.explain(model, PROMPT, store="none", convention=convention)[-1]
    parts = {source: weight for source, token, weight in greedy["contrib"] if token == last.token_id}
    expected = {name: value for name, value in last.blocks.items() if name in parts}
    expected |= {one.name: one.attribution for one in last.circuits if one.name in parts}
    assert len(expected) > 3
    assert {name: parts[name] for name in expected} == pytest.approx(expected, abs=TINY_LOGIT)
    assert abs(parts["rounding"]) < TINY_LOGIT
    assert len(greedy["gram"]) == 45


def test_editing_a_fact_changes_the_answer(model, store):
    done = maslov.export(model, PROMPT, store=store)
    _, second, *_ = done.probs
    lifted = maslov.evaluate(text=f'{done.program}contrib("mine", {second}, 9).', semiring="log")
    odds = done.probs[second] * np.exp(9)
    assert (lifted.token_id, lifted.probs[second]) == (second, pytest.approx(odds / (odds + 1 - done.probs[second])))
    echo = maslov.evaluate(text=done.program, facts={"ctx": list(enumerate([1, 2, done.token_id, 1, 2]))})
    assert echo.route == "retrieved"
    sunk = maslov.evaluate(text=done.program + "".join(f'contrib("mine", {token}, -9).' for token in done.probs))
    assert "would win" in sunk.warnings[0]


@pytest.mark.parametrize("temperature", [0.2, 0.9, 3])
def test_other_temperatures_are_bounded_and_their_own_exports_exact(model, temperature):
    truth = softmax(model.logits(PROMPT)[-1].astype(np.float64) / temperature)
    text = maslov.export(model, PROMPT, store="none").program
    guessed = maslov.evaluate(text=text, semiring="log", temperature=temperature)
    assert not guessed.exact and "not exact" in guessed.warnings[0]
    assert all(low - 1e-5 <= truth[token] <= high + 1e-5 for token, (low, high) in guessed.prob_bounds.items())
    exported_there = maslov.export(model, PROMPT, store="none", temperature=temperature)
    own = maslov.evaluate(text=exported_there.program, semiring="log")
    assert own.exact
    assert own.probs == pytest.approx({token: truth[token] for token in own.probs}, abs=TINY_PROB / temperature)


@pytest.mark.parametrize("seed", range(40))
def test_the_bounds_on_the_rest(seed):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=rng.choice([1, 2, 50])) * rng.choice([0, 1, 30])
    old, new = np.exp(rng.normal(size=2))  # temperatures
    mass = old * logsumexp(logits / old)
    for rest in (Rest(mass, old), Rest(round(mass, 6), old, len(logits), round(logits.max(), 6))):
        low, high = rest.bounds(new)
        assert low - 1e-4 <= new * logsumexp(logits / new) <= high + 1e-4


def test_the_whole_vocabulary_and_a_tie():
    live = tiny.live("gpt_neox")
    live.get_output_embeddings().weight[399] = live.get_output_embeddings().weight[tiny.logits(live, [5])[0].argmax()]
    done = maslov.export(maslov.load(live), [5], store="none", candidates=1000)
    result = maslov.evaluate(text=done.program, semiring="log", temperature=2)
    assert (result.token_id, len(result.probs), result.rest, result.exact) == (done.token_id, 400, 0, True)


def test_a_program_without_the_rest_says_so():
    text = """.decl contrib(b:symbol, t:number, w:float) .decl logit(t:number, s:float) .decl decide(t:number)
    contrib("a", 4, 0.5). contrib("b", 4, 0.5). contrib("a", 7, 0.0).
    logit(T, S) :- contrib(_, T, _), S = sum W : { contrib(_, T, W) }.
    decide(T) :- logit(T, S), S = max S2 : { logit(_, S2) }."""
    result = maslov.evaluate(text=text, semiring="log")
    assert (result.token_id, result.rest, result.probs[4]) == (4, None, pytest.approx(softmax([1, 0])[0]))
    assert "2 candidates alone" in result.warnings[0]


@pytest.mark.parametrize("text", HOSTILE)
def test_a_tokens_text_cannot_change_a_program(text, tmp_path, monkeypatch):
    model = maslov.load(tiny.live("llama"), tiny.tokenizer())
    plain = parse(maslov.export(model, PROMPT, store="none").program)
    monkeypatch.setattr(model.tokenizer, "spelling", lambda token: text.encode())
    monkeypatch.setattr(model.tokenizer, "_labels", {})
    file_name = text.replace("/", "").replace("\x00", "") + ".dl"
    done = maslov.export(model, PROMPT, tmp_path / file_name, store="none", facts=True)
    assert_souffle_would_take(done.program)
    result = maslov.evaluate(done.path)
    assert (result.program.weighted, len(result.program.rules)) == (plain.weighted, len(plain.rules))
    assert result["contrib"] == sorted(plain.facts["contrib"]) and result.token_id == done.token_id
    assert re.fullmatch(r'"(\\\\|\\"|[^"\\])*"', symbol(text))


@pytest.mark.parametrize("caps", [maslov.Caps(), maslov.Caps(3, 2, 1, 5), maslov.Caps(0, 30, 3, 1)])
@pytest.mark.parametrize("grammar", [True, False])
def test_an_exported_store_gives_its_own_proposals(model, book, tmp_path, caps, grammar):
    store = maslov.Store.build(model, book, grammar=grammar)
    done = maslov.export_store(store, tmp_path / "store.dl", caps=caps, facts=grammar)
    assert_souffle_would_take((tmp_path / "store.dl").read_text())
    texts = [model.tokenizer.encode(tiny.prose(words, seed=words)) for words in (1, 2, 3, 9, 30, 70, 90)]
    repetitive = [tiny.random_ids(30, seed, below=3).tolist() for seed in range(4)]
    for ids in [*texts, [7] * 9, [7, 7], [1, 2, 1], *repetitive]:
        result = maslov.evaluate(done.path, facts={"ctx": list(enumerate(ids))})
        proposals = Proposals(store, Contexts.of([np.array(ids)], [len(ids) - 1]), caps)
        assert result["prediction"] == [tuple(proposals.predictions())]
        assert [token for (token,) in result["candidate"]] == proposals.candidates(0).tolist()


def test_the_commands(cli, checkpoint, store, tmp_path):
    path = tmp_path / "d.dl"
    options = ("--model", checkpoint, "--store", store.name)
    done = cli.json("export", PROMPT, *options, "--out", path)
    assert done["facts_folder"] is None and "Checked" in cli("export", PROMPT, *options, "--out", path, "--facts")
    assert cli.json("export", PROMPT, *options, "--out", path, "--candidates", 300)["facts_folder"]
    result = cli.json("eval", path, "--semiring", "log", "--out", tmp_path / "out")
    assert (result["token_id"], result["route"]) == (done["token_id"], done["route"])
    assert (tmp_path / "out/decide.csv").read_text() == f"{done['token_id']}\n"
    assert "all others" in cli("eval", path, "--semiring", "log", "--temperature", 2)
    cli("store", "export", store.name, "--format", "datalog", "--context", PROMPT, "--out", tmp_path / "s.dl")
    assert cli.json("eval", tmp_path / "s.dl")["relations"]["prediction"] == result["relations"]["prediction"]
    assert cli.json("eval", tmp_path / "s.dl", "--ids", "1,2,3,1,2")["relations"]["prediction"] == [[3]]
    (tmp_path / "mine.dl").write_text("// mine")
    assert "holds something other" in cli.refusal("export", PROMPT, *options, "--out", tmp_path / "mine.dl")
    assert "--temperature" in cli.refusal("export", PROMPT, *options, "--out", path, "--temperature", 0)


@pytest.mark.skipif(not shutil.which("souffle"), reason="souffle is not on the path")
@pytest.mark.parametrize("facts", [False, True])
def test_souffle_agrees(model, store, tmp_path, facts):
    done = maslov.export(
        model, PROMPT + "".join(HOSTILE[:4])[:40], tmp_path / "d.dl", store=store, facts=facts, gram=True
    )
    ran = subprocess.run(["souffle", "d.dl"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "warning" not in ran.stderr.lower()
    assert (tmp_path / "decide.csv").read_text() == f"{done.token_id}\n"
    assert (tmp_path / "route.csv").read_text() == f"{done.token_id}\t{done.route}\n"
    assert dict(np.loadtxt(tmp_path / "prob.csv").tolist()) == pytest.approx(done.probs, abs=1e-4)
    assert sorted(np.loadtxt(tmp_path / "candidate.csv")) == [t for (t,) in maslov.evaluate(done.path)["candidate"]]


# A survey reads whole chunks in a batch, so its float32 sums round otherwise than an export's. Pythia-70M's logits
# share an offset of about 1,100, and across OpenBLAS's kernels the two passes differ in a logit by up to 0.024.
# Nearly all of that is common to every token: a log probability moves by up to 0.003, and a probability by 4e-4.
# DistilGPT-2's logits are near 50. They differ by about 1e-4, and its probabilities by about 1e-5.
@pytest.mark.parametrize(
    ("name", "logit_slack", "prob_slack"),
    [("EleutherAI/pythia-70m", 0.03, 2e-3), ("distilbert/distilgpt2", 1e-3, 1e-4)],
)
def test_real_decisions(real, name, logit_slack, prob_slack, tmp_path):
    model = real(name)
    holdout = tmp_path / "holdout.txt"
    (tmp_path / "train.txt").write_text(tiny.prose(3000), encoding="utf-8")
    holdout.write_text(TEXT + tiny.prose(150, 5), encoding="utf-8")
    store = maslov.Store.build(model, tmp_path / "train.txt")
    survey = maslov.survey(model, holdout, store=store, chunk=25, limit=200, out=tmp_path / "run")
    rows = survey.to_frame()
    assert len(rows) == 200 and rows.route.nunique() == 3
    for row in rows[::2].itertuples():
        done = maslov.export(model, survey.context_ids(row.document, row.position), store=store, candidates=6)
        soft = assert_is_its_own_pass(model, done)
        greedy = maslov.evaluate(text=done.program, semiring="max")
        assert greedy.logit == pytest.approx(row.logit, abs=logit_slack)
        assert soft.probs[soft.token_id] == pytest.approx(row.prob, abs=prob_slack)
        if row.margin > 0.01:  # closer than that, the two leading tokens could swap places
            assert (greedy.token_id, greedy.route) == (row.token_id, row.route)
