"""Running every probe on one model, into a folder from which a stopped run goes on."""

import logging
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from maslov.core.atomic_files import write_json
from maslov.core.defaults import CONVENTIONS
from maslov.core.errors import InputError
from maslov.core.intervals import Estimate
from maslov.core.json_files import check_format, read_object, reading_fields, require_types
from maslov.model.spec import Spec
from maslov.surveys.result import Survey
from maslov.surveys.survey import survey
from maslov.theory.claims.readings import Probed, ProbeRows
from maslov.theory.claims.studies import STUDIES, Bench, Figures

FORMAT_VERSION = 1
WINDOW, STRIDE, CHUNK = 64, 8, 128
BASE_PRODUCTS, QUICK = 20e6, 5
SIZES = {  # n on a model of BASE_PRODUCTS or fewer, and the least on any
    "windows": (3584, 192),
    "repair": (768, 48),
    "code": (1024, 96),
    "quant": (6144, 384),
    "chunks": (18432, 1024),
    "attention": (4096, 512),
    "geometry": (4096, 1024),
    "paths": (96, 24),
    "chains": (48, 12),
}

log = logging.getLogger("maslov")


def size_of(probe: str, spec: Spec, quick: bool) -> int:
    """A model that costs 16 times as much gets an eighth of the n, and so twice the time."""
    base, least = SIZES.get(probe, (0, 0))
    body = spec.products - spec.width * spec.vocabulary
    return max(least, round(base * min(1, (BASE_PRODUCTS / body) ** 0.75) / (QUICK if quick else 1)))


def other_convention(convention: str) -> str:
    return next(name for name in CONVENTIONS if name != convention)


def gather(bench: Bench, code: list[Path], out: Path, quick: bool, cluster: dict[str, Any]) -> Probed:
    """`cluster` is passed to each survey."""
    model, spec = bench.model, bench.model.spec
    known_as = Path(model.provenance.checkpoint or model.name).name.lower()
    folder = out / f"{re.sub(r'[^a-z0-9.]+', '-', known_as)[:60]}-{model.fingerprint[:8]}"
    room = spec.context - len(model.tokenizer.bos)
    if room < WINDOW:
        raise InputError(f"{model.name} reads {room} tokens, and the paper's windows have {WINDOW}; name another model")

    def surveyed(name: str, probe: str, files: list[Path], options: dict[str, Any]) -> Survey:
        log.info("%s: %s", model.name, name)
        options = {"convention": bench.convention, "sample": size_of(probe, spec, quick), **options, **cluster}
        return survey(
            model,
            files,
            out=folder / name,
            store=bench.store,
            seed=bench.seed,
            field=bench.field,
            progress=bench.progress,
            **options,
        )

    windows, repairing = {"window": WINDOW, "stride": STRIDE}, {"repair": True, "head_sweep": True}
    chunks, other = {"chunk": min(CHUNK, room)} | repairing, other_convention(bench.convention)
    on_code = ProbeRows(surveyed("code", "code", code, windows), spec.width) if code else None
    found = {
        "windows": surveyed("windows", "windows", bench.holdout, windows | {"ablate": True}),
        "repair": surveyed("repair", "repair", bench.holdout, windows | repairing),
        # Rounding acts at every position, so a chunk's decisions share each pass.
        "quant": surveyed("quant", "quant", bench.holdout, {"chunk": WINDOW, "quant": 4}),
        "chunks": surveyed(f"chunks-{bench.convention}", "chunks", bench.holdout, chunks),
        other: surveyed(f"chunks-{other}", "chunks", bench.holdout, chunks | {"convention": other}),
    }
    surveys = {name: ProbeRows(one, spec.width, on_code if name == "windows" else None) for name, one in found.items()}
    figures = {name: value for probe in STUDIES for name, value in _studied(bench, probe, folder, quick).items()}
    return Probed(
        model.name, known_as, model.parameters, spec.layers * spec.heads, bench.store.info(), surveys, figures
    )


def _studied(bench: Bench, probe: str, folder: Path, quick: bool) -> Figures:
    path = folder / f"{probe}.json"
    if path.exists():
        return read_figures(path)
    log.info("%s: %s", bench.model.name, probe)
    if figures := STUDIES[probe](bench, size_of(probe, bench.model.spec, quick)):
        saved = {name: asdict(value) for name, value in figures.items()}
        write_json(path, {"format": "maslov-figures", "format_version": FORMAT_VERSION, "figures": saved})
    return figures


def read_figures(path: Path) -> Figures:
    saved = read_object(path)
    check_format(saved, "figures", FORMAT_VERSION, path)
    with reading_fields(path):
        for fields in saved["figures"].values():
            require_types(fields, (float | int | None, "value low high"), (int, "n"))
        return {name: Estimate(**fields) for name, fields in saved["figures"].items()}
