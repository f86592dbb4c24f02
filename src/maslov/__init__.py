"""For every token that a language model predicts: was it retrieved, selected or composed?

The names below are the public API. Each is imported on first use, so that the command starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from maslov.errors import InputError as InputError
from maslov.version import __version__ as __version__

if TYPE_CHECKING:
    from maslov import algebra as algebra
    from maslov.certificates.certifying import Certification as Certification
    from maslov.certificates.certifying import certify as certify
    from maslov.certificates.checking import check_certificate as check_certificate
    from maslov.explanation import Decision as Decision
    from maslov.explanation import Trace as Trace
    from maslov.explanation import explain as explain
    from maslov.intervals import Estimate as Estimate
    from maslov.intervals import Share as Share
    from maslov.logic.evaluation import Evaluation as Evaluation
    from maslov.logic.evaluation import evaluate as evaluate
    from maslov.logic.exporting import export as export
    from maslov.logic.retrieval import export_store as export_store
    from maslov.model.loading import convert as convert
    from maslov.model.loading import load as load
    from maslov.model.loading import load_tokenizer as load_tokenizer
    from maslov.model.model import Model as Model
    from maslov.model.taps import SiteTap as SiteTap
    from maslov.model.verification import verify as verify
    from maslov.precision.costing import PlanCost as PlanCost
    from maslov.precision.costing import evaluate_plan as evaluate_plan
    from maslov.precision.plan import PrecisionPlan as PrecisionPlan
    from maslov.precision.planning import quantize as quantize
    from maslov.probes.ablation import Ablation as Ablation
    from maslov.probes.ablation import ablate as ablate
    from maslov.reports.report import Report as Report
    from maslov.reports.report import report as report
    from maslov.reproduction.runner import Reproduction as Reproduction
    from maslov.reproduction.runner import reproduce as reproduce
    from maslov.store.evidence import find as find
    from maslov.store.routing import Caps as Caps
    from maslov.store.starter import starter_store as starter_store
    from maslov.store.store import Store as Store
    from maslov.surveys.result import Survey as Survey
    from maslov.surveys.runner import survey as survey
    from maslov.tropical.attention import AttentionStudy as AttentionStudy
    from maslov.tropical.attention import attention as attention
    from maslov.tropical.cutting import random_paths as random_paths
    from maslov.tropical.geometry import Geometry as Geometry
    from maslov.tropical.geometry import geometry as geometry
    from maslov.tropical.paths import Paths as Paths
    from maslov.tropical.paths import paths as paths

_HOMES = {
    "certificates.certifying": ["Certification", "certify"],
    "certificates.checking": ["check_certificate"],
    "explanation": ["Decision", "Trace", "explain"],
    "intervals": ["Estimate", "Share"],
    "logic.evaluation": ["Evaluation", "evaluate"],
    "logic.exporting": ["export"],
    "logic.retrieval": ["export_store"],
    "model.loading": ["convert", "load", "load_tokenizer"],
    "model.model": ["Model"],
    "model.taps": ["SiteTap"],
    "model.verification": ["verify"],
    "precision.costing": ["PlanCost", "evaluate_plan"],
    "precision.plan": ["PrecisionPlan"],
    "precision.planning": ["quantize"],
    "probes.ablation": ["Ablation", "ablate"],
    "reports.report": ["Report", "report"],
    "reproduction.runner": ["Reproduction", "reproduce"],
    "store.evidence": ["find"],
    "store.routing": ["Caps"],
    "store.starter": ["starter_store"],
    "store.store": ["Store"],
    "surveys.result": ["Survey"],
    "surveys.runner": ["survey"],
    "tropical.attention": ["AttentionStudy", "attention"],
    "tropical.cutting": ["random_paths"],
    "tropical.geometry": ["Geometry", "geometry"],
    "tropical.paths": ["Paths", "paths"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = ["InputError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "algebra":
        return import_module("maslov.algebra")
    if name not in _MODULES:
        raise AttributeError(f"module 'maslov' has no attribute {name!r}")
    return getattr(import_module(f"maslov.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "algebra"]
