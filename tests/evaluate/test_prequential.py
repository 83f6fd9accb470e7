import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import SVC

from dill_learn.baselines import IncrementalLVQ
from dill_learn.evaluate import test_then_train

X, y = make_classification(503, 5, n_informative=3, n_classes=3, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(label=np.array(list("xyz"))[y])


def by_hand(estimator, X, y, size):
    model, predictions = clone(estimator), []
    model.partial_fit(X[:size], y[:size])
    for start in range(size, len(y), size):
        predictions.append(model.predict(X[start : start + size]))
        model.partial_fit(X[start : start + size], y[start : start + size])
    return np.concatenate(predictions)


@pytest.mark.parametrize("size", [1, 7, 500])
def test_accuracy_equals_a_plain_loop(size):
    model = IncrementalLVQ(random_state=0)
    result = test_then_train(model, X, y, batch_size=size)
    assert result.score == pytest.approx(accuracy_score(y[size:], by_hand(model, X, y, size)))
    assert (result.n_rows, result.estimator.n_samples_seen_) == (503 - size, 503)
    assert not hasattr(model, "classes_")
    lengths = np.diff(result.curve["rows"], prepend=size)
    assert len(lengths) <= 200
    assert np.average(result.curve["score"], weights=lengths) == pytest.approx(result.score)


@pytest.mark.parametrize("n_targets", [1, 3])
def test_r2_equals_a_plain_loop(n_targets):
    rows, targets = make_regression(200, 3, n_targets=n_targets, noise=5, random_state=0)
    model = SGDRegressor(random_state=0)
    model = MultiOutputRegressor(model) if n_targets > 1 else model
    expected = r2_score(targets[20:], by_hand(model, rows, targets, 20))
    assert test_then_train(model, rows, targets, batch_size=20).score == pytest.approx(expected)


def test_the_trivial_guesses_use_only_rows_already_learned():
    result = test_then_train(IncrementalLVQ(), X[:8], list("aaabbbbb"), batch_size=1)
    assert (result.trivial_score, result.persistence_score) == pytest.approx((3 / 7, 6 / 7))
    result = test_then_train(SGDRegressor(), X[:4], 1e9 + np.arange(4), batch_size=1)
    assert result.trivial_score == pytest.approx(r2_score([1, 2, 3], [0, 0.5, 1]))
    assert result.persistence_score == pytest.approx(r2_score([1, 2, 3], [0, 1, 2]))


def test_classes_are_found_for_a_learner_that_needs_them():
    order = np.argsort(y)
    result = test_then_train(SGDClassifier(), X[order], y[order])
    assert result.estimator.classes_.tolist() == [0, 1, 2]
    declared = test_then_train(SGDClassifier(), X, y, classes=range(5))
    assert len(declared.estimator.classes_) == 5


def test_every_kind_of_table_gives_the_same_score():
    def score(*data):
        return test_then_train(MultinomialNB(), *data).score

    frame = FRAME.assign(**FRAME[list("abcde")].abs())
    scores = {
        score(np.abs(X), y),
        score(np.abs(X).tolist(), y[:, None]),
        score(sparse.coo_array(np.abs(X)), y),
        score(frame, "label"),
        score(pl.from_pandas(frame), "label"),
        score(frame[list("abcde")].set_axis(frame.index[::-1]), frame["label"].astype("category")),
    }
    assert len(scores) == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((SVC(), X, y), TypeError, "partial_fit"),
        ((GaussianNB(), X, y[1:]), ValueError, "503 rows and y has 502"),
        ((GaussianNB(), X, np.where(y == 0, y, np.nan)), ValueError, "missing values in y"),
        ((GaussianNB(), FRAME, "lable"), ValueError, "Did you mean 'label'"),
        ((GaussianNB(), X[:100], y[:100]), ValueError, "nothing to score"),
        ((GaussianNB(), X[:0], y[:0]), ValueError, "nothing to score"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        test_then_train(*arguments)
