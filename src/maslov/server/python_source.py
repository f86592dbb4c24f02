"""The Python that reproduces a view. Every text in it goes through `repr`, so a user's text stays a string."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from maslov.recitation.audit import Audit
from maslov.retrieval.routes import DEFAULT_CAPS
from maslov.retrieval.starter import StoreLike
from maslov.retrieval.store import Store
from maslov.server.answers import Answers
from maslov.server.collections import Collection
from maslov.server.requests import PythonRequest, RowsRequest

LOAD_DEFAULTS = {"revision": None, "engine": "native", "weights": "auto", "adapter": None, "device": "cpu"}


def store_in_python(store: StoreLike) -> str | None:
    """What follows `store=` in a call that is to use the same store. It is None for the starter store."""
    if store is None:
        return None
    if store == "none":
        return repr("none")
    path = Path(store.name if isinstance(store, Store) else store)
    return repr(str(path.absolute())) if path.exists() else "store"  # one that was never saved is a variable


def python_for_text(answers: Answers, store_code: str | None, request: PythonRequest) -> str:
    """`store_code` is from `store_in_python`."""
    settings = "" if store_code is None else f", store={store_code}"
    options = {"convention": answers.convention, "rules": answers.rules}
    settings += _keywords(options, {"convention": "centred", "rules": "paper"})
    if answers.caps != DEFAULT_CAPS:
        settings += f", caps=maslov.Caps(**{asdict(answers.caps)!r})"

    lines = ["import maslov", "", _loading(answers), f"prompt = {request.prompt!r}"]
    following = f"continuation={request.continuation}" if request.continuation else f"generate={request.generate}"
    lines.append(f"trace = maslov.explain(model, prompt, {following}{settings})")
    if request.edits:
        factors = [(edit.source, edit.factor) for edit in request.edits]
        lines += ["", f"tap = maslov.scaling_tap(model, {factors!r})"]
        if request.generate:
            lines.append(f'print("After the edits:", model.generate(prompt, {request.generate}, tap=tap))')
        lines.append("written = [trace[row.position - 1].next_id for row in trace if row.generated]")
        lines.append(f"trace = maslov.explain(model, prompt, continuation=written, tap=tap{settings})")
    lines += ["", f"decision = trace[{request.at}]", "print(repr(decision.token), decision.route, decision.margin)"]
    return "\n".join(lines) + "\n"


def _loading(answers: Answers) -> str:
    model = answers.model
    provenance = model.provenance
    if provenance.location is None:
        return "# `model` is the one that was given to maslov.serve."
    options = model.load_options | {"revision": provenance.revision, "device": model.device}
    return f"model = maslov.load({provenance.location!r}{_keywords(options, LOAD_DEFAULTS)})"


def _keywords(values: Mapping[str, str | None], defaults: Mapping[str, str | None]) -> str:
    return "".join(f", {name}={value!r}" for name, value in values.items() if value != defaults[name])


def python_for_rows(collection: Collection, request: RowsRequest, conditions: list[list[str]]) -> str:
    """`conditions` has, for each chart that filters, the queries of its chosen bins."""
    result = collection.result
    opening = "# `result` is the one that was given to maslov.serve."
    if collection.path is not None:
        shortest_run = f", min_length={result.thresholds.min_length}" if isinstance(result, Audit) else ""
        opening = f"result = maslov.{type(result).__name__}.load({str(collection.path)!r}{shortest_run})"
    lines = ["import maslov", "", opening, "rows = result.to_frame()", *collection.python_lines]

    for alternatives in conditions:
        lines.append(f"rows = rows.query({' or '.join(alternatives)!r})")
    if request.token:
        column = next(iter(collection.tokens))
        lines.append(f"tokens = rows.{column}.map(result.folder.tokenizer.label).astype(str).str.strip()")
        lines.append(f"rows = rows[tokens == {request.token.strip()!r}]")
    if request.document:
        lines.append("names = rows.document.map(result.folder.corpus.name).astype(str)")
        lines.append(f"rows = rows[names.str.contains({request.document!r}, regex=False)]")
    if request.sort:
        column = request.sort.removeprefix("-")
        lines.append(f"rows = rows.sort_values({column!r}, ascending={column == request.sort}, kind='stable')")
    return "\n".join([*lines, "print(rows)"]) + "\n"
