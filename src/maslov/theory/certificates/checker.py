"""`check_certificate`. It shares no code with the solver or the readout, and takes none of their short cuts.

It reruns the model to see that the certificate's activations are real, builds the sources from those
and the weights, and tests each claim against every rival in float64.
"""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from maslov.checkpoints.load import load
from maslov.core import defaults
from maslov.core.errors import InputError, argument, require_seconds
from maslov.core.input_files import PathLike
from maslov.core.json_files import reading_fields, typed
from maslov.model.model import Model, require_kernel
from maslov.theory.certificates.certificate import Certificate, Envelope, ModelIdentity, digest_of, read_certificate
from maslov.theory.certificates.claims import ClaimChecker
from maslov.theory.certificates.rejection import Rejection, require, require_token
from maslov.theory.certificates.replay import Activity, drift_between, rebuild_sources, replay

DRIFT_ALLOWED = 0.02  # of an activation vector's length: some models' float32 passes differ by a few thousandths


@dataclass(frozen=True)
class Check:
    """The verdict on a certificate. `maslov.check_certificate` makes one.

    Attributes:
        model: The name of the model that it was checked against.
        ids: The token ids of the certificate's prompt.
        valid: Whether none of its claims was found false.
        fault: The first claim that fails, in words, or None.
        verified: The claims that were proved again, in words.
        unconfirmed: The lower bounds that were neither proved again nor refuted within the time limit.
        drift: How far the certificate's activations are from those of a fresh pass: the largest distance, as a
            share of the vector's length. It is None if they could not be compared.
    """

    model: str
    ids: list[int]
    valid: bool
    fault: str | None
    verified: list[str] = field(default_factory=list)
    unconfirmed: list[str] = field(default_factory=list)
    drift: float | None = None

    def to_json(self) -> dict[str, Any]:
        """The fields as plain JSON values."""
        return asdict(self)


def check_certificate(
    path: PathLike,
    model: Model | None = None,
    *,
    time_limit: float = defaults.CERTIFY_SECONDS,
    device: str = "cpu",
    weights: str = "auto",
    progress: bool = True,
) -> Check:
    """Verify a certificate, with code that is independent of what made it.

    Args:
        path: A file that `certify` wrote.
        model: The model to check it against. By default, the one that the certificate names is loaded.
        time_limit: The seconds that each lower bound may take to prove again.
        device: Where to load the model, if none is given.
        weights: How to hold its weights then, as in `load`.
        progress: Whether to show a progress bar.

    Returns:
        The verdict. A false certificate raises no error: `valid` is False, and `fault` says why.

    Example:
        >>> check = maslov.check_certificate("paris.json")
        >>> check.valid, check.fault
    """
    require_seconds(time_limit)
    file = Path(path)
    content = read_certificate(file)

    # Types do not rule out all damage: a vector may be no base64, or have the wrong length.
    with reading_fields(file):
        envelope = typed(content, Envelope, file)
        if envelope.digest != digest_of(content):
            fault = "it was changed after it was written: its digest does not match"
            return Check(model=envelope.model.name, ids=envelope.ids, valid=False, fault=fault)

        certificate = typed(content, Certificate, file)
        if model is None:
            model = _load_named(certificate.model, file, device, weights)
        require_kernel(model, "checking a certificate")
        return _verdict(model, certificate, time_limit, progress)


def _load_named(identity: ModelIdentity, path: Path, device: str, weights: str) -> Model:
    if identity.location is None:
        raise InputError(f"{path} is for a model that was never on disk; give that model, as {argument('model')}")
    return load(identity.location, revision=identity.revision, adapter=identity.adapter, device=device, weights=weights)


def _verdict(model: Model, certificate: Certificate, time_limit: float, progress: bool) -> Check:
    drift = math.nan  # until it is measured
    try:
        claimed = Activity.claimed(certificate.measurements)
        fresh = replay(model, certificate.ids)
        drift = drift_between(fresh.activity, claimed)
        require(drift <= DRIFT_ALLOWED, "its activations are not those of this model on its context")
        require_token(model, certificate.token_id)
        require(_is_near_top(certificate.token_id, fresh.logits), "its token is not the model's")

        sources = rebuild_sources(model, claimed, fresh.experts, certificate.level)
        require(sources.names == certificate.sources, "its sources are not those of this model")
        claims = ClaimChecker(model, certificate, sources)
        claims.check(time_limit, progress)
    except Rejection as rejection:
        known_drift = drift if math.isfinite(drift) else None
        return Check(model=model.name, ids=certificate.ids, valid=False, fault=str(rejection), drift=known_drift)

    return Check(
        model=model.name,
        ids=certificate.ids,
        valid=True,
        fault=None,
        verified=claims.verified,
        unconfirmed=claims.unconfirmed,
        drift=drift,
    )


def _is_near_top(token: int, logits: np.ndarray) -> bool:
    """Drift may reorder a near tie, so the token need not be the very top of the fresh logits, [vocabulary]."""
    return bool(logits[token] >= logits.max() - DRIFT_ALLOWED * logits.std())
