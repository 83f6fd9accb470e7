"""The planner spends in proportion to what it can gain, and its shortcuts change no result."""

import numpy as np
import pytest

from dill_learn import LatticeClassifier, LatticeRegressor
from dill_learn._core.index import Index, numbered
from dill_learn._pyramid.losses import LOG, loss_named
from dill_learn._pyramid.planning.running import RunningOdds, RunningScores


@pytest.mark.parametrize("n_classes", [2, 5])
def test_running_odds_follow_the_scores(n_classes):
    random, loss = np.random.default_rng(0), loss_named(LOG, n_classes)
    y, weight = np.eye(n_classes)[random.integers(n_classes, size=200)], random.random(200)
    start = random.normal(size=(200, loss.n_scores))
    quick, plain = (kind(loss, start, y, weight, 150) for kind in (RunningOdds, RunningScores))
    for _ in range(30):
        leaves = random.integers(8, size=(1, 200)).astype(np.uint8)
        values = random.normal(size=(8, loss.n_scores))
        quick.add(leaves, values)
        plain.add(leaves, values)
    np.testing.assert_allclose(quick.gradient, plain.gradient, atol=1e-12)
    np.testing.assert_allclose(quick.curvature, plain.curvature, atol=1e-12)
    assert quick.held_loss() == pytest.approx(plain.held_loss())


@pytest.mark.parametrize(("n_keys", "n_values"), [(0, 1), (1, 1), (4096, 2**62), (90_000, 50_000)])
def test_keys_are_numbered_as_an_index_would(n_keys, n_values):
    keys, index = np.random.default_rng(0).integers(n_values, size=n_keys, dtype=np.uint64), Index()
    numbers, distinct = numbered(keys)
    np.testing.assert_array_equal(numbers, index.insert(keys))
    np.testing.assert_array_equal(distinct, index.keys)


def test_costly_cells_are_not_tried_where_ids_and_noise_leave_them_nothing():
    random = np.random.default_rng(0)
    who, X = random.integers(600, size=6000), random.normal(size=(6000, 4))
    y = random.normal(size=600)[who] + (X[:, 0] > 0) + random.logistic(size=6000) > 0.5
    model = LatticeClassifier(n_jobs=1).fit(np.column_stack([X, who]), y)
    reasons = model.planning_log_.set_index("candidate")["reason"]
    assert "noisy" in reasons["nested linear cells"] and "noisy" in reasons["an rbf cell"]


def test_a_noisy_but_smooth_target_still_gets_an_rbf_cell():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 5))
    y = np.sin(X @ [1, 1, -1, 0, 0]) * np.cos(X[:, 3] + X[:, 4]) + 0.4 * random.normal(size=4000)
    kept = LatticeRegressor(n_jobs=1).fit(X, y).planning_log_.set_index("candidate")["kept"]
    assert kept["an rbf cell"]
