import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_blobs, make_regression
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB

from dill_learn import Grid, LatticeClassifier
from dill_learn.baselines import seven_learners
from dill_learn.evaluate import compare
from dill_learn.evaluate._rows import shuffled_sample

X, y = make_blobs(600, centers=[[0, 0], [5, 0], [0, 5]], random_state=0)


def spy(raw=False):
    """A classifier that logs the tables that it learns and predicts."""
    learned, asked = [], []

    class Spy(ClassifierMixin, BaseEstimator):
        def partial_fit(self, X, y):
            learned.append(X)
            return self

        def predict(self, X):
            asked.append(X)
            return np.zeros(len(X), int)

        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.input_tags.string = tags.input_tags.allow_nan = raw
            return tags

    return Spy(), learned, asked


def test_the_seven_learners_beat_the_trivial_one():
    table = compare(seven_learners(random_state=0), X, y, max_seconds=None)
    assert list(table.index) == ["ISVM", "ORF", "ILVQ", "LPP", "IELM", "SGD", "GNB", "trivial"]
    assert (table["score"].drop("trivial") > 0.9).all()
    assert table.loc["trivial", "score"] < 0.4
    assert table.loc[["SGD", "GNB"], "parameters"].tolist() == [9, 12]
    assert table["finished"].all() and (table["seconds"] > 0).all()
    assert table.attrs == {"n_train": 480, "n_test": 120}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_sorted_rows_hurt_only_a_learner_that_forgets():
    fickle = SGDClassifier(learning_rate="constant", eta0=1, alpha=0.05, random_state=0)
    loss = compare([GaussianNB(), fickle], X, y, batch_size=40)["sorted_loss"]
    assert loss["GaussianNB"] == 0
    assert loss["SGDClassifier"] > 0.1


def test_test_rows_are_never_learned_and_each_other_row_once_a_pass():
    model, learned, asked = spy()
    table = compare(model, np.arange(600)[:, None], y, batch_size=100, encode=False)
    rows = np.concatenate(learned).ravel()
    assert sorted([*rows[:480], *asked[0].ravel()]) == list(range(600))
    assert sorted(rows[480:]) == sorted(rows[:480])
    assert (np.diff(y[rows[480:]]) >= 0).all()
    assert table.loc["Spy", "parameters"] is pd.NA


def test_regressors_and_repeated_names():
    rows, targets = make_regression(2000, 3, random_state=0)
    models = [SGDRegressor(random_state=0), SGDRegressor(eta0=1e-9)]
    scores = compare(models, sparse.csr_array(rows), targets)["score"]
    assert list(scores.index) == ["SGDRegressor", "SGDRegressor (2)", "trivial"]
    assert scores.iloc[0] > 0.2 and abs(scores["trivial"]) < 0.05


def test_a_messy_frame_is_encoded_only_for_learners_that_need_it():
    frame = pd.DataFrame(
        {
            "large": pd.array(np.where(np.arange(600) % 9, 5e4 * X[:, 0], np.nan), "Float64"),
            "word": pd.Series(np.where(X[:, 1] > 2.5, "high", None), dtype="category"),
            "when": pd.date_range("2025-01-01", periods=600, tz="UTC"),
            "id": [f"row {i}" for i in range(600)],
            "flag": pd.array([True, None, False] * 200, "boolean"),
            "empty": None,
            "label": y,
        }
    )
    model, learned, _ = spy(raw=True)
    table = compare({"raw": model, "SGD": SGDClassifier(random_state=0)}, frame, "label")
    assert table.loc["SGD", "score"] > 0.8
    pd.testing.assert_frame_equal(learned[0], frame.drop(columns="label").loc[learned[0].index])


def test_encoding_is_fitted_on_the_training_rows():
    model, learned, asked = spy()
    compare(model, X, y)
    np.testing.assert_allclose(learned[0].mean(axis=0), 0, atol=1e-12)
    assert np.abs(asked[0].mean(axis=0)).min() > 1e-6


def test_a_pass_over_the_cap_is_unfinished():
    table = compare([GaussianNB()], X, y, max_seconds=0)
    assert table["finished"].tolist() == [False, True]
    assert table.iloc[0][["score", "parameters", "sorted_loss"]].isna().all()


def test_the_sample_is_uniform_over_partitions():
    parts = [(rows[:, None], rows) for rows in np.split(np.arange(10_000), [10, 500, 9000])]
    rows, labels = shuffled_sample(parts, 1000, np.random.default_rng(0))
    np.testing.assert_array_equal(rows[:, 0], labels)
    assert len(set(labels)) == 1000
    assert np.abs(np.bincount(labels // 1000) - 100).max() < 35


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="only classifiers or only regressors"):
        compare([GaussianNB(), SGDRegressor()], X, y)
    with pytest.raises(ValueError, match="kept for the baseline"):
        compare({"trivial": GaussianNB()}, X, y)
    with pytest.raises(ValueError, match="leaves none"):
        compare([GaussianNB()], X[:2], y[:2])
    with pytest.raises(ValueError, match="named 'mine'"):
        compare({"mine": SGDClassifier(alpha=-1)}, X, y)


def test_labels_that_scikit_learn_refuses_have_a_baseline_too():
    learner = LatticeClassifier(layout=Grid(1.0))
    months = pd.period_range("2025", periods=3, freq="M")[y]
    odd, plain = (compare([learner], X, labels).score for labels in (months, y))
    assert odd.tolist() == plain.tolist()
