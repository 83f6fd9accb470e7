import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss, recall_score

from dill_learn import LatticeClassifier, Pyramid

X, position = make_blobs(3000, n_features=4, centers=5, cluster_std=1.5, random_state=1)
letters = np.array(list("edcba"))[position]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 1000, 7]),
        np.array(["b", "a", "long name"]),
        np.array([True, False]),
        np.array(["2024-01-02", "2023-05-06"], "datetime64[s]"),
    ],
)
def test_labels_come_back_with_their_type(labels):
    y = labels[position[:300] % len(labels)]
    model = LatticeClassifier(cell="vector").fit(X[:300], y)
    assert np.array_equal(model.classes_, np.sort(labels))
    assert model.predict(X[:300]).dtype == labels.dtype
    assert (model.predict(X[:300]) == y).mean() == model.score(X[:300], y) > 0.9


def test_labels_of_another_type_are_refused():
    model = LatticeClassifier(cell="vector").fit(X[:50], position[:50])
    with pytest.raises(ValueError, match=r"are numbers.*these are text"):
        model.partial_fit(X[:50], letters[:50])


@pytest.mark.parametrize("cell", ["vector", "linear", "rbf"])
@pytest.mark.parametrize("layout", [Pyramid(), Pyramid(sample_size=300), Pyramid(replan=False)])
def test_classes_that_come_one_at_a_time_are_learned_and_the_old_ones_kept(cell, layout):
    model = LatticeClassifier(cell=cell, layout=layout)
    train, test = np.arange(3000) < 1500, np.arange(3000) >= 1500
    if not layout.replan:
        model.partial_fit(X[:100][position[:100] < 4], letters[:100][position[:100] < 4])
    for k in range(5):
        model.partial_fit(X[train & (position == k)], letters[train & (position == k)])
    probabilities = model.predict_proba(X[test])
    assert model.classes_.tolist() == list("abcde")
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(X[test]))
    whole = LatticeClassifier(cell=cell).fit(X[train], letters[train])
    assert model.score(X[test], letters[test]) > whole.score(X[test], letters[test]) - 0.03


def test_one_class_is_predicted_with_certainty_and_declared_ones_get_a_column():
    model = LatticeClassifier().partial_fit(X[:40], ["b"] * 40, classes=["c", "a", "b"])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict_proba(X[50:52]).tolist() == [[0, 1, 0]] * 2


def test_balanced_weights_follow_running_counts_and_raise_minority_recall():
    random = np.random.default_rng(0)

    def rows(common, rare):
        y = random.permutation([0] * common + [1] * rare)
        return random.normal(size=(len(y), 3)) + 1.3 * y[:, None], y

    model = LatticeClassifier(cell="vector")
    for _ in range(4):
        model.partial_fit(*rows(20_000, 20))
    X_test, y_test = rows(2000, 2000)
    plain = recall_score(y_test, model.predict(X_test))
    balanced = model.set_params(class_weight="balanced").predict(X_test)
    assert recall_score(y_test, balanced) > max(0.6, plain + 0.4)
    assert recall_score(y_test, balanced, pos_label=0) > 0.7
    assert np.array_equal(model.set_params(class_weight={1: 1000}).predict(X_test), balanced)


def test_probabilities_are_nearly_as_good_as_the_true_ones():
    random = np.random.default_rng(0)
    x = random.normal(size=(12_000, 5))
    truth = 1 / (1 + np.exp(-2 * x[:, 0] - x[:, 1] * x[:, 2]))
    y = random.random(12_000) < truth
    model = LatticeClassifier().fit(x[:6000], y[:6000])
    assert log_loss(y[6000:], model.predict_proba(x[6000:])) < 1.08 * log_loss(
        y[6000:], truth[6000:]
    )


def test_the_target_may_be_a_column_and_is_then_ignored_in_predictions():
    frame = pd.DataFrame(X[:300], columns=list("pqrs")).assign(label=letters[:300])
    model = LatticeClassifier(cell="vector").fit(frame, "label")
    apart = LatticeClassifier(cell="vector").fit(frame.drop(columns="label"), frame.label)
    assert model.feature_names_in_.tolist() == list("pqrs")
    assert np.array_equal(model.predict_proba(frame), apart.predict_proba(frame[list("pqrs")]))
