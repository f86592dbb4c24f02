"""`reproduce`: both papers' claims, measured on the models and the text given."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from maslov.checkpoints.load import LoadOptions, load, tokenizer_under
from maslov.core import defaults
from maslov.core.atomic_files import write_json
from maslov.core.backend import check_device
from maslov.core.cluster import check_cluster, local_cluster
from maslov.core.errors import InputError, argument, kernel_needed_by, require_at_least, require_choice
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.core.result_page import ResultWithPage
from maslov.model.model import Model, require_kernel
from maslov.retrieval.store import Store
from maslov.retrieval.store_info import StoreInfo
from maslov.text.files import Files
from maslov.theory.claims.evidence import Evidence
from maslov.theory.claims.folder import CLAIMS_FILE, Settings, is_version_1, open_folder, store_folder
from maslov.theory.claims.probe_setup import ProbeSetup
from maslov.theory.claims.probes import WINDOW, gather_evidence
from maslov.theory.claims.texts import Texts, digest_of_documents, list_texts, require_window
from maslov.theory.claims.verdicts import Judgement, judge


@dataclass(frozen=True, repr=False)
class Reproduction(ResultWithPage):
    """What `reproduce` returns: a verdict on every claim of both papers.

    Attributes:
        convention: "paper" or "centred", under which attributions were taken.
        quick: Whether every probe ran on fewer decisions.
        seed: The seed of every sample.
        stores: The store that each model was measured against, by the model's name.
        claims: A judgement for each claim and model, in the papers' order. A claim about scale has one in all.
    """

    convention: str
    quick: bool
    seed: int
    stores: dict[str, StoreInfo]
    claims: list[Judgement]

    def __repr__(self) -> str:
        names = {judgement.name for judgement in self.claims}
        return f"<Reproduction of {len(names)} claims on {', '.join(self.stores)}>"

    def to_frame(self) -> Any:
        """A pandas frame with a line for each claim and model."""
        import pandas as pd

        return pd.DataFrame([asdict(judgement) for judgement in self.claims])

    def to_json(self) -> dict[str, Any]:
        """The reproduction as plain values. `models` names all of the models, and `model` the first."""
        models = list(self.stores)
        return {"model": models[0], "models": models} | asdict(self)


@warns_of_idle("reproduce")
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
    encoding: str | None = None,
    revision: str | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **load_options: Unpack[LoadOptions],
) -> Reproduction:
    """Measure every claim of both papers, and give each a verdict.

    Args:
        models: A model, its hub id or its folder, or several. Those that are named are loaded one at a time.
            The claims about scale need two or three sizes of model with one tokenizer.
        train: The text that the store is counted from: a few million tokens. Give this or `store`.
        holdout: Other text of the same kind, on which the claims are measured. It is required.
        out: The run's folder. If it holds part of this run, the run goes on from there.
        code: Source code, for the claim that compares it with prose.
        store: A store or its folder, in place of one counted from `train`.
        quick: Whether to run every probe on about a fifth as many decisions.
        convention: "paper", under which the published numbers were taken, or "centred".
        seed: The seed of every sample.
        field: Where a row has its text. See `TextFiles`.
        encoding: The encoding of the files, if it is not UTF-8.
        revision: The branch, tag or commit of the models that are named.
        device: Where the models that are named run, or the workers of a cluster.
        workers: How many processes of a local Dask cluster share the surveys.
        scheduler: The address of a running Dask cluster, in place of `workers`.
        progress: Whether to show progress bars.
        load_options: Further keywords of `load`, for the models that are named. The claims need the native engine.

    Returns:
        A `Reproduction`, which is also written to claims.json in `out`.

    Example:
        >>> result = maslov.reproduce("EleutherAI/pythia-70m", train="novels", holdout="book.txt", out="claims")
        >>> result.to_frame()[["claim", "measured", "verdict"]]
    """
    given = [models] if isinstance(models, Model | str | os.PathLike) else list(dict.fromkeys(models))
    _check_texts_given(train, holdout, store)
    if not given:
        raise InputError("no model was given; name at least one")
    require_choice("convention", convention, defaults.CONVENTIONS)
    require_at_least("seed", seed, 0)
    check_cluster(workers, scheduler)
    check_device(device)
    given_store = store if store is None or isinstance(store, Store) else Store.load(store)
    folder = Path(out)

    with ExitStack() as stack:
        assert holdout is not None
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="maslov-"))
        texts = list_texts(train, holdout, code, field, encoding, Path(scratch))
        if is_version_1(folder):
            texts = texts.as_version_1_read()
        for model in given:  # so that a wrong name stops the run at once, and not an hour into it
            _check_model(model, revision, load_options, given_store, texts)
        open_folder(folder, _settings(texts, given_store, quick, convention, seed))

        if workers:
            scheduler = stack.enter_context(local_cluster(workers))

        def probe(model: Model | PathLike) -> Evidence:
            """A function of its own, so that each model's weights are freed before the next is loaded."""
            if not isinstance(model, Model):
                model = load(model, revision=revision, device="cpu" if scheduler else device, **load_options)
            setup = ProbeSetup(
                model=model,
                store=given_store or _counted_store(model, texts, folder, progress),
                holdout=texts.holdout,
                code=texts.code,
                convention=convention,
                seed=seed,
                quick=quick,
                progress=progress,
                scheduler=scheduler or None,
                worker_device=device if scheduler else None,
            )
            return gather_evidence(setup, folder)

        evidence = _with_distinct_names([probe(model) for model in given])

    if revision not in (None, "main"):  # the paper's numbers are not those of another checkpoint
        evidence = [replace(found, known_as="") for found in evidence]
    result = Reproduction(
        convention=convention,
        quick=quick,
        seed=seed,
        stores={found.model: found.store for found in evidence},
        claims=judge(evidence, convention),
    )
    write_json(folder / CLAIMS_FILE, {"schema": defaults.SCHEMA} | result.to_json())
    return result


def what_to_bring() -> str:
    """The message for a call that lacks its texts."""
    return (
        f"reproduce needs two bodies of text: {argument('train', 'FILES')}, from which the rules are counted "
        f"(a few million tokens, such as ten public-domain novels), and {argument('holdout', 'FILES')}, other text of "
        f"the same kind (one more novel); {argument('code', 'FILES')} adds a holdout of source code"
    )


def _check_texts_given(train: Files | None, holdout: Files | None, store: Store | PathLike | None) -> None:
    if not holdout or not (train or store) or store == "none":
        raise InputError(what_to_bring())
    if train and store:
        raise InputError(f"{argument('train')} makes a store and {argument('store')} names one; give one or the other")


def _check_model(
    model: Model | PathLike, revision: str | None, load_options: LoadOptions, store: Store | None, texts: Texts
) -> None:
    """Check that the kernel runs it, that it fits the store, and that it finds a whole window in each holdout.

    No weights are loaded.
    """
    if isinstance(model, Model):
        require_kernel(model, "reproduce")
        name = model.name
        tokenizer = model.tokenizer
    else:
        name = os.fspath(model)
        with kernel_needed_by("reproduce", load_options.get("engine", "auto")):
            tokenizer = tokenizer_under("native", model, revision, load_options.get("adapter"))
    if store:
        store.check_fits(tokenizer, name)
    require_window(tokenizer, texts, WINDOW)


def _settings(texts: Texts, store: Store | None, quick: bool, convention: str, seed: int) -> Settings:
    return Settings(
        quick=bool(quick),
        convention=convention,
        seed=seed,
        store=store.info().fingerprint if store else None,
        train=digest_of_documents(texts.train),
        holdout=digest_of_documents(texts.holdout),
        code=digest_of_documents(texts.code),
    )


def _counted_store(model: Model, texts: Texts, folder: Path, progress: bool) -> Store:
    """One store for each tokenizer, so that a family of models is measured against the same rules."""
    path = store_folder(folder, model.tokenizer.fingerprint)
    if path.exists():
        return Store.load(path)
    assert texts.train is not None
    return Store.build(model, texts.train, out=path, progress=progress)


def _with_distinct_names(evidence: list[Evidence]) -> list[Evidence]:
    """Live models may share a name. Each of those gets its place in the list after it."""
    names = [found.model for found in evidence]
    distinct = []
    for place, found in enumerate(evidence, start=1):
        if names.count(found.model) > 1:
            found = replace(found, model=f"{found.model} ({place})")
        distinct.append(found)
    return distinct
