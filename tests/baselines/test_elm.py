import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits

from dill_learn.baselines import IncrementalELM

X, y = load_digits(return_X_y=True)


@pytest.mark.parametrize("alpha", [1e-6, 1.0])
@pytest.mark.parametrize("cuts", [[], [1, 2, 3, 40, 300, 301, 1500]])
def test_it_equals_batch_least_squares_though_classes_come_one_by_one(alpha, cuts):
    model = IncrementalELM(n_hidden=60, alpha=alpha, random_state=0)
    for rows in np.split(np.argsort(y), cuts):
        model.partial_fit(X[rows], y[rows])
    hidden = expit((X - model.center_) @ model.input_weights_ + model.biases_)
    design = np.vstack([hidden, np.sqrt(alpha) * np.eye(60)])
    weights = np.linalg.lstsq(design, np.vstack([np.eye(10)[y], np.zeros((60, 10))]))[0]
    np.testing.assert_allclose(model.decision_function(X), hidden @ weights, atol=1e-5)


def test_the_hidden_layer_freezes_and_no_rows_are_kept():
    model = IncrementalELM(n_hidden=20, random_state=0).fit(X[:200], y[:200])
    frozen = model.partial_fit(X[200:256], y[200:256]).input_weights_.copy()
    np.testing.assert_array_equal(model.partial_fit(9 * X, y).input_weights_, frozen)
    assert model.first_rows_.size == 0
    assert model.n_parameters_ == 20 * (64 + 10)
