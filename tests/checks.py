"""Assertions that several test files make."""

import numpy as np
import pandas as pd
import pytest


def plain(value):
    if isinstance(value, np.ndarray | list):
        return tuple(value)
    return None if not isinstance(value, tuple) and pd.isna(value) else value


def assert_row(row, expected):
    """`row` is a decision, or a frame's named tuple."""
    for name, value in expected.items():
        wanted = pytest.approx(value, rel=2e-3, abs=2e-4) if isinstance(value, float) else value
        assert plain(getattr(row, name)) == wanted, f"{name} at position {row.position}"


def assert_same_rows(first, second):
    first = first.to_frame()
    second = second.to_frame()
    # Far down the vocabulary two logits can be nearer than float32 tells, and then their ranks swap.
    pd.testing.assert_series_equal(first.pop("next_rank"), second.pop("next_rank"), check_exact=False, atol=1)
    pd.testing.assert_frame_equal(first, second, rtol=2e-3, atol=2e-4)
