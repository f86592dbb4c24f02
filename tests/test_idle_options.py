"""An option that has no effect gets a warning, and one that has an effect gets none."""

import inspect
import json
import shlex

import pytest
import typer

import maslov
from maslov.cli.main import app
from maslov.core.idle_rules import CORPUS_OPTIONS, RULES

QUICK_ATTENTION = "--beta 2 --no-layers"
QUICK_GEOMETRY = "--no-polytope --top 4"
PROBE = "fieldrun --bundle MODEL --ids IDS --store none --ctx 4 --probe-dla"


@pytest.fixture
def run(cli, checkpoint, store, book, tmp_path, monkeypatch):
    """Runs a command line, and gives its JSON and the lines that say that something had no effect."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ids.json").write_text(json.dumps(list(range(1, 12))))
    (tmp_path / "p.dl").write_text(".decl edge(start: number)\nedge(1).\n.output edge\n")
    places = {"MODEL": checkpoint, "STORE": store.name, "BOOK": book, "IDS": "ids.json"}

    def run_line(line):
        words = [places.get(word, word) for word in shlex.split(line)]
        if words[0] not in ("eval", "fieldrun") and "--check" not in words:
            words += ["--model", checkpoint]
        status, out, err = cli.run(*words, "--json")
        assert status == 0, err
        return json.loads(out), [line for line in err.splitlines() if "no effect" in line or "the last counts" in line]

    return run_line


@pytest.mark.parametrize(
    ("line", "idle"),
    [
        ("explain cat --store none", "--caps uni=3 --all"),
        ("ablate cat --source L0.H0", "--convention paper --store none --field body --all"),
        ("paths 'the cat' --top 1", "--convention centred --store STORE --seed 4 --random-paths 7"),
        ("certify cat --controls 0", "--convention paper --store none --seed 5"),
        ("export cat --store none --out d.dl", "--caps uni=3"),
        ("eval p.dl", "--all --facts ."),
        ("store build BOOK --out s", "--device cuda"),
        ("store capture BOOK --tokens 40 --out s", "--seed 3 --convention paper --store none"),
        ("store capture --tokens 40 --out s", "--field body"),
        (
            "quantize BOOK --bits 4 --sample 16 --store none",
            "--random-plans -3 --caps uni=3 --route-weights composed=9",
        ),
        (f"attention 'the cat' {QUICK_ATTENTION} --store none", "--sample 9 --chunk 4 --seed 2 --agreement 0.5"),
        (f"attention --files BOOK --sample 16 {QUICK_ATTENTION} --no-hard-set --store none", "--random-sets 2"),
        (f"geometry --prompt cat {QUICK_GEOMETRY}", "--store STORE --sample 99 --per-route 20 --time-limit 3"),
        ("geometry --no-polytope", "--chat --chunk 8 --caps uni=3"),
        ("fieldrun eval p.dl", "--ctx 3 --out there --arch gpt2 --device cuda"),
        (PROBE, "--bits 3 --candidates 2 --semiring log"),
    ],
)
def test_an_idle_option_is_named_and_changes_nothing(line, idle, run):
    plain, no_warnings = run(line)
    assert no_warnings == []

    result, warnings = run(f"{line} {idle}")
    subjects = " ".join(warning.partition(" no effect")[0] for warning in warnings).replace(",", "").split()
    flags = [word for word in idle.split() if word.startswith("--")]
    assert sorted(word for word in subjects if word.startswith("--")) == sorted(flags)
    repeated = dict.fromkeys(["convention", "caps"])  # the JSON only says what these were
    assert result | repeated == plain | repeated


@pytest.mark.parametrize(
    "line",
    [
        "explain cat --store STORE --caps uni=3 --convention paper",
        "paths 'the cat' --top 1 --validate --seed 4 --random-paths 2",
        "certify cat --seed 5",
        "survey BOOK --store none --out run --sample 8 --seed 2 --ablate --scope all --device cpu",
        "store capture --tokens 40 --out s --seed 3",
        "fieldrun export --logic --bundle MODEL --ids IDS --store none --ctx 4 --candidates 2 --out d.dl",
        f"{PROBE} --probe-quant --bits 3",
    ],
)
def test_an_option_that_counts_gets_no_warning(line, run):
    assert run(line)[1] == []


def test_the_wording(run):
    _, warnings = run("survey BOOK --out run --limit 4 --store none --seed 1 --caps uni=3 --quant 4 --scope all")
    assert warnings == [
        "--caps has no effect with --store none.",
        "--seed has no effect without --sample or --certify.",
        "--scope has no effect without --ablate.",
    ]
    run("certify cat --out c.json")
    assert run("certify --check c.json --level head --controls 1")[1] == [
        "--level and --controls have no effect with --check."
    ]


def test_an_option_that_is_given_twice(run):
    result, warnings = run("explain cat --store none --generate 3 --generate 1")
    assert warnings == ["--generate was given 2 times, and only the last counts."]
    assert len(result["ids"]) == len(run("explain cat --store none")[0]["ids"]) + 1
    assert run("ablate cat --source L0.H0 L0.H1 --source L1.H0")[1] == []


def test_a_refusal_stays_one_line(cli, checkpoint):
    assert "unknown source" in cli.refusal("ablate", "cat", "--source", "x", "--model", checkpoint, "--store", "none")


def test_python_is_warned_too(model, tmp_path, caplog):
    caps = maslov.Caps(uni=3)
    maslov.export(model, "cat", tmp_path / "d.dl", store="none", caps=maslov.Caps())
    assert caplog.messages == []
    maslov.export(model, "cat", tmp_path / "d.dl", store="none", caps=caps)
    maslov.geometry(model, polytope=False, sample=99, tau=0.5)
    assert caplog.messages == [
        "`caps` has no effect with `store='none'`.",
        "`sample` and `tau` have no effect without `files`.",
    ]


def test_a_surveys_idle_settings_in_python(model, book, tmp_path, caplog):
    common = {"store": "none", "out": tmp_path}
    maslov.survey(model, book, sampling=maslov.Sampling(limit=4, seed=3), shard_size=2, **common)
    maslov.survey(model, book, limit=4, seed=3, shard_size=3, worker_device="cuda", **common)
    assert [message for message in caplog.messages if "no effect" in message] == [
        "`seed` has no effect without `sample` or `certify`.",
        "`shard_size` has no effect on a survey that was begun with another.",
        "`seed` has no effect without `sample` or `certify`.",
        "`worker_device` has no effect without `workers` or `scheduler`.",
    ]


def test_every_rule_names_real_options():
    for name, rules in RULES.items():
        function = getattr(maslov, name, None)
        known = set(CORPUS_OPTIONS) | set(vars(maslov.Cluster()))
        if callable(function):
            known |= set(inspect.signature(function).parameters)
        command = typer.main.get_command(app)
        if name.split()[0] in command.commands:
            for word in name.split():
                command = command.commands[word]
            known |= {parameter.name for parameter in command.params}
        assert {option for rule in rules for option in rule.names} - known <= {"encoding"}, name


@pytest.mark.parametrize(
    ("words", "flag"),
    [
        (["survey", "--store", "none"], "--limit"),
        (["survey", "--store", "none", "--window", 4], "--stride"),
        (["survey", "--store", "none"], "--shard-size"),
        (["survey", "--store", "none"], "--workers"),
        (["store", "build"], "--tokens"),
        (["quantize", "--bits", 4, "--store", "none"], "--sample"),
    ],
)
def test_a_number_of_23_digits(words, flag, cli, checkpoint, book, tmp_path):
    assert flag in cli.refusal(*words, book, "--model", checkpoint, "--out", tmp_path / "out", flag, 10**22)
    assert list(tmp_path.iterdir()) == []


def test_the_largest_count_and_a_larger_seed_work(model, book, tmp_path):
    survey = maslov.survey(model, book, store="none", out=tmp_path, window=4, stride=2**63 - 1, sample=5, seed=10**22)
    assert survey.n == 1
