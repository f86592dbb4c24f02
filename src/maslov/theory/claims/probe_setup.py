"""What every probe of one model is run on, and how much of it each probe reads."""

from dataclasses import dataclass

from maslov.model.model import Model
from maslov.retrieval.store import Store
from maslov.text.files import TextFiles

BASE_PRODUCTS = 20e6  # multiplications a token, outside the unembedding
COST_EXPONENT = 0.75  # a model that costs 16 times as much gets an eighth of the n, and so takes twice the time
QUICK_DIVISOR = 5


@dataclass(frozen=True)
class ProbeSize:
    usual: int  # on a model of BASE_PRODUCTS or fewer
    least: int  # on any model, even in a quick run


SIZES = {  # in decisions, except that "paths" counts prompts and "chains" counts problems
    "windows": ProbeSize(usual=3584, least=192),
    "repair": ProbeSize(usual=768, least=48),
    "code": ProbeSize(usual=1024, least=96),
    "quant": ProbeSize(usual=6144, least=384),
    "chunks": ProbeSize(usual=18432, least=1024),
    "attention": ProbeSize(usual=4096, least=512),
    "geometry": ProbeSize(usual=4096, least=1024),
    "paths": ProbeSize(usual=96, least=24),
    "chains": ProbeSize(usual=48, least=12),
}


@dataclass(frozen=True, eq=False)
class ProbeSetup:
    """A model, its store and the texts, with the arguments of `reproduce` that the probes need."""

    model: Model
    store: Store
    holdout: TextFiles
    code: TextFiles | None
    convention: str
    seed: int
    quick: bool
    progress: bool
    scheduler: str | None = None  # the address of a cluster, which runs the surveys
    worker_device: str | None = None

    def size_of(self, probe: str) -> int:
        """The probe's n on this model. A costlier model gets a smaller one."""
        spec = self.model.spec
        products = spec.products - spec.width * spec.vocabulary
        n = SIZES[probe].usual * min(1.0, (BASE_PRODUCTS / products) ** COST_EXPONENT)
        if self.quick:
            n /= QUICK_DIVISOR
        return max(SIZES[probe].least, round(n))
