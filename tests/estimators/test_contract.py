"""scikit-learn's contract, and what it leaves unchecked."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid

X, y = make_moons(400, noise=0.2, random_state=0)
BOTH = pytest.mark.parametrize("kind", [LatticeClassifier, LatticeRegressor])


@parametrize_with_checks([LatticeClassifier(), LatticeRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_searched_pipeline():
    pipeline = make_pipeline(StandardScaler(), LatticeClassifier(layout=Pyramid()))
    grid = {
        "latticeclassifier__cell": ["vector", "linear"],
        "latticeclassifier__layout__n_lattices": [1, 4],
    }
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.9
    assert len(set(search.cv_results_["mean_test_score"])) > 1


@BOTH
def test_a_pickled_model_goes_on_like_the_original(kind):
    model = kind().fit(X[:300], y[:300])
    twin = pickle.loads(pickle.dumps(model))
    assert not hasattr(clone(model), "n_cells_")
    for estimator in (model, twin):
        estimator.partial_fit(X[300:], y[300:])
    assert np.array_equal(model.predict(X), twin.predict(X))


@pytest.mark.parametrize("cell", ["vector", "linear", "rbf"])
def test_predicting_changes_nothing(cell):
    model = LatticeClassifier(cell=cell).fit(X, y)
    before = pickle.dumps(model._model.store.shard), model.n_cells_, model.nbytes_
    model.predict_proba(np.random.default_rng(0).normal(0, 5, (2000, 2)))
    assert (pickle.dumps(model._model.store.shard), model.n_cells_, model.nbytes_) == before


def test_scores_equal_scikit_learns_when_taken_a_part_at_a_time(monkeypatch):
    monkeypatch.setattr("dill_learn._engine.source._PART_ROWS", 1)
    weight = np.random.default_rng(0).random(400)
    classifier = LatticeClassifier().fit(X[::4], y[::4])
    expected = accuracy_score(y, classifier.predict(X), sample_weight=weight)
    assert classifier.score(X, y, weight) == pytest.approx(expected)
    targets = np.column_stack([1e9 + y, np.sort(X[:, 0])])
    regressor = LatticeRegressor().fit(X[::4], targets[::4])
    expected = r2_score(targets, regressor.predict(X), sample_weight=weight)
    assert regressor.score(X, targets, weight) == pytest.approx(expected)


REFUSED = {
    "X has 3 features, but": (np.ones((5, 3)), y[:5]),
    "missing .NaN. or infinite in 2 of 4 rows": (X[:4], [0, np.nan, 1, np.inf]),
    r"0 feature\(s\)": (np.ones((5, 0)), y[:5]),
    "X has 5 rows and y has 4": (X[:5], y[:4]),
    "Reshape your data": (X[0], y[:2]),
    "no column 'label'": (pd.DataFrame(X, columns=["a", "b"]), "label"),
    "(?i)negative": (X[:2], y[:2], [1, -1]),
}


@BOTH
@pytest.mark.parametrize("cause", REFUSED)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_refused_batch_leaves_the_model_as_it_was(kind, cause, method):
    if method == "fit" and cause.startswith("X has 3"):
        return
    model = kind(cell="vector").fit(X[:60], y[:60])
    model.predict(X)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(
            **dict(zip(("X", "y", "sample_weight"), REFUSED[cause], strict=False))
        )
    assert pickle.dumps(model) == before


def test_a_bad_row_in_the_last_part_stops_the_first_from_being_learned():
    model = LatticeRegressor(cell="vector").fit(X, y)
    many, targets = np.tile(X, (200, 1)), np.tile(y, 200).astype(float)
    targets[-1] = np.nan
    with pytest.raises(ValueError, match="1 of 80,000 rows"):
        model.partial_fit(many, targets)
    assert model.n_samples_seen_ == 400


def test_a_change_in_the_number_of_targets_is_refused():
    model = LatticeRegressor(cell="vector").fit(X, y)
    with pytest.raises(ValueError, match=r"y has 2 column\(s\), but the model predicts 1"):
        model.partial_fit(X, X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cell", "tree"),
        ("layout", "grid"),
        ("max_memory", "lots"),
        ("max_memory", 100),
        ("forgetting", -3),
        ("class_weight", "even"),
        ("class_weight", {0: "heavy"}),
        ("class_weight", np.ones(2)),
        ("missing_target", "skip"),
        ("n_jobs", 0),
        ("progress", "yes"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        LatticeClassifier(**{name: value}).fit(X, y)


def test_a_bad_argument_is_named():
    with pytest.raises(ValueError, match="sample_weight takes the weights"):
        LatticeRegressor().fit(X, y, sample_weight="weight")
    with pytest.raises(ValueError, match="coverage must lie"):
        LatticeRegressor(cell="vector").fit(X, y).predict_interval(X, "90%")


def test_a_numpy_integer_names_the_target():
    table = pd.DataFrame(np.column_stack([X, y]))
    assert LatticeRegressor(cell="vector").fit(table, np.int64(1)).target_name_ == 1
