"""`fieldrun`: the command lines of section 6 of Scott's paper. Each is turned into maslov's own, which is shown."""

import shlex
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

import maslov
from maslov.cli import options as o
from maslov.core import defaults
from maslov.core.errors import InputError, require_at_least

if TYPE_CHECKING:
    from maslov.reports.report import Report

BUNDLES = Path("bundles")
TABLES = {  # by flag, how the names of its tables start
    "attribute": ("split", "coverage", "accuracy"),
    "probe": ("coverage", "selection_probe"),
    "probe_dla": ("participation", "separation", "correlation", "matched_gap"),
    "probe_facet": ("separation", "nearest_facet"),
    "probe_reconstruct": ("blocks",),
    "probe_ablate": ("flip", "backups", "coherence", "additivity", "rescue", "repair"),
    "head_sweep": ("repair",),
    "probe_quant": ("quantisation",),
}


def _flag(name: str, meaning: str) -> Any:
    return Option(f"--{name}", help=meaning)


def fieldrun(
    context: Context,
    words: Annotated[list[str] | None, Argument(metavar="[convert | export | eval FILE]", show_default=False)] = None,
    bundle: Annotated[str | None, Option(metavar="STEM", help="fieldrun's bundle, or any model of maslov's.")] = None,
    ids: Annotated[Path | None, Option(metavar="FILE", help="The holdout.")] = None,
    store: o.StoreName = None,
    ctx: Annotated[int, Option(metavar="N", help="Tokens in a window.")] = 64,
    n_eval: Annotated[int, Option(metavar="N", help="Decisions.")] = 500,
    attribute: Annotated[bool, _flag("attribute", "The split.")] = False,
    probe: Annotated[bool, _flag("probe", "Whether the choice follows from the rules that fire.")] = False,
    probe_dla: Annotated[bool, _flag("probe-dla", "PR, margin and mu.")] = False,
    probe_facet: Annotated[bool, _flag("probe-facet", "The nearest facet.")] = False,
    probe_reconstruct: Annotated[bool, _flag("probe-reconstruct", "Whether the blocks sum to the logit.")] = False,
    probe_ablate: Annotated[bool, _flag("probe-ablate", "Flips and repair.")] = False,
    head_sweep: Annotated[bool, _flag("head-sweep", "Repair by each head.")] = False,
    probe_quant: Annotated[bool, _flag("probe-quant", "Write quantisation.")] = False,
    bits: Annotated[int, Option(metavar="N", help="For --probe-quant.")] = 4,
    logic: Annotated[bool, _flag("logic", "Export Datalog, the only kind.")] = False,
    candidates: Annotated[int, Option(metavar="N", help="Tokens to export.")] = defaults.EXPORTED_TOKENS,
    out: Annotated[Path | None, Option("--out", "-o", metavar="PATH", help="For convert and export.")] = None,
    semiring: Annotated[str, Option(metavar="NAME", help="For eval.")] = "max",
    model: Annotated[str | None, Option(metavar="MODEL", help="For convert.")] = None,
    arch: Annotated[str | None, Option(metavar="ARCH", help="Not needed: it is read from the config.")] = None,
    device: o.Device = "cpu",
    as_json: o.AsJson = False,
) -> None:
    """Run a command line of fieldrun, the tool of Scott's paper, and show the maslov command that does the same.

    Example: maslov fieldrun --bundle m --ids holdout.json --store store.json --attribute
    """

    def native(*arguments: object) -> None:
        line = [*map(str, arguments), *["--json"] * as_json]
        _tell(line)
        context.find_root().command.main(line, "maslov", standalone_mode=False)

    verb, *rest = words or [""]
    if verb == "convert" and model and not rest:
        return native("convert", model, "--out", out or BUNDLES / Path(model).name)
    if verb == "eval" and len(rest) == 1:
        return native("eval", *rest, "--semiring", semiring)
    wanted = [name for name in TABLES if context.params[name]]
    if rest or not (bundle and ids and ((verb == "export" and out) or (not verb and wanted))):
        raise InputError(
            "give convert --model M; or eval FILE; or --bundle and --ids, with --attribute, a --probe or export --out F"
        )
    require_at_least("ctx", ctx, 1)
    require_at_least("n_eval", n_eval, 1)
    name, store = _found(bundle, store)
    common = ["--model", name, *(["--store", store] if store else []), "--convention", "paper", "--device", device]
    if verb == "export":
        return native(
            "export", "--ids", _first_window(name, ids, ctx), *common, "--candidates", candidates, "--out", out
        )

    probes = {"ablate": probe_ablate or head_sweep, "repair": probe_ablate or head_sweep, "head_sweep": head_sweep}
    flags = [f"--{probe.replace('_', '-')}" for probe, on in probes.items() if on] + ["--quant", bits] * probe_quant
    _tell(["survey", ids, *common, "--window", ctx, "--limit", n_eval, *flags, "--out", "run"], "; maslov report run")
    options: dict[str, Any] = {"window": ctx, "limit": n_eval, "quant": bits if probe_quant else None, **probes}
    with tempfile.TemporaryDirectory(prefix="maslov-", ignore_cleanup_errors=True) as scratch:
        loaded = maslov.load(name, device=device)
        run = maslov.survey(loaded, ids, store=store, convention="paper", out=Path(scratch, "run"), **options)
        _show(maslov.report(run), ("split", *(start for name in wanted for start in TABLES[name])), as_json)


def _tell(arguments: list[Any], then: str = "") -> None:
    o.tell(f"The native command: maslov {shlex.join(map(str, arguments))}{then}")


def _found(bundle: str, store: str | None) -> tuple[str, str | None]:
    """Where `convert` put the model, and the store inside a bundle that has one."""
    from maslov.core.input_files import MOST_CHARACTERS
    from maslov.core.json_files import read_object
    from maslov.fieldrun.bundle import MANIFEST, stem_of

    converted = BUNDLES / Path(bundle).name
    if stem := stem_of(bundle) or stem_of(str(converted / converted.name)):
        has_own = store is None and read_object(Path(stem + MANIFEST), MOST_CHARACTERS).get("store")
        return stem, stem + MANIFEST if has_own else store
    return str(converted) if converted.is_dir() and not Path(bundle).exists() else bundle, store


def _first_window(model: str, holdout: Path, length: int) -> str:
    from maslov.text.documents import read_documents

    document = next(iter(read_documents(maslov.load_tokenizer(model), [holdout], "text")), None)
    if document is None or len(document.ids) < length:
        raise InputError(f"{holdout} has fewer than {length} ids; lower --ctx")
    return ",".join(map(str, document.ids[:length].tolist()))


def _show(report: "Report", starts: tuple[str, ...], as_json: bool) -> None:
    from maslov.views.surveys import show_report

    (part,) = report.surveys
    tables = {name: table for name, table in part.tables.items() if name.startswith(starts)}
    o.present(replace(report, surveys=[replace(part, tables=tables)]), as_json, show_report)
