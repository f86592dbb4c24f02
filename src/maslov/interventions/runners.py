"""Which runner reruns a model. This is the only place where interventions ask what its engine is."""

from maslov.interventions.runner import DecidingPositions, Runner
from maslov.interventions.whole_passes import WholePassRunner
from maslov.model.model import Model
from maslov.model.native_engine import NativeEngine
from maslov.text.contexts import Contexts

AnyRunner = Runner | WholePassRunner


def runner_for(
    model: Model,
    contexts: Contexts,
    batch_tokens: int = 1,
    deciding: DecidingPositions | None = None,
    threads: bool = False,
    start: int = 0,
) -> AnyRunner:
    """The arguments are those of `Runner`, which branches from saved states, and so needs the kernel."""
    if isinstance(model.forward, NativeEngine):
        return Runner(model, contexts, batch_tokens, deciding, threads, start)
    return WholePassRunner(model.forward, contexts, batch_tokens, "all" if deciding is None else "position")
