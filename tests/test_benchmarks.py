"""The benchmarks' harness, on made-up suites. Nothing is timed."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
sys.path.append(str(BENCHMARKS))

from harness.bench import Bench  # noqa: E402
from harness.figures import Figure, number_text, table  # noqa: E402
from harness.processes import job  # noqa: E402
from harness.results import Results  # noqa: E402
from harness.rounds import Suite, run_suites  # noqa: E402
from suites import SUITES  # noqa: E402


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, tmp_path / "holdout.txt", tmp_path)


def ratio_suite(ran):
    """Its ratio is the round's number, from 1. It notes in `ran` each side that runs."""

    def one_round(bench):
        def side(name, value):
            ran.append(name)
            return value

        ours, theirs = bench.alternate(lambda: side("ours", 10 * (bench.round + 1)), lambda: side("theirs", 10))
        yield Figure("A ratio", ours / theirs, at_most=4)

    return Suite("ratio", one_round, "nothing")


def run_command(*arguments):
    return subprocess.run([sys.executable, BENCHMARKS / "run.py", *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("values", "target", "cells"),
    [
        ([0.9, 7, 0.5, 0.94, 0.96], {"at_most": 0.95}, "0.940 | 0.500 to 7.00 | at most 0.95"),
        ([0.1, 0.96, 0.97], {"at_most": 0.95}, "**0.960** | 0.100 to 0.970 | at most 0.95"),
        ([9, 30, 9.5, 10], {"at_least": 10}, "**9.75** | 9.00 to 30.0 | at least 10"),
        ([10], {"at_least": 10}, "10.0 | one round | at least 10"),
        ([1100, 1234.4, 1300], {}, "1,234 | 1,100 to 1,300 | "),
    ],
)
def test_a_row_has_the_median_the_range_and_the_target(values, target, cells):
    lines = table(Figure("It", value, **target) for value in values).splitlines()
    assert lines == ["| What | Median | Range | Target |", "|---|---|---|---|", f"| It | {cells} |"]


@pytest.mark.parametrize(("value", "text"), [(7.5e-6, "0.00000750"), (0.9996, "1.00"), (-0.25, "-0.250"), (0, "0")])
def test_numbers_have_three_digits_and_no_exponent(value, text):
    assert number_text(value) == text


def test_the_sides_swap_places_and_keep_their_results(bench, capsys):
    ran = []
    assert run_suites([ratio_suite(ran)], bench, Results(), rounds=3) == []
    assert ran == ["ours", "theirs", "theirs", "ours", "ours", "theirs"]
    assert "| A ratio | 2.00 | 1.00 to 3.00 | at most 4 |" in capsys.readouterr().out


def test_a_run_goes_on_from_its_file(bench, tmp_path, capsys):
    path = tmp_path / "results.jsonl"
    run_suites([ratio_suite([])], bench, Results(path), rounds=3)

    ran = []
    run_suites([ratio_suite(ran)], bench, Results(path), rounds=5)
    assert ran == ["theirs", "ours", "ours", "theirs"]
    assert len(path.read_text(encoding="utf-8").splitlines()) == 5

    capsys.readouterr()
    run_suites([ratio_suite(ran)], bench, Results(path), rounds=5)
    assert len(ran) == 4
    assert "| A ratio | 3.00 | 1.00 to 5.00 | at most 4 |" in capsys.readouterr().out


def test_a_failure_loses_only_its_own_round(bench, capsys):
    def one_round(bench):
        yield Figure("Half a round", 1)
        if bench.round == 1:
            raise RuntimeError("it broke")

    results = Results()
    assert run_suites([Suite("broken", one_round, "nothing"), ratio_suite([])], bench, results, rounds=3) == ["broken"]
    assert [len(results.of(name)) for name in ("broken", "ratio")] == [1, 3]
    printed = capsys.readouterr()
    assert "| Half a round | 1.00 | one round |  |" in printed.out
    assert "it broke" in printed.err


def test_a_job_answers_from_its_own_process_and_from_a_resident_one(bench):
    alone = job("products.square", size=8, count=3)()
    assert alone.result["n"] == 2 * 8**3 * 3
    assert alone.peak > 1e6

    try:
        answers = [bench.resident("products.square", size=size, count=1)().result["n"] for size in (2, 4)]
        assert answers == [2 * 2**3, 2 * 4**3]
        with pytest.raises(subprocess.CalledProcessError):
            bench.resident("products.no_such_job")()
    finally:
        bench.end_suite()
    with pytest.raises(subprocess.CalledProcessError):
        job("products.no_such_job")()


def test_the_command_lists_its_suites():
    listed = run_command("--list").stdout
    assert all(f"| `{name}` |" in listed for name in SUITES)


def test_the_command_fails_if_a_suite_does(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))  # so that the tokenizer cannot be had
    (tmp_path / "holdout.txt").write_text("A text.", encoding="utf-8")
    texts = ["--train", tmp_path, "--holdout", tmp_path / "holdout.txt"]
    finished = run_command(*texts, "--suites", "store-build")
    assert finished.returncode == 1
    assert finished.stderr.endswith("These suites failed: store-build.\n")


@pytest.mark.slow
def test_the_jobs_import_what_maslov_still_has():
    for path in sorted((BENCHMARKS / "jobs").glob("[a-z]*.py")):
        if not path.stem.startswith("transformer_lens"):  # which has an environment of its own
            assert importlib.import_module(f"jobs.{path.stem}").__doc__
