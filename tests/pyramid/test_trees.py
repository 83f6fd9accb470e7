"""Trees, their growing and their losses, each against a slow and obvious twin."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.metrics import mean_tweedie_deviance

from dill_learn._pyramid.losses import loss_named
from dill_learn._pyramid.planning.boosting import Examples, Schedule, boost
from dill_learn._pyramid.planning.growing import grow_by_leaf, grow_by_level
from dill_learn._pyramid.trees import EVERY, NONE, Trees

RANDOM = np.random.default_rng(0)
BINS = RANDOM.integers(0, 12, (5, 2500)).astype(np.uint8)
POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
LOSSES = [
    loss_named("log", 2),
    loss_named("log", 4),
    loss_named("squared", 2),
    *(loss_named(name, 1) for name in POWERS),
]


def walked(splits, row):
    leaf = 0
    for s, (parent, axis, threshold, shift) in enumerate(splits):
        above = (int(row[axis]) - shift) % 256 > threshold
        if parent == EVERY:
            leaf |= above << s
        elif parent == leaf and above:
            leaf = s + 1
    return leaf


def grown(oblivious, gradient, size):
    n = BINS.shape[1]
    rows = BINS, np.arange(5), np.full(5, 12), np.arange(n, dtype=np.int32), gradient, np.ones(n)
    if oblivious:
        return grow_by_level(*rows, size, 1.0)
    return grow_by_leaf(*rows, 2**size, 1.0, 1.0, np.zeros(5, np.int64))


@pytest.mark.parametrize("oblivious", [False, True])
@pytest.mark.parametrize("width", [1, 2, 5])
def test_leaves_scores_and_sums_are_those_of_walking_the_tree(oblivious, width):
    splits = np.array([grown(oblivious, RANDOM.normal(size=2500), 3)[0] for _ in range(3)])
    trees, rows = (
        Trees(splits, RANDOM.normal(size=(3, 8, width))),
        RANDOM.normal(size=(2500, width)),
    )
    leaves = np.array([[walked(tree, row) for row in BINS.T] for tree in splits])
    assert len(np.unique(leaves)) == 8
    np.testing.assert_array_equal(trees.leaves(BINS), leaves)
    np.testing.assert_allclose(
        trees(BINS),
        sum(v[tree_leaves] for v, tree_leaves in zip(trees.values, leaves, strict=True)),
    )
    sums = [[rows[tree_leaves == leaf].sum(axis=0) for leaf in range(8)] for tree_leaves in leaves]
    np.testing.assert_allclose(
        trees.add_by_leaf(BINS, rows, np.zeros((3, 8, width))), sums, atol=1e-9
    )


@pytest.mark.parametrize("oblivious", [False, True])
def test_the_first_cut_is_the_best_one_and_may_send_gaps_with_the_highest(oblivious):
    high = (BINS[3] > 7) | (BINS[3] == 0)
    gradient = high - 0.3 + 0.1 * RANDOM.normal(size=2500)
    splits, gains = grown(oblivious, gradient, 1)
    np.testing.assert_array_equal(Trees(splits[None], np.zeros((1, 2, 1))).leaves(BINS)[0], high)
    scores = [gradient[rows].sum() ** 2 / (rows.sum() + 1) for rows in (high, ~high, high | True)]
    assert gains[0] == pytest.approx(scores[0] + scores[1] - scores[2], rel=1e-4)


@pytest.mark.parametrize("oblivious", [False, True])
def test_no_gradient_grows_no_split(oblivious):
    assert (grown(oblivious, np.zeros(2500), 2)[0][:, 0] == NONE).all()


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_derivatives_are_those_of_the_deviance(loss):
    scores, weight = RANDOM.normal(size=(1, loss.n_scores)), np.array([1.7])
    y = np.eye(loss.n_outputs)[:1] if loss.classify else RANDOM.gamma(2, size=(1, loss.n_outputs))
    slope = approx_fprime(scores[0], lambda z: weight[0] * loss(z[None], y, weight))
    np.testing.assert_allclose(loss.derivatives(scores, y, weight)[0][0], -slope, atol=1e-5)
    # The expected Hessian is the real one where the target equals its mean.
    change, mean = RANDOM.normal(size=scores.shape), loss.mean(scores)
    moved = loss.derivatives(scores + 1e-6 * change, mean, weight)[0]
    np.testing.assert_allclose(loss.hessian(scores, weight)(change), -moved / 1e-6, atol=1e-4)


@pytest.mark.parametrize("name", POWERS)
def test_deviances_are_scikit_learns(name):
    y, mean = RANDOM.gamma(2, size=(2, 50, 1))
    y[: 10 * (name != "gamma")] = 0
    expected = mean_tweedie_deviance(y, mean, power=POWERS[name])
    assert 2 * loss_named(name, 1).deviances(mean, y).mean() == pytest.approx(expected)


def test_boosting_finds_an_interaction_and_stops_on_noise():
    def boosted(y):
        examples = Examples(BINS, y[:, None], np.ones(2500), np.zeros((2500, 1)), 2000)
        return boost(examples, loss_named("squared", 1), Schedule(200, n_leaves=8), 0)

    found = boosted(((BINS[0] > 5) ^ (BINS[1] > 3)) - 0.5)
    assert found.loss < 0.002 and found.gains[:2].sum() > 0.95 * found.gains.sum()
    assert len(boosted(RANDOM.normal(size=2500)).trees) < 20
