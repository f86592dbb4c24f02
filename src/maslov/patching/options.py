"""What the user asked of `patch`."""

from dataclasses import dataclass
from numbers import Integral

from maslov.core import defaults
from maslov.core.errors import InputError, argument, require_at_least, require_choice
from maslov.patching.splits import LEVELS


@dataclass(frozen=True)
class PatchOptions:
    """The arguments of `patch` that have these names."""

    level: str
    by_position: bool
    confirm: int | None
    edges: bool
    faithfulness: float
    seed: int

    def __post_init__(self) -> None:
        require_choice(argument("level"), self.level, LEVELS)
        if not isinstance(self.confirm, Integral | None):
            raise InputError(f"{argument('confirm')} cannot be {self.confirm!r:.40}; give a whole number")
        require_at_least("confirm", self.confirm, 0)
        require_at_least("seed", self.seed, 0)
        if not 0 < self.faithfulness <= 1:
            raise InputError(
                f"{argument('faithfulness')} cannot be {self.faithfulness}; give a share above 0, and at most 1"
            )

    @property
    def confirm_count(self) -> int:
        """How many of the largest estimates are rerun."""
        return defaults.CONFIRMED if self.confirm is None else self.confirm

    @property
    def why_no_search(self) -> str | None:
        """None where a subgraph is to be sought."""
        if self.confirm == 0:
            return "nothing was rerun"
        if not self.edges and self.level != "head":
            return f"a subgraph is made of heads or edges, and {self.level}s were patched"
        return None
