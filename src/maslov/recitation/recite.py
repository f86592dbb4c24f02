"""`recite`: check the arguments, score the shards that the folder lacks, and read the audit off them."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from maslov.core import defaults
from maslov.core.arrow_tables import table_of
from maslov.core.backend import check_device
from maslov.core.drafts import ScratchFolder
from maslov.core.errors import InputError, argument
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.core.progress import progress_bar
from maslov.model.model import Model, require_loaded, room_for_text
from maslov.model.recorder import positions_at_once
from maslov.readout.columns import concatenate_columns
from maslov.recitation.audit import Audit, searchable_store
from maslov.recitation.findings import Thresholds
from maslov.recitation.folder import SCHEMA, AuditFolder
from maslov.recitation.resume import AuditInputs, check_same_audit, create_folder, existing_folder
from maslov.recitation.scores import Scorer
from maslov.retrieval.starter import StoreLike
from maslov.surveys.arguments import Cluster, checked_cluster, checked_count, warn_of_other_shard_size
from maslov.surveys.cluster import computing_device, measuring
from maslov.surveys.measuring_loop import MeasureBatches, measured_shards
from maslov.surveys.worker import Job
from maslov.text.files import Files, as_text_files


@warns_of_idle("recite")
def recite(
    model: Model,
    files: Files,
    *,
    store: StoreLike = None,
    min_length: int = defaults.MIN_RECITATION,
    min_span: int = defaults.MIN_SPAN,
    min_k: float = defaults.MIN_K,
    chunk: int | None = None,
    limit: int | None = None,
    out: PathLike | None = None,
    cluster: Cluster | None = None,
    progress: bool = True,
) -> Audit:
    """Finds the runs of a text that the model would write out by itself, and where they stand in a corpus.

    Args:
        model: The model, from `maslov.load`.
        files: A file or a folder of text, a list of them, or a `TextFiles`.
        store: A corpus store in which to look for the text, or its path. The runs are found without one.
        min_length: The fewest tokens that make a recitation.
        min_span: The fewest tokens that make a span.
        min_k: The percentage of a document's tokens that Min-K% takes, the least likely first.
        chunk: The most tokens that the model reads at once. The default is its context, up to 2,048. A longer
            document is read in chunks that overlap by a quarter.
        limit: Read only the first so many tokens.
        out: A folder in which to keep the rows. If it holds part of the same audit, that goes on from there. The
            store and the three settings after it may then differ, since they decide no row.
        cluster: Where to run. The default is this process.
        progress: Whether to show progress bars.

    Returns:
        The audit.

    Example:
        audit = maslov.recite(model, "LICENSE", store="licences")
        for run in audit.recitations:
            print(run.kind, run.length, run.sources)
    """
    require_loaded(model)
    thresholds = Thresholds(min_length, min_span, min_k)
    if limit is not None:
        limit = checked_count("limit", limit, least=2)
    cluster = checked_cluster(cluster)
    check_device(computing_device(model, cluster))
    inputs = AuditInputs(model, as_text_files(files), _chunk_length(model, chunk), limit)
    opened_store = searchable_store(store, model.tokenizer, model.name)

    scratch = None
    if out is None:
        scratch = ScratchFolder()
        out = scratch.path / "audit"
    folder = _finished_folder(Path(out), inputs, cluster, progress)
    folder.scratch = scratch
    return Audit(folder, opened_store, thresholds, progress)


def _chunk_length(model: Model, chunk: int | None) -> int:
    bos_length = len(model.tokenizer.bos)
    room = room_for_text(model)
    if chunk is None:
        # Past `long_after` a text has another rope throughout, unlike what generation from its start would use.
        return int(min(room, model.spec.long_after - bos_length, defaults.RECITE_CHUNK))
    chunk = checked_count("chunk", chunk, least=1)
    if chunk > room:
        raise InputError(f"{argument('chunk', chunk)} is longer than the model's context; give at most {room}")
    return chunk


def _finished_folder(path: Path, inputs: AuditInputs, cluster: Cluster, progress: bool) -> AuditFolder:
    with ExitStack() as stack:
        folder = existing_folder(path)
        if folder is not None:
            stack.enter_context(folder.shards.locked())
            check_same_audit(folder, inputs, progress)
            warn_of_other_shard_size(cluster, folder.header.shard_size, "an audit")
            if not folder.shards.missing():
                return folder

        # The cluster starts before a new folder is made, so that one which cannot work leaves nothing behind.
        score = stack.enter_context(measuring(inputs.model, Job(Scorer), cluster))
        if folder is None:
            folder = create_folder(path, inputs, cluster.shard_size or defaults.RECITE_SHARD, progress)
            stack.enter_context(folder.shards.locked())

        spec = inputs.model.spec
        positions = positions_at_once(spec, score.batch_bytes)
        _write_missing_shards(folder, score, positions, spec.long_after, progress)
        return folder


def _write_missing_shards(
    folder: AuditFolder, score: MeasureBatches, positions: int, long_after: float, progress: bool
) -> None:
    plan = folder.plan
    sizes = {shard: plan.decisions_in(shard) for shard in folder.shards.missing()}
    decisions_done = plan.decisions - sum(sizes.values())
    batches_of = partial(plan.batches, positions=positions, long_after=long_after)
    with (
        progress_bar("Reciting", plan.decisions, "tokens", progress, decisions_done) as bar,
        closing(measured_shards(sizes, batches_of, score, bar)) as shards,
    ):
        for shard, answered in shards:
            parts = [scores | {"document": batch.documents, "position": batch.positions} for batch, scores in answered]
            columns = concatenate_columns(parts)
            reading_order = np.lexsort((columns["position"], columns["document"]))
            folder.shards.write(shard, table_of(columns, SCHEMA).take(reading_order))
