"""However the rows are divided, a Dask collection teaches what the same rows in memory do."""

import dask
import dask.array as da
import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dill_learn._dask import source_of
from dill_learn._dask.blocks import Blocks
from dill_learn._engine.learning.surveying import survey
from tests.dask.support import (
    COLUMNS,
    assert_same,
    both_layouts,
    classifier,
    frame_of,
    on_read,
    owners,
    regressor,
    rows,
    times_read,
)

TABLE = rows()
X, Y = TABLE[COLUMNS].to_numpy(), TABLE.y.to_numpy(str)


def lazy(table, n_partitions=4):
    return dd.from_pandas(table, npartitions=n_partitions, sort=False)


@both_layouts
def test_columns_of_small_parquet_files(anywhere, layout, tmp_path):
    padding = pd.DataFrame(np.random.default_rng(0).random((len(TABLE), 9))).add_prefix("p")
    lazy(TABLE.join(padding), 8).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    assert frame[COLUMNS].optimize().npartitions != frame.y.optimize().npartitions

    model = classifier(layout).fit(frame[COLUMNS], frame.y)

    assert_same(model, classifier(layout).fit(TABLE[COLUMNS], TABLE.y))
    assert len(owners(model)) == (2 if anywhere else 1)


@both_layouts
def test_unknown_chunk_sizes(anywhere, layout):
    features, labels = da.from_array(X, (900, 2)), da.from_array(Y, 900)
    kept = features[:, 2] > 0
    model = classifier(layout).fit(features[kept], labels[kept])

    expected = classifier(layout).fit(X[X[:, 2] > 0], Y[X[:, 2] > 0])
    assert_same(model, expected)
    assert (model.predict(features[kept]).compute() == expected.predict(X[X[:, 2] > 0])).all()


PAIRS = {
    "other chunks": lambda: (da.from_array(X, (1000, 3)), da.from_array(Y, 800)),
    "one chunk of y": lambda: (da.from_array(X, (500, 3)), da.from_array(Y, -1)),
    "empty chunks": lambda: (
        da.from_array(X, ((0, 3000, 0, 1000, 0), 3)),
        da.from_array(Y, ((10, 0, 3990, 0),)),
    ),
    "y in memory": lambda: (lazy(TABLE[COLUMNS]), list(Y)),
    "X in memory": lambda: (X, da.from_array(Y, 700)),
    "frames": lambda: (lazy(TABLE[COLUMNS], 3), lazy(TABLE.y, 5)),
    "frame and array": lambda: (lazy(TABLE[COLUMNS], 3), lazy(TABLE.y, 3).to_dask_array()),
    "sparse chunks": lambda: (da.from_array(X, (1000, 3)).map_blocks(sparse.csr_matrix), Y),
}


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
@pytest.mark.parametrize("pair", PAIRS)
def test_rows_pair_by_position(anywhere, pair):
    model = classifier().fit(*PAIRS[pair]())
    assert_same(model, classifier().fit(X, Y))
    assert model.score(*PAIRS[pair]()) == model.score(X, Y)


def test_unequal_lengths_are_refused(anywhere):
    frame = lazy(TABLE)
    with pytest.raises(ValueError, match="X has 4000 rows and y has 3999"):
        classifier().fit(da.from_array(X, 1000), da.from_array(Y[1:], 800))
    with pytest.raises(ValueError, match="X has 4000 rows and sample_weight has 5"):
        classifier().fit(frame, "y", np.ones(5))
    with pytest.raises(ValueError, match=r"partition of X has \d+ rows.* of y has 1000"):
        classifier().fit(frame[frame.a > 0][COLUMNS], frame.y)


def test_rows_in_another_order_are_refused(anywhere):
    frame = lazy(TABLE)
    with pytest.raises(ValueError, match=r"X and y have the same index labels in another order"):
        classifier().fit(frame[COLUMNS], frame.y.map_partitions(lambda y: y.iloc[::-1]))


def test_other_collections_are_refused():
    with pytest.raises(TypeError, match="X is a Dask Bag"):
        classifier().fit(dask.bag.from_sequence(X), Y)
    with pytest.raises(ValueError, match="Expected X to be a 2D table"):
        classifier().fit(lazy(TABLE).a, Y)


@both_layouts
@pytest.mark.parametrize("n_partitions", [1, 8])
def test_empty_and_single_partitions(anywhere, layout, n_partitions):
    table = TABLE.assign(keep=TABLE.index // 500 % 2 == 1)
    frame = lazy(table, n_partitions)
    model = classifier(layout).fit(frame[frame.keep].drop(columns="keep"), "y")
    assert_same(model, classifier(layout).fit(TABLE[table.keep], "y"))


def test_no_rows_at_all(anywhere):
    frame = lazy(TABLE)
    with pytest.raises(ValueError, match="Found 0 sample"):
        classifier().fit(frame[frame.a > 99], "y")


def test_lazy_weights_repeat_and_remove_rows(anywhere):
    table = TABLE.assign(w=TABLE.index % 3)
    frame = lazy(table)
    model = classifier().fit(frame[COLUMNS], frame.y, frame.w)

    repeated = classifier().fit(TABLE.loc[TABLE.index.repeat(table.w)], "y")
    np.testing.assert_allclose(model.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


def test_lazy_weights_of_a_grid(anywhere):
    table = TABLE.assign(w=TABLE.index % 3)
    frame, kept = lazy(table), table[table.w > 0]
    model = classifier("grid").fit(frame[COLUMNS], frame.y, frame.w)
    assert_same(model, classifier("grid").fit(kept[COLUMNS], kept.y, kept.w))


@both_layouts
def test_large_partitions_are_sliced(anywhere, layout):
    with dask.config.set({"dill_learn.task-size": 600 * 4 * 8}):
        model = classifier(layout).fit(lazy(TABLE, 2), "y")
        source = source_of(lazy(TABLE, 2), None, None)
        found = survey(model._model, model._model.state.reader, source, model._settings())
    assert [receipt.n_rows for receipt in found.receipts] == [500] * 8
    assert_same(model, classifier(layout).fit(TABLE, "y"))


def test_tiny_partitions_share_tasks(client):
    started = client.cluster.scheduler.n_tasks
    with dask.config.set({"dill_learn.task-rows": "auto"}):
        model = classifier().fit(lazy(TABLE, 200), "y")
    assert client.cluster.scheduler.n_tasks - started < 60
    assert_same(model, classifier().fit(TABLE, "y"))


DERIVED = {
    "persisted": lambda frame: frame.persist(),
    "centred": lambda frame: frame.assign(a=frame.a - frame.a.min()),
    "split": lambda frame: frame.repartition(npartitions=40),
    "shuffled": lambda frame: frame.shuffle("a"),
    "joined": lambda frame: frame.merge(lazy(pd.DataFrame({"y": ["same"]}), 1), on="y"),
}


@pytest.mark.parametrize("step", DERIVED)
def test_partitions_that_share_tasks(anywhere, step):
    frame = DERIVED[step](frame_of())
    assert_same(classifier().fit(frame[COLUMNS], frame.y), classifier().fit(frame.compute(), "y"))


def test_a_result_that_all_partitions_need_is_not_computed_for_each(anywhere, tmp_path):
    offset = frame_of(1, on_read(tmp_path, 0, (), None)).a.min()
    frame = frame_of(12, first=1)
    classifier().fit(frame.assign(a=frame.a - offset), "y")
    assert times_read(tmp_path) == 1


def test_the_graph_is_built_once(monkeypatch):
    built = []
    original = Blocks.of.__func__
    monkeypatch.setattr(Blocks, "of", classmethod(lambda *a: built.append(1) or original(*a)))
    classifier().fit(frame_of(20), "y")
    assert built == [1]


def _noisy(partition):
    return partition.assign(a=np.random.default_rng().random(len(partition)))


@both_layouts
def test_a_source_that_does_not_repeat_is_detected(anywhere, layout):
    model = classifier(layout).fit(frame_of(2), "y")
    with pytest.raises(RuntimeError, match="gave other rows when it was read again"):
        model.partial_fit(frame_of(4).map_partitions(_noisy), "y")
    assert model.n_samples_seen_ == 1000


def test_a_bad_last_partition_leaves_the_model_alone(anywhere):
    table = TABLE[COLUMNS].assign(y=TABLE.a * 2)
    model = regressor().fit(lazy(table), "y")
    table.loc[3999, "y"] = np.nan
    with pytest.raises(ValueError, match="target is missing"):
        model.partial_fit(lazy(table), "y")
    assert_same(model, regressor().fit(table.assign(y=TABLE.a * 2), "y"))
