"""fieldrun's command lines, as section 6 of Scott's paper gives them, translated into maslov's own.

| fieldrun                                   | maslov                                           |
|--------------------------------------------|--------------------------------------------------|
| `convert --model M`                        | `convert`                                        |
| `eval FILE`                                | `eval`                                           |
| `--bundle B --ids H export --out F`        | `export`, on the holdout's first window          |
| `--bundle B --ids H`, with probes' flags   | `survey`, then those probes' tables of `report`  |
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from maslov.core.errors import InputError, argument, require_at_least
from maslov.core.input_files import MOST_CHARACTERS
from maslov.core.json_files import read_object
from maslov.fieldrun.bundle import MANIFEST, stem_of
from maslov.text.corpus_reader import CorpusReader
from maslov.text.documents import whole_documents
from maslov.text.files import TextFiles
from maslov.text.tokenizer import Tokenizer

BUNDLES = Path("bundles")  # where fieldrun's convert puts a model

# For each probe's flag, how the names of its tables in a report start. Every probe also shows the split.
TABLES_OF_PROBE = {
    "attribute": ("split", "coverage", "accuracy"),
    "probe": ("coverage", "selection_probe"),
    "probe_dla": ("participation", "separation", "correlation", "matched_gap"),
    "probe_facet": ("separation", "nearest_facet"),
    "probe_reconstruct": ("blocks",),
    "probe_ablate": ("flip", "backups", "coherence", "additivity", "rescue", "repair"),
    "head_sweep": ("repair",),
    "probe_quant": ("quantisation",),
}

USAGE = "give convert --model M; or eval FILE; or --bundle and --ids, with --attribute, a --probe or export --out F"


@dataclass(frozen=True, kw_only=True)
class CommandLine:
    """One of fieldrun's command lines. Each field but the first two is named after its flag."""

    words: list[str]  # those that follow no flag, such as ["eval", "decode.dl"]
    probes: list[str]  # the keys of TABLES_OF_PROBE whose flags were given
    bundle: str | None
    ids: Path | None  # the holdout
    store: str | None
    ctx: int  # tokens in a window
    n_eval: int  # decisions
    bits: int
    candidates: int
    out: Path | None
    semiring: str
    model: str | None
    device: str


@dataclass(frozen=True, kw_only=True)
class ModelSetup:
    """The model that a command line runs, and how, in maslov's terms."""

    model: str
    store: str | None
    device: str
    convention: str = "paper"

    def native_words(self) -> list[str]:
        words = ["--model", self.model]
        if self.store:
            words += ["--store", self.store]
        words += ["--convention", self.convention]
        words += ["--device", self.device]
        return words


@dataclass(frozen=True, kw_only=True)
class ProbeSurvey:
    """The survey that answers some of fieldrun's probes."""

    setup: ModelSetup
    holdout: Path
    probes: list[str]
    window: int
    limit: int
    ablate: bool  # and find repair, which fieldrun always does with it
    head_sweep: bool
    quant: int | None

    def native_words(self, out: str) -> list[str]:
        """The maslov command that makes this survey in the folder `out`."""
        words = ["survey", str(self.holdout), *self.setup.native_words()]
        words += ["--window", str(self.window)]
        words += ["--limit", str(self.limit)]
        if self.ablate:
            words += ["--ablate", "--repair"]
        if self.head_sweep:
            words += ["--head-sweep"]
        if self.quant is not None:
            words += ["--quant", str(self.quant)]
        words += ["--out", out]
        return words

    def shows(self, table: str) -> bool:
        """Whether the probes ask for the report's table of this name."""
        if table.startswith("split"):
            return True
        return any(table.startswith(TABLES_OF_PROBE[probe]) for probe in self.probes)


def translate(line: CommandLine, load_tokenizer: Callable[[str], Tokenizer]) -> list[str] | ProbeSurvey:
    """The words of the maslov command that does the same as `line`, or the survey that answers its probes.

    `load_tokenizer` gives a model's tokenizer from its name. An export needs that to read the holdout.
    """
    match line.words:
        case ["convert"] if line.model:
            out = line.out or BUNDLES / Path(line.model).name
            return ["convert", line.model, "--out", str(out)]
        case ["eval", program]:
            return ["eval", program, "--semiring", line.semiring]
        case ["export"] if line.bundle and line.ids and line.out:
            _check_counts(line)
            setup = _model_setup(line.bundle, line.store, line.device)
            window = _first_window(load_tokenizer(setup.model), line.ids, line.ctx)
            words = ["export", "--ids", ",".join(map(str, window)), *setup.native_words()]
            words += ["--candidates", str(line.candidates)]
            words += ["--out", str(line.out)]
            return words
        case [] if line.bundle and line.ids and line.probes:
            _check_counts(line)
            head_sweep = "head_sweep" in line.probes
            return ProbeSurvey(
                setup=_model_setup(line.bundle, line.store, line.device),
                holdout=line.ids,
                probes=line.probes,
                window=line.ctx,
                limit=line.n_eval,
                ablate="probe_ablate" in line.probes or head_sweep,
                head_sweep=head_sweep,
                quant=line.bits if "probe_quant" in line.probes else None,
            )
        case _:
            raise InputError(USAGE)


def _check_counts(line: CommandLine) -> None:
    require_at_least("ctx", line.ctx, 1)
    require_at_least("n_eval", line.n_eval, 1)


def _model_setup(bundle: str, store: str | None, device: str) -> ModelSetup:
    """Finds the model as fieldrun does: at the path that was given, or else where `convert` put it."""
    converted = BUNDLES / Path(bundle).name

    stem = stem_of(bundle) or stem_of(str(converted / converted.name))
    if stem:  # one of fieldrun's own bundles, whose manifest may hold a store
        manifest = stem + MANIFEST
        if store is None and read_object(Path(manifest), MOST_CHARACTERS).get("store"):
            store = manifest
        return ModelSetup(model=stem, store=store, device=device)

    if converted.is_dir() and not Path(bundle).exists():
        return ModelSetup(model=str(converted), store=store, device=device)
    return ModelSetup(model=bundle, store=store, device=device)


def _first_window(tokenizer: Tokenizer, holdout: Path, length: int) -> list[int]:
    """The first `length` ids of the holdout's first document."""
    documents = whole_documents(CorpusReader(tokenizer, TextFiles(holdout)).parts())
    first = next(iter(documents), None)
    if first is None or len(first.ids) < length:
        raise InputError(f"{holdout} has fewer than {length} ids; lower {argument('ctx')}")
    return first.ids[:length].tolist()
