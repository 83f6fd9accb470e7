import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from dill_learn.baselines import IncrementalSVM

pytestmark = pytest.mark.filterwarnings("error")
X, y = make_moons(300, noise=0.3, random_state=0)


def held(machine, name):
    return machine[name][: machine["counts"][0]]


def assert_optimal(model):
    """The Karush-Kuhn-Tucker conditions, from the rows and weights alone."""
    tolerance = 1e-6 + 2e-8 * model.C
    for machine in model.machines_:
        alphas, signs = held(machine, "alphas"), held(machine, "signs")
        kernel = rbf_kernel(model.vectors_[held(machine, "rows")], gamma=model.gamma_)
        slacks = signs * (kernel @ (alphas * signs) + machine["bias"][1]) - 1
        small = 1e-7 * model.C
        assert abs(alphas @ signs) < small
        assert (alphas > -small).all() and (alphas < model.C + small).all()
        assert (slacks[alphas < model.C - small] > -tolerance).all()
        assert (slacks[alphas > small] < tolerance).all()


@pytest.mark.parametrize(("C", "gamma", "bound"), [(0.05, 1, None), (10, 2, 5), (1e4, 0.3, None)])
def test_it_is_optimal_after_every_row(C, gamma, bound):
    model = IncrementalSVM(C=C, gamma=gamma, max_candidates=bound)
    for i in range(150):
        assert_optimal(model.partial_fit(X[i : i + 1], y[i : i + 1]))
    assert len(model.support_vectors_) > 10


@given(st.integers(0, 2**31), st.sampled_from([0.01, 1, 1e3]), st.sampled_from([0.001, 0.3, 50]))
def test_it_is_optimal_among_ties_and_contradicting_rows(seed, C, gamma):
    random = np.random.default_rng(seed)
    rows, labels = random.integers(0, 4, (120, 2)), random.integers(0, 3, 120)
    assert_optimal(IncrementalSVM(C=C, gamma=gamma, max_candidates=None).fit(rows, labels))


@pytest.mark.parametrize(("C", "n"), [(1, 300), (100, 300), (0.01, 300), (0.01, 4)])
def test_two_classes_agree_with_svc(C, n):
    ours = IncrementalSVM(C=C, max_candidates=None).fit(X[:n], y[:n])
    theirs = SVC(C=C, tol=1e-9).fit(X[:n], y[:n])
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("in_order", [False, True])
def test_ten_classes_agree_with_svc_in_any_order(in_order):
    rows, labels = load_digits(return_X_y=True)
    order = np.argsort(labels[:500]) if in_order else np.arange(500)
    ours = IncrementalSVM(gamma=0.001, max_candidates=None)
    for batch in np.array_split(order, 17):
        ours.partial_fit(rows[batch], labels[batch])
    theirs = SVC(C=10, gamma=0.001, tol=1e-9).fit(rows[:500], labels[:500])
    expected = theirs.decision_function(rows[500:800])
    np.testing.assert_allclose(ours.decision_function(rows[500:800]), expected, atol=1e-4)
    assert len(ours.support_vectors_) == len(theirs.support_vectors_)


def test_only_the_candidates_nearest_the_margin_are_held():
    rows, labels = make_moons(3000, noise=0.1, random_state=0)
    model = IncrementalSVM(gamma=2, max_candidates=20)
    for batch in np.split(np.arange(3000), 60):
        model.partial_fit(rows[batch], labels[batch])
    assert (held(model.machines_[0], "alphas") == 0).sum() == 20
    assert len(model.vectors_) < 200
    exact = SVC(C=10, gamma=2).fit(rows, labels)
    assert model.score(rows, exact.predict(rows)) > 0.998
    slacks = held(model.machines_[0], "slacks")
    assert slacks.max() < np.quantile(np.abs(model.decision_function(rows)) - 1, 0.1)


def test_a_long_run_of_one_class_is_bounded_too():
    model = IncrementalSVM(gamma=1, max_candidates=10)
    for batch in np.split(X, 30):
        model.partial_fit(batch, np.zeros(10))
    assert len(model.vectors_) <= 25
