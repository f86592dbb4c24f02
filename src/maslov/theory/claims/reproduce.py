"""`reproduce`: both papers' claims, measured on the models and the text given."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from maslov.checkpoints.load import load, load_tokenizer
from maslov.core import defaults
from maslov.core.atomic_files import is_vacant, new_folder, write_json
from maslov.core.backend import check_device
from maslov.core.errors import InputError, require_at_least, require_choice
from maslov.core.input_files import PathLike
from maslov.core.json_files import check_format, read_object
from maslov.core.result_page import ResultWithPage
from maslov.model.model import Model
from maslov.retrieval.store import Store, StoreInfo
from maslov.surveys.cluster import check_cluster, local_cluster
from maslov.text.documents import read_documents
from maslov.text.files import Files, list_files, read_raw_documents
from maslov.theory.claims.probes import FORMAT_VERSION, WINDOW, gather
from maslov.theory.claims.readings import Probed
from maslov.theory.claims.studies import Bench
from maslov.theory.claims.verdicts import Judgement, judge

SETTINGS, CLAIMS = "reproduction.json", "claims.json"
WHAT_TO_BRING = (
    "reproduce needs two bodies of text: --train FILES, from which the rules are counted (a few million tokens, such "
    "as ten public-domain novels), and --holdout FILES, other text of the same kind (one more novel); "
    "--code FILES adds a holdout of source code"
)


@dataclass(frozen=True, repr=False)
class Reproduction(ResultWithPage):
    convention: str
    quick: bool
    seed: int
    stores: dict[str, StoreInfo]  # by model
    claims: list[Judgement]

    def __repr__(self) -> str:
        return f"<Reproduction of {len({found.name for found in self.claims})} claims on {', '.join(self.stores)}>"

    def to_frame(self) -> Any:
        """A pandas frame with a line for each claim and model."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.claims))

    def to_json(self) -> dict[str, Any]:
        return {"model": next(iter(self.stores)), "models": list(self.stores)} | asdict(self)


def reproduce(
    models: Model | PathLike | Iterable[Model | PathLike],
    *,
    train: Files | None = None,
    holdout: Files | None = None,
    out: PathLike,
    code: Files | None = None,
    store: Store | PathLike | None = None,
    quick: bool = False,
    convention: str = "paper",
    seed: int = 0,
    field: str = "text",
    revision: str | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Reproduction:
    """Measure every claim, in the folder `out`. If that holds part of this run, go on from there.

    Models that are named are loaded one at a time. `store` serves in place of one counted from `train`.
    """
    given = [models] if isinstance(models, Model | str | os.PathLike) else list(dict.fromkeys(models))
    if not holdout or not (train or store) or store == "none":
        raise InputError(WHAT_TO_BRING)
    if train and store:
        raise InputError("--train makes a store and --store names one; give one or the other")
    if not given:
        raise InputError("no model was given; name at least one")
    require_choice("convention", convention, defaults.CONVENTIONS)
    require_at_least("seed", seed, 0)
    check_cluster(workers, scheduler)
    check_device(device)
    counted, held, sources = (list_files(files) if files else [] for files in (train, holdout, code))
    if shared := {path.resolve() for path in counted} & {path.resolve() for path in held + sources}:
        raise InputError(f"{min(shared)} is both counted and held out, so the store would know it; give it to one")
    rules = store if store is None or isinstance(store, Store) else Store.load(store)
    for one in given:  # a wrong name stops the run now, not an hour into it
        tokenizer = one.tokenizer if isinstance(one, Model) else load_tokenizer(one, revision=revision)
        if rules:
            rules.check_fits(tokenizer)
        for flag, paths in (("--holdout", held), ("--code", sources)):
            if paths and all(len(text.ids) < WINDOW for text in read_documents(tokenizer, paths, field, WINDOW)):
                raise InputError(f"no document of {flag} has the {WINDOW} tokens of a window; give longer ones")
    folder = Path(out)
    settings = {"quick": quick, "convention": convention, "seed": seed, "store": rules and rules.info().fingerprint}
    texts = {"train": counted, "holdout": held, "code": sources}
    open_folder(folder, settings | {name: _digest(paths, field) for name, paths in texts.items()})

    with ExitStack() as stack:
        address = stack.enter_context(local_cluster(workers)) if workers else scheduler
        cluster = {"scheduler": address, "worker_device": device} if address else {}

        def evidence(one: Model | PathLike) -> Probed:
            model = one if isinstance(one, Model) else load(one, revision=revision, device="cpu" if address else device)
            own = rules or _store(model, counted, folder, field, progress)
            return gather(Bench(model, own, held, field, convention, seed, progress), sources, folder, quick, cluster)

        found = [evidence(one) for one in given]
    names = [one.model for one in found]  # live models may have the same
    found = [
        replace(one, model=f"{one.model} ({i})") if names.count(one.model) > 1 else one
        for i, one in enumerate(found, 1)
    ]
    if revision not in (None, "main"):
        found = [replace(one, known_as="") for one in found]
    result = Reproduction(convention, quick, seed, {one.model: one.store for one in found}, judge(found, convention))
    write_json(folder / CLAIMS, {"schema": defaults.SCHEMA} | result.to_json())
    return result


def open_folder(folder: Path, settings: dict[str, Any]) -> None:
    stamped = {"format": "maslov-reproduction", "format_version": FORMAT_VERSION} | settings
    if is_vacant(folder):
        with new_folder(folder) as draft:
            write_json(draft / SETTINGS, stamped)
    if not (folder / SETTINGS).is_file():
        raise InputError(f"{folder} holds something other than a reproduction; choose a new or empty folder")
    before = read_object(folder / SETTINGS)
    check_format(before, "reproduction", FORMAT_VERSION, folder)
    if [path.name for path in folder.iterdir()] == [SETTINGS]:  # nothing was measured under them
        write_json(folder / SETTINGS, before := stamped)
    for name, value in settings.items():
        if before.get(name) != value:
            raise InputError(
                f"{folder} holds a run with another --{name}; restore that to go on, or choose another --out"
            )


def _digest(paths: list[Path], field: str) -> str | None:
    """Of the documents, whatever their files are called. It also finds a bad row before any model runs."""
    digest = hashlib.sha256()
    for source in read_raw_documents(paths, field):
        digest.update(repr(source.content).encode() if source.content else b"")
    return digest.hexdigest()[:16] if paths else None


def _store(model: Model, train: list[Path], folder: Path, field: str, progress: bool) -> Store:
    """One for each tokenizer, so that a family of models is measured against the same rules."""
    path = folder / f"store-{model.tokenizer.fingerprint[:8]}"
    return Store.load(path) if path.exists() else Store.build(model, train, out=path, field=field, progress=progress)
