"""An export answers as its model does, for every kind of plan."""

import functools
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, projections, serving
from dill_learn._core.hashing import hash_coordinates
from dill_learn._export.coded import CodedTable
from dill_learn._export.parents import parents_of
from dill_learn._pyramid.lattices.nested.rbf import RbfLattice
from dill_learn._pyramid.planning import landmarks
from tests.checkpoint.models import run
from tests.serving.models import MAKERS, WHOLE, answers, as_json, few, fitted, mixed, thirds


@pytest.mark.parametrize("name", MAKERS)
def test_it_answers_as_the_model_does(name, exported):
    (model, X), predictor = fitted(name), serving.load(exported(name))
    expected, found = answers(model, X), answers(predictor, X)
    assert found.shape == expected.shape and (expected.std(axis=0) > 0).any()
    errors = np.abs(found - expected) / (1 if hasattr(model, "classes_") else expected.std(axis=0))
    assert np.mean(errors**2) <= (0 if name in WHOLE else 0.002)
    assert predictor.predict(X).dtype == model.predict(X).dtype
    assert predictor.predict(X[:0]).shape == model.predict(X[:0]).shape
    assert predictor.n_features_in_ == model.n_features_in_
    if hasattr(model, "classes_"):
        np.testing.assert_array_equal(predictor.classes_, model.classes_)
    elif not name.startswith("grid"):
        bounds = model.predict_interval(X, 0.8)
        assert (
            np.abs(predictor.predict_interval(X, 0.8) - bounds) / bounds.std(axis=0)
        ).mean() < 0.02


def test_the_models_have_every_kind_of_lattice(exported):
    exports = [serving.load(exported(name))._export for name in MAKERS.keys() - WHOLE]
    plans = [export.plan for export in exports]
    kinds = {
        kind for each_plan in plans for part in each_plan.parts for kind in part.lattice_counts()
    }
    assert kinds == {
        "vector",
        "linear",
        "rbf",
        "keyed",
        "keyed linear",
        "words",
        "summed",
        "recent",
    }
    ensembles = [ensemble for plan in plans for ensemble in plan.ensembles]
    assert any(len(plan.ensembles) > 1 for plan in plans) and any(
        ensemble.dated for ensemble in ensembles
    )
    assert any(
        getattr(lattice, "projection", None) is not None
        for e in ensembles
        for lattice in e.lattices
    )
    assert any(p.blend and len(p.blend.response.outputs) < p.n_outputs for p in plans)
    assert any(
        len(getattr(t, "unsolved", ())) for export in exports for t in export.tables.values()
    )


def test_a_large_model_shrinks_and_keeps_its_score(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(120_000, 4))
    y = np.sin(3 * X[:, 0]) * X[:, 1] + random.normal(0, 0.3, len(X))
    model = LatticeRegressor(cell="vector", layout=few(4, sample_size=10_000, effort="fast"))
    model.fit(X[20_000:], y[20_000:]).export(path := tmp_path / "model")
    predictor, X, y = serving.load(path), X[:20_000], y[:20_000]
    assert model.nbytes_ > 15 * path.stat().st_size
    assert (
        sum(len(table.records) for table in predictor._export.tables.values()) < model.n_cells_ / 2
    )
    assert 1 - np.mean((predictor.predict(X) - y) ** 2) / y.var() > model.score(X, y) - 0.003


def test_a_key_leads_to_the_parent_that_its_rows_have():
    model, X = fitted("linear_with_two_targets")[0], mixed(1500, 1, (0, 250), ("Oslo",) * 4)[0]
    ensemble, tables = model._model.plan.ensembles[0], model._model.store.shard.tables
    view = ensemble.encoding.view(model._state.reader.features(X).matrix)
    for lattice in ensemble.lattices:
        rows = lattice.find(tables[lattice.name], view)
        parents, learned = parents_of(lattice.geometry, tables[lattice.name]), rows[1:] >= 0
        np.testing.assert_array_equal(parents[rows[1:]][learned], rows[:-1][learned])


@given(st.integers(0, 3000), st.integers(1, 70_000))
def test_a_coded_table_finds_its_own_keys_and_no_others(n, n_values):
    keys = hash_coordinates(np.arange(2 * n).reshape(-1, 1))
    sums = (np.arange(n) % n_values).reshape(-1, 1) * [1.0, -0.5]
    table = CodedTable.of(keys[:n], sums)
    np.testing.assert_array_equal(table.sums[table.find(keys[:n])], sums)
    assert (table.find(keys[n:]) == -1).all() and len(table) == min(n, n_values)


def test_it_holds_no_training_row_and_no_text_of_one(tmp_path):
    X, y = mixed(500, 0, towns=("Llanfairpwll", "Oslo"))
    model = LatticeRegressor(cell="linear", layout=few()).fit(X, y)
    model.metadata_["note"] = "Llanfairpwll"
    model.export(tmp_path / "model")
    content = pickle.dumps(serving.load(tmp_path / "model")._export)
    inner = X["a"].to_numpy()[X["a"].abs() < 1]
    assert sum(value.tobytes() in pickle.dumps(model) for value in inner) == len(inner)
    # The few are quantiles, at which features bend.
    assert sum(value.tobytes() in content for value in inner) < 10 and b"Llanf" not in content


@pytest.mark.parametrize("stored_by", [2, 3])
def test_no_landmark_is_a_row_or_nearer_to_one_than_a_stranger_is(stored_by, tmp_path):
    X, strangers = np.random.default_rng(0).normal(size=(2, 400, 4))
    with pytest.MonkeyPatch.context() as patch:
        if stored_by == 2:  # Its landmarks were the first rows.
            patch.setattr(landmarks, "mixed_points", lambda x, count, seed: x[:count].copy())
            patch.setattr(landmarks, "RbfLattice", functools.partial(RbfLattice, on_rows=True))
        model = LatticeRegressor(cell="rbf").fit(X, np.sin(X).sum(axis=1))
    model.export(tmp_path / "model")
    predictor = serving.load(tmp_path / "model")
    (ensemble,) = predictor._export.plan.ensembles
    (cell,) = ensemble.mixture.lattices
    ours, theirs = (
        cdist(cell.inputs(ensemble.encoding.view(rows)), cell.landmarks).min(axis=1)
        for rows in (X, strangers)
    )
    assert np.quantile(ours, 0.02) > 0.5 * np.quantile(theirs, 0.02) and ours.min() > 1e-3
    assert r2_score(np.sin(strangers).sum(axis=1), predictor.predict(strangers)) > 0.97


def test_the_row_of_a_new_category_is_not_kept_as_its_sums(tmp_path):
    model = LatticeRegressor(cell="linear", layout=few(replan=False)).fit(*mixed(1500, 0))
    model.partial_fit(*mixed(1, 1, towns=("Kyiv",)))
    model.export(tmp_path / "model")
    exact, found = model._model.store.shard.tables, 0
    for name, table in serving.load(tmp_path / "model")._export.tables.items():
        for cell in getattr(table, "unsolved", ()):
            found += 1
            assert np.isin(cell[1:][cell[1:] != 0], exact[name].values).mean() == 0
    assert found


def test_a_model_that_has_learned_nothing_yet(tmp_path):
    with pytest.raises(NotFittedError):
        LatticeClassifier().export(tmp_path / "model")
    (empty := fitted("linear_with_two_targets")[0].empty_copy()).export(tmp_path / "model")
    X = fitted("linear_with_two_targets")[1]
    np.testing.assert_allclose(serving.load(tmp_path / "model").predict(X), empty.predict(X))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"cell": Ridge(), "layout": few(1)}, r"cells are Ridge\(\) cannot be exported"),
        ({"cell": Ridge(), "layout": Grid(5.0)}, r"cells are Ridge\(\) cannot be exported"),
        (
            {"layout": Grid(projection=projections.TransformerProjection(StandardScaler()))},
            r"it uses StandardScaler\(\)",
        ),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_reason(settings, reason, tmp_path):
    X = np.random.default_rng(0).random((60, 2))
    with pytest.raises(ValueError, match=reason):
        LatticeRegressor(**settings).fit(X, X[:, 0]).export(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_predictor_has_the_methods_of_its_task(exported):
    regressor, classifier = (serving.load(exported(n)) for n in ("counts", "words"))
    assert not hasattr(regressor, "classes_") and not hasattr(regressor, "partial_fit")
    with pytest.raises(AttributeError, match="needs a classifier"):
        regressor.predict_proba_one({})
    with pytest.raises(AttributeError, match="needs a regressor"):
        classifier.predict_interval(fitted("words")[1])
    with pytest.raises(ValueError, match="coverage must lie between"):
        regressor.predict_interval(fitted("counts")[1], 90)


def test_a_cluster_exports_the_same_and_frames_are_answered_lazily(client, tmp_path):
    X, y = mixed(4000, 0)
    local = LatticeClassifier(cell="vector", layout=few()).fit(X, thirds(y))
    frame = dd.from_pandas(X.assign(y=thirds(y)), npartitions=3)
    sharded = LatticeClassifier(cell="vector", layout=few()).fit(frame, "y")
    assert sharded.describe()["shards"] > 1
    local.export(tmp_path / "local")
    sharded.export(tmp_path / "sharded")
    expected, predictor = serving.load(tmp_path / "local"), serving.load(tmp_path / "sharded")
    (tmp_path / "sharded").unlink()  # Workers need not see the file.
    labels, shares = frame.assign(p=predictor.predict(frame)), predictor.predict_proba(frame)
    assert isinstance(shares, dd.DataFrame) and list(shares.columns) == list(local.classes_)
    np.testing.assert_allclose(shares.compute(), expected.predict_proba(X), atol=1e-3)
    np.testing.assert_array_equal(labels.compute()["p"], predictor.predict(X))


def test_many_threads_get_the_answers_of_one(exported):
    X, predictor = fitted("keyed_and_summed")[1], serving.load(exported("keyed_and_summed"))
    rows = X.to_dict("records")

    def work(_):
        return [*map(predictor.predict_proba_one, rows), predictor.predict_proba(X).tolist()]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(16)))
    assert results == [work(0)] * 16


def test_cells_stay_in_the_mapped_file_and_a_pickle_brings_them(exported):
    path, X = exported("keyed_and_summed"), fitted("keyed_and_summed")[1]
    predictor = serving.load(path)
    largest = max((getattr(t, "records", ()) for t in predictor._export.tables.values()), key=len)
    assert np.shares_memory(largest, np.frombuffer(predictor._content, np.uint8))
    if hasattr(psutil.Process, "memory_maps"):
        assert os.fspath(path) in [region.path for region in psutil.Process().memory_maps()]
    twin = pickle.loads(pickle.dumps(predictor))
    assert twin.predict_proba_one(X.iloc[0]) == predictor.predict_proba_one(X.iloc[0])


def test_serving_loads_no_dask_and_no_scikit_learn(exported):
    script = f"""
        import sys, warnings
        from dill_learn import serving
        warnings.simplefilter("ignore")
        for path in {[str(exported(name)) for name in ("counts", "words", "forgetting")]}:
            predictor = serving.load(path)
            row = dict.fromkeys(predictor.feature_names_in_)
            predictor.predict_one(row), predictor.predict([row, row])
        print(sorted({{"dask", "distributed", "sklearn", "zarr"}} & sys.modules.keys()))
    """
    assert run(script, prelude="") == "[]\n"


@pytest.mark.parametrize(
    "labels", [[False, True], [3, 1000], ["b", "a"], pd.to_datetime(["2024-01-01", "2025-01-01"])]
)
def test_labels_come_back_with_their_type(labels, tmp_path):
    X = np.arange(40.0).reshape(-1, 1)
    y = pd.Series(labels).repeat(20)
    model = LatticeClassifier(cell="vector", layout=few(1)).fit(X, y)
    model.export(tmp_path / "model")
    predictor = serving.load(tmp_path / "model")
    assert [predictor.predict_one([0]), predictor.predict_one([39])] == list(labels)
    assert predictor.predict(X).dtype == model.predict(X).dtype
    assert isinstance(predictor.predict_one([0]), np.datetime64 | type(labels[0]))


@pytest.mark.parametrize("name", sorted(MAKERS.keys() - WHOLE))
def test_contributions_are_close_to_the_models(name, exported):
    (model, X), predictor = fitted(name), serving.load(exported(name))
    X = X[:100]
    output = model.classes_[-1] if hasattr(model, "classes_") else 0
    expected, found = (each.contributions(X, output=output) for each in (model, predictor))
    assert list(found) == list(expected) and found.index.equals(expected.index)
    moves = expected.drop(columns="(base)")
    assert ((found - expected)[moves.columns] ** 2).sum().sum() < 0.05 * (moves**2).sum().sum()
    one = predictor.contributions_one(as_json(X)[1], output=output)
    assert one == pytest.approx(found.iloc[1].to_dict())
