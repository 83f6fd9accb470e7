"""Carries messages from the tasks that write them to the tasks that own the cells, in order."""

from collections.abc import Sequence
from operator import getitem
from typing import Any

from dask.task_spec import List, Task

from dill_learn._dask.exchange import exchanged
from dill_learn._dask.graph import Graph, Ref
from dill_learn._engine.messages import Messages


def by_home(homes: Sequence[str | None]) -> list[list[int]]:
    """The shards of each worker."""
    groups: dict[str | None, list[int]] = {}
    for shard, home in enumerate(homes):
        groups.setdefault(home, []).append(shard)
    return list(groups.values())


def _chained(bundles: Sequence[Any], shard: int) -> list[Messages]:
    return [sent for bundle in bundles for sent in bundle[shard]]


def pick(bundle: Ref, index: int) -> Task:
    """An argument that becomes one item of a result."""
    return Task(None, getitem, bundle, index)


def deliver(graph: Graph, senders: Sequence[Ref], homes: Sequence[str | None]) -> list[Task]:
    """For each shard, an argument that becomes its list of messages, in the order of `senders`.

    Each sender's result has a list of messages for each shard. A worker fetches one bundle from
    each sender, for all its shards.
    """
    groups = by_home(homes)
    if len(groups) == 1:
        inboxes = [list(senders)]
    else:
        inboxes = [[bundle] for bundle in exchanged(graph, senders, groups, homes)]
    arguments = {
        shard: Task(None, _chained, List(*inbox), shard)
        for group, inbox in zip(groups, inboxes, strict=True)
        for shard in group
    }
    return [arguments[shard] for shard in range(len(homes))]
