"""What `certify` returns."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from maslov.core.input_files import PathLike
from maslov.core.result_page import ResultWithPage
from maslov.theory.certificates.certificate import write_certificate


@dataclass(frozen=True)
class Rule:
    """A rule `token <- sources`, with bounds on how few sources such a rule can have.

    Attributes:
        kind: "isolated" if the sum of the sources alone decides the token. "robust" if the token wins however
            much is taken from the other sources.
        token_id: The token that the rule decides.
        token: Its text.
        sources: The smallest set that was found, the strongest source first. It is None if none was found.
        lower: No smaller set suffices. It is one more than the number of sources if no set does.
        upper: The size of `sources`, or None.
        exact: Whether the set is proved smallest, or it is proved that there is none.
        lead: The token's least lead over any rival under the rule, in logits, or None.
    """

    kind: str
    token_id: int
    token: str
    sources: list[str] | None
    lower: int
    upper: int | None
    exact: bool
    lead: float | None


@dataclass(frozen=True)
class Coalition:
    """How safely one set of sources decides the token. Leads are in logits.

    Attributes:
        sources: Its members.
        isolated_lead: The token's least lead when all other sources are removed.
        bound: Its least lead when any of the others may be scaled down or removed.
        rival_id: The rival against which `bound` is reached.
        rival: That rival's text.
        survives: Whether the token wins whatever is taken from the others.
        facet_distance: From the coalition's sum to the nearest point where another token ties. The token
            survives the addition of any vector that is shorter than this.
        rest_norm: The length of the other sources' real sum, to compare with that distance.
    """

    sources: list[str]
    isolated_lead: float
    bound: float
    rival_id: int
    rival: str
    survives: bool
    facet_distance: float
    rest_norm: float


@dataclass(frozen=True, repr=False)
class Certification(ResultWithPage):
    """How few sources decide one token, and how few overturn it. `maslov.certify` makes one.

    Attributes:
        model: The model's name.
        ids: The prompt's token ids.
        level: What counts as one source: "block", "head" or "neuron".
        sources: How many sources there are at that level.
        token_id: The model's top token after the prompt.
        token: Its text.
        margin: Its lead over the runner-up, in logits.
        flip_number: The fewest sources whose removal overturns the token.
        flip_sources: Such a set of sources.
        flip_rival_id: The token that then ties or beats it.
        flip_rival: That token's text.
        sigma: The support number: the fewest sources whose sum alone decides the token.
        robust_sigma: The fewest that decide it whatever is taken from the others.
        reducibility: "reducible" if fewer than all the sources suffice, "irreducible" if not, and "undecided"
            if time ran out.
        controls: The support number of the runner-up, and then those of random tokens.
        coalition: The sources given as `keep`, or else those of the robust rule. It is None without either.
        time_limit: The seconds that were allowed.
        certificate: The JSON that `save` writes, and that `check_certificate` verifies.
    """

    model: str
    ids: list[int]
    level: str
    sources: int
    token_id: int
    token: str
    margin: float
    flip_number: int
    flip_sources: list[str]
    flip_rival_id: int
    flip_rival: str
    sigma: Rule
    robust_sigma: Rule
    reducibility: str
    controls: list[Rule]
    coalition: Coalition | None
    time_limit: float
    certificate: dict[str, Any] = field(compare=False)

    def __repr__(self) -> str:
        return f"<Certification of {self.token!r} by {self.model}: {self.reducibility}, flip number {self.flip_number}>"

    def save(self, path: PathLike) -> None:
        """Write the certificate, which `maslov.check_certificate` can verify.

        Args:
            path: The file to write. An older certificate is replaced, and any other file is refused.

        Returns:
            None.

        Example:
            >>> maslov.certify(model, "The capital of France is").save("paris.json")
        """
        write_certificate(Path(path), self.certificate)

    def to_json(self) -> dict[str, Any]:
        """Every field but the certificate, as plain JSON values."""
        fields = asdict(self)
        del fields["certificate"]
        return fields
