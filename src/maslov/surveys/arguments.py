"""The three groups of settings of `survey`, `compare` and `recite`, and the keywords that may stand in for them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, TypedDict, TypeVar

from maslov.core.cluster import check_cluster
from maslov.core.errors import InputError, argument, require_at_least
from maslov.model.source import Source

Watched = str | Source | Sequence[str | Source]

log = logging.getLogger("maslov")


@dataclass(frozen=True)
class Sampling:
    """Which decisions a survey takes from the text. By default it takes every position, in chunks of 256 tokens.

    Attributes:
        chunk: Cut each document into chunks of this many tokens, and take every position. One pass of the model
            serves a whole chunk, whose contexts run from 1 token to `chunk` tokens.
        window: Instead of chunks, give each decision its own context of exactly this many tokens, as the paper does.
            It costs one pass for each decision.
        stride: How many tokens each window starts after the one before.
        limit: Take exactly the first so many decisions.
        sample: Instead of `limit`, take about this many decisions, spread evenly over the text.
        seed: The seed of the sample, and of the random draws in certifying.
        replies: In a corpus of conversations, take only the decisions that predict the assistant's replies. A chunk is
            then as long as the model's context, unless `chunk` is given.
        passages: Spread the sample over about this many passages or more, by taking only a part of each. The default
            is 32. With 1 it takes whole chunks, which is quicker, but may leave too few for an interval.

    Example:
        sampling = maslov.Sampling(window=64, stride=4, sample=2000)
        maslov.survey(model, "book.txt", out="run", sampling=sampling)
    """

    chunk: int | None = None
    window: int | None = None
    stride: int = 1
    limit: int | None = None
    sample: int | None = None
    seed: int = 0
    replies: bool = False
    passages: int | None = None


@dataclass(frozen=True)
class Probes:
    """What else a survey measures of each decision. Each probe adds columns, and all are off by default.

    Attributes:
        ablate: Rerun each decision without its top 1, 2, 3 and 5 heads and neurons.
        repair: Also find the later blocks that undo a rescue. A decision is rescued when later blocks make up for
            an ablation that would have changed its token. This implies `ablate`.
        head_sweep: Also find the later heads that undo a rescue. This implies `ablate`.
        quant: Round each block's write in turn to this many bits, from 2 to 8, and see whether the token changes.
        scope: Where to ablate: at "all" positions, or at the deciding "position" alone. The default is "all" for
            windows, and "position" for chunks.
        certify: Find support and flip numbers at this level: "block", "head" or "neuron".
        time_limit: The seconds that certifying may take on each decision. The default is 2.
        need: Find how many of the last tokens each decision needs, by rerunning the model on only those.
        watch: Heads and neurons, such as ["L3.H2", "L5.N117"]. Each gets a column for its activation, which for a
            head is the norm of its output, and one for its attribution.

    Example:
        probes = maslov.Probes(ablate=True, quant=4)
        maslov.survey(model, "book.txt", out="run", probes=probes)
    """

    ablate: bool = False
    repair: bool = False
    head_sweep: bool = False
    quant: int | None = None
    scope: str | None = None
    certify: str | None = None
    time_limit: float | None = None
    need: bool = False
    watch: Watched = ()


@dataclass(frozen=True)
class Cluster:
    """Where a survey runs, and in what pieces. By default it runs in this process.

    None of these settings decides the rows, so they may differ when a survey is resumed.

    Attributes:
        workers: Start a local Dask cluster of this many processes.
        scheduler: Instead of `workers`, join the Dask cluster whose scheduler has this address.
        worker_device: The device that the workers compute on. The default is the model's.
        shard_size: How many decisions go in each file, with or without a cluster. The default is a few seconds'
            worth. A survey that is resumed keeps the size that it started with.

    Example:
        cluster = maslov.Cluster(scheduler="tcp://127.0.0.1:8786", worker_device="cuda")
        maslov.survey(model, "book.txt", out="run", cluster=cluster)
    """

    workers: int | None = None
    scheduler: str | None = None
    worker_device: str | None = None
    shard_size: int | None = None

    @property
    def is_distributed(self) -> bool:
        """Whether the model runs on Dask workers, and not in this process."""
        return self.workers is not None or self.scheduler is not None


class SurveyKeywords(TypedDict, total=False):
    """The fields of the three groups, which `survey` also takes directly."""

    # Sampling
    chunk: int | None
    window: int | None
    stride: int
    limit: int | None
    sample: int | None
    seed: int
    replies: bool
    passages: int | None

    # Probes
    ablate: bool
    repair: bool
    head_sweep: bool
    quant: int | None
    scope: str | None
    certify: str | None
    time_limit: float | None
    need: bool
    watch: Watched

    # Cluster
    workers: int | None
    scheduler: str | None
    worker_device: str | None
    shard_size: int | None


Group = TypeVar("Group", Sampling, Probes, Cluster)


def check_keywords(keywords: SurveyKeywords) -> None:
    """Refuses an unknown keyword as Python would."""
    for name in keywords:
        if name not in SurveyKeywords.__annotations__:
            raise TypeError(f"survey() got an unexpected keyword argument {name!r}")


def group_or_keywords(name: str, kind: type[Group], group: Group | None, keywords: SurveyKeywords) -> Group:
    """The group that was given as the argument `name`, or else the one that its keywords spell out.

    A group sets all of its fields, if only to their defaults, so none of them may be a keyword too.
    """
    field_names = {field.name for field in fields(kind)}
    settings: dict[str, Any] = {key: value for key, value in keywords.items() if key in field_names}
    if group is None:
        return kind(**settings)

    group = group_or_default(name, kind, group)
    if settings:
        repeated = next(iter(settings))
        raise InputError(
            f"{argument(repeated)} is a field of {argument(name)}, which was given too; "
            f"give it inside {kind.__name__}(...)"
        )
    return group


def group_or_default(name: str, kind: type[Group], group: Group | None) -> Group:
    """The group that was given as the argument `name`, or else one with every field at its default."""
    if group is None:
        return kind()
    if not isinstance(group, kind):
        raise InputError(f"{argument(name)} cannot be {group!r:.40}; give a maslov.{kind.__name__}")
    return group


def checked_cluster(given: Cluster | None) -> Cluster:
    """The argument `cluster`, with a `shard_size` that a job's folder can record."""
    cluster = group_or_default("cluster", Cluster, given)
    check_cluster(cluster.workers, cluster.scheduler)
    if cluster.shard_size is None:
        return cluster
    return replace(cluster, shard_size=checked_count("shard_size", cluster.shard_size, least=1))


def checked_count(name: str, value: Any, least: int) -> int:
    """The argument `name` as a plain integer, since JSON cannot hold NumPy's, and reads 8.0 back as no count."""
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not is_whole:
        raise InputError(f"{argument(name)} cannot be {value!r:.40}; give a whole number")
    count = int(value)
    require_at_least(name, count, least)
    return count


def warn_of_other_shard_size(cluster: Cluster, begun_with: int, job: str) -> None:
    """`job` is what the message calls it, such as "a survey"."""
    if cluster.shard_size not in (None, begun_with):
        log.warning("%s has no effect on %s that was begun with another.", argument("shard_size"), job)
