import numpy as np
from scipy.stats import poisson

from dill_learn.baselines import OnlineRandomForest
from dill_learn.baselines import _forest_growth as growth

random = np.random.default_rng(0)
X = random.integers(0, 8, (4000, 2)) * [1.0, 1e-3]
y = (X[:, 0] // 2 + X[:, 1] // 2e-3).astype(int) % 2


def tallies(model, node):
    table, at = model.trees_["tallies"], model.trees_["nodes"][node, growth.HEAD]
    while at >= 0:
        yield table[at]
        at = table[at, growth.NEXT]


def n_splits(model):
    return model.trees_["counts"][growth.N_LEAVES] - model.n_estimators


def test_each_tree_sees_a_row_a_poisson_number_of_times():
    model = OnlineRandomForest(n_estimators=5000, n_tests=1, random_state=0).fit(X[:1], y[:1])
    weights = model.trees_["nodes"][:5000, growth.WEIGHT]
    np.testing.assert_allclose(np.bincount(weights)[:4] / 5000, poisson.pmf(range(4), 1), atol=0.02)


def bagged_root(n, **options):
    """A one-tree forest after n rows, and the weight that it gave each."""
    model = OnlineRandomForest(n_estimators=1, n_tests=30, random_state=0, **options)
    totals = [
        model.partial_fit(X[i : i + 1], y[i : i + 1]).trees_["nodes"][0, growth.WEIGHT]
        for i in range(n)
    ]
    return model, np.diff(totals, prepend=0)


def test_a_leafs_tests_count_exactly_the_rows_on_their_left():
    model, weights = bagged_root(60, min_samples_split=1000)
    features, thresholds = model.trees_["features"][0], model.trees_["thresholds"][0]
    assert set(features) == {0, 1}
    left = X[:60, features] <= thresholds
    counts = np.array([row[growth.LEFT :] for row in tallies(model, 0)])
    codes = [row[growth.CODE] for row in tallies(model, 0)]
    expected = [(weights * (model.codes_[y[:60]] == code)) @ left for code in codes]
    np.testing.assert_array_equal(counts, expected)


def test_a_split_takes_the_best_test_and_hands_its_counts_down():
    unsplit, weights = bagged_root(60, min_samples_split=1000)
    n = np.flatnonzero(weights)[-1] + 1
    model, _ = bagged_root(n, min_samples_split=int(weights.sum()), min_gain=0)

    def entropy(side):
        counts = np.bincount(y[:60], weights * side)
        return -(counts[counts > 0] * np.log(counts[counts > 0] / counts.sum())).sum()

    sides = (X[:60, unsplit.trees_["features"][0]] <= unsplit.trees_["thresholds"][0]).T
    chosen = X[:60, model.trees_["nodes"][0, growth.FEATURE]] <= model.trees_["cuts"][0]
    assert n_splits(model) == 1
    assert np.isclose(
        entropy(chosen) + entropy(~chosen), min(entropy(s) + entropy(~s) for s in sides)
    )
    share = np.average(y[:60], weights=weights * chosen)
    np.testing.assert_allclose(model.predict_proba(X[:60][chosen])[:, 1], share)


def test_it_grows_until_a_chessboard_is_learned_and_then_stops():
    model = OnlineRandomForest(n_estimators=10, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert n_splits(model.partial_fit(X, y)) < 10 * 64


def test_gain_and_depth_hold_it_back():
    assert n_splits(OnlineRandomForest(min_gain=1, random_state=0).fit(X, y)) == 0
    stumps = OnlineRandomForest(max_depth=1, min_gain=0, random_state=0).fit(X, y)
    assert n_splits(stumps) == 50
    assert stumps.n_parameters_ == 50 * (2 + 2 * 2)


def test_a_leaf_with_useless_tests_draws_new_ones():
    rows = np.column_stack([X[:, 0], np.zeros((4000, 4))])
    model = OnlineRandomForest(n_estimators=1, n_tests=1, min_samples_split=4, random_state=0)
    assert model.fit(rows, X[:, 0] > 3).score(rows, X[:, 0] > 3) == 1
