"""Tests of what a certificate claims, against every rival and in float64, with none of the solver's short cuts.

A source's pivotality is how much it adds to a token's lead over a rival.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core.progress import progress_bar
from maslov.model.model import Model
from maslov.theory.certificates.certificate import Certificate, RuleClaim, decoded, rule_text
from maslov.theory.certificates.rejection import require, require_token
from maslov.theory.certificates.replay import SourceVectors

ENTRIES_AT_ONCE = 1 << 22  # of a table of rivals by sources
STRICTNESS = 1e-5  # of an atom's largest weight: by how much a smaller rule must hold to refute a lower bound
RELATIVE_TOLERANCE = 1e-5  # for an atom's weights, which are saved as float32
ABSOLUTE_TOLERANCE = 1e-7
INFEASIBLE = 2  # the status with which `milp` says that it has proved there is no solution


@dataclass(frozen=True, eq=False)
class _Body:
    """A rule that has a body, ready to be tested."""

    kind: str
    head: int
    kept: np.ndarray  # [sources], true for those of the body
    head_logits: np.ndarray  # [sources], what each adds to the head's logit

    def require_to_beat(self, rivals: np.ndarray, rival_logits: np.ndarray) -> None:
        """`rivals` is [rivals], and `rival_logits` is [rivals, sources]."""
        kept = self.kept
        leads = (self.head_logits[kept] - rival_logits[:, kept]).sum(axis=1)  # [rivals]
        if self.kind == "robust":
            # At worst, just those of the other sources stay that favour the rival.
            leads += (self.head_logits[~kept] - rival_logits[:, ~kept]).clip(max=0).sum(axis=1)
        require((leads[rivals != self.head] > 0).all(), f"its {self.kind} rule for token {self.head} does not hold")


@dataclass(frozen=True, eq=False)
class _Atoms:
    """A set of sources satisfies them if its weights sum to more than the threshold in every row."""

    weights: np.ndarray  # [rivals, sources]
    thresholds: np.ndarray  # [rivals]

    def plainly_need_more_than(self, size: int) -> bool:
        """Whether it can be seen without a search that no set of this size or less satisfies them."""
        largest_first = np.sort(self.weights.clip(min=0), axis=1)[:, ::-1]
        best_sums = largest_first[:, :size].sum(axis=1)  # [rivals]
        if (best_sums <= self.thresholds).any():
            return True
        if size == 1:
            suffices_alone = (self.weights > self.thresholds[:, None]).all(axis=0)  # [sources]
            return not suffices_alone.any()
        return False

    def search(self, size: int, time_limit: float) -> str:
        """Look for a set of this size or less that satisfies them: "found", "none" or "unknown"."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        scales = abs(self.weights).max(axis=1)  # [rivals]
        satisfied = LinearConstraint(self.weights / scales[:, None], lb=self.thresholds / scales + STRICTNESS)
        ones = np.ones(self.weights.shape[1])
        small_enough = LinearConstraint(ones, lb=1, ub=size)
        result = milp(
            ones,
            integrality=1,
            bounds=Bounds(0, 1),
            constraints=[satisfied, small_enough],
            options={"presolve": False, "time_limit": time_limit},
        )
        if result.x is not None:
            return "found"
        return "none" if result.status == INFEASIBLE else "unknown"


class ClaimChecker:
    """Raises `Rejection` at the first false claim, and lists the others in words."""

    def __init__(self, model: Model, certificate: Certificate, sources: SourceVectors) -> None:
        self._model = model
        self._certificate = certificate
        self._names = sources.names
        self._vectors = sources.vectors  # [sources, width]
        self._unembedding = model.host_unembedding  # [vocabulary, width]
        self.verified: list[str] = []
        self.unconfirmed: list[str] = []

    def check(self, time_limit: float, progress: bool) -> None:
        self._check_that_the_flip_overturns()
        self._check_against_every_rival(progress)
        for rule in self._certificate.rules:
            self._check_form(rule)
            atoms = self._recomputed_atoms(rule)
            if rule.none_up_to > 0:
                self._check_lower_bound(rule, atoms, time_limit)
        self._check_reducibility()

    def _check_that_the_flip_overturns(self) -> None:
        token = self._certificate.token_id
        flip = self._certificate.flip
        removed = self._mask(flip.sources)
        require_token(self._model, flip.rival_id)
        lead = self._pivotalities(token, [flip.rival_id])[0, ~removed].sum()
        require(flip.rival_id != token and lead <= 0, "removing the sources of its flip does not overturn the token")

    def _check_against_every_rival(self, progress: bool) -> None:
        """No smaller flip exists, and each rule's body holds. One walk over the vocabulary serves them all."""
        token = self._certificate.token_id
        token_logits = self._logits_of(token)
        flip_number = len(self._certificate.flip.sources)
        bodies = [self._body(rule, rule.body) for rule in self._certificate.rules if rule.body is not None]

        vocabulary = len(self._unembedding)
        rivals_at_once = max(1, ENTRIES_AT_ONCE // max(self._vectors.shape))
        with progress_bar("Checking", vocabulary, "rivals", progress) as bar:
            for start in range(0, vocabulary, rivals_at_once):
                rivals = np.arange(start, min(start + rivals_at_once, vocabulary))
                rival_logits = self._unembedding[rivals].astype(np.float64) @ self._vectors.T  # [rivals, sources]
                if flip_number > 0:
                    pivotalities = (token_logits - rival_logits)[rivals != token]
                    _require_to_survive(pivotalities, removals=flip_number - 1)
                for body in bodies:
                    body.require_to_beat(rivals, rival_logits)
                bar.update(len(rivals))

        self.verified.append(f"the flip number is {flip_number}")
        for body in bodies:
            self.verified.append(f"the {body.kind} rule of size {body.kept.sum()} for token {body.head} holds")

    def _body(self, rule: RuleClaim, names: list[str]) -> _Body:
        require_token(self._model, rule.head)
        return _Body(kind=rule.kind, head=rule.head, kept=self._mask(names), head_logits=self._logits_of(rule.head))

    def _check_form(self, rule: RuleClaim) -> None:
        rivals = [atom.rival_id for atom in rule.atoms]
        for token in [rule.head, *rivals]:
            require_token(self._model, token)
        require(rivals and rule.head not in rivals, f"its rule for token {rule.head} has no proper atoms")
        text = rule_text(rule.kind, rule.head, rule.body, rule.none_up_to)
        require(rule.pic == text, f"its rule for token {rule.head} reads otherwise")

    def _recomputed_atoms(self, rule: RuleClaim) -> _Atoms:
        """The rule's atoms from the sources' vectors. They must be the ones that it lists."""
        pivotalities = self._pivotalities(rule.head, [atom.rival_id for atom in rule.atoms])
        if rule.kind == "robust":
            atoms = _Atoms(weights=np.maximum(pivotalities, 0), thresholds=np.maximum(-pivotalities, 0).sum(axis=1))
        else:
            atoms = _Atoms(weights=pivotalities, thresholds=np.zeros(len(pivotalities)))

        for atom, weights, threshold in zip(rule.atoms, atoms.weights, atoms.thresholds):
            listed_weights = weights if atom.weights is None else decoded(atom.weights)
            listed = np.append(listed_weights, atom.threshold)
            real = np.append(weights, threshold)
            same = np.allclose(listed, real, rtol=RELATIVE_TOLERANCE, atol=ABSOLUTE_TOLERANCE)
            require(same, f"its atom for token {rule.head} against {atom.rival_id} has wrong weights")
        return atoms

    def _check_lower_bound(self, rule: RuleClaim, atoms: _Atoms, time_limit: float) -> None:
        """If no set that small holds off the listed rivals, none holds off all rivals."""
        size = rule.none_up_to
        claim = f"no {rule.kind} rule for token {rule.head} has size {size} or less"
        require(rule.body is None or len(rule.body) > size, f"it is false that {claim}")

        smaller_set = "none" if atoms.plainly_need_more_than(size) else atoms.search(size, time_limit)
        require(smaller_set != "found", f"its atoms do not prove that {claim}")
        if smaller_set == "none":
            self.verified.append(claim)
        else:
            self.unconfirmed.append(claim)

    def _check_reducibility(self) -> None:
        certificate = self._certificate
        rule = certificate.rules[0]
        require(rule.kind == "isolated" and rule.head == certificate.token_id, "its first rule is not the token's")

        source_count = len(self._names)
        if rule.body and len(rule.body) < source_count:
            verdict = "reducible"
        elif rule.none_up_to >= source_count - 1:
            verdict = "irreducible"
        else:
            verdict = "undecided"
        require(certificate.reducibility == verdict, f"its rules make the decision {verdict}")

    def _mask(self, names: list[str]) -> np.ndarray:
        """[sources], true for those named."""
        named = set(names)
        require(len(named) == len(names) and named <= set(self._names), "it names a source twice, or an unknown one")
        return np.array([name in named for name in self._names])

    def _logits_of(self, token: int) -> np.ndarray:
        """What each source adds to this token's logit, [sources]."""
        return self._vectors @ self._unembedding[token].astype(np.float64)

    def _pivotalities(self, token: int, rivals: list[int]) -> np.ndarray:
        """[rivals, sources]."""
        directions = self._unembedding[token].astype(np.float64) - self._unembedding[rivals]  # [rivals, width]
        return directions @ self._vectors.T


def _require_to_survive(pivotalities: np.ndarray, removals: int) -> None:
    """The token must lead each rival even without its best few sources. `pivotalities` is [rivals, sources]."""
    changes = np.partition(-pivotalities, removals, axis=1)[:, :removals]  # what the worst removals do to each lead
    worst_change = changes.clip(max=0).sum(axis=1)  # [rivals]
    leads = pivotalities.sum(axis=1) + worst_change
    require((leads > 0).all(), "fewer sources than its flip number overturn the token")
