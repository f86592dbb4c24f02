"""A survey under a user's tap: what cannot go with one, and whether a folder was begun with the same one.

A function cannot be saved, nor told from another by its name or its code, since it may read any variable. So the folder
records only where the tap was called. Before the survey goes on, a finished shard is measured again and compared.
"""

import logging

import numpy as np

from maslov.core.errors import InputError, argument
from maslov.model.model import Model
from maslov.model.taps import SITES, SiteTap, Tap
from maslov.surveys.arguments import Cluster, Probes
from maslov.surveys.folder import SurveyFolder
from maslov.surveys.measurer import Measurer
from maslov.surveys.resume import cannot_go_on

RERUNNING_PROBES = ("ablate", "repair", "head_sweep", "quant", "certify")  # none of them knows of a tap's edits
COMPARED_COLUMNS = ["margin", "entropy", "tap_attribution"]
TOLERANCE = 1e-3  # the same batches on the same machine agree far better

log = logging.getLogger("maslov")


def describe_tap(tap: Tap | None) -> str | None:
    """Such as "at residual in layer 3"."""
    if tap is None:
        return None
    if not isinstance(tap, SiteTap):
        return "at every site"
    sites = ", ".join(site for site in SITES if site in tap.sites) or "no site"
    if tap.layers is None:
        return f"at {sites} in every layer"
    layers = sorted({int(layer) for layer in tap.layers})
    noun = "layer" if len(layers) == 1 else "layers"
    return f"at {sites} in {noun} {', '.join(map(str, layers))}"


def require_tappable(probes: Probes, cluster: Cluster) -> None:
    for probe in RERUNNING_PROBES:
        if getattr(probes, probe):
            raise InputError(f"{argument(probe)} cannot follow the edits of a {argument('tap')}; give one or the other")
    if cluster.is_distributed:
        name = "workers" if cluster.scheduler is None else "scheduler"
        raise InputError(f"a {argument('tap')} runs only in this process; leave out {argument(name)}")


def check_same_tap(folder: SurveyFolder, model: Model, tap: Tap) -> None:
    """Refuse a tap under which the first finished shard comes out otherwise."""
    done = folder.done()
    if not done:
        return
    shard = done[0]
    saved = folder.read([shard], COMPARED_COLUMNS)
    first_decision = folder.plan.decisions_of(shard).start
    measure = Measurer(model, folder.options, tap)
    for batch in folder.plan.batches(shard, measure.positions):
        measured = measure(batch.contexts)
        rows = batch.decisions - first_decision  # [decisions]
        for name in COMPARED_COLUMNS:
            if not np.allclose(measured[name], saved[name].to_numpy()[rows], rtol=0, atol=TOLERANCE):
                raise cannot_go_on(folder.path, "a survey", "another tap, since this one gives other rows")
    log.warning(
        "%s was begun under a tap. This one gives the same first %s rows, and is taken to be the same.",
        folder.path,
        f"{len(saved):,}",
    )
