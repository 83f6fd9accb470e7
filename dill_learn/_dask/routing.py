"""Carries messages from the tasks that write them to the tasks that own the cells, in order."""

from collections.abc import Sequence
from math import isqrt
from operator import getitem
from typing import Any

from dask.task_spec import List, Task

from dill_learn._dask.graph import Graph, Ref
from dill_learn._engine.messages import Messages

_DIRECT_PAIRS = 256  # Up to here, a task for each sender and worker is the cheaper way.


def by_home(homes: Sequence[str | None]) -> list[list[int]]:
    """The shards of each worker."""
    groups: dict[str | None, list[int]] = {}
    for shard, home in enumerate(homes):
        groups.setdefault(home, []).append(shard)
    return list(groups.values())


def _select(bundle: dict[int, Any] | Sequence[Any], shards: Sequence[int]) -> dict[int, Any]:
    return {shard: bundle[shard] for shard in shards}


def _relay(bundles: Sequence[dict[int, list[Messages]]]) -> dict[int, list[Messages]]:
    return {shard: [sent for b in bundles for sent in b[shard]] for shard in bundles[0]}


def _chained(bundles: Sequence[Any], shard: int) -> list[Messages]:
    return [sent for bundle in bundles for sent in bundle[shard]]


def pick(bundle: Ref, index: int) -> Task:
    """An argument that becomes one item of a result."""
    return Task(None, getitem, bundle, index)


def deliver(graph: Graph, senders: Sequence[Ref], homes: Sequence[str | None]) -> list[Task]:
    """For each shard, an argument that becomes its list of messages, in the order of `senders`.

    Each sender's result has a list of messages for each shard. A worker fetches one bundle from
    each sender, for all its shards. On big clusters the bundles go through relays, each serving
    some senders and some workers, which takes about 2 n √n tasks for n of each, and not n².
    """
    groups = by_home(homes)
    if len(senders) * len(groups) <= _DIRECT_PAIRS or len(groups) < 4:
        inboxes = _sorted(graph, senders, groups)
    else:
        inboxes = _relayed(graph, senders, groups, homes)
    arguments = {
        shard: Task(None, _chained, List(*inbox), shard)
        for group, inbox in zip(groups, inboxes, strict=True)
        for shard in group
    }
    return [arguments[shard] for shard in range(len(homes))]


def _sorted(graph: Graph, senders: Sequence[Ref], groups: list[list[int]]) -> list[list[Ref]]:
    if len(groups) == 1:
        return [list(senders)]
    return [[graph.add("sort", _select, s, tuple(group)) for s in senders] for group in groups]


def _relayed(
    graph: Graph, senders: Sequence[Ref], groups: list[list[int]], homes: Sequence[str | None]
) -> list[list[Ref]]:
    width, height = isqrt(len(groups)), isqrt(len(senders))
    districts = [groups[i : i + width] for i in range(0, len(groups), width)]
    shards = [[shard for group in district for shard in group] for district in districts]
    inboxes = []
    for district, bundles in zip(districts, _sorted(graph, senders, shards), strict=True):
        relays = [
            graph.add(
                "relay",
                _relay,
                bundles[i : i + height],
                on=homes[district[i // height % len(district)][0]],
            )
            for i in range(0, len(bundles), height)
        ]
        inboxes += _sorted(graph, relays, district)
    return inboxes
