"""Memory is used again only once nothing refers to it."""

import pytest

import maslov
from checks import assert_same_rows
from maslov.core import recycling
from maslov.surveys import measurer


@pytest.fixture(autouse=True)
def recycle_everything(monkeypatch):
    monkeypatch.setattr(recycling, "SMALLEST", 1)


def test_a_view_keeps_its_buffer_in_use():
    with recycling.Recycler().in_use():
        first = recycling.empty(4, 6)
        address = first.ctypes.data
        view = first.T[2:].reshape(4, 2, 2)
        del first
        second = recycling.empty(4, 6)
        assert second.ctypes.data != address
        del view
        assert recycling.empty(3, 5).ctypes.data == address


def test_a_survey_is_the_same_without_it(model, book, tmp_path, monkeypatch):
    monkeypatch.setattr(measurer, "batch_positions", lambda *_: 32)  # so that there are many passes
    recycled = maslov.survey(model, book, out=tmp_path / "recycled", store="none", chunk=16, ablate=True)
    monkeypatch.setattr(recycling, "SMALLEST", 1 << 60)
    fresh = maslov.survey(model, book, out=tmp_path / "fresh", store="none", chunk=16, ablate=True)
    assert_same_rows(recycled, fresh)
