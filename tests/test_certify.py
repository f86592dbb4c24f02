"""`certify`, its checker, and its survey columns."""

import ast
import json
import re
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import pytest

import maslov
import tiny
from checks import assert_same_rows
from maslov.readout.decomposition import last_decision, source_names, source_vectors
from maslov.theory import certificates
from maslov.theory.certificates.certificate import decoded, digest_of, encoded

PROMPT = "the cat sat in the river and the"


@pytest.mark.parametrize("level", ["block", "head", "neuron"])
def test_the_sources_sum_to_the_logits_and_their_certificate_checks(pair, level, tmp_path):
    live, model = pair
    done = maslov.certify(model, PROMPT, level=level, out=tmp_path / "c.json", time_limit=1, controls=1)
    vectors = next(source_vectors(model, last_decision(model, np.array(done.ids))[0], level))
    logits = live.get_output_embeddings().weight.numpy() @ vectors.sum(0)
    np.testing.assert_allclose(logits, tiny.logits(live, done.ids)[-1], atol=1e-4)
    check = maslov.check_certificate(tmp_path / "c.json", model, time_limit=1)
    assert check.valid, check.fault
    assert done.sigma.lower <= done.sigma.upper <= done.robust_sigma.upper and done.coalition.survives


def test_against_enumeration(pair):
    _, model = pair
    done = maslov.certify(model, PROMPT, keep=["embed", "l2.MLP"])
    vectors = next(source_vectors(model, last_decision(model, np.array(done.ids))[0], "block"))
    masks = np.array(list(product([False, True], repeat=len(vectors))))
    rows = model.arrays.get("unembed", model.arrays["embed"])
    winners = np.where(masks.any(1), (masks @ vectors @ rows.T).argmax(1), -1)
    safe = np.array([(winners[(masks >= kept).all(1)] == done.token_id).all() for kept in masks])
    assert done.flip_number == (~masks).sum(1)[winners != done.token_id].min()
    assert done.robust_sigma.upper == masks.sum(1)[safe].min()
    for rule in (done.sigma, *done.controls):
        assert rule.exact and rule.upper == min(masks.sum(1)[winners == rule.token_id], default=None)
    kept = np.isin(source_names(model, "block"), ["embed", "L2.mlp"])
    assert done.coalition.survives == safe[(masks == kept).all(1)]


@pytest.fixture(scope="module")
def certificate(model):
    return json.dumps(maslov.certify(model, PROMPT, level="head").certificate)


def restated(rule, **changes):
    rule |= changes
    rule["pic"] = f"[{rule['kind']}] {rule['head']} <- {', '.join(rule['body'])}."
    if rule["none_up_to"]:
        rule["pic"] += f" No {rule['kind']} rule for {rule['head']} of size {rule['none_up_to']} or less."


def scaled(saved):
    activations = saved["measurements"]["sublayers"]
    activations[1] = encoded(1.1 * decoded(activations[1]))


FORGERIES = {
    "not the model's": lambda c: c.update(token_id=c["flip"]["rival_id"]),
    "activations are not those": lambda c: c["ids"].reverse(),
    "activations are not": scaled,
    "sources are not those": lambda c: c.update(level="block"),
    "isolated rule for token .* does not hold": lambda c: restated(c["rules"][0], body=c["rules"][0]["body"][1:]),
    "robust rule for token .* does not hold": lambda c: restated(c["rules"][1], body=c["rules"][1]["body"][1:]),
    "do not prove": lambda c: restated(c["rules"][1], body=c["sources"], none_up_to=len(c["rules"][1]["body"])),
    "does not overturn": lambda c: c["flip"]["sources"].pop(),
    "fewer sources": lambda c: c["flip"].update(sources=c["sources"]),
    "wrong weights": lambda c: c["rules"][1]["atoms"][0].update(threshold=0.01),
    "reads otherwise": lambda c: c["rules"][0].update(pic="[isolated] 5 <- embed."),
    "make the decision reducible": lambda c: c.update(reducibility="irreducible"),
}


@pytest.mark.parametrize("said", FORGERIES)
def test_a_changed_certificate_is_rejected_even_with_a_new_digest(model, certificate, tmp_path, said):
    saved = json.loads(certificate)
    path = tmp_path / "c.json"
    FORGERIES[said](saved)
    path.write_text(json.dumps(saved))
    assert "digest" in maslov.check_certificate(path, model).fault
    path.write_text(json.dumps(saved | {"digest": digest_of(saved)}))
    check = maslov.check_certificate(path, model)
    assert not check.valid and re.search(said, check.fault)


SOLVER_AND_READOUT = (
    "maslov.algebra",
    "maslov.readout",
    "maslov.model.recorder",
    "maslov.model.recording",
    "maslov.theory.certificates.certify",
    "maslov.theory.certificates.certification",
)


def imported_names(module):
    """All that a module's source imports, even inside a function. `from a import b` gives "a" and "a.b"."""
    names = set()
    for node in ast.walk(ast.parse(Path(find_spec(module).origin).read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape this test"
            names.add(node.module)
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


def test_the_checker_imports_neither_the_solver_nor_the_readout():
    for module in SOLVER_AND_READOUT:
        assert find_spec(module), "a module that has moved would pass unseen"
    in_package = {f"{certificates.__name__}.{module.name}" for module in iter_modules(certificates.__path__)}
    checkers_side = in_package - set(SOLVER_AND_READOUT)
    assert maslov.check_certificate.__module__ in checkers_side
    for module in checkers_side:
        names = imported_names(module)
        assert "maslov" not in names  # which would give everything
        assert not [name for name in names if name.startswith(SOLVER_AND_READOUT)], module


def test_the_commands(cli, checkpoint, tmp_path):
    path = tmp_path / "c.json"
    assert "robust sigma" in cli("certify", PROMPT, "--model", checkpoint, "--out", path, "--keep", "embed", "L0.mlp")
    assert cli.json("certify", PROMPT, "--model", checkpoint)["sigma"]["exact"]
    assert "VALID" in cli("certify", "--check", path)
    assert cli.json("certify", "--check", path, "--device", "torch-cpu")["valid"]
    status, out, _ = cli.run(
        "certify", "--check", path, "--model", tiny.save(tiny.live("llama", 1), tmp_path / "other")
    )
    assert status == 1 and "REJECTED" in out
    path.write_text(path.read_text()[:500])
    assert "not valid JSON" in cli.refusal("certify", "--check", path)
    assert "block, head, neuron" in cli.refusal("certify", PROMPT, "--model", checkpoint, "--level", "layer")
    assert "unknown source" in cli.refusal("certify", PROMPT, "--model", checkpoint, "--keep", "L0.H1")
    assert "--time-limit" in cli.refusal("certify", PROMPT, "--model", checkpoint, "--time-limit", 0)


def test_a_survey_and_its_report(cli, model, checkpoint, store, book, tmp_path):
    options = {"store": store, "chunk": 8, "limit": 24, "certify": "block", "time_limit": 30}
    run = maslov.survey(model, book, out=tmp_path / "run", **options)
    rows = run.to_frame()
    for row in rows[::5].itertuples():
        alone = maslov.certify(model, run.context_ids(row.document, row.position), controls=1)
        expected = (alone.sigma.upper, alone.robust_sigma.upper, alone.flip_number, alone.reducibility)
        assert (row.sigma, row.robust_sigma, row.flip_number, row.reducibility) == expected
        assert (row.runner_up_sigma_low, row.random_sigma_low) == tuple(rule.lower for rule in alone.controls)
    tables = maslov.report(run).surveys[0].tables
    assert tables["support"].rows["all"]["sigma"].value == pytest.approx(rows.sigma.mean())
    assert tables["support_against_pr"].rows["all"]["sigma_with_pr"].value == pytest.approx(rows.sigma.corr(rows.pr))
    assert "Does sigma follow PR?" in cli("report", run.path)
    on_torch = maslov.load(checkpoint, device="torch-cpu")
    assert_same_rows(run, maslov.survey(on_torch, book, out=tmp_path / "torch", **options))
