"""Checkpoints of sharded models: workers write and read them, and any cluster can go on."""

import gc
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client

from dill_learn import Checkpoint, CheckpointError, load
from dill_learn._checkpoint import ShardLoader, ShardWriter, open_folder, open_generation
from dill_learn._dask import ClusterStore, local_cluster
from dill_learn._engine.store import LocalStore
from tests.checkpoint.models import KINDS, answers, assert_same, command, environment, frame, new

CLOSE = 1e-9


@pytest.fixture(autouse=True)
def a_task_for_each_partition():
    with dask.config.set({"dill_learn.task-rows": 1}):
        yield


def lazy(seed):
    return dd.from_pandas(frame(seed), npartitions=3)


def local(kind, *seeds):
    model = new(kind)
    for seed in seeds:
        model.partial_fit(frame(seed), "label")
    return model


@pytest.mark.parametrize("kind", [*KINDS, "estimators"])
def test_workers_write_and_read_their_own_shards(kind, shared_cluster, tmp_path, monkeypatch):
    with Client(shared_cluster), monkeypatch.context() as patch:
        model = new(kind).partial_fit(lazy(0), "label")
        for only_on_workers in (ShardWriter, ShardLoader):
            patch.setattr(only_on_workers, "__call__", None)
        model.save(tmp_path)
        loaded = load(tmp_path)
        assert len({load.worker for load in loaded._model.store.loads()}) == 2
        assert_same(loaded.partial_fit(lazy(1), "label"), local(kind, 0, 1), CLOSE)
    here = load(tmp_path)
    assert isinstance(here._model.store, LocalStore)
    assert_same(here.partial_fit(frame(1), "label"), local(kind, 0, 1), CLOSE)


@pytest.mark.parametrize("kind", KINDS)
def test_a_local_checkpoint_loads_onto_a_cluster(kind, client, tmp_path, monkeypatch):
    model = local(kind, 0)
    third = model._model.store.shard.nbytes // 3
    monkeypatch.setattr("dill_learn._estimators.snapshots._PIECE_BYTES", third)
    model.save(tmp_path)
    assert len(open_generation(open_folder(tmp_path)).shards) == 4
    model = load(tmp_path)
    assert isinstance(model._model.store, ClusterStore)
    model.partial_fit(lazy(1), "label", checkpoint=tmp_path)
    assert_same(load(tmp_path), local(kind, 0, 1), CLOSE)


def test_an_unchanged_model_writes_no_shard_again(client, tmp_path):
    model = new("pyramid").fit(lazy(0), "label", checkpoint=tmp_path)
    before = set(tmp_path.glob("shard-*"))
    model.save(tmp_path)
    load(tmp_path).save(tmp_path)
    assert len(set(tmp_path.glob("shard-*")) & before) == len(list(tmp_path.glob("shard-*"))) >= 2


def test_a_task_loads_the_model_for_itself(client, tmp_path):
    model = local("pyramid", 0)
    model.save(tmp_path)
    assert_same(client.submit(load, tmp_path).result(), model)


@pytest.mark.parametrize("n_rounds", [0, 2])
def test_an_estimator_whose_cluster_died_goes_on_from_its_checkpoint(
    n_rounds, shared_cluster, tmp_path, monkeypatch
):
    rounds, original = itertools.count(), ClusterStore.round

    def round_or_die(store, *arguments):
        if next(rounds) == n_rounds:
            store.client.close()
        return original(store, *arguments)

    monkeypatch.setattr("dill_learn._estimators.resuming._LEAST_SECONDS", 1e6)
    more = dd.from_pandas(frame(1), npartitions=12)
    with dask.config.set({"dill_learn.keep-on-close": 0}), Client(shared_cluster):
        model = new("pyramid").partial_fit(lazy(0), "label", checkpoint=tmp_path)
        monkeypatch.setattr(ClusterStore, "round", round_or_die)
        with pytest.raises(RuntimeError, match="closed"):
            model.partial_fit(more, "label", checkpoint=tmp_path)
    with Client(shared_cluster):
        model.partial_fit(more, "label", checkpoint=tmp_path)
        assert_same(model, local("pyramid", 0, 1), CLOSE)


def test_damage_that_a_worker_finds_is_reported(client, tmp_path):
    new("pyramid").fit(lazy(0), "label").save(tmp_path)
    next(tmp_path.glob("shard-1-*/tree/c.0")).write_bytes(b"")
    with pytest.raises(CheckpointError, match=r"shard-1-.* is truncated"):
        load(tmp_path)


def test_a_folder_that_workers_cannot_see_is_refused(client):
    model = new("pyramid").fit(lazy(0), "label")
    with pytest.raises(CheckpointError, match="A worker does not see"):
        model.save("memory://only-in-this-process")


def generations(path):
    return sorted(int(folder.name.split("-")[1]) for folder in path.glob("generation-*"))


def test_a_generation_is_kept_for_as_long_as_a_lazy_prediction(client, tmp_path):
    model = new("pyramid").partial_fit(lazy(0), "label", checkpoint=tmp_path)
    first, later = model._last_saved.generation, model.predict_proba(lazy(999))
    for seed in (1, 2, 3):
        model.partial_fit(lazy(seed), "label").save(tmp_path)
    assert generations(tmp_path) == [first, first + 2, first + 3]
    del later
    gc.collect()
    model.save(tmp_path)
    assert generations(tmp_path) == [first + 2, first + 3]


def die_at_the_next_chunk():
    def hook(event, arguments):
        if event == "open" and str(arguments[0]).endswith("c.0") and "w" in str(arguments[1]):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def test_the_only_worker_is_killed_during_a_save(tmp_path):
    with local_cluster(1) as client:
        model = new("pyramid").partial_fit(lazy(0), "label")
        model.save(tmp_path)
        expected, later = answers(model), model.predict_proba(lazy(999))
        for seed in (1, 2):
            model.partial_fit(lazy(seed), "label").save(tmp_path)
        model.partial_fit(lazy(3), "label")
        (victim,) = client.run(die_at_the_next_chunk)
        model.save(tmp_path)
        assert victim not in client.nthreads()
        np.testing.assert_allclose(later.compute(), expected, atol=CLOSE)
    assert_same(load(tmp_path), local("pyramid", 0, 1, 2, 3), CLOSE)
    folder = open_folder(tmp_path)
    used = {r.folder for n in generations(tmp_path) for r in open_generation(folder, n).shards}
    assert {path.name for path in tmp_path.glob("shard-*")} == used


KILLED_AFTER_FIVE_FILES = """
    import os, signal, threading
    import dask, dask.dataframe as dd
    from dill_learn._dask import local_cluster
    from dill_learn._estimators import snapshots

    folder = sys.argv[1]
    write, stopped = snapshots.write, threading.Barrier(len(KINDS))

    def write_and_stop(writer, estimator, model, **options):
        write(writer, estimator, model, **options)
        if model.state.n_rows >= 5 * 300:
            stopped.wait(120)
            os.kill(os.getpid(), signal.SIGKILL)

    def fit(kind):
        data = dd.read_parquet(f"{folder}/data")
        new(kind).fit(data, "label", checkpoint=Checkpoint(f"{folder}/{kind}", every=0))

    snapshots.write = write_and_stop
    dask.config.set({"dill_learn.task-rows": 1})
    with local_cluster(1, processes=False, protocol="tcp"):  # It dies with its client.
        threads = [threading.Thread(target=fit, args=[kind]) for kind in KINDS]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
"""


def test_a_run_killed_after_five_of_eight_files_resumes_on_another_cluster(
    shared_cluster, tmp_path
):
    (tmp_path / "data").mkdir()
    for seed in range(8):
        frame(seed).to_parquet(tmp_path / "data" / f"{seed}.parquet")
    script = command(KILLED_AFTER_FIVE_FILES, tmp_path)
    assert subprocess.run(script, env=environment(), check=False).returncode == -signal.SIGKILL
    for kind in KINDS:
        path, data = Path(tmp_path, kind), dd.read_parquet(tmp_path / "data")
        assert 5 * 300 <= load(path).n_samples_seen_ < 8 * 300
        straight = new(kind).fit(data, "label")
        with Client(shared_cluster):
            model = new(kind).fit(data, "label", checkpoint=Checkpoint(path))
            assert isinstance(model._model.store, ClusterStore)
            assert_same(model, straight, CLOSE)
        assert_same(new(kind).fit(data, "label", checkpoint=path), straight, CLOSE)
