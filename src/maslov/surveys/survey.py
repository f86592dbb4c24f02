"""`survey`: check the arguments, open or make the folder, and write the shards that it lacks."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Unpack

from maslov.core.backend import check_device
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.model.model import Model, require_loaded, require_tap_fits, room_for_text
from maslov.model.taps import Tap
from maslov.readout.watching import watched_names
from maslov.retrieval.routes import DEFAULT_CAPS, Caps, check_rules
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.surveys.arguments import (
    Cluster,
    Probes,
    Sampling,
    SurveyKeywords,
    check_keywords,
    checked_cluster,
    group_or_keywords,
    warn_of_other_shard_size,
)
from maslov.surveys.cluster import computing_device, measuring
from maslov.surveys.inputs import SurveyInputs
from maslov.surveys.measurer import Measurer, batch_positions, require_measurable
from maslov.surveys.new_folder import create_folder
from maslov.surveys.options import SurveyOptions, with_checked_types
from maslov.surveys.result import Survey
from maslov.surveys.resume import as_begun, check_same_survey, existing_folder
from maslov.surveys.shard_size import default_shard_size
from maslov.surveys.shards import write_missing_shards
from maslov.surveys.tapped import check_same_tap, describe_tap, require_tappable
from maslov.surveys.worker import Job
from maslov.text.files import Files, as_text_files


@warns_of_idle("survey")
def survey(
    model: Model,
    files: Files,
    *,
    out: PathLike,
    store: StoreLike = None,
    convention: str = "centred",
    field: str = "text",
    encoding: str | None = None,
    caps: Caps = DEFAULT_CAPS,
    rules: str = "paper",
    sampling: Sampling | None = None,
    probes: Probes | None = None,
    cluster: Cluster | None = None,
    progress: bool = True,
    tap: Tap | None = None,
    **options: Unpack[SurveyKeywords],
) -> Survey:
    """Measures the model's decisions over a corpus, and writes a row for each to the folder `out`.

    If `out` already holds part of the same survey, it goes on from there.

    Args:
        model: The model, from `maslov.load`.
        files: A file or a folder of text, or a list of them.
        out: The survey's folder. It must be new, empty, or hold this survey.
        store: The store whose rules decide each route: a `Store`, its path, or "none". The default is the model's
            starter store.
        convention: How attributions are reckoned: "centred" or "paper".
        field: Where a row has its text. See `TextFiles`.
        encoding: The encoding of the files, if it is not UTF-8.
        caps: How many candidates each of the store's rules may propose.
        rules: "paper", or "longest" to put a rule for matches of any length before the paper's.
        sampling: Which decisions to take. The default is every position.
        probes: What else to measure, such as ablations. The default is nothing more.
        cluster: Where to run. The default is this process.
        progress: Whether to show progress bars.
        tap: A function that edits values inside the model, which is then surveyed as edited. See `SiteTap`. It sees
            batches of texts, padded on the right, and may be called from several threads. Of the probes, only `need`
            and `watch` go with it, and it cannot run on a cluster.
        **options: The fields of `Sampling`, `Probes` and `Cluster`, given directly: `limit=1000` means
            `sampling=Sampling(limit=1000)`. Give each group in one way only.

    Returns:
        The finished survey. `Survey.load(out)` opens it again.

    Example:
        run = maslov.survey(
            model,
            "book.txt",
            out="run",
            sampling=maslov.Sampling(sample=2000),
            probes=maslov.Probes(ablate=True),
        )
        print(run.routes)
    """
    require_loaded(model)
    check_keywords(options)
    sampling = group_or_keywords("sampling", Sampling, sampling, options)
    probes = group_or_keywords("probes", Probes, probes, options)
    cluster = group_or_keywords("cluster", Cluster, cluster, options)

    require_tap_fits(model, tap)
    probes = replace(probes, watch=watched_names(model.sources, probes.watch))
    asked = SurveyOptions(
        convention=convention, caps=caps, rules=rules, tap=describe_tap(tap), **asdict(sampling), **asdict(probes)
    )
    if tap is not None:
        require_tappable(probes, cluster)
    room = room_for_text(model)
    survey_options = with_checked_types(asked.fitted(room))
    require_measurable(model, survey_options)

    cluster = checked_cluster(cluster)
    device = computing_device(model, cluster)
    check_device(device)
    text_files = as_text_files(files, field, encoding)

    with ExitStack() as stack:
        # A folder that cannot be used is refused before the store, which may be slow to make.
        folder = existing_folder(Path(out))
        if folder is not None:
            stack.enter_context(folder.locked())

        opened = resolve_store(model, store, progress)
        check_rules(opened, rules)
        inputs = SurveyInputs(model=model, store=opened, files=text_files, options=survey_options)
        if folder is not None:
            inputs = as_begun(folder, inputs)
            check_same_survey(folder, inputs, progress)
            if tap is not None:
                check_same_tap(folder, model, tap)
            warn_of_other_shard_size(cluster, folder.run_file.shard_size, "a survey")
            if not folder.missing():
                return Survey(folder)

        # The cluster starts before a new folder is made, so that one which cannot work leaves nothing behind.
        measure = stack.enter_context(measuring(model, Job(Measurer, (survey_options, tap)), cluster))

        if folder is None:
            shard_size = cluster.shard_size or default_shard_size(model, survey_options, device)
            folder = create_folder(Path(out), inputs, shard_size, progress)
            stack.enter_context(folder.locked())

        positions = batch_positions(model, survey_options, measure.batch_bytes)
        write_missing_shards(folder, inputs, measure, positions, progress)
        return Survey(folder)
