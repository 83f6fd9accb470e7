"""Routing between workers, with a few tasks for each sender and each worker, and none for a pair.

    route -> sent -> barrier -> collect -> absorb

A worker's `collect` asks each sender's worker for its own bundle, past the scheduler. Dask does not
know that it needs the senders' results, so the scheduler plugin wants them for as long as any
`collect` of the round is due. Dask then keeps them, and computes again those that are lost or gone.

Dask's own peer-to-peer shuffle places its outputs by itself, and gives each only once.
"""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from dask.typing import Key
from distributed import Reschedule, Worker, get_worker, secede

from dill_learn._dask import internals
from dill_learn._dask.backup import fetch
from dill_learn._dask.cluster import ClusterError
from dill_learn._dask.graph import Graph, Ref
from dill_learn._engine.messages import Messages

Bundle = dict[int, list[Messages]]  # By shard.

_REQUESTS = 16  # In flight from one worker.
_PAUSE_SECONDS = 0.2
_PATIENCE_SECONDS = 5.0


def exchanged(
    graph: Graph, senders: Sequence[Ref], groups: Sequence[Sequence[int]], homes: Sequence[Any]
) -> list[Ref]:
    """A task with the bundle of each group of shards."""
    sent = [graph.add("sent", _sent, sender, _Name(sender.key)) for sender in senders]
    directory = graph.add("barrier", list, sent)
    return [
        graph.add("collect", _collect, directory, tuple(group), on=homes[group[0]])
        for group in groups
    ]


class _Name:
    """A task's key, as an argument that Dask leaves as it is."""

    def __init__(self, key: Key) -> None:
        self.key = key


def _sent(messages: Any, name: _Name) -> tuple[Key, str]:
    worker = get_worker()
    internals.serve(worker, "lattice_bundle", _serve)
    return name.key, worker.address


def _bundle(messages: Any, shards: Sequence[int]) -> Bundle | None:
    return None if messages is None else {shard: messages[shard] for shard in shards}


def _serve(worker: Worker, key: Key, shards: Sequence[int]) -> dict[str, Any]:
    return {"bundle": internals.to_serialize([_bundle(worker.data.get(key), shards)])}


async def _request(worker: Worker, key: Key, address: str, shards: Sequence[int]) -> Bundle | None:
    """None if the sender's result is no longer there."""
    if (messages := worker.data.get(key)) is not None or address == worker.address:
        return _bundle(messages, shards)
    reply = asyncio.ensure_future(worker.rpc(address).lattice_bundle(key=key, shards=shards))
    try:
        # Nothing else ends a wait for a worker that has frozen or died.
        while not (await asyncio.wait([reply], timeout=_PATIENCE_SECONDS))[0]:
            if address not in (await worker.scheduler.who_has(keys=[key])).get(key, ()):
                return None
        return reply.result()["bundle"][0]
    except OSError:
        return None
    finally:
        reply.cancel()


async def _request_all(
    worker: Worker, directory: Sequence[tuple[Key, str]], shards: Sequence[int]
) -> list[Bundle | None]:
    found: list[Bundle | None] = [None] * len(directory)
    # Each worker begins at another sender, so that none is asked by all at once.
    turns = ((shards[0] + k) % len(directory) for k in range(len(directory)))

    async def take_turns() -> None:
        for k in turns:
            found[k] = await _request(worker, *directory[k], shards)

    await asyncio.gather(*(take_turns() for _ in range(_REQUESTS)))
    return found


def _collect(directory: Sequence[tuple[Key, str]], shards: Sequence[int]) -> Bundle:
    worker = get_worker()
    found = internals.on_loop(worker, _request_all, worker, directory, shards)
    if None in found:
        secede()  # What is missing may have to be computed again, on this very thread.
    bundles = [
        _awaited(worker, key, shards) if bundle is None else bundle
        for (key, _), bundle in zip(directory, found, strict=True)
    ]
    return {shard: [sent for bundle in bundles for sent in bundle[shard]] for shard in shards}


async def _failure(worker: Worker, key: Key) -> str | None:
    return await worker.scheduler.lattice_failure(key=key)


def _awaited(worker: Worker, key: Key, shards: Sequence[int]) -> Bundle:
    """From a result that has moved or is being made again."""
    while (bundle := _bundle(internals.on_loop(worker, fetch, worker, key), shards)) is None:
        if internals.abandoned():
            raise Reschedule
        failure = internals.on_loop(worker, _failure, worker, key)
        if failure:
            raise ClusterError(failure)
        time.sleep(_PAUSE_SECONDS)
    return bundle
