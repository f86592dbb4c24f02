"""Bad programs get one clear error, and never a crash."""

import random
import re
from pathlib import Path

import pytest

import maslov
import programs
from maslov.theory.datalog.parser import parse
from maslov.theory.programs.program_file import rules

DECLARED = ".decl p(x:number) .decl q(x:number) .decl s(x:symbol) .decl w(x:number, v:float) p(1).\n"
WEIGHTED = "// @weighted w\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("q(X) :- p(X)\nq(2).", "line 3, column 1"),
        ("q(X) :- p(X),", "ends inside a statement"),
        ("w(1, 1e-5).", "line 2, column 7: syntax error: a number cannot have an exponent"),
        ("w(1, .5).", "line 2, column 6"),
        ('s("\\u0041").', "line 2, column 3"),
        ("/* open", "line 2, column 1"),
        ('#include "other.dl"', "'#include' is not supported"),
        (".comp C { }", "'.comp' is not supported"),
        ("r(1).", "line 2: r is not declared"),
        ("p(1, 2).", "declared with 1 attributes and used with 2"),
        (".decl p(x:number)", "declared twice"),
        (".decl r(x:integer)", "unknown type integer"),
        ("p(1.5).", "not of the type number"),
        ("s(X) :- p(X).", "a number where a symbol belongs"),
        ("q(X) :- p(X), s(Y), X < Y.", "mixes symbols and numbers"),
        ("q(Y) :- p(X).", "rule for q is refused: it is unsafe, since nothing binds Y"),
        ("q(X) :- !p(X).", "nothing binds X"),
        ("q(X) :- p(X), Y > 1.", "nothing binds Y"),
        ("q(_) :- p(1).", "nothing binds _"),
        ("q(X) :- p(X + 1).", "nothing binds X"),
        ("q(X) :- 1 = count : p(X).", "nothing binds X"),
        ("q(X) :- p(X), !q(X).", "q depends on itself through the negation of q"),
        ("q(N) :- N = count : p(_). p(X) :- q(X).", "q depends on itself through an aggregate over p"),
        ("q(1 / (X - 1)) :- p(X).", "rule for q failed (it divides by zero)"),
        ("p(X * X + 1) :- p(X).", "past 64 bits"),
        ("p(9 ^ 999999999999).", "past 64 bits"),
        ('s("a"). s(cat(X, X)) :- s(X).', "a symbol grew"),
        ("p(X + 1) :- p(X).", "p still changes after 1,000 rounds; bound its rules, or raise `max_rounds`"),
        ("p(2 * X), p(2 * X + 1) :- p(X).", "past 10,000 derived facts; bound its rules, or raise `max_facts`"),
        ("// @weighted s", "last attribute must be a number"),
        (WEIGHTED + "w(X, 2 * V) :- w(X, V).", "must add the weight of w once"),
        (WEIGHTED + "w(X, V) :- w(X, V), V < 1.", "use it nowhere else"),
        (WEIGHTED + "w(X, 1) :- p(X). p(X) :- w(X, _).", "only one is weighted"),
        ('.input p(filename="../p.facts")', "no file inside the folder"),
        ('.output p(filename="/p.csv")', "no file inside the folder"),
        (".input p(IO=sqlite)", "not supported"),
        ("p(" + "(" * 100_000, "nested over 64 deep"),
        ("p(" + "1 + " * 1000 + "1).", "over 64 operators deep"),
        ("p(" + "-" * 100_000, "over 4,096 words"),
        ("q(1) :- " + "p(1), " * 100 + "p(1).", "over 64 parts"),
        ("q(1) :- " + "(p(1); p(2)), " * 30 + "p(1).", "over 64 alternatives"),
        ("p(" + "9" * 5000 + ").", "too long"),
        (" " * (1 << 25), "over 33,554,432 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(text, said):
    with pytest.raises(maslov.InputError, match=re.escape(said)):
        maslov.evaluate(text=DECLARED + text, max_facts=10_000, max_rounds=1000)


def test_a_fact_as_one_token_is_the_fact_read_word_by_word():
    facts = ["n(1, -2.50)", "n(-0, 3)", 't("a, \\"b\\").", "\\\\")', 't("// x", "é\\n\\t")']
    declared = ".decl n(a:number, b:float) .decl t(a:symbol, b:symbol) "
    quick = parse(declared + "".join(f"{fact}." for fact in facts)).facts
    slow = parse(declared + "".join(f"{fact} ." for fact in facts)).facts  # the space keeps it from being one token
    assert repr(quick) == repr(slow)
    assert quick["t"] == [('a, "b").', "\\"), ("// x", "é\n\t")]


def fuzzed(seed):
    """A good program with a word or two added, dropped or replaced, and a semiring to run it under."""
    rng = random.Random(seed)
    measured = ".decl contrib(s:symbol, t:number, w:float) .decl rest(l:float) .decl temperature(t:float)"
    decision = f'{measured} contrib("a", 1, 0.5). contrib("a", 2, 1.5). rest(0). temperature(1).\n{rules("decision")}'
    decision += rules("softmax")
    paths = (Path(__file__).parents[1] / "examples/paths.dl").read_text()
    source = rng.choice([programs.written(programs.generate(seed % 20), for_clingo=False), paths, decision])
    words = re.findall(r'//.*\n|"[^"]*"|\.?\w+|:-|\S', source)
    spare = [*words, *'(){}"\\_;^\x00é', "//", "/*", "0.0", '"x"', "9" * 20]
    spare += ["mean", "cat", "unsigned", "symbol", "float"]
    for _ in range(rng.randint(1, 2)):
        place = rng.randrange(len(words))
        added = rng.choices(spare, k=rng.randint(0, 1))
        dropped = rng.randint(0, 1)
        words[place : place + dropped] = added
    return " ".join(words), rng.choice(["max", "log", "count", "min", "boolean"])


def test_fuzzed_programs_run_or_are_refused():
    ran = 0
    for seed in range(1500):
        text, semiring = fuzzed(seed)
        try:
            maslov.evaluate(text=text, semiring=semiring, max_facts=2000, max_rounds=100).to_json()
            ran += 1
        except maslov.InputError as error:
            assert "\n" not in str(error)
    assert 0 < ran < 1500
