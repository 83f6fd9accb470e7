import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.utils.estimator_checks import check_estimator

from dill_learn import Grid, KNearest, LatticeRegressor
from dill_learn.cells import MLP, RBF, Linear, SGDLinear
from dill_learn.cells._compiled import HEAD, converged
from dill_learn.targets import Direct

rng = np.random.default_rng(0)
X, weight = rng.uniform(-1, 1, (30, 3)), rng.uniform(0.5, 2, 30)
Y = np.column_stack([np.sin(2 * X[:, 0]), X[:, 1] * X[:, 2]])


def alone(cell, **settings):
    layout = Grid(1e6, neighborhood=KNearest(1), targets=Direct(), **settings)
    return LatticeRegressor(cell=cell, layout=layout)


def mlp(weights, output="linear", n=4):
    hidden, last = weights[: 4 * n].reshape(n, 4), weights[4 * n :].reshape(2, n + 1)
    result = np.logaddexp(0, X @ hidden[:, :3].T + hidden[:, 3]) @ last[:, :n].T + last[:, n]
    return softmax(result, axis=1) if output == "softmax" else result


def rbf(centers, weights, n=6):
    units = softmax(-((X[:, None] - centers.reshape(n, 3)) ** 2).sum(axis=2) / (4 / n), axis=1)
    return np.column_stack([units, np.ones(len(X))]) @ weights.reshape(2, n + 1).T


def assert_wolfe_step(forward, before, after, step):
    def loss(weights):
        return np.average(((forward(weights) - Y) ** 2).mean(axis=1), weights=weight)

    first, last = approx_fprime(before, loss, 1e-7), approx_fprime(after, loss, 1e-7)
    np.testing.assert_allclose((before - after) / step, first, atol=1e-5)
    assert loss(after) <= loss(before) - 1e-4 * step * first @ first
    assert abs(last @ first) <= 0.9 * first @ first + 1e-9


@pytest.mark.parametrize("output", ["linear", "softmax"])
def test_the_mlp_takes_wolfe_steps_of_steepest_descent(output):
    model = MLP(4, output=output).partial_fit(X, Y, weight)
    for _ in range(8):
        before = model.state_[0, HEAD + 1 :]
        np.testing.assert_allclose(model.predict(X), mlp(before, output))
        state = model.partial_fit(X, Y, weight).state_[0, HEAD:]
        assert_wolfe_step(lambda w: mlp(w, output), before, state[1:], state[0])


def test_the_rbf_takes_a_wolfe_step_and_then_moves_its_map():
    model = RBF(6).partial_fit(X, Y, weight)
    for _ in range(8):
        centers, before = np.split(model.state_[0, HEAD + 1 :].copy(), [18])
        np.testing.assert_allclose(model.predict(X), rbf(centers, before))
        state = model.partial_fit(X, Y, weight).state_[0, HEAD:]
        assert_wolfe_step(lambda w, c=centers: rbf(c, w), before, state[19:], state[0])
        centers = centers.reshape(6, 3)
        for x in X:
            apart = np.abs(np.arange(6) - ((centers - x) ** 2).sum(axis=1).argmin())
            centers += np.where(apart <= 2, 0.1 * np.exp(-(apart**2.0)), 0)[:, None] * (x - centers)
        np.testing.assert_allclose(state[1:19], centers.ravel())


def test_a_line_search_starts_afresh_with_each_batch():
    """Within a batch the first trial is 1.5 times the last step, so steps leave the powers of 2."""

    def last_step(**settings):
        model = alone(MLP(4), **settings, tolerance=0).fit(X, Y)
        return model._model.store.shard.tables["cells"].values[0, HEAD]

    assert np.log2(last_step(batch_size=5)) % 1 == 0
    assert np.log2(last_step(max_rounds=6)) % 1 != 0


@pytest.mark.parametrize("loss", ["squared_error", "epsilon_insensitive"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_sgd_equals_scikit_learns(loss, penalty):
    settings = {"loss": loss, "penalty": penalty, "alpha": 0.05, "eta0": 0.1}
    ours, theirs = (
        LatticeRegressor(cell=cell, layout=Grid(2.0, batch_size=15, max_rounds=2))
        .fit(X, Y, weight)
        .predict(X)
        for cell in (SGDLinear(**settings), SGDRegressor(**settings, shuffle=False))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_a_linear_cell_adds_a_ridge_regression_of_its_residuals():
    raw = X * [1, 1e3, 1e-2] + [0, 5e4, 100]
    expected = np.zeros_like(Y)
    for rows in (slice(0, 15), slice(15, 30)):
        expected += Ridge(0.3).fit(raw[rows], (Y - expected)[rows], weight[rows]).predict(raw)
    found = alone(Linear(alpha=0.3), batch_size=15).fit(raw, Y, weight).predict(raw)
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("cell", [MLP(3), RBF(12)], ids=repr)
def test_alone_they_are_scikit_learn_regressors(cell):
    assert cell.fit(X, Y[:, 0]).score(X, Y[:, 0]) > 0.9
    reasons = {
        "check_sample_weight_equivalence_on_dense_data": "The map learns a row at a time.",
        "check_regressors_train": "The variance is too narrow for 10 standardised features.",
    }
    check_estimator(
        cell, expected_failed_checks=reasons if isinstance(cell, RBF) else None, on_skip=None
    )


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ([0.002], True),
        ([0.5, 0.4], False),
        ([0.5] * 5, False),
        ([0.5] * 6, True),
        ([0.1] + [0.3, 0.2] * 9 + [0.3], False),
        ([0.1] + [0.3, 0.2] * 10, False),
        ([0.1] + [0.2, 0.3] * 10, True),
        (list(np.linspace(1, 0.5, 50)), False),
    ],
)
def test_convergence(errors, expected):
    assert converged(errors, 0.002) is expected
