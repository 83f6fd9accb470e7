"""The arithmetic of placement and routing."""

from collections import Counter

import numpy as np
import pytest
from distributed import get_worker
from hypothesis import given
from hypothesis import strategies as st

from dill_learn._core.hashing import N_BUCKETS, shard_of
from dill_learn._dask import exchange, internals, routing
from dill_learn._dask.cluster import Cluster
from dill_learn._dask.graph import Graph, itself
from dill_learn._dask.placement import overlapping, placed, shard_count
from dill_learn._dask.scheduler_plugin import WorkerInfo
from dill_learn._engine.shard import positions_by_owner


def workers(n, memory=0):
    return [WorkerInfo(f"w{k}", 1, memory, "running", 0.0) for k in range(n)]


def delivery(n_senders, n_shards, n_workers):
    graph = Graph()
    bundles = [tuple([(s, j)] for j in range(n_shards)) for s in range(n_senders)]
    senders = [graph.add("route", itself, bundle) for bundle in bundles]
    inbox = routing.deliver(graph, senders, [f"w{j % n_workers}" for j in range(n_shards)])
    return graph, [graph.add("absorb", itself, sent).key for sent in inbox]


@pytest.mark.parametrize("n_workers", [1, 2, 19])
def test_every_shard_gets_its_own_messages_in_order(client, n_workers):
    graph, keys = delivery(37, 23, n_workers)
    Cluster(client)  # Registers the scheduler plugin.
    assert client.get(graph.tasks, keys) == [[(s, j) for s in range(37)] for j in range(23)]


def test_workers_answer_each_others_requests(client):
    """A request that fails is made good through the scheduler, so no result would show it."""
    first, second = client.scheduler_info()["workers"]
    messages = client.submit(list, [[np.arange(3)], [np.arange(4)]], workers=[first])
    sent = client.submit(
        exchange._sent, messages, exchange._Name(messages.key), workers=[first]
    ).result()

    def ask():
        worker = get_worker()
        return internals.on_loop(worker, exchange._request, worker, *sent, (1,))

    np.testing.assert_equal(client.submit(ask, workers=[second]).result(), {1: [np.arange(4)]})


def test_tasks_and_dependencies_grow_linearly_with_the_workers():
    def size(n):
        tasks = delivery(n, n, n)[0].tasks.values()
        return np.array([len(tasks), sum(len(task.dependencies) for task in tasks)])

    assert (size(1000) <= 10 * size(100)).all()


@given(st.lists(st.sampled_from([None, "w0", "w1", "w2", "gone"]), min_size=1), st.integers(1, 5))
def test_placement_is_even_and_then_stable(homes, n):
    new = placed(homes, workers(n))
    counts = Counter(new)
    assert set(counts) <= {w.address for w in workers(n)}
    assert max(counts.values()) == -(-len(homes) // n)
    assert placed(new, workers(n)) == new


def test_shards_split_for_threads_and_for_size():
    assert shard_count(2, 0, workers(2)) == 2
    assert shard_count(2, 0, workers(3)) == 8
    assert shard_count(8, 0, workers(1)) == 8
    assert shard_count(2, 10**9, workers(2, memory=2**30)) == 32


@given(st.integers(1, 300), st.integers(1, 300))
def test_overlapping_shards(n, m):
    keys = np.arange(N_BUCKETS, dtype=np.uint64) << np.uint64(52)
    ours, theirs = shard_of(keys, n), shard_of(keys, m)
    for j in range(n):
        assert list(overlapping(j, n, m)) == np.unique(theirs[ours == j]).tolist()


@given(st.lists(st.integers(0, 2**64 - 1)), st.integers(1, 9))
def test_positions_by_owner(keys, n):
    expected = [[i for i, k in enumerate(keys) if (k >> 52) * n // 4096 == j] for j in range(n)]
    assert [p.tolist() for p in positions_by_owner(np.array(keys, np.uint64), n)] == expected
