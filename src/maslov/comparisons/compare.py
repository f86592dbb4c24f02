"""`compare`: check the arguments, open or make the folder, and write the shards that it lacks."""

import logging
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from maslov.comparisons.comparer import Comparer, batch_positions, require_comparable
from maslov.comparisons.comparison import Comparison
from maslov.comparisons.folder import KIND, SCHEMA, ComparisonFolder, check_same_comparison, create_folder
from maslov.core.arrow_tables import table_of
from maslov.core.backend import check_device
from maslov.core.drafts import ScratchFolder
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.model.model import Model, require_loaded
from maslov.retrieval.routes import DEFAULT_CAPS, Caps, check_rules
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.surveys.arguments import Cluster, Sampling, checked_cluster, group_or_default, warn_of_other_shard_size
from maslov.surveys.cluster import computing_device, measuring
from maslov.surveys.inputs import SurveyInputs
from maslov.surveys.measuring_loop import MeasureBatches
from maslov.surveys.options import SurveyOptions, with_checked_types
from maslov.surveys.resume import is_begun
from maslov.surveys.shard_size import default_shard_size
from maslov.surveys.shards import missing_shards, store_columns, token_labels
from maslov.surveys.worker import Job
from maslov.text.files import Files, as_text_files

log = logging.getLogger("maslov")


@warns_of_idle("compare")
def compare(
    a: Model,
    b: Model,
    files: Files,
    *,
    out: PathLike | None = None,
    store: StoreLike = None,
    caps: Caps = DEFAULT_CAPS,
    rules: str = "paper",
    sampling: Sampling | None = None,
    cluster: Cluster | None = None,
    progress: bool = True,
) -> Comparison:
    """Runs two models on the same decisions, and finds where and how far they differ.

    Args:
        a: The original model, from `maslov.load`. Routes and margins are its own.
        b: The changed model, such as a quantised file or a fine-tune. It must have the same tokenizer.
        files: A file or a folder of text, a list of them, or a `TextFiles`.
        out: A folder in which to keep the rows. If it holds part of the same comparison, that goes on from there.
        store: The store whose rules decide each route: a `Store`, its path, or "none". The default is the starter
            store of `a`.
        caps: How many candidates each of the store's rules may propose.
        rules: "paper", or "longest" to put a rule for matches of any length before the paper's.
        sampling: Which decisions to take. The default is every position.
        cluster: Where to run. The default is this process.
        progress: Whether to show progress bars.

    Returns:
        The comparison. With `out`, `Comparison.load(out)` opens it again.

    Example:
        result = maslov.compare(maslov.load("gpt2"), maslov.load("distilgpt2"), "book.txt")
        print(result.kl.value, result.agreement.value)
    """
    require_loaded(a, "a")
    require_loaded(b, "b")
    require_comparable(a, b)
    sampling = group_or_default("sampling", Sampling, sampling)
    room = min(a.spec.context, b.spec.context) - len(a.tokenizer.bos)
    options = with_checked_types(SurveyOptions(caps=caps, rules=rules, **asdict(sampling)).fitted(room))

    cluster = checked_cluster(cluster)
    device = computing_device(a, cluster)
    check_device(device)
    text_files = as_text_files(files)

    scratch = None
    if out is None:
        scratch = ScratchFolder()
        out = scratch.path / KIND
    path = Path(out)
    with ExitStack() as stack:
        # A folder that cannot be used is refused before the store, which may be slow to make.
        folder = ComparisonFolder(path) if is_begun(path, KIND) else None
        if folder is not None:
            stack.enter_context(folder.locked())

        opened = resolve_store(a, store, progress)
        check_rules(opened, rules)
        inputs = SurveyInputs(model=a, store=opened, files=text_files, options=options)
        if folder is not None:
            check_same_comparison(folder, inputs, b, progress)
            warn_of_other_shard_size(cluster, folder.run_file.shard_size, "a comparison")
            if not folder.missing():
                return Comparison(folder)

        # The cluster starts before a new folder is made, so that one which cannot work leaves nothing behind.
        measure = stack.enter_context(measuring(a, Job(Comparer), cluster, b))
        if folder is None:
            shard_size = cluster.shard_size or default_shard_size(a, options, device)
            folder = create_folder(path, inputs, b, shard_size, progress)
            folder.scratch = scratch
            stack.enter_context(folder.locked())

        positions = batch_positions(a, b, options.length + len(a.tokenizer.bos), measure.batch_bytes)
        _write_missing_shards(folder, inputs, measure, positions, progress)

    if a.tokenizer.bos != b.tokenizer.bos:
        log.warning("The two tokenizers begin a text differently. Both models read it as %s does.", a.name)
    return Comparison(folder)


def _write_missing_shards(
    folder: ComparisonFolder, inputs: SurveyInputs, measure: MeasureBatches, positions: int, progress: bool
) -> None:
    with missing_shards(folder, measure, positions, "Comparing", progress) as shards:
        for shard, columns in shards:
            columns["token_a"] = token_labels(folder.tokenizer, columns["token_id_a"])
            columns["token_b"] = token_labels(folder.tokenizer, columns["token_id_b"])
            if inputs.store is not None:
                columns["route"] = store_columns(folder.plan, shard, columns["token_id_a"], inputs)["route"]
            folder.write(shard, table_of(columns, SCHEMA))
