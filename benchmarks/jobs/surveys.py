"""Surveys, and the other jobs that go over a corpus. None is warmed up, since a user's run is not.

`survey` also runs on an earlier maslov, so this module uses only public names.
"""

import tempfile
from typing import Any

import maslov
from jobs.timing import Answer, timed


def survey(
    model: str, files: str, store: str, out: str | None = None, loading: dict[str, str] | None = None, **options: Any
) -> Answer:
    """Reading the text, routing and writing the rows are all inside the time."""
    loaded = maslov.load(model, **(loading or {}))
    rules = store if store == "none" else maslov.Store.load(store)
    with tempfile.TemporaryDirectory() as scratch:
        done, seconds = timed(maslov.survey, loaded, files, store=rules, out=out or scratch, progress=False, **options)
    return {"n": done.n, "seconds": seconds}


def recite(model: str, files: str, **options: Any) -> Answer:
    audit, seconds = timed(maslov.recite, maslov.load(model), files, progress=False, **options)
    return {"n": audit.tokens, "seconds": seconds}


def geometry(model: str, files: str, store: str, **options: Any) -> Answer:
    _, seconds = timed(maslov.geometry, maslov.load(model), files, store=store, progress=False, **options)
    return {"seconds": seconds}


def report(folder: str) -> Answer:
    done, seconds = timed(maslov.report, folder)
    return {"n": done.surveys[0].survey.n, "seconds": seconds}
