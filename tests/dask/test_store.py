"""A sharded model on a healthy cluster."""

import copy
import gc
import itertools
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pytest
from distributed import Client
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.trials import fingerprint
from dill_learn import Grid, LatticeRegressor, Pyramid
from dill_learn._dask import ClusterStore, active_client, internals, merged, routing
from dill_learn._dask.cluster import ClusterError
from dill_learn._dask.shards import Constant
from dill_learn._engine.shard import Shard
from dill_learn._engine.store import LocalStore
from tests.dask.support import (
    COLUMNS,
    PROBES,
    assert_same,
    both_layouts,
    classifier,
    frame_of,
    on_read,
    regressor,
    rows,
    task_states,
    until,
)


def in_memory(n_partitions=8, first=0):
    return frame_of(n_partitions, first=first).compute(scheduler="sync")


def cell_bytes(model):
    return sum(load.nbytes for load in model._model.store.loads())


@both_layouts
def test_shards_split_as_the_model_grows(client, layout):
    whole = classifier(layout).fit(frame_of(12), "y")
    with dask.config.set({"dill_learn.shard-size": cell_bytes(whole) // 6}):
        split = classifier(layout).fit(frame_of(12), "y")
    assert split.describe()["shards"] > whole.describe()["shards"] == 2
    assert fingerprint(split) == fingerprint(whole)


def test_many_shards_and_owners_change_nothing(client, monkeypatch):
    direct = classifier().fit(frame_of(), "y")
    monkeypatch.setattr(routing, "by_home", lambda homes: [[j] for j in range(len(homes))])
    many = {"shard-size": cell_bytes(direct) // 4, "small-model": 0}
    with dask.config.set({f"dill_learn.{name}": value for name, value in many.items()}):
        exchanged = classifier().fit(frame_of(), "y")
        assert exchanged.score(frame_of(7), "y") == direct.score(in_memory(7), "y")
    assert "lattice-collect" in client.cluster.scheduler.task_prefixes
    assert fingerprint(exchanged) == fingerprint(direct)


@pytest.mark.parametrize("cell", ["linear", DecisionTreeRegressor(max_depth=2)], ids=str)
def test_batches_that_repeat_cross_partitions(client, cell):
    table = rows(n=400)[COLUMNS].assign(y=lambda t: np.where(t.index < 200, 0.0, t.a))
    layout = Grid(3.0, batch_size=70, max_rounds=3, tolerance=0.01)
    model, expected = (LatticeRegressor(cell=cell, layout=layout) for _ in range(2))
    assert_same(model.fit(dd.from_pandas(table, npartitions=9), "y"), expected.fit(table, "y"))


@both_layouts
def test_calls_here_and_on_the_cluster_add_up(client, layout):
    model, expected = classifier(layout), classifier(layout)
    for k, lazy in enumerate([False, True, False, True]):
        model.partial_fit(frame_of(1, first=k) if lazy else rows(k, 500), "y")
        expected.partial_fit(rows(k, 500), "y")
        assert isinstance(model._model.store, ClusterStore) == (k > 0)
    assert_same(model, expected)
    assert model.n_parameters_ == expected.n_parameters_


@pytest.mark.filterwarnings("ignore:The model was coarsened")
def test_max_memory_holds_on_a_cluster(client):
    layout = Pyramid(n_lattices=2, sample_size=500)
    model, expected = classifier(layout), classifier(layout)
    model.fit(frame_of(), "y").set_params(max_memory=250_000).partial_fit(frame_of(24), "y")
    expected.fit(in_memory(), "y").set_params(max_memory=250_000).partial_fit(in_memory(24), "y")
    assert model.describe()["coarsened"] and model.nbytes_ <= 250_000
    assert_same(model, expected)


def test_a_grid_that_outgrows_max_memory_is_left_as_it_was(client):
    model = classifier(Grid(0.01, batch_size=200), max_memory=250_000).fit(rows(n=50), "y")
    before = fingerprint(model)
    with pytest.raises(MemoryError):
        model.partial_fit(dd.from_pandas(rows(), npartitions=1), "y")
    assert fingerprint(model) == before


@pytest.mark.parametrize(
    "layout", ["pyramid", Grid(0.01, batch_size=4000)], ids=["pyramid", "grid"]
)
def test_skewed_rows_give_even_shards(client, layout):
    table = rows(n=8000)[COLUMNS] ** 5
    table[:6000] = 0.0
    table["y"] = np.cbrt(table.a) * np.cbrt(table.b)
    model = regressor(layout).fit(dd.from_pandas(table, npartitions=4), "y")
    first, second = model._model.store.loads()
    assert first.worker != second.worker
    assert 0.85 < first.n_cells / second.n_cells < 1 / 0.85


@both_layouts
def test_lineage_is_bounded(client, layout):
    model = classifier(layout).fit(frame_of(16), "y")
    expected = copy.deepcopy(model).partial_fit(rows(n=10), "y")
    assert len(task_states(client)) > 50
    with dask.config.set({"dill_learn.lineage-tasks": 50}):
        model.partial_fit(rows(n=10), "y")
    until(lambda: len(task_states(client)) < 15)
    assert_same(model, expected)


def test_few_partitions_are_in_flight(client, tmp_path, monkeypatch):
    ahead = []

    def watch(progress):
        if progress.stage == "planning":
            for path in tmp_path.iterdir():
                path.unlink()
        until(lambda: not {"processing", "waiting"} & set(task_states(client)))
        ahead.append(len(list(tmp_path.iterdir())) - progress.done // 500)

    monkeypatch.setattr("dill_learn._estimators.learning.progress_bar", lambda *_: [watch])
    classifier().fit(frame_of(16, partial(_mark, tmp_path)), "y")
    assert max(ahead) == 4


def _mark(folder, index):
    (folder / str(index)).touch()


@pytest.fixture
def no_collections():
    """Python drops a Ctrl-C that lands in Dask's callback for garbage collections."""
    gc.disable()
    yield
    gc.enable()


def holds_only_shards(client):
    return {key[0] for key in client.futures.copy()} <= {"lattice-shard", "lattice-absorb"}


@both_layouts
@pytest.mark.parametrize("nth", range(5, 11))
def test_ctrl_c_just_as_tasks_are_submitted_leaves_none(client, layout, nth, monkeypatch):
    get, count = client.get, itertools.count()

    def interrupted(*arguments, **options):
        futures = get(*arguments, **options)
        if next(count) == nth:
            signal.raise_signal(signal.SIGINT)
        return futures

    monkeypatch.setattr(client, "get", interrupted)
    model = classifier(layout)
    with pytest.raises(KeyboardInterrupt) as kept:
        model.fit(frame_of(12), "y")
    until(lambda: holds_only_shards(client), 10)
    assert kept.traceback


@both_layouts
def test_ctrl_c_leaves_whole_rounds_and_no_tasks(client, layout, tmp_path, no_collections):
    interrupt = partial(os.kill, os.getpid(), signal.SIGINT)
    model = classifier(layout)
    with pytest.raises(KeyboardInterrupt) as kept:  # As a notebook keeps the traceback.
        model.fit(frame_of(24, on_read(tmp_path, 9, [2], interrupt)), "y")

    assert 0 < model.n_samples_seen_ < 12_000
    assert model.n_samples_seen_ % (2000 if layout == "pyramid" else 700) == 0
    until(lambda: set(task_states(client)) <= {"released", "memory"})
    until(lambda: holds_only_shards(client))
    learned = in_memory(24)[: model.n_samples_seen_]
    if layout == "grid":
        assert_same(model, classifier(layout).fit(learned, "y"))
    else:
        weights = [
            t.values[:, 0].max() for t in Shard.join(model._model.store.shards()).tables.values()
        ]
        assert weights == [len(learned)] * 2
    assert model.partial_fit(frame_of(1, first=24), "y").n_samples_seen_ == len(learned) + 500
    assert kept.traceback


@both_layouts
@pytest.mark.parametrize("twin", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_whole_and_apart(client, layout, twin):
    model = classifier(layout).fit(frame_of(3), "y")
    other, before = twin(model), fingerprint(model)
    assert type(other._model.store) is LocalStore and fingerprint(other) == before
    other.partial_fit(rows(), "y")
    assert fingerprint(model) == before


def test_a_sharded_model_can_be_put_in_a_users_own_graph(client):
    model, lazy = classifier().fit(frame_of(2), "y"), dd.from_pandas(PROBES, npartitions=2)
    expected = model.predict_proba(PROBES)
    # This is pickled under the client's lock, which a future that is dropped needs too.
    with dask.config.set({"dill_learn.patience": 20}):
        submitted = client.submit(model.predict_proba, PROBES, pure=False).result()
        mapped = lazy.map_partitions(model.predict_proba, meta=expected[:0]).compute()
    np.testing.assert_allclose([submitted, mapped], [expected, expected], atol=1e-12)


@pytest.mark.filterwarnings("error:Sending large graph")
@pytest.mark.parametrize("cell", [DecisionTreeRegressor(max_depth=2), "rbf"])
def test_dask_does_not_warn_of_questions_or_plans(client, cell, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 20))
    model = LatticeRegressor(cell=cell, layout=Pyramid(n_lattices=1))
    model.fit(dd.from_array(X), X[:, 0])
    local = copy.deepcopy(model)
    monkeypatch.setattr("dill_learn._dask.cluster._LARGE_BYTES", 1000)
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "10kB"}):
        assert model.n_parameters_ == local.n_parameters_
        np.testing.assert_allclose(model.predict(X), local.predict(X), atol=1e-6)


@pytest.mark.parametrize("scheduler", ["here", "elsewhere"])
def test_a_sharded_model_can_be_pickled_on_the_clients_loop(client, scheduler, monkeypatch):
    with Client(
        client.scheduler.address, set_as_default=scheduler != "here"
    ) as other:  # It has a loop of its own.
        used = client if scheduler == "here" else other
        if used is other:
            # As behind a gateway: the scheduler is elsewhere, and the workers cannot be reached.
            monkeypatch.setattr(internals, "scheduler_here", lambda address: None)
            monkeypatch.setattr(internals, "gather_directly", Mock(side_effect=OSError))
        model = classifier().fit(frame_of(2), "y")
        assert model._model.store.client is used
        assert fingerprint(used.scatter(model, hash=False).result()) == fingerprint(model)
        with joblib.parallel_config("dask", client=used):
            (found,) = joblib.Parallel(2, timeout=60)([joblib.delayed(model.predict)(PROBES)])
        assert found.tolist() == model.predict(PROBES).tolist()


def test_grid_search_on_the_dask_backend(client):
    def search():
        grid = {"layout": [Pyramid(n_lattices=1), Grid(0.5)]}
        return GridSearchCV(classifier(), grid, cv=2, n_jobs=2).fit(table[COLUMNS], table.y)

    table = rows(n=600)
    with joblib.parallel_config(backend="dask"):
        found = search()
    with joblib.parallel_config(backend="sequential"):
        assert (
            found.cv_results_["mean_test_score"] == search().cv_results_["mean_test_score"]
        ).all()


def _fit(layout):
    with dask.config.set({"dill_learn.task-rows": 1}):
        return classifier(layout).fit(frame_of(4), "y")


def test_every_worker_fits_inside_a_task_at_once(client):
    models = client.gather(client.map(_fit, ["pyramid", "grid"]))
    assert_same(models[0], classifier("pyramid").fit(in_memory(4), "y"))
    assert_same(models[1], classifier("grid").fit(in_memory(4), "y"))


def _blas(*_):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def _allow_blas(threads):
    with ThreadPoolExecutor(1) as pool:  # A limit is owned by the live thread that set it.
        pool.submit(threadpool_limits, threads, "blas")


def test_tasks_keep_blas_to_one_thread(client):
    store = classifier().fit(frame_of(1), "y")._model.store
    client.run(_allow_blas, 2)
    try:
        assert store.map(_blas) == [{1}, {1}]
        assert list(client.run(_blas).values()) == [{2}, {2}]
    finally:
        client.run(_allow_blas, 1)


def test_task_names_are_few_and_readable(client):
    classifier().fit(frame_of(), "y").partial_fit(frame_of(), "y")
    names = {task.prefix.name for task in list(client.cluster.scheduler.tasks.values())}
    verbs = ["plan", "shard", "route", "sent", "barrier", "collect", "absorb", "receipt", "answer"]
    assert "lattice-absorb" in names and names <= {f"lattice-{verb}" for verb in verbs}


def test_versions_change_only_with_their_shards(client):
    with dask.config.set({"dill_learn.shard-size": "5kB"}):
        model = classifier(Grid(0.5, batch_size=2000)).fit(frame_of(), "y")
    store = model._model.store
    versions, before = store.versions, store.map(lambda shard, *_: pickle.dumps(shard))
    store = model.partial_fit(rows(n=1), "y")._model.store
    after = store.map(lambda shard, *_: pickle.dumps(shard))
    changed = [old != new for old, new in zip(versions, store.versions, strict=True)]
    assert changed == [old != new for old, new in zip(before, after, strict=True)]
    assert 0 < sum(changed) < len(changed)


def _unreadable():
    raise OSError("The file is gone.")


def test_rebase_cuts_the_lineage_and_reads_nothing(client):
    model = classifier().fit(frame_of(), "y")
    store, before = model._model.store, fingerprint(model)
    versions = store.versions
    store.rebase([_unreadable] * 2, "somewhere")
    assert store.versions == versions and fingerprint(model) == before
    until(lambda: task_states(client).count("released") == 0)


@pytest.mark.parametrize("shards", [(0, 0), (0, 3), (3, 0), (2, 5)])
def test_merged_adds_cells_and_changes_neither(client, shards):
    def placed(shard, n):
        return (
            ClusterStore.from_loaders(client, [*map(Constant, shard.split(n))])
            if n
            else LocalStore(shard)
        )

    model = classifier().fit(rows(), "y")
    shard = model._model.store.shard
    stores = [placed(shard.copy(), n) for n in shards]

    both = merged(*stores)

    assert isinstance(both, ClusterStore) == any(shards)
    for store, factor in [(both, 2), (stores[0], 1), (stores[1], 1)]:
        for name, table in Shard.join(store.shards()).tables.items():
            original = shard.tables[name]
            assert len(table) == len(original)
            assert (table.values[table.find(original.keys)] == factor * original.values).all()


@both_layouts
def test_a_model_outlives_its_client(shared_cluster, layout):
    expected = classifier(layout).fit(in_memory(2), "y")
    with Client(shared_cluster):
        model = classifier(layout).fit(frame_of(2), "y")
    assert active_client() is None
    assert_same(model, expected)
    with Client(shared_cluster):
        model.partial_fit(frame_of(1, first=2), "y")
    model.partial_fit(rows(), "y")
    assert_same(model, expected.partial_fit(rows(2, 500), "y").partial_fit(rows(), "y"))


def test_a_model_too_large_to_keep_says_that_it_is_lost(shared_cluster):
    with dask.config.set({"dill_learn.keep-on-close": 0}), Client(shared_cluster):
        model = classifier().fit(frame_of(2), "y")
    assert model.n_samples_seen_ == 1000
    for use in (model.predict, lambda X: model.partial_fit(frame_of(1), "y")):
        with pytest.raises(ClusterError, match=r"client that held them has closed.*no checkpoint"):
            use(PROBES)
