"""Brings models home when their client closes, as at the end of `with Client():`."""

import asyncio
import threading
import weakref
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from distributed import Client

from dill_learn._dask import internals, settings
from dill_learn._dask.shards import Constant, Shards

_SECONDS = 30  # `Client.close` gives up after 60.
_TRIFLE = 2**25


class Holder(Protocol):
    current: Shards


def is_small(shards: Shards) -> bool:
    return shards.nbytes <= settings.size("keep-on-close")


def _wanted(shards: Shards) -> bool:
    """A model that its checkpoint can give back is fetched only if that costs next to nothing."""
    return is_small(shards) and not (shards.saved and shards.nbytes > _TRIFLE)


class _Rescue:
    """Poses as one of a client's preload scripts, which are torn down before it disconnects."""

    def __init__(self) -> None:
        self.stores: weakref.WeakSet[Holder] = weakref.WeakSet()

    async def start(self) -> None:
        pass

    async def teardown(self) -> None:
        if threading.main_thread().is_alive():  # Or else Python is exiting.
            with suppress(Exception):  # The next use of the model says that it is lost.
                await asyncio.wait_for(self._fetch_all(), _SECONDS)

    async def _fetch_all(self) -> None:
        for store in list(self.stores):
            shards = store.current
            client, futures = shards.cluster.client, list(shards.futures)
            connected = client.scheduler_comm and not client.scheduler_comm.closed()
            if connected and _wanted(shards) and all(f.status == "finished" for f in futures):
                states = await client.gather(futures, asynchronous=True)
                loaders = tuple(Constant(state.shard) for state in states)
                lineage = replace(shards.lineage, loaders=loaders, versions=shards.versions)
                store.current = replace(shards, lineage=lineage)


_RESCUES: "weakref.WeakKeyDictionary[Client, _Rescue]" = weakref.WeakKeyDictionary()


def watch(store: Holder) -> None:
    client = store.current.cluster.client
    if client not in _RESCUES:
        _RESCUES[client] = _Rescue()
        internals.before_closing(client, _RESCUES[client])
    _RESCUES[client].stores.add(store)
