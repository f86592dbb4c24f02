"""A certificate's file: its envelope and its encodings. This is all that the writer and the checker have in common."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.atomic_files import check_replaceable, write_json
from maslov.core.json_files import check_format, read_object
from maslov.core.version import __version__

FORMAT, FORMAT_VERSION = "maslov-certificate", 1


def encoded(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def decoded(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text, validate=True), "<f4").astype(np.float64)


def digest_of(content: dict[str, Any]) -> str:
    """Of the values, however the file is laid out. Tools that rewrite JSON may turn 0.0 into 0."""
    values = json.loads(json.dumps({key: content[key] for key in content if key != "digest"}), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    whole = {"format": FORMAT, "format_version": FORMAT_VERSION, "maslov": __version__, **content}
    return whole | {"digest": digest_of(whole)}


def check_destination(path: Path) -> None:
    check_replaceable(path, "certificate", lambda: read_object(path).get("format") == FORMAT)


def write(path: Path, certificate: dict[str, Any]) -> None:
    check_destination(path)
    write_json(path, certificate)


def read(path: Path) -> dict[str, Any]:
    certificate = read_object(path)
    check_format(certificate, "certificate", FORMAT_VERSION, path)
    return certificate
