"""`check_certificate`. It shares no code with the solver or the readout, and takes none of their short cuts.

It reruns the model to see that the certificate's activations are real, builds the sources from those
and the weights, and tests each claim against every rival in float64.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from maslov.checkpoints.load import load
from maslov.core import defaults
from maslov.core.errors import InputError, require_seconds
from maslov.core.input_files import PathLike
from maslov.core.json_files import reading_fields
from maslov.core.progress import progress_bar
from maslov.model.model import Model
from maslov.model.taps import SCALE_SITES, SiteTap
from maslov.theory.certificates import certificate as document

DRIFT_ALLOWED = 0.02  # of an activation vector's length: some models' float32 passes differ by a few thousandths
STRICTNESS = 1e-5  # of an atom's largest weight: by how much a smaller rule must hold to refute a lower bound
ENTRIES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Check:
    model: str
    ids: list[int]
    valid: bool
    fault: str | None  # the first claim that fails
    verified: list[str] = field(default_factory=list)
    unconfirmed: list[str] = field(default_factory=list)  # lower bounds that were not proved again in the time
    drift: float | None = None  # between the certificate's activations and this run's

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class _Rejected(Exception):
    pass


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise _Rejected(fault)


def check_certificate(
    path: PathLike,
    model: Model | None = None,
    *,
    time_limit: float = defaults.CERTIFY_SECONDS,
    device: str = "cpu",
    progress: bool = True,
) -> Check:
    """Verify a certificate against `model`, by default the one that it names. Each lower bound gets `time_limit`."""
    require_seconds(time_limit)
    saved = document.read(Path(path))
    with reading_fields(Path(path)):
        name, ids = str(saved["model"]["name"]), [int(token) for token in saved["ids"]]
        if saved["digest"] != document.digest_of(saved):
            return Check(name, ids, False, "it was changed after it was written: its digest does not match")
        location, revision = saved["model"]["location"], saved["model"]["revision"]
        if model is None and not isinstance(location, str):
            raise InputError(f"{path} is for a model that was never on disk; give that model, as --model")
        model = model or load(location, revision=revision, device=device)
        checker = _Checker(model, saved, time_limit, progress)
        try:
            checker.check()
        except _Rejected as rejection:
            return Check(model.name, ids, False, str(rejection), drift=checker.drift)
    return Check(model.name, ids, True, None, checker.verified, checker.unconfirmed, checker.drift)


class _Checker:
    def __init__(self, model: Model, saved: dict[str, Any], time_limit: float, progress: bool) -> None:
        self.model, self.saved, self.time_limit, self.progress = model, saved, time_limit, progress
        self.rows = model.host_unembedding
        self.verified: list[str] = []
        self.unconfirmed: list[str] = []
        self.drift: float | None = None

    def check(self) -> None:
        saved, measured = self.saved, self.saved["measurements"]
        activations = [document.decoded(text) for text in (measured["embed"], *measured["sublayers"])]
        self._compare_with_a_fresh_pass(activations)
        sources = dict(self._sources(activations, float(measured["scale"])))
        _require(list(sources) == saved["sources"], "its sources are not those of this model")
        self.names, self.vectors = list(sources), np.stack([sources.pop(name) for name in list(sources)])
        self._against_every_rival()
        for rule in saved["rules"]:
            self._lower_bound(rule)
        own = saved["rules"][0]
        _require((own["kind"], own["head"]) == ("isolated", saved["token_id"]), "its first rule is not the token's")
        smaller, none_smaller = 0 < len(own["body"] or ()) < len(self.names), own["none_up_to"] >= len(self.names) - 1
        verdict = "reducible" if smaller else "irreducible" if none_smaller else "undecided"
        _require(saved["reducibility"] == verdict, f"its rules make the decision {verdict}")

    def _compare_with_a_fresh_pass(self, claimed: list[np.ndarray]) -> None:
        model, seen = self.model, []

        def keep(site: str, layer: int, value: Any) -> None:
            seen.append((site, model.backend.get(value[0, -1]).astype(np.float64).ravel()))

        kernel, tap = model.kernel, SiteTap(("embed", "heads", "neurons", "attn", "mlp", *SCALE_SITES), keep)
        ids = np.array(self.saved["ids"])
        _require(0 < len(ids) <= model.spec.context, "its context does not fit this model")
        _require(ids.min() >= 0 and ids.max() < len(self.rows), "its context does not fit this model")
        with model.backend.computing():
            kernel.advance(kernel.embed(ids[None], tap), tap=tap, last_only=True)
        fresh = [value for site, value in seen if site in ("embed", "heads", "neurons")]
        fresh += [value for site, value in seen if site in SCALE_SITES]
        residual = self._centred(np.sum([value for site, value in seen if site in ("embed", "attn", "mlp")], 0))
        fresh.append(np.array([((residual**2).mean() + model.spec.norm_epsilon) ** -0.5]))
        measured = self.saved["measurements"]
        claimed = [*claimed, *(np.array([float(scale)]) for scale in (*measured["write_scales"], measured["scale"]))]
        _require([len(x) for x in fresh] == [len(x) for x in claimed], "it is for a model of another shape")
        drift = float(np.max([np.linalg.norm(a - b) / (np.linalg.norm(a) + 1e-30) for a, b in zip(fresh, claimed)]))
        self.drift = drift if math.isfinite(drift) else None
        _require(drift <= DRIFT_ALLOWED, "its activations are not those of this model on its context")
        final = residual * fresh[-1] * model.arrays["norm"] + model.arrays.get("norm.bias", 0)
        logits = self.rows @ final.astype(np.float32)
        near_top = logits[self._token(self.saved["token_id"])] >= logits.max() - DRIFT_ALLOWED * logits.std()
        _require(near_top, "its token is not the model's")

    def _centred(self, x: np.ndarray) -> np.ndarray:
        return x - x.mean() if self.model.spec.norm == "layer" else x

    def _token(self, value: Any) -> int:
        _require(type(value) is int and 0 <= value < len(self.rows), f"{value!r:.40} is no token of this model")
        return value

    def _sources(self, activations: list[np.ndarray], scale: float) -> Iterator[tuple[str, np.ndarray]]:
        arrays, spec = self.model.arrays, self.model.spec
        split = {"block": (), "head": ("attn",), "neuron": ("attn", "mlp")}[self.saved["level"]]
        gain = scale * arrays["norm"].astype(np.float64)
        yield "embed", self._centred(activations[0]) * gain
        for step, values in enumerate(activations[1:]):
            layer, kind = f"L{step // 2}", ("attn", "mlp")[step % 2]
            terms = np.ascontiguousarray(arrays[f"{layer}.{kind}.out"].T * values[:, None])  # [inputs, width]
            circuits = terms.reshape(spec.heads, -1, spec.width).sum(1) if kind == "attn" else terms
            writes = {f"{layer}.{'HN'[step % 2]}{unit}": write for unit, write in enumerate(circuits)}
            if f"{layer}.{kind}.out.bias" in arrays:
                writes[f"{layer}.{kind}.bias"] = arrays[f"{layer}.{kind}.out.bias"].astype(np.float64)
            if kind not in split:
                writes = {f"{layer}.{kind}": np.sum(list(writes.values()), 0)}
            own = gain
            if f"{layer}.{kind}.post_norm" in arrays:
                own = gain * arrays[f"{layer}.{kind}.post_norm"] * self.saved["measurements"]["write_scales"][step]
            yield from ((name, self._centred(write) * own) for name, write in writes.items())
        if "norm.bias" in arrays:
            yield "bias", arrays["norm.bias"].astype(np.float64)

    def _mask(self, names: list[str]) -> np.ndarray:
        named = set(names)
        _require(len(named) == len(names) and named <= set(self.names), "it names a source twice, or an unknown one")
        return np.array([name in named for name in self.names])

    def _pivotalities(self, token: int, rivals: Any) -> np.ndarray:
        """[rivals, sources]."""
        return (self.rows[token].astype(np.float64) - self.rows[rivals]) @ self.vectors.T

    def _against_every_rival(self) -> None:
        token, flip = self.saved["token_id"], self.saved["flip"]
        removed, rival = self._mask(flip["sources"]), self._token(flip["rival_id"])
        overturned = rival != token and self._pivotalities(token, [rival])[0, ~removed].sum() <= 0
        _require(overturned, "removing the sources of its flip does not overturn the token")
        rules = [
            (r, self._token(r["head"]), self._mask(r["body"])) for r in self.saved["rules"] if r["body"] is not None
        ]
        own = {head: self.vectors @ self.rows[head].astype(np.float64) for head in (token, *(r[1] for r in rules))}
        step, fewer = max(1, ENTRIES_AT_ONCE // max(self.vectors.shape)), int(removed.sum()) - 1
        with progress_bar("Checking", len(self.rows), "rivals", self.progress) as bar:
            for start in range(0, len(self.rows), step):
                tokens = np.arange(start, min(start + step, len(self.rows)))
                table = self.rows[tokens].astype(np.float64) @ self.vectors.T
                if fewer >= 0:
                    leads = (own[token] - table)[tokens != token]
                    largest = np.partition(-leads, fewer, 1)[:, :fewer].clip(max=0).sum(1)
                    _require(
                        (leads.sum(1) + largest > 0).all(), "fewer sources than its flip number overturn the token"
                    )
                for rule, head, kept in rules:
                    leads = (own[head][kept] - table[:, kept]).sum(1)
                    if rule["kind"] == "robust":
                        leads += (own[head][~kept] - table[:, ~kept]).clip(max=0).sum(1)
                    _require(
                        (leads[tokens != head] > 0).all(), f"its {rule['kind']} rule for token {head} does not hold"
                    )
                bar.update(len(tokens))
        self.verified.append(f"the flip number is {fewer + 1}")
        self.verified += [
            f"the {r['kind']} rule of size {kept.sum()} for token {head} holds" for r, head, kept in rules
        ]

    def _lower_bound(self, rule: dict[str, Any]) -> None:
        """If no set that small satisfies the listed atoms, none holds off all rivals."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        kind, head, size = rule["kind"], self._token(rule["head"]), rule["none_up_to"]
        rivals = [self._token(atom["rival_id"]) for atom in rule["atoms"]]
        _require(kind in ("isolated", "robust") and type(size) is int and size >= 0, "it has a rule of unknown form")
        _require(rivals and head not in rivals, f"its rule for token {head} has no proper atoms")
        body = "" if rule["body"] is None else f"{head} <- {', '.join(rule['body'])}. "
        bound = f"No {kind} rule for {head} of size {size} or less." if size else ""
        _require(rule["pic"] == f"[{kind}] {body}{bound}".strip(), f"its rule for token {head} reads otherwise")
        weights, thresholds = self._pivotalities(head, rivals), np.zeros(len(rivals))
        if kind == "robust":
            weights, thresholds = np.maximum(weights, 0), np.maximum(-weights, 0).sum(1)
        for atom, row, threshold in zip(rule["atoms"], weights, thresholds):
            listed = row if atom["weights"] is None else document.decoded(atom["weights"])
            same = np.allclose(np.append(listed, atom["threshold"]), np.append(row, threshold), rtol=1e-5, atol=1e-7)
            _require(same, f"its atom for token {head} against {atom['rival_id']} has wrong weights")
        if not size:
            return
        claim = f"no {kind} rule for token {head} has size {size} or less"
        _require(rule["body"] is None or len(rule["body"]) > size, f"it is false that {claim}")
        one_suffices = (np.sort(weights.clip(min=0), 1)[:, ::-1][:, :size].sum(1) <= thresholds).any()
        if one_suffices or (size == 1 and not (weights > thresholds[:, None]).all(0).any()):
            self.verified.append(claim)
            return
        scales, ones = abs(weights).max(1), np.ones(len(self.names))
        atoms = LinearConstraint(weights / scales[:, None], thresholds / scales + STRICTNESS)
        options = {"presolve": False, "time_limit": self.time_limit}
        constraints = [atoms, LinearConstraint(ones, 1, size)]
        found = milp(ones, integrality=1, bounds=Bounds(0, 1), constraints=constraints, options=options)
        _require(found.x is None, f"its atoms do not prove that {claim}")
        (self.verified if found.status == 2 else self.unconfirmed).append(claim)
