"""Which options have no effect, and when. `idle_arguments.py` warns of them, on the command line and in Python.

An option goes by the name of its Python argument. A pair that contradicts itself is not here, since it is refused.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Values = Mapping[str, Any]  # every argument of a call, whether it was given or not


@dataclass(frozen=True)
class Idle:
    """The arguments in `names` have no effect where `when` holds.

    `why` ends the sentence "--seed has no effect". In it, {validate} stands for that argument, as the user writes it,
    and {store:none} for one with a value.
    """

    names: tuple[str, ...]
    why: str
    when: Callable[[Values], object] = lambda values: True


def _with(name: str) -> Callable[[Values], bool]:
    """That this argument was given, and is not switched off."""
    return lambda values: not _is_unset(values.get(name))


def _without(*needed: str) -> Callable[[Values], bool]:
    """That none of these arguments was given, or that each is switched off."""
    return lambda values: all(_is_unset(values.get(name)) for name in needed)


def _is_unset(value: object) -> bool:
    return value is None or value is False or (isinstance(value, list | tuple) and not value)


def _has_no_store(values: Values) -> bool:
    return isinstance(values["store"], str) and values["store"] == "none"


def _are_loaded(models: object) -> bool:
    """Whether a model, or each of several, was given as an object and not by name."""
    if isinstance(models, Iterable) and not isinstance(models, str):
        return isinstance(models, list | tuple) and bool(models) and all(map(_are_loaded, models))
    return models is not None and not isinstance(models, str | os.PathLike)


def _loaded_models_run_here(values: Values) -> bool:
    has_cluster = values.get("workers") or values.get("scheduler")
    return _are_loaded(values["models"]) and not has_cluster


def _seeks_no_subgraph(values: Values) -> bool:
    return values["confirm"] == 0 or (values["level"] != "head" and not values["edges"])


def _fieldrun_job(values: Values) -> str:
    return values["words"][0] if values["words"] else "probe"


def _in_fieldrun(job: str, why: str, *names: str) -> Idle:
    return Idle(names, why, lambda values: _fieldrun_job(values) == job)


FILE_ARGUMENTS = ("files", "corpus", "reference", "file", "messages", "holdout", "closed", "pairs")
CORPUS_OPTIONS = ("field", "read_as", "replies")
PROBES = (
    "attribute",
    "probe",
    "probe_dla",
    "probe_facet",
    "probe_reconstruct",
    "probe_ablate",
    "head_sweep",
    "probe_quant",
)
MEASURING = ("bundle", "ids", "store", "ctx", "n_eval", *PROBES, "bits", "candidates", "logic", "device")

NO_CONVENTION = Idle(("convention",), "here, since no result of this command depends on a convention")
NO_ROUTES = Idle(("store",), "here, since this command finds no routes")
CAPS_NEED_A_STORE = Idle(("caps",), "with {store:none}", _has_no_store)
RULES_NEED_A_STORE = Idle(("caps", "rules"), "with {store:none}", _has_no_store)
JSON_HAS_ALL = Idle(("everything",), "with {as_json}, which always holds everything", _with("as_json"))
NO_CLUSTER = Idle(("worker_device",), "without {workers} or {scheduler}", _without("workers", "scheduler"))
NO_CORPUS = Idle(CORPUS_OPTIONS, "without {files}", _without("files", "corpus", "reference"))

# These apply to every command and function that has the argument.
EVERYWHERE = [Idle(("encoding",), "where no file is read", _without(*FILE_ARGUMENTS))]

RULES: dict[str, list[Idle]] = {
    "explain": [RULES_NEED_A_STORE, JSON_HAS_ALL],
    "store build": [
        Idle(("device", "engine", "weights"), "here, since counting a corpus runs no model"),
        NO_CORPUS,
        Idle(("trust_index",), "without {index}", _without("index")),
    ],
    "store capture": [
        NO_CONVENTION,
        NO_ROUTES,
        NO_CORPUS,
        Idle(("seed",), "with {files}, since no text is sampled", _with("files")),
    ],
    "survey": [
        RULES_NEED_A_STORE,
        Idle(("seed",), "without {sample} or {certify}", _without("sample", "certify")),
        Idle(("scope",), "without {ablate}", _without("ablate", "repair", "head_sweep")),
        NO_CLUSTER,
    ],
    "recite": [
        NO_CONVENTION,
        Idle(("min_span",), "without {store}", lambda values: values["store"] in (None, "none")),
        NO_CLUSTER,
    ],
    "ablate": [
        NO_CONVENTION,
        NO_ROUTES,
        NO_CORPUS,
        JSON_HAS_ALL,
        Idle(("everything",), "without {each}", _without("each")),
    ],
    "patch": [
        NO_CONVENTION,
        NO_ROUTES,
        NO_CORPUS,
        JSON_HAS_ALL,
        Idle(("faithfulness", "seed"), "where no subgraph is sought", _seeks_no_subgraph),
    ],
    "serve": [RULES_NEED_A_STORE],
    "quantize": [
        NO_CONVENTION,
        Idle(("store", "caps"), "with {gguf}, for which every decision counts alike", _with("size")),
        Idle(("work",), "without {gguf}", _without("size")),
        Idle(("caps", "route_weights"), "with {store:none}", _has_no_store),
        Idle(("random_plans", "html"), "without {plan}", _without("plan")),
    ],
    "compare": [
        NO_CONVENTION,
        RULES_NEED_A_STORE,
        Idle(("seed",), "without {sample}", _without("sample")),
        NO_CLUSTER,
    ],
    "export": [CAPS_NEED_A_STORE],
    "eval": [JSON_HAS_ALL],
    "certify": [
        NO_CONVENTION,
        NO_ROUTES,
        Idle(("level", "controls", "seed", "chat", "encoding", "html"), "with {check}", _with("check")),
        Idle(("engine",), "with {check} alone", lambda values: values.get("check") and not values["model"]),
        Idle(("seed",), "with {controls:0}", lambda values: values["controls"] == 0),
    ],
    "attention": [
        NO_CONVENTION,
        CAPS_NEED_A_STORE,
        JSON_HAS_ALL,
        Idle(
            (*CORPUS_OPTIONS, "sample", "chunk", "seed", "agreement", "random_sets"),
            "without {files}",
            _without("files", "corpus"),
        ),
        Idle(("agreement", "random_sets"), "where no set of hard heads is sought", _without("hard_set")),
    ],
    "paths": [
        NO_CONVENTION,
        NO_ROUTES,
        Idle(("random_paths", "seed"), "without {validate}", _without("validate")),
    ],
    "geometry": [
        Idle(
            (*CORPUS_OPTIONS, "sample", "chunk", "per_route", "tau", "store", "caps", "convention"),
            "without {files}",
            _without("files"),
        ),
        CAPS_NEED_A_STORE,
        Idle(("chat",), "without {prompt}", _without("prompt", "file", "ids", "messages")),
        Idle(("time_limit",), "where the polytope is left out", _without("polytope")),
    ],
    "reproduce": [
        Idle(
            ("revision", "engine", "weights", "adapter"),
            "on models that are loaded already",
            lambda values: _are_loaded(values["models"]),
        ),
        Idle(("device",), "on models that are loaded already", _loaded_models_run_here),
    ],
    "convert": [
        Idle(
            ("revision", "engine", "weights", "adapter"),
            "on a model that is loaded already",
            lambda values: _are_loaded(values["model"]),
        ),
        Idle(("device",), "here, since converting runs no model"),
    ],
    "verify": [NO_CONVENTION, NO_ROUTES],
    "fieldrun": [
        Idle(("arch",), "here, since the architecture is read from the model's config"),
        _in_fieldrun("convert", "on convert", *MEASURING, "semiring"),
        _in_fieldrun("eval", "on eval", *MEASURING, "model", "out"),
        _in_fieldrun("export", "on export", *PROBES, "n_eval", "bits", "semiring", "model"),
        _in_fieldrun("probe", "on a probe", "candidates", "logic", "out", "semiring", "model"),
        Idle(("bits",), "without {probe_quant}", _without("probe_quant")),
    ],
    # Functions that take what no command can give
    "load": [Idle(("revision",), "on a live model", lambda values: _are_loaded(values["model"]))],
    "check_certificate": [Idle(("device", "weights"), "with {model}, which has its own", _with("model"))],
}
