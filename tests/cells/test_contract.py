"""What every kind of cell owes a Grid."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import SGDRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import ExtraTreeRegressor

from dill_learn import Grid, KNearest, LatticeClassifier, LatticeRegressor, load
from dill_learn._engine.requests import Output
from dill_learn.cells import MLP, RBF, Cell, SGDLinear


class Smoothed(Cell):
    """It changes its state in place, as users' cells may."""

    def learn(self, state, X, targets, weight, seed):
        if state is None or len(state) < targets.shape[1]:
            return np.average(targets, axis=0, weights=weight)
        state += 0.9 * (np.average(targets, axis=0, weights=weight) - state)
        return state

    def answer(self, state, X):
        return np.tile(state, (len(X), 1))


class Plain:
    """No base class at all."""

    def fit(self, X, y):
        self.mean = y.mean()

    def predict(self, X):
        return np.full(len(X), self.mean)


EVERY = [
    "vector",
    "linear",
    MLP(4),
    RBF(8),
    SGDLinear(eta0=0.3),
    SGDRegressor(eta0=0.3),
    KNeighborsRegressor(),
    ExtraTreeRegressor(),
    Smoothed(),
    Plain(),
]
every_cell = pytest.mark.parametrize(
    "cell", EVERY, ids=lambda c: c if isinstance(c, str) else type(c).__name__
)
X = np.random.default_rng(0).uniform(-1, 1, (120, 1))
y = np.sin(2 * X[:, 0])


def grid():
    return Grid(0.4, neighborhood=KNearest(2), batch_size=40, max_rounds=3)


@every_cell
def test_it_learns_repeatably_and_resumes_from_a_checkpoint(cell, tmp_path):
    model = LatticeRegressor(cell=cell, layout=grid()).partial_fit(X[:80], y[:80])
    model.save(tmp_path / "m")
    twins = load(tmp_path / "m", trusted=[Smoothed, Plain]), clone(model).fit(X[:80], y[:80])
    snapshot, before = model._model.store.snapshot(), model.predict(X)
    expected = model.partial_fit(X[80:], y[80:]).predict(X)
    assert model.score(X, y) > 0.85
    for twin in twins:
        np.testing.assert_array_equal(twin.partial_fit(X[80:], y[80:]).predict(X), expected)
    np.testing.assert_array_equal(snapshot.query(model._model.plan, X, Output(), 1)[:, 0], before)


@every_cell
def test_predicting_changes_nothing_and_rows_do_not_affect_each_other(cell):
    model = LatticeRegressor(cell=cell, layout=grid()).fit(X[:40], y[:40])
    cells, size = pickle.dumps(model._model.store.shard.tables["cells"].values), model.nbytes_
    together = model.predict(3 * X[:10])
    np.testing.assert_allclose([model.predict([3 * x])[0] for x in X[:10]], together)
    assert pickle.dumps(model._model.store.shard.tables["cells"].values) == cells
    assert model.nbytes_ == size


@every_cell
def test_classes_may_keep_coming(cell):
    model = LatticeClassifier(cell=cell, layout=grid().set_params(spacing=0.2, max_rounds=8))
    for label, x in zip("cab", (-0.8, 0.0, 0.8), strict=True):
        model.partial_fit([[x], [x + 0.02]], [label] * 2)
    assert model.predict([[-0.8], [0.0], [0.8]]).tolist() == list("cab")
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_faulty_answer_is_named():
    class Flat(Smoothed):
        def answer(self, state, X):
            return np.zeros(len(X))

    with pytest.raises(ValueError, match=r"Flat.answer must return shape"):
        LatticeRegressor(cell=Flat(), layout=grid()).fit(X, y)
