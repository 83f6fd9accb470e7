"""Twin copies of a shard, on two workers, for cutting the lineage when there is no checkpoint.

Neither twin has a dependency that Dask knows of. Each looks up the other while it runs, so when
a worker dies, computing its twins again restores them from the survivors.
"""

import time
from collections.abc import Sequence
from typing import Any

from dask.typing import Key
from distributed import Worker, get_worker

from dill_learn._dask.cluster import ClusterError
from dill_learn._dask.internals import gather_directly, on_loop
from dill_learn._dask.state import State, held

_ATTEMPTS = 5


class NoCopyError(ClusterError):
    pass


async def fetch(worker: Worker, key: Key) -> Any:
    """A result from whichever worker holds it now, or None."""
    holders = await worker.scheduler.who_has(keys=[key])
    return (await gather_directly(holders, worker.rpc)).get(key)


def twin(version: str, sources: Sequence[Key]) -> State:
    """The state of this version, from whichever of `sources` a worker still holds."""
    worker = get_worker()
    for attempt in range(_ATTEMPTS):
        time.sleep(0.2 * attempt)
        for key in sources:
            state = held(version) or on_loop(worker, fetch, worker, key)
            if state:
                return state
    raise NoCopyError("Every worker that held a copy of one shard is gone.")
