"""`survey`: run the shards that a folder still lacks."""

from contextlib import ExitStack, closing
from itertools import tee
from pathlib import Path

import numpy as np

from maslov.core.arrow_tables import table_of
from maslov.core.backend import check_device, is_accelerator
from maslov.core.errors import require_at_least
from maslov.core.input_files import PathLike
from maslov.core.progress import progress_bar
from maslov.model.model import Model
from maslov.readout.reader import Columns
from maslov.retrieval.routes import DEFAULT_CAPS, Caps, Proposals
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store import Store
from maslov.surveys import setup
from maslov.surveys.cluster import Executor, check_cluster, on_cluster
from maslov.surveys.folder import SurveyFolder, survey_schema
from maslov.surveys.measurer import Measurer, batch_positions, joined
from maslov.surveys.options import SurveyOptions
from maslov.surveys.result import Survey
from maslov.text.files import Files, list_files

SHARD_PRODUCTS = 200e9  # a few seconds on two cores
LARGEST_SHARD = 4096  # decisions
CERTIFIED_SHARD = 8
ACCELERATOR_SHARDS = 16  # times larger


def survey(
    model: Model,
    files: Files,
    *,
    out: PathLike,
    store: StoreLike = None,
    convention: str = "centred",
    chunk: int | None = None,
    window: int | None = None,
    stride: int = 1,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    field: str = "text",
    caps: Caps = DEFAULT_CAPS,
    ablate: bool = False,
    repair: bool = False,
    head_sweep: bool = False,
    quant: int | None = None,
    scope: str | None = None,
    certify: str | None = None,
    time_limit: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    worker_device: str | None = None,
    shard_size: int | None = None,
    progress: bool = True,
) -> Survey:
    """Every decision over `files`, written to the folder `out`. If `out` holds part of it, go on from there.

    `store` is a store or its path, "none", or by default the model's starter store. `workers` starts a
    local Dask cluster and `scheduler` joins one; its workers use `worker_device`, by default the model's.
    `ablate`, `repair`, `head_sweep` and `quant` add the interventions' columns, and `certify`, a level,
    adds support numbers, with `time_limit` seconds for each decision.
    """
    probes = (ablate, repair, head_sweep, quant, scope, certify, time_limit)
    options = SurveyOptions(chunk, window, stride, limit, sample, seed, convention, caps, *probes)
    options = options.fitted(model.spec.context - len(model.tokenizer.bos))
    check_cluster(workers, scheduler)
    require_at_least("shard_size", shard_size, 1)
    distributed = workers is not None or scheduler is not None
    device = worker_device if distributed and worker_device else model.device
    check_device(device)
    path, paths = Path(out), list_files(files)

    with ExitStack() as stack:
        folder = setup.existing_survey(path)
        if folder:
            stack.enter_context(folder.locked())
        rules = resolve_store(model, store, progress)
        if folder:
            setup.check_same(folder, model, rules, paths, field, options, progress)
            if len(folder.done()) == folder.plan.shards:
                return Survey(folder)
        if distributed:
            execute = stack.enter_context(on_cluster(model, options, device, workers, scheduler))
        else:
            execute = _here(model, options)
        if folder is None:
            size = shard_size or _shard_size(model, options, device)
            folder = setup.create(path, model, rules, paths, field, options, size, progress)
            stack.enter_context(folder.locked())
        _run(folder, model, rules, execute, batch_positions(model, options, device), progress)
        return Survey(folder)


def _here(model: Model, options: SurveyOptions) -> Executor:
    measurer = Measurer(model, options)
    return lambda batches: model.backend.map(measurer, batches)


def _shard_size(model: Model, options: SurveyOptions, device: str) -> int:
    if options.certify:  # the solver takes most of the time, on any device
        return CERTIFIED_SHARD
    spec, context = model.spec, options.window or 1
    # Roughly, in whole passes: a rerun is half of one, and a tenth of the decisions are rescued.
    reruns = 4 * options.ablate + (2 * options.repair + spec.heads * options.head_sweep) * spec.layers / 20
    tokens = context + reruns * (options.length / 2 if options.scope == "all" else 1)
    tokens += context * spec.layers * bool(options.quant)
    size = min(LARGEST_SHARD, SHARD_PRODUCTS / (spec.products * tokens))
    least = 4 if options.ablate or options.quant else 16
    return max(least, int(size)) * (ACCELERATOR_SHARDS if is_accelerator(device) else 1)


def _run(
    folder: SurveyFolder, model: Model, store: Store | None, execute: Executor, positions: int, progress: bool
) -> None:
    plan, schema, done = folder.plan, survey_schema(folder.options), set(folder.done())
    waiting = (shard for shard in range(plan.shards) if shard not in done)
    sent, expected = tee((shard, batch) for shard in waiting for batch in plan.batches(shard, positions))
    finished = sum(len(plan.decisions_of(shard)) for shard in done)
    parts: list[Columns] = []
    with (
        progress_bar("Surveying", plan.decisions, "decisions", progress, finished) as bar,
        closing(execute(batch.contexts for _, batch in sent)) as results,
    ):
        for measured, (shard, batch) in zip(results, expected):
            tokens = measured["token_id"]
            routed = Proposals(store, batch.contexts, folder.options.caps).route(tokens) if store else {}
            labels = np.array([model.tokenizer.label(token) for token in tokens.tolist()], object)
            parts.append({**batch.columns, **measured, **routed, "token": labels, "number": batch.decisions})
            if sum(len(part["number"]) for part in parts) == len(plan.decisions_of(shard)):
                columns, parts = joined(parts), []
                folder.write(shard, table_of(columns, schema).take(np.argsort(columns["number"])))
            bar.update(len(tokens))
