"""A certificate's file: its fields, its encodings and its digest. The writer and the checker share nothing else."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from maslov.core.atomic_files import check_replaceable, write_json
from maslov.core.json_files import check_format, read_object
from maslov.core.version import __version__

FORMAT = "maslov-certificate"
FORMAT_VERSION = 2  # which adds the model's `adapter`. A certificate without one is still written as version 1.

Level = Literal["block", "head", "neuron"]
RuleKind = Literal["isolated", "robust"]
Encoded = str  # a vector, as little-endian float32 in base64


class ModelIdentity(msgspec.Struct, omit_defaults=True):
    name: str
    location: str | None  # None for a model that was never on disk
    revision: str | None
    adapter: str | None = None  # on the model at `location`


class FlipClaim(msgspec.Struct):
    """Without these sources the rival at least ties the token, and no fewer sources do that for any rival."""

    sources: list[str]
    rival_id: int


class Atom(msgspec.Struct):
    """A set of sources holds off this rival if their weights sum to more than the threshold."""

    rival_id: int
    threshold: float
    weights: Encoded | None  # [sources]; None where the checker is left to compute them


class RuleClaim(msgspec.Struct):
    """The sources of the body decide the head, and no set of `none_up_to` or fewer satisfies all the atoms."""

    pic: str  # the same claim in words, from `rule_text`
    kind: RuleKind
    head: int  # a token, as in the head of a logical rule
    body: list[str] | None  # None where no set was found
    none_up_to: Annotated[int, msgspec.Meta(ge=0)]
    atoms: list[Atom]


class Measurements(msgspec.Struct):
    """What the model did at the last position. With the weights, this fixes what every source wrote."""

    embed: Encoded  # [width]
    sublayers: list[Encoded]  # the activations of each: [heads * head_width] or [neurons]
    scale: float  # the final norm's
    write_scales: list[float]  # each sublayer's post-norm's; empty in a model that has none


class Certificate(msgspec.Struct):
    """All that a certificate says, between its header and its digest."""

    model: ModelIdentity
    ids: list[int]
    level: Level
    token_id: int
    sources: list[str]
    flip: FlipClaim
    reducibility: str
    rules: Annotated[list[RuleClaim], msgspec.Meta(min_length=1)]  # the token's isolated rule comes first
    measurements: Measurements


class Envelope(msgspec.Struct):
    """The few fields that are read before the digest is known to match."""

    model: ModelIdentity
    ids: list[int]
    digest: str


def encoded(values: np.ndarray) -> Encoded:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def decoded(text: Encoded) -> np.ndarray:
    """The vector, in float64."""
    packed = base64.b64decode(text, validate=True)
    return np.frombuffer(packed, "<f4").astype(np.float64)


def rule_text(kind: str, head: int, body: list[str] | None, none_up_to: int) -> str:
    """Such as "[robust] 4 <- L0.mlp, L0.H1. No robust rule for 4 of size 1 or less."."""
    parts = [f"[{kind}]"]
    if body is not None:
        parts.append(f"{head} <- {', '.join(body)}.")
    if none_up_to > 0:
        parts.append(f"No {kind} rule for {head} of size {none_up_to} or less.")
    return " ".join(parts)


def digest_of(content: dict[str, Any]) -> str:
    """A hash of every value but the digest itself, however the file is laid out."""
    covered = {key: value for key, value in content.items() if key != "digest"}
    # Tools that rewrite JSON may turn 0.0 into 0, so every number is hashed as a float.
    with_floats = json.loads(json.dumps(covered), parse_int=float)
    canonical = json.dumps(with_floats, sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def sealed(certificate: Certificate) -> dict[str, Any]:
    """The whole content of its file, with the header and the digest."""
    version = FORMAT_VERSION if certificate.model.adapter else 1
    content: dict[str, Any] = {"format": FORMAT, "format_version": version, "maslov": __version__}
    content |= msgspec.to_builtins(certificate)
    content["digest"] = digest_of(content)
    return content


def check_destination(path: Path) -> None:
    """Refuse a `path` that cannot be written, or that holds anything but an older certificate."""
    check_replaceable(path, "certificate", lambda: read_object(path).get("format") == FORMAT)


def write_certificate(path: Path, content: dict[str, Any]) -> None:
    check_destination(path)
    write_json(path, content)


def read_certificate(path: Path) -> dict[str, Any]:
    """The content as plain JSON, since the digest covers fields that `Certificate` leaves out."""
    content = read_object(path)
    check_format(content, "certificate", FORMAT_VERSION, path)
    return content
