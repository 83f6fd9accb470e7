"""How many shards there are, and which worker each belongs on."""

from collections import Counter
from collections.abc import Sequence

from dill_learn._core.hashing import N_BUCKETS
from dill_learn._dask import settings
from dill_learn._dask.scheduler_plugin import WorkerInfo

Homes = tuple[str | None, ...]


def placed(homes: Sequence[str | None], workers: Sequence[WorkerInfo]) -> Homes:
    """A worker for each shard: an even share for every one, with as few moves as that allows."""
    if not workers:
        return (None,) * len(homes)
    held = Counter(homes)
    addresses = sorted((worker.address for worker in workers), key=lambda a: -held[a])
    each, extra = divmod(len(homes), len(addresses))
    room = {address: each + (rank < extra) for rank, address in enumerate(addresses)}
    kept: list[str | None] = []
    for home in homes:
        stays = home is not None and room.get(home, 0) > 0
        kept.append(home if stays else None)
        if stays and home is not None:
            room[home] -= 1
    spare = (address for address in addresses for _ in range(room[address]))
    return tuple(home or next(spare) for home in kept)


def shard_count(now: int, nbytes: int, workers: Sequence[WorkerInfo]) -> int:
    """`now`, doubled until every thread has a shard, the shares are even, and shards are small.

    Each round copies the shards that it changes, one at a time, so none may be large.
    """
    threads = sum(worker.threads for worker in workers)
    limits = [worker.memory // 32 for worker in workers if worker.memory]
    most = min([settings.size("shard-size"), *limits])
    count, n = now, max(len(workers), 1)
    while 2 * count <= N_BUCKETS and (
        count < threads or (count % n and count < 2 * n) or nbytes > count * most
    ):
        count *= 2
    return count


def overlapping(index: int, n_shards: int, n_others: int) -> range:
    """The shards, of `n_others`, that share buckets with shard `index` of `n_shards`."""
    first, stop = (-(-i * N_BUCKETS // n_shards) for i in (index, index + 1))
    return range(first * n_others // N_BUCKETS, (stop - 1) * n_others // N_BUCKETS + 1)


def neighbour(home: str | None, index: int, workers: Sequence[str]) -> str | None:
    """Another worker, on another host if there is one."""
    others = [worker for worker in workers if worker != home]
    host = (home or "").rpartition(":")[0]
    others = [worker for worker in others if worker.rpartition(":")[0] != host] or others
    return others[index % len(others)] if others else home
