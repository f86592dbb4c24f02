"""`reproduce` as a whole: its rule, its folder, its command and its refusals."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import maslov
import tiny
from maslov.core.intervals import Estimate
from maslov.theory.claims import probe_setup
from maslov.theory.claims.claim import Band
from maslov.theory.claims.measures import combined
from maslov.theory.claims.verdicts import CLAIMS

pytestmark = pytest.mark.slow

SECTIONS = {"1", "3.1", "Table 1", "4.1", "3.3", "4.2", "4.3", "4.5", "4.6", "5.1", "5.2", "5.4"}
SECTIONS |= {f"4.4 {part}" for part in ("i", "ii", "iii", "iv", "v")} | {"Lemma 1", "Theorem 1", "Corollary 1"}


@pytest.fixture(scope="module", autouse=True)
def small_probes():
    with pytest.MonkeyPatch.context() as patch:
        for probe in probe_setup.SIZES:
            least = 4 if probe == "paths" else 256
            patch.setitem(probe_setup.SIZES, probe, probe_setup.ProbeSize(usual=0, least=least))
        yield


@pytest.fixture(scope="module")
def run(checkpoint, store, tmp_path_factory):
    """On two sizes of model, the larger under the name of one that the paper ran."""
    home = tmp_path_factory.mktemp("reproduce")
    larger = tiny.save(tiny.live("llama", num_hidden_layers=5), home / "pythia-70m")
    (home / "code.py").write_text("".join(f"x{i} = f(x{i - 1}, {i * i})\n" for i in range(300)))
    book = home / "book.txt"
    book.write_text(tiny.prose(3000, seed=1))
    options = {"holdout": book, "code": home / "code.py", "store": store, "out": home / "out", "quick": True}
    return maslov.reproduce([larger, checkpoint], progress=False, **options), [larger, checkpoint], options


def finding(result, name, place=0):
    return [found for found in result.claims if found.name == name][place]


def rows(options, model, probe):
    (folder,) = options["out"].glob(f"{model}*/{probe}/decisions")
    return pd.read_parquet(folder)


@pytest.mark.parametrize(
    ("band", "found", "verdict"),
    [
        (Band(above=0), Estimate(0.2, 0.1, 0.3, 50), "holds"),
        (Band(above=0), Estimate(0.2, -0.1, 0.5, 50), "inconclusive"),
        (Band(above=0), Estimate(0.0, 0.0, 0.0, 50), "differs"),
        (Band(above=0), Estimate(0.2, 0.1, 0.3, 3), "inconclusive"),
        (Band(above=0), Estimate(0.2, None, None, 50), "inconclusive"),
        (Band(above=1), Estimate(1.2, 1.2, None, 50), "holds"),
        (Band(above=1), Estimate(0.5, 0.5, None, 50), "inconclusive"),
        (Band(1, 2), Estimate(1.5, 0.9, 2.1, 50), "inconclusive"),
        (Band(1, 2), Estimate(2.5, 2.1, 2.9, 50), "differs"),
        (Band(1, 2), Estimate(None, None, None, 0), "not testable here"),
    ],
)
def test_the_rule(band, found, verdict):
    assert band.judge(found) == verdict


def test_independent_errors_add_in_squares():
    found = combined([Estimate(5, 2, 8, 10), Estimate(1, -3, 5, 20)], lambda both: both[:, 0] - both[:, 1])
    assert (found.value, found.n) == (4, 30)
    assert [found.low, found.high] == pytest.approx([-1, 9], abs=0.2)


def test_every_claim_is_judged_on_every_model(run):
    result, _, options = run
    assert len({claim.name for claim in CLAIMS}) == len(CLAIMS) == len({found.name for found in result.claims})
    assert {found.section for found in result.claims} > SECTIONS
    for found in result.claims:
        assert (found.verdict == "not testable here") == bool(found.needs)
        assert found.measured is not None or found.needs
        assert found.high is None or found.low - 1e-9 <= found.measured <= found.high + 1e-9
    assert json.loads((options["out"] / "claims.json").read_text())["claims"] == result.to_json()["claims"]
    assert len(result.to_frame()) == len(result.claims)


def test_measures_against_the_rows(run):
    result, (_, smaller), options = run
    windows = rows(options, "pythia-70m", "windows")
    code = rows(options, "pythia-70m", "code")
    by_route = windows.groupby("route")
    assert set(windows.context_length) == {64}
    assert windows.passage.nunique() > 10
    expected = {
        "composed": (windows.route == "composed").mean(),
        "code": (code.route == "composed").mean() - (windows.route == "composed").mean(),
        "facet_selected": by_route.facet_distance.mean().selected - by_route.facet_distance.mean().composed,
        "misses": (windows.flip_1 & (windows.pivotality_1 <= windows.margin)).mean(),
    }
    small = rows(options, smaller.name[:10], "windows").groupby("route").pr.mean()
    assert finding(result, "pr_invariant", 1).measured == pytest.approx(small.max() / small.min())
    sizes = [sum(array.size for array in maslov.load(path).arrays.values()) for path in run[1]]
    mu = [windows.mu.mean(), rows(options, smaller.name[:10], "windows").mu.mean()]
    expected["mu_grows"] = np.polyfit(np.log2(sizes), mu, 1)[0]
    assert {name: finding(result, name).measured for name in expected} == pytest.approx(expected)
    centred = next(other for other in finding(result, "pr").beside if other.name == "centred")
    assert centred.measured == pytest.approx(rows(options, "pythia-70m", "chunks-centred").pr.mean())


def test_a_published_number_is_tested_on_its_own_model_alone(run):
    result = run[0]
    assert finding(result, "pr", 0).rule == "between 10.4 and 16.2"
    assert finding(result, "composed", 0).rule is None  # the paper's is of a corpus store, and this one is captured
    assert finding(result, "pr", 1).verdict == "not testable here"
    assert finding(result, "pr", 1).measured > 0
    assert "three sizes" in finding(result, "pr_follows_heads").needs


def test_the_second_papers_identities(run):
    names = ("dequantization", "tropical_product", "best_path", "faithful")
    assert [finding(run[0], name).verdict for name in names] == ["holds", "differs", "differs", "holds"]
    assert finding(run[0], "tropical_product").beside[0].measured == 1


def test_a_stopped_run_goes_on_to_the_same_result(run, tmp_path):
    result, models, options = run
    out = shutil.copytree(options["out"], tmp_path / "out")
    for pattern in ("pythia*/paths.json", "pythia*/windows/decisions/shard-*0.parquet", "claims.json"):
        next(out.glob(pattern)).unlink()
    assert maslov.reproduce(models, progress=False, **options | {"out": out}) == result
    with pytest.raises(maslov.InputError, match="another `quick`"):
        maslov.reproduce(models, progress=False, **options | {"out": out, "quick": False})
    with pytest.raises(maslov.InputError, match="another `holdout`"):
        maslov.reproduce(models, progress=False, **options | {"out": out, "holdout": options["code"]})
    path = next(out.glob("pythia*/paths.json"))
    path.write_text(path.read_text().replace('"n": ', '"n": "many", "was": '))
    with pytest.raises(maslov.InputError, match=r"paths\.json is damaged"):
        maslov.reproduce(models, progress=False, **options | {"out": out})


def test_the_command(cli, checkpoint, book, tmp_path):
    for seed in (2, 3):
        (tmp_path / f"{seed}.txt").write_text(tiny.prose(200, seed))
    held = tmp_path / "held"
    held.mkdir()
    book = shutil.copy(book, held)
    command = ("reproduce", "--model", checkpoint, "--device", "torch-cpu")
    common = (*command, "--holdout", held, "--out", held / "out", "--train")
    train = (tmp_path / "2.txt", tmp_path / "3.txt")
    document = cli.json(*common, *train, "--workers", 1, "--html", tmp_path / "page.html")
    assert document["convention"] == "paper"
    assert document["stores"][document["model"]]["documents"] == 2
    assert {"section", "claim", "model", "paper", "n", "measured", "low", "high"} < document["claims"][0].keys()
    assert "needs a holdout of code" in cli(*common, *train)
    assert "Theorem 1" in (tmp_path / "page.html").read_text()
    assert "another --train" in cli.refusal(*common, train[0])
    assert "both counted and held out" in cli.refusal(*common, book)


def test_refusals(cli, checkpoint, book, tmp_path):
    assert "--train FILES" in cli.refusal("reproduce")
    assert "--holdout FILES" in cli.refusal("reproduce", "--train", book, "--out", tmp_path / "out")
    (tmp_path / "mine.txt").write_text("the cat")
    given = ("reproduce", "--train", tmp_path / "mine.txt", "--holdout", book, "--model", checkpoint, "--out")
    assert "something other" in cli.refusal(*given, tmp_path)
    assert "no document of --code" in cli.refusal(
        *given, tmp_path / "out", "--code", shutil.copy(given[2], tmp_path / "c")
    )
    cli.refusal(*given, tmp_path / "out", "--model", tmp_path / "absent")
    assert not (tmp_path / "out").exists()


def test_errors_in_python_name_the_arguments(model, store, book, tmp_path):
    with pytest.raises(maslov.InputError, match="two bodies of text: `train="):
        maslov.reproduce(model, out=tmp_path)
    with pytest.raises(maslov.InputError, match="`train` makes a store and `store` names one"):
        maslov.reproduce(model, train=book, store=store, holdout=book, out=tmp_path)


def test_damaged_settings_are_refused(run, tmp_path):
    _, models, options = run
    out = shutil.copytree(options["out"], tmp_path / "out")
    path = out / "reproduction.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"seed": "zero"}))
    with pytest.raises(maslov.InputError, match=r"reproduction\.json is damaged .*seed"):
        maslov.reproduce(models, progress=False, **options | {"out": out})
