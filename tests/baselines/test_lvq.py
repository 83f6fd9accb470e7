import numpy as np
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.datasets import make_moons

from dill_learn.baselines import IncrementalLVQ

X, y = make_moons(2000, noise=0.15, random_state=0)


def losses(rows, labels, prototypes, prototype_labels, metric, steepness=10):
    distances = cdist(rows @ metric.T, prototypes @ metric.T, "sqeuclidean")
    same_class = labels[:, None] == prototype_labels
    near, far = (
        np.where(mask, distances, np.inf).min(axis=1) for mask in (same_class, ~same_class)
    )
    return expit(steepness * (near - far) / (near + far))


def cosine(a, b):
    return a.ravel() @ b.ravel() / np.linalg.norm(a) / np.linalg.norm(b)


def test_a_step_goes_straight_down_the_glvq_loss():
    model = IncrementalLVQ(errors_per_prototype=99).fit([[0, 0], [2, 1], [9, 9]], [0, 1, 2])
    before, row = model.prototypes_.copy(), np.array([[1.2, 0.3]])
    gradient = approx_fprime(
        before.ravel(),
        lambda w: losses(row, np.array([0]), w.reshape(3, 2), np.arange(3), np.eye(2))[0],
    )
    assert cosine(model.partial_fit(row, [0]).prototypes_ - before, -gradient) > 1 - 1e-6


def test_the_metric_goes_down_the_same_loss():
    model = IncrementalLVQ(metric_learning_rate=1e-4, errors_per_prototype=99)
    prototypes = model.fit([[0, 0], [2, 1]], [0, 1]).prototypes_.copy()
    before, row = model.metric_.copy(), np.array([[1.2, 0.3]])
    gradient = approx_fprime(
        before.ravel(),
        lambda m: losses(row, np.array([0]), prototypes, np.arange(2), m.reshape(2, 2))[0],
    )
    assert cosine(model.partial_fit(row, [0]).metric_ - before, -gradient) > 1 - 1e-6


def test_each_new_prototype_is_the_window_row_that_saves_the_others_most():
    model = IncrementalLVQ(window_size=30, learning_rate=0, errors_per_prototype=2)
    model.fit(X[:30], y[:30])
    checked = 0
    for i in range(30, 250):
        old = model.prototypes_.copy(), model.prototype_labels_
        if len(model.partial_fit(X[i : i + 1], y[i : i + 1]).prototypes_) == len(old[0]):
            continue
        rows, labels = X[i - 29 : i + 1], y[i - 29 : i + 1]
        saved = []
        for c in range(30):
            new = np.vstack([old[0], rows[c]]), np.append(old[1], labels[c])
            change = losses(rows, labels, *old, np.eye(2)) - losses(rows, labels, *new, np.eye(2))
            saved.append(np.delete(change, c).sum())
        np.testing.assert_array_equal(model.prototypes_[-1], rows[np.argmax(saved)])
        checked += 1
    assert checked >= 3


def test_the_metric_learns_to_ignore_noise():
    rows = np.hstack([X, np.random.default_rng(0).normal(0, 1.5, (2000, 6))])
    plain, learned = (
        IncrementalLVQ(metric_learning_rate=rate, random_state=0).fit(rows[:1500], y[:1500])
        for rate in (0, 0.1)
    )
    relevance = (learned.metric_**2).sum(axis=0)
    assert relevance[:2].min() > relevance[2:].max()
    assert learned.score(rows[1500:], y[1500:]) > plain.score(rows[1500:], y[1500:]) + 0.05


def test_the_cap_holds_and_keeps_the_useful_prototypes():
    model = IncrementalLVQ(max_prototypes=8, errors_per_prototype=1, random_state=0)
    sizes = [len(model.partial_fit(X[b], y[b]).prototypes_) for b in np.split(np.arange(2000), 40)]
    assert max(sizes) == 8
    assert len(model.window_) == 500
    assert model.score(X, y) > 0.95


def test_every_class_keeps_a_prototype():
    model = IncrementalLVQ(max_prototypes=2).fit(X[:200], 9 - np.arange(200) % 5)
    assert sorted(model.prototype_labels_) == [5, 6, 7, 8, 9]
