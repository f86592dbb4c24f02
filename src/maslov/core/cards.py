"""Which graphics card a Dask worker computes on, where its machine has several."""

from itertools import count
from typing import Any

PLACE = "maslov-place"  # the key under which the scheduler notes it, in what it knows of each worker


def own_device(device: str) -> str:
    """Runs on a worker. For "cuda", a machine's workers take its cards in turn. Any other device stays as it is."""
    if device != "cuda" or _card_count() < 2:
        return device
    from distributed import get_client, get_worker

    place = get_client().run_on_scheduler(take_place, get_worker().address)
    return f"cuda:{place % _card_count()}"


def take_place(address: str, dask_scheduler: Any) -> int:
    """Runs on the scheduler, and gives a worker the lowest number that no other on its machine has.

    The scheduler forgets a worker that leaves, so the one that replaces it gets its card.
    """
    worker = dask_scheduler.workers[address]
    if PLACE not in worker.extra:
        taken = {other.extra.get(PLACE) for other in dask_scheduler.workers.values() if other.host == worker.host}
        worker.extra[PLACE] = next(place for place in count() if place not in taken)
    return worker.extra[PLACE]


def _card_count() -> int:
    try:
        import torch
    except ImportError:  # loading the model then says what to install
        return 0
    return torch.cuda.device_count()
