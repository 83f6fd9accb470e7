"""Workers write and read their own shards, all at once. No cell passes through the client."""

import weakref
from typing import Any

from dill_learn._checkpoint import Folder, Generation, ShardLoader, Trust, Writer
from dill_learn._dask.cluster import active_client, in_task
from dill_learn._dask.store import ClusterStore

# A loader lives as long as a store or a lazy prediction may have to call it.
_LOADERS: "weakref.WeakSet[ShardLoader]" = weakref.WeakSet()


def _loaders(generation: Generation, trust: Trust) -> list[ShardLoader]:
    n_shards = len(generation.shards)
    loaders = [generation.loader(index, n_shards, trust) for index in range(n_shards)]
    _LOADERS.update(loaders)
    return loaders


def needed_generations(folder: Folder) -> set[int]:
    """The generations that something in this process may still read."""
    return {one.generation for one in list(_LOADERS) if one.folder.location == folder.location}


def save(writer: Writer, head: Any, store: ClusterStore, trust: Trust) -> Generation:
    """Commit a generation, which from then on stands in for the store's lineage."""
    generation = writer.save(head, store.map)
    names = {name for record in generation.shards for name in record.names}
    # The workers are running this code already, so reading it back needs no one's leave.
    store.rebase(_loaders(generation, trust.including(names)), generation.folder.location)
    return generation


def load(generation: Generation, trust: Trust) -> ClusterStore | None:
    """The cells on the active client's workers, or None if there is no client.

    A task that loads a model wants it for itself, or to return it, so it gets None too.
    """
    client = None if in_task() else active_client()
    if client is None:
        return None
    return ClusterStore.from_loaders(
        client, _loaders(generation, trust), generation.folder.location
    )
