"""A survey under a tap measures the edited model, says so, and goes on only under the same tap."""

from functools import partial

import pytest

import maslov
from brute_sites import disturbing
from checks import assert_row, assert_same_rows

STEER = disturbing("residual")


@pytest.fixture
def survey(model, book, tmp_path):
    return partial(maslov.survey, model, book, store="none", chunk=6, limit=24, shard_size=12, out=tmp_path / "run")


def lose_last_shard(run):
    max(run.path.glob("decisions/shard-*")).unlink()


def test_its_rows_are_those_of_explain_under_the_same_tap(model, survey):
    run = survey(tap=STEER, need=True)
    assert run.n == 24
    for row in run.to_frame().iloc[[0, 9, 23]].itertuples():
        context = run.context_ids(row.document, row.position)
        decision = maslov.explain(model, context, store="none", detail=False, need=True, tap=STEER)[-1]
        expected = {name: getattr(decision, name) for name in ("token_id", "margin", "top_dla", "context_needed")}
        assert_row(row, expected | {"tap_attribution": decision.tap_parts["L1.mlp"]})
        assert row.reconstruction_error < 1e-3


def test_it_goes_on_under_the_same_tap_with_a_warning(survey, tmp_path, caplog):
    lose_last_shard(survey(tap=STEER))
    assert not caplog.text
    assert_same_rows(survey(tap=STEER), survey(tap=STEER, out=tmp_path / "whole"))
    assert "gives the same first 12 rows" in caplog.text


@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (STEER, None, "with a tap at residual in layer 1;"),
        (None, STEER, "with no tap;"),
        (STEER, disturbing("residual", 2), "with a tap at residual in layer 1;"),
        (STEER, maslov.SiteTap(["residual"], lambda site, layer, value: value / 2, layers=[1]), "another tap"),
    ],
)
def test_it_is_not_taken_for_another_survey(survey, first, second, message, is_finished):
    run = survey(tap=first)
    if not is_finished:
        lose_last_shard(run)
    with pytest.raises(maslov.InputError, match=message):
        survey(tap=second)


def test_a_report_says_which_survey_was_edited(survey, cli, tmp_path):
    paths = survey(tap=STEER).path, survey(out=tmp_path / "plain").path
    assert cli("report", *paths).count("The model was edited by a tap at residual in layer 1.") == 1
    taps = [part["options"]["tap"] for part in cli.json("report", *paths)["surveys"]]
    assert taps == ["at residual in layer 1", None]


@pytest.mark.parametrize(
    "option",
    [{"ablate": True}, {"repair": True}, {"head_sweep": True}, {"quant": 4}, {"certify": "block"}, {"workers": 2}],
    ids=min,
)
def test_what_cannot_follow_a_tap_is_refused(survey, option, tmp_path):
    with pytest.raises(maslov.InputError, match=f"`{min(option)}`"):
        survey(tap=STEER, **option)
    assert not (tmp_path / "run").exists()
