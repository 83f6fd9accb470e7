"""How a call is cut into spans, for clusters of any size and partitions of any shape."""

import copy
import time
from functools import partial
from itertools import accumulate, pairwise
from types import SimpleNamespace
from unittest.mock import Mock

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream, get_worker
from hypothesis import given
from hypothesis import strategies as st

from dill_learn import LatticeClassifier
from dill_learn._dask import internals
from dill_learn._dask.scheduler_plugin import WorkerInfo
from dill_learn._dask.spans import PlacedSource, Spans
from dill_learn._engine.feed import Feed
from tests.dask.support import assert_same, classifier, frame_of, rows


def waves(sizes, threads, memory=4 * 10**9, bytes_a_row=0, adaptive=False):
    """The rows of each span of each wave, for parts of these sizes."""
    workers = [WorkerInfo(f"w{k}", 1, memory, "running", 0.0) for k in range(threads)]
    cluster = SimpleNamespace(identity="here", most_threads=threads, workers=lambda: workers)
    cluster.adaptive = adaptive
    source, loader = Mock(PlacedSource, cluster=cluster, any_stored=False), Mock()
    loader.reader.schema.kinds = "x" * 6
    feed = Feed(source, loader, [SimpleNamespace(n_rows=n) for n in sizes], 0)
    with dask.config.set({"dill_learn.task-rows": "auto"}):
        spans = Spans(
            feed, cluster, Mock(additive=Mock(sums_nbytes=lambda n: 1000 + bytes_a_row * n))
        )
    found, first = [], 0
    while first < feed.n_rows:
        ends = spans.ends(first)
        found.append(np.diff([first, *ends]).tolist())
        first = ends[-1]
    return found


@pytest.mark.parametrize("part_rows", [10_000, 250_000, 1_000_000])
@pytest.mark.parametrize("threads", [2, 3, 100])
def test_twenty_million_rows_keep_every_thread_equally_busy(threads, part_rows):
    found = waves([part_rows] * (20_000_000 // part_rows), threads)
    assert [len(wave) for wave in found] == [threads, threads]
    assert all(max(wave) < 1.1 * min(wave) for wave in found)


@given(st.lists(st.sampled_from([0, 1, 900, 70_000, 1_000_000]), max_size=60), st.integers(1, 200))
def test_waves_cover_the_rows_and_end_where_parts_do(sizes, threads):
    found = waves(sizes, threads)
    assert sum(map(sum, found)) == sum(sizes) and all(min(wave) > 0 for wave in found)
    assert set(accumulate(map(sum, found))) <= set(accumulate(sizes))


@pytest.mark.parametrize("bytes_a_row", [1000, np.inf])
def test_sums_that_grow_with_the_rows_keep_spans_short(bytes_a_row):
    assert max(map(max, waves([250_000] * 80, 2, bytes_a_row=bytes_a_row))) <= 1_250_000


def test_a_small_call_is_cut_alike_on_any_cluster():
    assert waves([50_000] * 20, 1) == waves([50_000] * 20, 100)


def test_skewed_partitions_are_shared_evenly(client, short_waves):
    table = rows(n=8000)
    pieces = [table[a:b] for a, b in pairwise([0, 10, 10, 6000, 6020, 6500, 8000])]
    with get_task_stream() as stream:
        model = classifier().fit(dd.from_map(lambda piece: piece, pieces), "y")
    routed = [task["worker"] for task in stream.data if task["key"][0] == "lattice-route"]
    assert len(routed) == 4 and len(set(routed)) == 2
    assert_same(model, classifier().fit(table, "y"))


def test_a_hot_key_leaves_the_shards_even(client, short_waves):
    random = np.random.default_rng(0)
    ids = np.where(random.random(9000) < 1 / 3, 0, random.integers(1, 1000, 9000))
    table = rows(n=9000).assign(id=ids.astype(str))
    table["y"] = 2 * np.sin(ids**2) + 2 * table.a + random.logistic(size=9000) > 0
    model = LatticeClassifier()
    model.fit(dd.from_pandas(table, npartitions=6), "y")
    assert model._model.plan.keyed
    first, second = model._model.store.loads()
    assert 0.8 < first.n_cells / second.n_cells < 1.25


def test_spans_for_an_adaptive_cluster_begin_short_and_lengthen():
    sizes = [size for (size,) in waves([250_000] * 4000, 2, adaptive=True)]
    assert sum(sizes) == 10**9 and max(sizes[:8] + sizes[-8:]) <= 2**20 < 15 * 10**6 < max(sizes)


def wait_for_readers(index, folder, n_workers):
    """Holds each survey task until that many workers have begun one."""
    try:
        worker = get_worker()
    except ValueError:
        return
    if "survey" in worker.get_current_task()[0]:
        (folder / worker.id).touch()
        deadline = time.monotonic() + 120
        while len(list(folder.iterdir())) < n_workers:
            assert time.monotonic() < deadline, "The cluster did not grow."
            time.sleep(0.02)


def test_a_fit_makes_an_adaptive_cluster_grow(tmp_path):
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    frame = frame_of(12, partial(wait_for_readers, folder=tmp_path, n_workers=4))
    cluster = LocalCluster(1, threads_per_worker=1, processes=False, **loopback)
    with cluster, Client(cluster) as client:
        # It never shrinks, since when it would is a matter of timing.
        adaptive = cluster.adapt(
            minimum=1, maximum=4, interval="50ms", target_duration="50ms", wait_count=10**9
        )
        model = copy.deepcopy(classifier().fit(frame, "y"))
        adaptive.stop()
        assert not internals.adapts(client)
    assert len(list(tmp_path.iterdir())) == 4
    assert_same(model, classifier().fit(frame_of(12), "y"))
