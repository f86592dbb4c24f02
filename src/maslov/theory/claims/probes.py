"""Running every probe on one model. A probe whose result is already in the folder is not run again."""

import logging
from pathlib import Path
from typing import Any

from maslov.core.defaults import CONVENTIONS
from maslov.core.errors import InputError
from maslov.model.model import room_for_text
from maslov.surveys.result import Survey
from maslov.surveys.survey import survey
from maslov.text.files import TextFiles
from maslov.theory.claims.evidence import Evidence, Figures, ProbeSample
from maslov.theory.claims.folder import model_folder, read_figures, write_figures
from maslov.theory.claims.probe_setup import ProbeSetup
from maslov.theory.claims.studies import STUDIES

# The paper reads each decision in a window of its own. In a chunk, one pass gives a decision at every position.
WINDOW = 64  # tokens
STRIDE = 8
CHUNK = 128
QUANT_BITS = 4

log = logging.getLogger("maslov")


def other_convention(convention: str) -> str:
    return next(name for name in CONVENTIONS if name != convention)


def gather_evidence(setup: ProbeSetup, out: Path) -> Evidence:
    """Run the surveys and the studies, in the model's own folder under `out`."""
    model = setup.model
    longest_context = room_for_text(model)
    if longest_context < WINDOW:
        raise InputError(
            f"{model.name} reads {longest_context} tokens, and the paper's windows have {WINDOW}; name another model"
        )
    # The paper's numbers for a checkpoint are not those of the same with an adapter.
    checkpoint = None if model.provenance.adapter else model.provenance.checkpoint
    known_as = Path(checkpoint or model.name).name.lower()
    folder = model_folder(out, known_as, model.fingerprint)

    surveys = _run_surveys(setup, folder, chunk=min(CHUNK, longest_context))
    figures: Figures = {}
    for probe in STUDIES:
        figures |= _run_study(setup, probe, folder)
    return Evidence(
        model=model.name,
        known_as=known_as,
        parameters=model.parameters,
        heads=model.spec.layers * model.spec.heads,
        store=setup.store.info(),
        surveys=surveys,
        figures=figures,
    )


def _run_surveys(setup: ProbeSetup, folder: Path, chunk: int) -> dict[str, ProbeSample]:
    """The surveys, by probe. The chunks are read under both conventions, and the other one's probe has its name."""
    width = setup.model.spec.width

    def run(probe: str, files: TextFiles, **options: Any) -> Survey:
        return _run_survey(setup, probe, files, folder / probe, convention=setup.convention, **options)

    def run_chunks(convention: str) -> Survey:
        out = folder / f"chunks-{convention}"
        return _run_survey(
            setup, "chunks", setup.holdout, out, convention=convention, chunk=chunk, repair=True, head_sweep=True
        )

    on_code = None
    if setup.code:
        on_code = ProbeSample(run("code", setup.code, window=WINDOW, stride=STRIDE), width)
    windows = run("windows", setup.holdout, window=WINDOW, stride=STRIDE, ablate=True)
    repair = run("repair", setup.holdout, window=WINDOW, stride=STRIDE, repair=True, head_sweep=True)
    # Rounding acts at every position, so a chunk's decisions share each pass.
    quant = run("quant", setup.holdout, chunk=WINDOW, quant=QUANT_BITS)
    chunks = run_chunks(setup.convention)
    other = other_convention(setup.convention)
    other_chunks = run_chunks(other)
    return {
        "windows": ProbeSample(windows, width, on_code),
        "repair": ProbeSample(repair, width),
        "quant": ProbeSample(quant, width),
        "chunks": ProbeSample(chunks, width),
        other: ProbeSample(other_chunks, width),
    }


def _run_survey(setup: ProbeSetup, probe: str, files: TextFiles, out: Path, **options: Any) -> Survey:
    log.info("%s: %s", setup.model.name, out.name)
    return survey(
        setup.model,
        files,
        out=out,
        store=setup.store,
        sample=setup.size_of(probe),
        seed=setup.seed,
        passages=1,  # the probes' sizes and chunks are chosen to give enough passages as they are
        scheduler=setup.scheduler,
        worker_device=setup.worker_device,
        progress=setup.progress,
        **options,
    )


def _run_study(setup: ProbeSetup, probe: str, folder: Path) -> Figures:
    path = folder / f"{probe}.json"
    if path.exists():
        return read_figures(path)
    log.info("%s: %s", setup.model.name, probe)
    figures = STUDIES[probe](setup)
    if figures:  # otherwise the next run tries again, when what was lacking may be there
        write_figures(path, figures)
    return figures
