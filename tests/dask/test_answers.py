"""Lazy answers line up with their input, and belong to one version of the model."""

import gc
import pickle
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from dill_learn import Grid
from dill_learn._dask import ClusterStore, answers
from tests.dask.support import (
    COLUMNS,
    PROBES,
    both_layouts,
    classifier,
    frame_of,
    regressor,
    rows,
)

TABLE = rows().assign(id=range(4000), pad=0.5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Eight files, in each of which the index starts again."""
    folder = tmp_path_factory.mktemp("parquet")
    for k in range(8):
        TABLE[k * 500 : (k + 1) * 500].to_parquet(folder / f"{k}.parquet", index=False)
    return folder


@both_layouts
def test_assigned_predictions_match_pandas(any_way, layout, folder):
    frame = dd.read_parquet(folder)
    model = classifier(layout).fit(frame[COLUMNS], frame.y)
    expected = TABLE.assign(p=model.predict(TABLE[COLUMNS]))

    scored = frame.assign(p=model.predict(frame[COLUMNS]))

    assert scored.compute().p.tolist() == expected.p.tolist()
    assert scored[["id", "p"]].compute().values.tolist() == expected[["id", "p"]].values.tolist()
    assert (scored.p == scored.y).mean().compute() == (expected.p == expected.y).mean()
    assert model.score(frame[COLUMNS], frame.y) == (expected.p == expected.y).mean()


@pytest.mark.filterwarnings("ignore:Columns that")
def test_predictions_go_on_into_other_expressions(any_way, folder):
    frame = dd.read_parquet(folder)
    model = classifier().fit(frame[COLUMNS], frame.y)
    expected = TABLE.assign(p=model.predict(TABLE), q=model.predict_proba(TABLE)[:, 1])

    scored = frame.assign(p=model.predict(frame), q=model.predict_proba(frame)["same"])

    assert scored[["id", "p"]].compute().values.tolist() == expected[["id", "p"]].values.tolist()
    assert scored[scored.id > 2990].q.compute().tolist() == expected[expected.id > 2990].q.tolist()
    assert scored[scored.q > 0.5].id.compute().tolist() == expected[expected.q > 0.5].id.tolist()
    assert scored.head(3).p.tolist() == expected.p[:3].tolist()
    assert len(model.predict(frame)) == 4000
    empty = model.predict(frame[frame.id > 3700])
    assert empty.compute().dtype == empty.dtype == expected.p.dtype


@both_layouts
def test_seven_targets(any_way, layout):
    X = TABLE[COLUMNS]
    y = pd.DataFrame(X.to_numpy() @ np.arange(21.0).reshape(3, 7))
    lazy_X, lazy_y = da.from_array(X.to_numpy(), (900, 2)), da.from_array(y.to_numpy(), (700, 3))
    model = regressor(layout).fit(lazy_X, lazy_y)
    expected = regressor(layout).fit(X, y).predict(X)

    array, frame = model.predict(lazy_X), model.predict(dd.from_pandas(X, npartitions=3))

    assert array.shape == (4000, 7) and len(frame.columns) == 7
    np.testing.assert_allclose(array.compute(), expected, atol=1e-8)
    np.testing.assert_allclose(frame.compute(), expected, atol=1e-8)


@both_layouts
def test_a_lazy_answer_keeps_its_version(any_way, layout):
    model = classifier(layout).fit(frame_of(2), "y")
    before = model.predict_proba(PROBES)
    as_frame = model.predict_proba(dd.from_pandas(PROBES, npartitions=2))
    as_array = model.predict_proba(dd.from_pandas(PROBES, npartitions=2)).to_dask_array() + 0

    model.partial_fit(frame_of(2, first=2), "y")
    gc.collect()

    assert not np.allclose(model.predict_proba(PROBES), before)
    np.testing.assert_allclose(as_frame.compute(), before, atol=1e-12)
    np.testing.assert_allclose(as_array.compute(), before, atol=1e-12)


def test_a_model_in_this_process_answers_on_a_cluster(any_way):
    model = classifier().fit(rows(), "y")
    with dask.config.set({"dill_learn.task-size": 40 * 3 * 8}):
        answer = model.support(dd.from_pandas(PROBES, npartitions=3))
    np.testing.assert_allclose(answer.compute(), model.support(PROBES))
    assert not isinstance(model._model.store, ClusterStore)


def test_columns_are_checked_once_and_at_once(anywhere):
    model = classifier().fit(rows(), "y")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(frame_of().assign(extra=1)).compute()
    assert [str(w.message) for w in caught if "extra" in str(w.message)] == [
        "Columns that LatticeClassifier did not learn are ignored: 'extra'."
    ]
    with pytest.raises(ValueError, match="X has 5 features"):
        model.predict(da.ones((10, 5)))


def test_what_cannot_be_answered_is_refused_at_once():
    table = rows(n=300).assign(y=lambda t: t.a * 2)
    lazy, model = dd.from_pandas(table, npartitions=2), regressor().fit(table, "y")
    np.testing.assert_array_equal(model.predict_interval(lazy), model.predict_interval(table))
    with pytest.raises(TypeError, match="X is a Dask Delayed"):
        model.predict(dask.delayed(table))
    for other in (regressor("grid"), regressor().set_params(cell=Ridge())):
        with pytest.raises(ValueError, match=r"cannot give an interval|support only"):
            other.fit(table, "y").predict_interval(lazy)


def test_a_task_asks_few_of_a_small_workers_shards(client, monkeypatch):
    with dask.config.set({"dill_learn.shard-size": "5kB"}):
        model = classifier(Grid(0.5, batch_size=2000)).fit(frame_of(), "y")
    largest = max(load.nbytes for load in model._model.store.loads())
    monkeypatch.setattr(answers, "_memory", lambda cluster: 32 * largest)
    with dask.config.set({"dill_learn.small-model": 0}):
        lazy = model.predict_proba(da.from_array(PROBES.to_numpy(), (100, 3)))

    asks = [task for key, task in dict(lazy.dask).items() if key[0] == "lattice-answer"]
    shards = [sum(key[0] == "lattice-absorb" for key in task.dependencies) for task in asks]
    assert set(shards) == {2} and len(asks) > 3 * 2
    np.testing.assert_allclose(lazy.compute(), model.predict_proba(PROBES), atol=1e-12)


def test_the_graph_is_not_model_size_times_partitions(any_way):
    def graph(model, n_partitions):
        tasks = dict(model.predict(da.ones((n_partitions, 3), chunks=(1, 3))).dask)
        return len(tasks), len(pickle.dumps(tasks))

    with dask.config.set({"dill_learn.shard-size": "200kB"}):
        small = classifier(Grid(100.0, batch_size=4000)).fit(frame_of(), "y")
        large = classifier(Grid(0.01, batch_size=2000)).fit(frame_of(), "y")
    assert large.nbytes_ > 500_000 > 10 * small.nbytes_

    (few, small_bytes), (many, large_bytes) = graph(small, 1000), graph(large, 1000)

    assert many == few
    assert large_bytes - small_bytes < large.nbytes_ + 200_000
