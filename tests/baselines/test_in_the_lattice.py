"""The five learners as cells, and in checkpoints."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs

from dill_learn import Grid, KNearest, LatticeClassifier, Pyramid, load
from dill_learn.baselines import (
    IncrementalELM,
    IncrementalLVQ,
    IncrementalSVM,
    LearnPlusPlus,
    OnlineRandomForest,
)

LEARNERS = [
    IncrementalSVM(),
    OnlineRandomForest(n_estimators=10, random_state=0),
    IncrementalLVQ(metric_learning_rate=0.05, random_state=0),
    LearnPlusPlus(chunk_size=100, n_estimators=2, random_state=0),
    IncrementalELM(n_hidden=30, random_state=0),
]
LAYOUTS = [Grid(20.0, neighborhood=KNearest(1)), Pyramid(n_lattices=1)]
X, codes = make_blobs(600, centers=[[0, 0], [5, 0], [0, 5], [20, 0]], random_state=0)
y = np.array(["c", "b", "a", "far"], dtype=object)[codes]
FIRST = np.flatnonzero(y[:300] != "a")

pytestmark = pytest.mark.parametrize("learner", LEARNERS, ids=lambda m: type(m).__name__)


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: type(layout).__name__)
def test_as_a_cell_it_learns_is_saved_and_takes_a_new_class(learner, layout, tmp_path, monkeypatch):
    model = LatticeClassifier(cell=learner, layout=layout, random_state=0)
    model.partial_fit(X[FIRST[:1]], y[FIRST[:1]]).partial_fit(X[FIRST[1:]], y[FIRST[1:]])
    model.save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    for each in (model, loaded):
        each.partial_fit(X[:450], y[:450], batch_id="all")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-9)
    assert loaded.score(X[450:], y[450:]) > 0.9
    # The answers are the cells' own: turn their scores round, and the lattice goes wrong.
    scores = type(learner)._scores
    monkeypatch.setattr(type(learner), "_scores", lambda *a: np.roll(scores(*a), 1, axis=1))
    assert loaded.score(X[450:], y[450:]) < 0.7


def test_a_fitted_learner_comes_out_of_a_checkpoint_and_learns_on(learner, tmp_path):
    fitted = clone(learner).fit(X[FIRST], y[FIRST])
    carrier = LatticeClassifier(cell="vector", layout=Grid(20.0)).fit(X, y)
    carrier.set_params(cell=fitted).save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr").cell
    for each in (fitted, loaded):
        each.partial_fit(X[300:], y[300:])
    assert loaded.n_samples_seen_ == len(FIRST) + 300
    np.testing.assert_array_equal(loaded.predict(3 * X - 5), fitted.predict(3 * X - 5))
