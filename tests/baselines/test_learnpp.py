import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from dill_learn.baselines import LearnPlusPlus

X, y = make_circles(1200, noise=0.1, factor=0.4, random_state=0)
STUMP = DecisionTreeClassifier(max_depth=1)


class Sign(ClassifierMixin, BaseEstimator):
    """Predicts the sign of the first feature, and records the rows that it was given."""

    def fit(self, X, y):
        self.rows_ = X
        return self

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)


def test_a_member_votes_its_log_odds_and_its_mistakes_get_half_the_next_draw():
    rows = np.linspace(-1, 1, 4000)[:, None]
    labels = (rows[:, 0] > 0.2).astype(int)
    drawn = []

    class Recording(Sign):
        def fit(self, X, y):
            drawn.append(((X > 0) & (X <= 0.2)).mean())
            return self

    model = LearnPlusPlus(Recording(), chunk_size=4000, random_state=0).fit(rows, labels)
    assert model.estimator_weights_[0] == pytest.approx(np.log(0.9 / 0.1))
    assert drawn[:2] == pytest.approx([0.1, 0.5], abs=0.03)


def test_boosting_lifts_stumps_to_a_ring():
    model = LearnPlusPlus(STUMP, chunk_size=400, n_estimators=20, random_state=0)
    assert STUMP.fit(X[:800], y[:800]).score(X[800:], y[800:]) < 0.7
    assert model.fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.8


def test_members_know_one_chunk_and_are_never_refitted():
    rows = np.column_stack([X[:, 0], np.arange(1200)])
    model = LearnPlusPlus(Sign(), chunk_size=500, n_estimators=1, random_state=0)
    first = model.fit(rows[:600], X[:600, 0] > 0).estimators_[0]
    model.partial_fit(rows[600:], X[600:, 0] > 0)
    assert [set(m.rows_[:, 1] // 500) for m in model.estimators_] == [{0}, {1}, {2}]
    assert model.estimators_[0] is first
    assert len(model.waiting_) == 200


def test_the_cap_removes_the_members_that_do_worst():
    model = LearnPlusPlus(chunk_size=300, n_estimators=2, max_members=4, random_state=0)
    sound = model.fit(X[:300], y[:300]).estimators_
    misled = model.partial_fit(X[300:600], 1 - y[300:600]).estimators_[2:]
    model.partial_fit(X[600:1000], y[600:1000])
    assert len(model.estimators_) == 4
    assert set(sound) <= set(model.estimators_)
    assert not set(misled) & set(model.estimators_)


@pytest.mark.parametrize("base", [KNeighborsClassifier(), LogisticRegression(C=100)])
def test_a_base_that_needs_several_rows_or_classes_works_from_the_first_row(base):
    model, labels = LearnPlusPlus(base, chunk_size=20, n_estimators=2, random_state=0), X[:, 0] > 0
    for i in range(40):
        model.partial_fit(X[i : i + 1], labels[i : i + 1]).predict(X[:1])
    assert model.score(X, labels) > 0.8


def test_a_fault_in_the_base_is_raised_and_nothing_is_learned():
    model = LearnPlusPlus(chunk_size=100, random_state=0).fit(X[:100], y[:100])
    with pytest.raises(ValueError, match="max_depth"):
        model.set_params(estimator=DecisionTreeClassifier(max_depth=-1)).partial_fit(X[:9], y[:9])
    assert (model.n_samples_seen_, len(model.waiting_)) == (100, 0)
