"""The engine: against clingo and a naive evaluator, under each semiring, and on Soufflé's own habits."""

import math
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

import maslov
import programs

PATHS = Path(__file__).parents[1] / "examples/paths.dl"
GRAPH = ".decl edge(a:number, b:number, w:float)\n.decl path(a:number, b:number, w:float) // @weighted path\n"
BASE = "path(X, Y, W) :- edge(X, Y, W).\n"
LINEAR = GRAPH + BASE + "path(X, Z, W) :- path(X, Y, A), edge(Y, Z, B), W = A + B."
DOUBLING = GRAPH + BASE + "path(X, Z, A + B) :- path(X, Y, A), path(Y, Z, B)."
RINGS = {
    "boolean": bool,
    "count": len,
    "min": min,
    "max": max,
    "log": lambda totals: math.log(sum(map(math.exp, totals))),
}


def rows(text, relation="r", **options):
    return maslov.evaluate(text=text, **options)[relation]


def weights(text, edges, semiring, **options):
    return {(a, b): w for a, b, w in rows(text, "path", semiring=semiring, facts={"edge": edges}, **options)}


@pytest.mark.parametrize("seed", range(120))
def test_random_programs(seed):
    program = programs.generate(seed)
    result = maslov.evaluate(text=programs.written(program, for_clingo=False))
    found = {name: set(result[name]) for name in program.arities}
    assert found == programs.by_clingo(program) == programs.naively(program)


def random_dag(seed):
    """Its edges, and every path as its edges' weights, by its two ends."""
    rng = np.random.default_rng(seed)
    edges = {ends: rng.normal() for ends in combinations(range(7), 2) if rng.random() < 0.6}
    walks = [list(edge) for edge in edges]
    found = {}
    for walk in walks:  # which grows, until every walk has been extended
        walks += [[*walk, b] for a, b in edges if a == walk[-1]]
        found.setdefault((walk[0], walk[-1]), []).append([edges[step] for step in pairwise(walk)])
    return [(*edge, weight) for edge, weight in edges.items()], found


@pytest.mark.parametrize("semiring", RINGS)
@pytest.mark.parametrize("seed", range(5))
def test_one_path_program_under_each_semiring(seed, semiring):
    edges, paths = random_dag(seed)
    expected = {ends: RINGS[semiring]([sum(path) for path in found]) for ends, found in paths.items()}
    assert weights(LINEAR, edges, semiring) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_a_nonlinear_rule_counts_each_derivation_once(seed):
    """A path of n edges has a Catalan number of them."""
    edges, paths = random_dag(seed)
    catalan = {n + 1: math.comb(2 * n, n) // (n + 1) for n in range(7)}
    expected = {ends: sum(catalan[len(path)] for path in found) for ends, found in paths.items()}
    assert weights(DOUBLING, edges, "count") == expected


def test_cycles():
    matrix = np.random.default_rng(0).random((8, 8)) / 10
    edges = [(a, b, matrix[a, b].item()) for a, b in np.ndindex(8, 8)]
    shortest = weights(DOUBLING, edges, "min")
    sums = np.linalg.inv(np.eye(8) - matrix) - np.eye(8)
    assert all(shortest[a, b] == pytest.approx(shortest_path(matrix)[a, b]) for a, b in shortest if a != b)
    assert weights(LINEAR, edges, "real") == pytest.approx(dict(np.ndenumerate(sums)))
    logs = [(a, b, 2 * math.log(w)) for a, b, w in edges]
    assert weights(LINEAR, logs, "log", temperature=2) == pytest.approx(dict(np.ndenumerate(2 * np.log(sums))))


def test_a_semiring_of_ones_own():
    widest = maslov.algebra.Semiring("widest", zero=-math.inf, one=math.inf, plus=max, times=min, lift=float)
    assert ("a", "d", 3) in maslov.evaluate(PATHS, widest)["path"]


@pytest.mark.parametrize(("semiring", "weight"), [("count", 1), ("max", 1), ("min", -1), ("log", 0.5), ("real", 2)])
def test_a_cycle_that_does_not_converge(semiring, weight):
    with pytest.raises(maslov.InputError, match=rf"does not converge.* path .*{semiring} semiring"):
        weights(LINEAR, [(0, 1, weight), (1, 0, weight)], semiring, max_rounds=5000)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("r(X) :- X = 2 + 3 * 4 ^ 2 - -1.", [51]),
        ("r(-7 / 2). r(-7 % 2). r(-2 ^ 2). r(min(5, 6, 7)). r((1 + 1) * 3).", [-4, -3, -1, 5, 6]),
        ("r(X) :- p(X, _), X != 0, 6 / X > 2.", [1, 2]),
        ("r(X) :- p(X, 5); (p(_, X), X > 6; X = 9).", [1, 2, 7, 9]),
        ("r(X) :- p(X, X + 4).", [1]),
        ("r(S) :- S = sum W : { p(_, W) }.", [17]),
        ("r(S) :- S = sum W : { p(_, W), p(0, _) }.", [12]),  # with a second atom, equal weights collapse
        ("r(S) :- S = sum W : { p(_B, W), p(0, _) }.", [17]),
        ("r(S) :- S = sum W : p(9, W). r(S) :- S = max W : { p(9, W) }.", [0]),
        ("r(count : { p(X, _), X < count : p(_, 5) }).", [2]),
        ("r(X) :- p(X, W), W = min V : { p(_, V) }.", [1, 2]),
        ("r(0) :- false. r(1) :- true. r(2), r(3) :- !p(_, 6).", [1, 2, 3]),
        ('r(strlen(cat("\\"", "\\\\", to_string(12)))). r(to_number(2.9)). /* r(0). */ // r(1).', [2, 4]),
    ],
)
def test_the_language(text, expected):
    preamble = ".type Id <: number .decl r(x:Id) btree .decl p(a:number, b:number) p(0, 7). p(1, 5). p(2, 5). "
    assert rows(preamble + text) == [(value,) for value in expected]


def test_whole_constants_are_floats_where_floats_are_wanted():
    text = ".decl r(x:float) r(1 / 2). r(3). r(X) :- X = 1 / 4. r(2.0 ^ -3). r(mean X : n(X))."
    text += " .decl n(x:number) n(1). n(2)."
    assert rows(text) == [(0.125,), (0.25,), (0.5,), (1.5,), (3.0,)]


def test_input_and_output_files(cli, tmp_path):
    program = tmp_path / "p.dl"
    program.write_bytes(
        b"\xef\xbb\xbf.decl a(s:symbol, x:float)\r\n.input a\r\n.decl b(s:symbol)\r\n"
        b"b(S) :- a(S, X), X < 1.\r\n.output b"
    )
    assert cli.refusal("eval", program).rstrip().endswith("a.facts is missing; add it, or name its folder with --facts")
    with pytest.raises(maslov.InputError, match="name its folder with `facts_folder`"):
        maslov.evaluate(program)
    (tmp_path / "a.facts").write_bytes(b"\xef\xbb\xbfone two\t1e-5\r\n\r\nthree\t3\r\n")
    assert cli.json("eval", program, "--out", tmp_path / "out")["relations"] == {"b": [["one two"]]}
    assert (tmp_path / "out/b.csv").read_text() == "one two\n"
    (tmp_path / "a.facts").write_text("one\t1\ntwo 2\n")
    assert "a.facts line 2" in cli.refusal("eval", program)


def test_the_example(cli):
    for semiring, value in {"boolean": True, "min": 6, "max": 7, "count": 3}.items():
        assert ["a", "d", value] in cli.json("eval", PATHS, "--semiring", semiring)["relations"]["path"]
    assert "6 rows, weighted" in cli("eval", PATHS, "--semiring", "log", "--temperature", 2)
    assert "no temperature" in cli.refusal("eval", PATHS, "--temperature", 2)
