"""A loaded model is the one that was saved, and goes on as if it had never stopped."""

import datetime as dt
import json
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError

import dill_learn
from dill_learn import CheckpointError, LatticeClassifier, LatticeRegressor, load
from dill_learn._checkpoint import Trust, Writer, open_folder, open_generation
from dill_learn._core.hashing import shard_of
from dill_learn._core.table import SumTable
from dill_learn._engine.shard import Shard
from dill_learn._format.kinds import BY_NAME
from tests.checkpoint.models import KINDS, assert_same, files, new, rows, run


def test_learning_goes_on_in_a_new_process(tmp_path):
    models = {kind: new(kind).partial_fit(*rows(0)) for kind in (*KINDS, "estimators")}
    for kind, model in models.items():
        model.save(tmp_path / kind)
    script = """
        for path in sys.argv[1:]:
            load(path).partial_fit(*rows(1, 900)).partial_fit(*rows(2)).save(path)
    """
    run(script, *(tmp_path / kind for kind in models))
    for kind, model in models.items():
        assert_same(load(tmp_path / kind), model.partial_fit(*rows(1, 900)).partial_fit(*rows(2)))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(steps=st.lists(st.sampled_from([1, 40, 400, "save", "load", "predict"]), max_size=9))
def test_any_sequence_of_learn_save_load_and_predict(kind, steps, tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    model, learned, saved = new(kind).partial_fit(*rows(100, 50)), [(100, 50)], None
    for seed, step in enumerate([*steps, "save", "load"]):
        if step == "save":
            model.save(path)
            saved = list(learned)
        elif step == "load" and saved:
            model, learned = load(path), list(saved)
        elif step == "predict":
            model.predict(rows(seed)[0])
        elif step != "load":
            model.partial_fit(*rows(seed, step))
            learned.append((seed, step))
    straight = new(kind)
    for batch in learned:
        straight.partial_fit(*rows(*batch))
    assert_same(model, straight)


@pytest.mark.parametrize("kind", KINDS)
def test_a_class_first_seen_after_loading(kind, tmp_path):
    X, y = rows(0)
    new(kind).fit(X, np.array(list("dcba"))[y]).save(tmp_path)
    model = load(tmp_path).partial_fit(X + 9, np.full(len(X), "e"))
    assert model.classes_.tolist() == list("abcde")
    np.testing.assert_allclose(model.predict_proba(np.vstack([X, X + 9])).sum(axis=1), 1)
    assert (model.predict(X + 9) == "e").mean() > 0.9


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 7, 1000, 2**60]),
        np.array([True, False, True, False]),
        np.array(["é", "b", "", "d"], dtype=object),
        np.array([b"a", b"b", b"c", b"d"]),
        np.arange(4).astype("M8[D]"),
        np.array([dt.date(2024, 1, day) for day in (1, 2, 3, 4)]),
        pd.date_range("2024", periods=4, tz="Asia/Tokyo"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(labels, tmp_path):
    X, y = rows(0)
    model = new("pyramid").fit(X, pd.Series(labels[y]) if hasattr(labels, "tz") else labels[y])
    model.save(tmp_path)
    assert repr(load(tmp_path).predict(X).tolist()) == repr(model.predict(X).tolist())
    assert load(tmp_path).classes_.dtype == model.classes_.dtype


def test_parameters_metadata_and_history_are_saved(tmp_path):
    model = new("pyramid", class_weight={0: 2.0}, random_state=np.random.RandomState(3), n_jobs=1)
    model.fit(*rows(0)).partial_fit(*rows(1)).metadata_["files"] = ["a.parquet"]
    assert model._last_saved is None
    model.save(tmp_path)
    back = load(tmp_path)
    assert back.metadata_ == {"files": ["a.parquet"]}
    assert (back.class_weight, back.n_jobs, back.layout.sample_size) == ({0: 2.0}, 1, 500)
    assert back.random_state.rand() == model.random_state.rand()
    assert repr(back._model.state.history) == repr(model._model.state.history)
    assert back._last_saved == model._last_saved
    assert back._last_saved[::2][:2] == (str(tmp_path), 1)


class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.mean_ = np.average(y, axis=0, weights=sample_weight)
        return self

    def predict(self, X):
        return np.array([self.mean_] * len(X))


@pytest.mark.parametrize(
    ("name", "change"),
    [("schema", {"novelty": 1}), ("reader", {"seed": ...}), ("sum-table", {"keys": ...})],
)
def test_a_class_with_other_fields_is_refused_by_name(name, change, tmp_path, monkeypatch):
    def fields_of(value, pickling, ours=BY_NAME[name].fields_of):
        return {field: item for field, item in (ours(value) | change).items() if item is not ...}

    monkeypatch.setattr(BY_NAME[name], "fields_of", fields_of)
    new("pyramid").fit(*rows(0)).save(tmp_path)
    with pytest.raises(CheckpointError, match=f"'{name}' does not match.*{next(iter(change))}"):
        load(tmp_path)


def test_an_unknown_parameter_is_refused_by_name(tmp_path):
    model = new("grid").fit(*rows(0))
    model.get_params = lambda deep: {"novelty": 1}
    model.save(tmp_path)
    with pytest.raises(CheckpointError, match=r"'LatticeClassifier' does not match.*novelty"):
        load(tmp_path)


def test_a_cell_of_ones_own_must_be_trusted_to_load_but_not_to_resume(tmp_path):
    def fit():
        model = LatticeRegressor(cell=Mean(), layout=dill_learn.Grid(1.0))
        return model.fit(*rows(0), checkpoint=tmp_path)

    model = fit()
    with pytest.raises(CheckpointError, match=r"trusted=\['.*\.Mean'\]"):
        load(tmp_path)
    assert_same(load(tmp_path, trusted=[Mean]), model)
    assert_same(fit(), model)


def test_a_checkpoint_is_one_zarr_hierarchy_that_records_versions(tmp_path):
    new("pyramid").fit(*rows(0)).save(tmp_path)
    with warnings.catch_warnings(action="error"):
        members = dict(zarr.open_group(tmp_path, mode="r").members(max_depth=None))
    assert all(m[:].shape == m.shape for m in members.values() if isinstance(m, zarr.Array))
    manifest = members["generation-000001"].attrs["dill_learn"]
    assert (manifest["format"], manifest["versions"]["sklearn"]) == (3, sklearn.__version__)


def test_two_generations_are_kept(tmp_path):
    model = new("pyramid")
    for seed in range(4):
        model.partial_fit(*rows(seed)).save(tmp_path)
    kinds = sorted(path.name.split("-")[0] for path in tmp_path.iterdir())
    assert kinds == [*sorted(["generation", "predictor", "shard", "training"] * 2), "zarr.json"]
    seen = [load(tmp_path, generation=g).n_samples_seen_ for g in (None, 4, 3, "previous")]
    assert seen == [1200, 1200, 900, 900]
    with pytest.raises(CheckpointError, match=r"no generation 2, only \[3, 4\]"):
        load(tmp_path, generation=2)


def some_shards(n_shards, n_cells=3000, width=3):
    rng = np.random.default_rng(0)
    keys = rng.integers(0, 2**64, n_cells, np.uint64)
    return Shard({"t": SumTable.of(keys, rng.normal(size=(n_cells, width)))}).split(n_shards)


def save_shards(path, shards):
    with Writer(open_folder(path)) as writer:
        n = len(shards)
        return writer.save({}, lambda write: [write(s, i, n) for i, s in enumerate(shards)])


@settings(max_examples=12)
@given(st.integers(1, 7), st.integers(1, 7))
def test_any_number_of_shards_loads_as_any_other(tmp_path_factory, saved, wanted):
    generation = save_shards(tmp_path_factory.mktemp("shards"), some_shards(saved))
    for index, expected in enumerate(some_shards(wanted)):
        table, twin = generation.loader(index, wanted, Trust())().tables["t"], expected.tables["t"]
        assert len(table) == len(twin) and (shard_of(table.keys, wanted) == index).all()
        np.testing.assert_array_equal(table.values[table.find(twin.keys)], twin.values)


def test_only_changed_shards_are_written_again(tmp_path):
    shards = some_shards(4)
    first = save_shards(tmp_path, shards)
    shards[2].tables["t"].sums[5, 1] += 1
    second = save_shards(tmp_path, shards)
    assert [a == b for a, b in zip(first.shards, second.shards, strict=True)] == [1, 1, 0, 1]
    assert open_generation(open_folder(tmp_path)).shards == second.shards


@pytest.mark.parametrize("n_shards", [1, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_loading_100_000_cells_needs_little_memory_and_few_files(
    kind, n_shards, tmp_path, monkeypatch
):
    X = np.random.default_rng(0).uniform(size=(22_000 if kind == "grid" else 30_000, 4))
    y = (np.sin(40 * X[:, 0]) * np.sin(40 * X[:, 1]) > 0).astype(int)
    if kind == "grid":
        model = LatticeClassifier(layout=dill_learn.Grid(0.02))
    else:
        layout = dill_learn.Pyramid(n_lattices=8, sample_size=20_000, replan=False)
        model = LatticeClassifier(cell="vector", layout=layout)
    piece = model.fit(X, y)._model.store.shard.nbytes // n_shards + 1
    monkeypatch.setattr("dill_learn._estimators.snapshots._PIECE_BYTES", piece)
    model.save(tmp_path)
    assert len(list(tmp_path.glob("shard-*"))) == n_shards
    assert model.n_cells_ >= 100_000 and len(files(tmp_path)) < 100
    load(tmp_path)  # Imports are not the model's memory.
    tracemalloc.start()
    try:
        loaded = load(tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    print(f"{loaded.n_cells_} cells, {len(files(tmp_path))} files, {peak / loaded.nbytes_:.2f}")
    assert peak < 2 * loaded.nbytes_


def test_there_must_be_a_model_to_save_and_a_checkpoint_to_load(tmp_path):
    with pytest.raises(NotFittedError):
        new("pyramid").save(tmp_path / "model")
    with pytest.raises(FileNotFoundError, match="no checkpoint"):
        load(tmp_path / "model")
    (tmp_path / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group"}))
    with pytest.raises(CheckpointError, match="not a dill_learn checkpoint"):
        load(tmp_path)
    with pytest.raises(TypeError, match="path or a URL"):
        load(True)
