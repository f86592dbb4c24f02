"""What `evaluate_plan` returns: the cost of a plan, beside that of other ways to spend the same bits."""

from dataclasses import asdict, dataclass
from typing import Any

from maslov.core.intervals import Estimate
from maslov.core.result_page import ResultWithPage
from maslov.retrieval.store_info import StoreInfo


@dataclass(frozen=True)
class Variant:
    """The model under one choice of widths. Each measure is given on each route and on "all".

    Attributes:
        name: Such as "plan", "uniform 4" or "random 2".
        mean_bits: Its mean width. It is None for the unrounded model.
        widths: The number of bits for each block, from L0.attn on. It is None for the unrounded model.
        kl: Its mean KL divergence from the unrounded model, in nats.
        agreement: The share of decisions at which its top token is the unrounded model's.
        perplexity: Its perplexity on the text.
    """

    name: str
    mean_bits: float | None
    widths: list[int] | None
    kl: dict[str, Estimate]
    agreement: dict[str, Estimate]
    perplexity: dict[str, Estimate]


@dataclass(frozen=True)
class LostToken:
    """A decision at which the plan changes the top token.

    Attributes:
        document: The number of its document.
        position: Its position in that document.
        context: The last few tokens before it, as text.
        token: The unrounded model's top token.
        rounded_token: The top token under the plan.
        route: The route of the unrounded model's token, or None if there was no store.
        kl: The KL divergence from the unrounded model at this decision, in nats.
    """

    document: int
    position: int
    context: str
    token: str
    rounded_token: str
    route: str | None
    kl: float


@dataclass(frozen=True, repr=False)
class PlanCost(ResultWithPage):
    """What a precision plan costs on some text, beside other plans of its size. `maslov.evaluate_plan` makes one.

    Attributes:
        model: The model's name.
        store: The store that gave the routes, or None.
        n: How many decisions were measured.
        unrounded: The model as it is.
        plan: The model under the plan.
        uniform: One width for all blocks, at each whole width next to the plan's mean.
        blind: The plan that would be made if all decisions counted alike, whatever their route. It is None for
            a plan that carries no measurements.
        random: Random mixes of the widths next to the plan's mean, each at least as large as the plan.
        random_beaten: How many of those have a higher KL than the plan.
        over_random_median: The plan's KL divided by their median KL. It is None without them, or if that is 0.
        kl_over_blind: The plan's KL less the blind plan's, decision by decision, on each route and on "all".
            Below 0, routes helped. It is empty without a blind plan.
        costliest: Up to 200 decisions whose token the plan changes, the highest KL first.
    """

    model: str
    store: StoreInfo | None
    n: int
    unrounded: Variant
    plan: Variant
    uniform: list[Variant]
    blind: Variant | None
    random: list[Variant]
    random_beaten: int
    over_random_median: float | None
    kl_over_blind: dict[str, Estimate]
    costliest: list[LostToken]

    def __repr__(self) -> str:
        return f"<PlanCost on {self.n:,} decisions of {self.model}: KL {self.plan.kl['all'].value:.3g}>"

    @property
    def variants(self) -> list[Variant]:
        """The unrounded model, the plan, and then the blind, uniform and random plans."""
        variants = [self.unrounded, self.plan]
        if self.blind is not None:
            variants.append(self.blind)
        return variants + self.uniform + self.random

    def to_frame(self) -> Any:
        """A pandas frame with one line for each variant, route and measure."""
        import pandas as pd

        lines = []
        for variant in self.variants:
            measures = {"kl": variant.kl, "agreement": variant.agreement, "perplexity": variant.perplexity}
            for measure, by_route in measures.items():
                for route, estimate in by_route.items():
                    line = {"variant": variant.name, "mean_bits": variant.mean_bits, "route": route, "measure": measure}
                    lines.append(line | asdict(estimate))
        return pd.DataFrame(lines)

    def to_json(self) -> dict[str, Any]:
        """The fields as plain JSON values."""
        return asdict(self)
