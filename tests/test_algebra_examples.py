"""The examples in the docstrings of `maslov.algebra` print what they say."""

import doctest
import importlib
import pkgutil

import numpy as np

from maslov import algebra


def test_the_examples_in_the_docstrings():
    # An example may use what a reader has after `from maslov.algebra import *`, and none of its module's own names.
    names = {name: getattr(algebra, name) for name in algebra.__all__}
    names["np"] = np
    attempted = 0
    for found in pkgutil.iter_modules(algebra.__path__, prefix="maslov.algebra."):
        results = doctest.testmod(importlib.import_module(found.name), globs=names, verbose=False)
        assert not results.failed, found.name
        attempted += results.attempted
    assert attempted
