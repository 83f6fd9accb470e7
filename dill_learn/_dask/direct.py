"""Fetches shards without the client's event loop, for a model that is pickled on that loop.

`client.scatter` and joblib's Dask backend do so, and the second waits for ever after an error.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dask.typing import Key

from dill_learn._dask import internals, settings, state
from dill_learn._dask.cluster import Cluster, ClusterError
from dill_learn._dask.shards import Shards
from dill_learn._engine.shard import Shard


def is_needed(cluster: Cluster) -> bool:
    """Never on a worker's loop: two workers that fetched from each other would both stop."""
    client = cluster.client
    return cluster.open and client.asynchronous and not client.id.startswith("Client-worker-")


def fetch_all(shards: Shards) -> list[Shard]:
    # Workers in this process share the loop that is held up here, but also their memory.
    pairs = zip(shards.futures, shards.versions, strict=True)
    states = {future.key: state.held(version) for future, version in pairs}
    keys = [key for key, held in states.items() if held is None]
    if keys:
        fetching = asyncio.wait_for(_fetch(shards.cluster, keys), settings.seconds("patience"))
        with ThreadPoolExecutor(1) as thread:
            states |= thread.submit(asyncio.run, fetching).result()
    found = [one.shard for one in states.values() if one is not None]
    if len(found) < len(states):
        raise ClusterError(
            "Some of the model's shards are being computed again, which cannot be waited for on "
            "Dask's own event loop. Pass `copy.deepcopy(model)` instead."
        )
    return found


async def _fetch(cluster: Cluster, keys: list[Key]) -> dict[Key, Any]:
    pool = await internals.ConnectionPool(connection_args=cluster.client.connection_args)
    try:
        # A scheduler in this process is held up too, so it is safe to read and cannot be asked.
        if scheduler := internals.scheduler_here(cluster.identity):
            return await internals.gather_directly(scheduler.get_who_has(keys), pool)
        # Behind a gateway, only the scheduler can be reached.
        return (await pool(cluster.identity).gather(keys=keys)).get("data", {})
    finally:
        await pool.close()
