import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.naive_bayes import GaussianNB

from dill_learn.evaluate import retention_error

X = np.arange(4.0)[:, None]
y = np.array([1.0, 1.0, 3.0, 3.0])


class Table(RegressorMixin, BaseEstimator):
    """Moves the value under each row's key by `step` of its error."""

    def __init__(self, step=0.5):
        self.step = step

    def partial_fit(self, X, y):
        self.values_ = getattr(self, "values_", np.zeros(4))
        self.values_[X[:, 0].astype(int)] += self.step * (y - self.predict(X))
        return self

    def predict(self, X):
        return self.values_[X[:, 0].astype(int)]


def test_a_model_that_is_refitted_forgets_the_first_half():
    assert retention_error(DummyRegressor(), X, y) == 4.0
    assert retention_error(DummyRegressor(), pd.DataFrame(X), pd.Series(y)) == 4.0


def test_the_target_may_be_a_column_and_the_rows_lazy():
    table = pd.DataFrame({"x": X[:, 0], "y": y})
    for rows in (table, dd.from_pandas(table, npartitions=3)):
        assert retention_error(DummyRegressor(), rows, "y") == 4.0


@pytest.mark.parametrize(
    ("options", "rounds"), [({}, 5), ({"tolerance": 0.1}, 2), ({"max_rounds": 3}, 3)]
)
def test_training_stops_at_the_tolerance_or_the_last_round(options, rounds):
    model = Table()
    assert retention_error(model, X, y, **options) == 0.25**rounds
    assert not hasattr(model, "values_")


def test_a_model_that_cannot_learn_is_not_rewarded_and_is_given_up_on():
    assert retention_error(Table(step=0), X, y, max_rounds=10**9) == 1.0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_divergence_is_an_infinite_error():
    assert retention_error(Table(step=1e200), X, y) == np.inf


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="needs a regressor"):
        retention_error(GaussianNB(), X, y)
    with pytest.raises(ValueError, match="at least 2 rows"):
        retention_error(Table(), X[:1], y[:1])
