"""`calibrate`, and the intervals that a model has straight after `fit`."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

import dill_learn
from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid


def rows(n, seed, noise=1.0, growth=10.0):
    """The noise grows along `calm`, which says nothing of the mean."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.random((n, 3)), columns=["a", "b", "calm"])
    size = 0.1 * noise * growth ** X["calm"]
    return X, 3 * X["a"] + np.sin(4 * X["b"]) + size * random.normal(size=n)


def labelled(n, seed, shift=0.0, n_classes=2):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, n_classes))
    scores = 1.5 * X + shift * (np.arange(n_classes) == 1) + random.gumbel(size=X.shape)
    return X, np.array(list("zyxw"))[scores.argmax(axis=1)]


def inside(model, X, y, coverage=0.9):
    lower, upper = model.predict_interval(X, coverage).T
    return pd.Series((lower <= y) & (y <= upper))


def quick(**options):
    return LatticeRegressor(**{"cell": "vector", "layout": Pyramid(n_lattices=4), **options})


@pytest.mark.parametrize("cell", ["auto", "vector"])
def test_intervals_follow_the_noise_straight_after_fit(cell):
    model, (X, y) = LatticeRegressor(cell=cell).fit(*rows(10_000, 0)), rows(8000, 1)
    assert inside(model, X, y).groupby(X["calm"] // 0.25).mean().between(0.85, 0.95).all()


def test_a_pyramid_of_estimators_gives_intervals_once_it_is_calibrated():
    model, (X, y) = quick(cell=Ridge()).fit(*rows(2000, 0)), rows(4000, 2)
    with pytest.raises(ValueError, match="after calibrate"):
        model.predict_interval(X)
    assert inside(model.calibrate(*rows(4000, 1)), X, y).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("options", [{}, {"forgetting": 5000}], ids=str)
def test_calibrating_restores_coverage_and_leaves_predictions_alone(options):
    model, (X, y) = quick(**options).fit(*rows(2000, 0, growth=1)), rows(6000, 2)
    before = model.predict(X)
    model.calibrate(*rows(4000, 1))
    np.testing.assert_array_equal(model.predict(X), before)
    assert model.n_samples_seen_ == 2000
    assert inside(model, X, y).groupby(X["calm"] // 0.25).mean().between(0.85, 0.95).all()
    assert inside(model, X, y, 0.5).mean() == pytest.approx(0.5, abs=0.03)


def test_a_shifted_target_is_covered_by_intervals_that_hold_the_prediction():
    model, (X, y) = quick().fit(*rows(2000, 0, growth=1)), rows(6000, 1, growth=1)
    model.calibrate(X[:3000], y[:3000] + 0.12)
    assert inside(model, X[3000:], y[3000:] + 0.12, 0.5).mean() == pytest.approx(0.5, abs=0.04)
    assert inside(model, X, model.predict(X), 0.5).mean() > 0.999


@pytest.mark.parametrize("options", [{}, {"cell": "linear"}, {"forgetting": 5000}], ids=str)
def test_counts_get_no_negative_bound(options):
    X = rows(3000, 0)[0]
    y = np.random.default_rng(0).poisson(3 * X["a"] ** 2)
    model = quick(**options).fit(X[:2000], y[:2000])
    assert model.predict_interval(X, 0.99).min() == 0
    assert model.calibrate(X[2000:], y[2000:]).predict_interval(X, 0.99).min() == 0


def test_the_range_grows_with_the_targets_that_are_learned_or_merged():
    X, y = rows(1000, 0)
    model = quick(layout=Pyramid(replan=False)).fit(X, y)
    other = model.empty_copy().partial_fit(X, y - 200)
    assert model.predict_interval(X, 0.999).max() == y.max()
    assert model.partial_fit(X, y + 100).predict_interval(X).min() > y.max()
    assert model.merge(other).predict_interval(X).max() < y.min()


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_follow_a_change_in_the_classes_shares(n_classes):
    model = LatticeClassifier(cell="linear").fit(*labelled(2000, 0, 0.0, n_classes))
    X, y = labelled(4000, 2, 2.0, n_classes)
    before = log_loss(y, model.predict_proba(X))
    recent = labelled(2000, 1, 2.0, n_classes)
    after = model.calibrate(*recent).predict_proba(X)
    assert log_loss(y, after) < 0.85 * before
    np.testing.assert_allclose(
        after.mean(axis=0), (y[:, None] == model.classes_).mean(0), atol=0.02
    )
    np.testing.assert_array_equal(model.predict(X), model.classes_[after.argmax(axis=1)])
    np.testing.assert_array_equal(model.calibrate(*recent).predict_proba(X), after)
    assert model.partial_fit(X[:3], ["new"] * 3).predict_proba(X).shape[1] == n_classes + 1


def test_a_calibration_is_stored_and_lasts_until_the_next_plan(tmp_path):
    model, (X, y) = quick().fit(*rows(2000, 0)), rows(3000, 2, noise=3)
    model.calibrate(*rows(2000, 1, noise=3)).save(tmp_path / "m")
    for twin in (dill_learn.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict_interval(X), model.predict_interval(X))
    assert inside(model.partial_fit(*rows(200, 3)), X, y).mean() > 0.87
    assert inside(model.partial_fit(*rows(4000, 4)), X, y).mean() < 0.7


def test_a_cluster_calibrates_as_one_process_does_on_a_bounded_sample(client):
    X, y = rows(12_000, 1, noise=2)
    frame = dd.from_pandas(X.assign(y=y).sample(frac=1, random_state=0), npartitions=5)
    old = rows(1500, 0)
    here = quick(max_memory="2MB").fit(*old).calibrate(X, y)
    there = quick(max_memory="2MB").fit(dd.from_pandas(old[0].assign(y=old[1]), 2), "y")
    np.testing.assert_allclose(
        there.calibrate(frame, "y").predict_interval(X), here.predict_interval(X), atol=1e-6
    )


def test_weights_count_as_repeats():
    model, (X, y) = quick().fit(*rows(2000, 0, growth=1)), rows(2000, 1, growth=1)
    wild = np.arange(2000) % 2 == 0
    y = y + wild * np.random.default_rng(0).normal(size=2000)
    light, heavy = (
        np.ptp(model.calibrate(X, y, np.where(wild, w, 1.0)).predict_interval(X), axis=1).mean()
        for w in (0.01, 100.0)
    )
    assert heavy > 3 * light


def test_what_cannot_calibrate_is_refused_and_changes_nothing():
    X, y = labelled(400, 0)
    with pytest.raises(NotFittedError):
        LatticeClassifier().calibrate(X, y)
    with pytest.raises(ValueError, match="A Grid cannot be calibrated"):
        LatticeClassifier(layout=Grid()).fit(X, y).calibrate(X, y)
    model = LatticeClassifier(cell="vector").fit(X[:200], y[:200])
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="at least 30 rows"):
        model.calibrate(X[-5:], y[-5:])
    with pytest.raises(ValueError, match="at least two of the model's classes"):
        model.calibrate(X, ["z"] * 400)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    with pytest.warns(UserWarning, match="seems to have learned these rows"):
        model.calibrate(X[:200], y[:200])
    with pytest.warns(UserWarning, match="never learned are left out: 'q'"):
        model.calibrate(X[200:], ["q", *y[201:]])


def test_rows_with_words_are_all_used():
    def described(n, seed):
        X, y = rows(n, seed, growth=1)
        words = np.random.default_rng(seed).choice(["red", "big", "old", "new"], (n, 3))
        return X.assign(note=list(map(" ".join, words))), y + (words == "big").any(axis=1)

    model = quick(column_kinds={"note": "words"}).fit(*described(1000, 0))
    model.calibrate(*described(2000, 1))
    assert inside(model, *described(2000, 2)).mean() == pytest.approx(0.9, abs=0.03)
