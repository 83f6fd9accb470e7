import pickle

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import (
    LassoCV,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    SGDClassifier,
    SGDRegressor,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from dill_learn._core.estimators import size_of
from dill_learn.baselines import IncrementalLVQ, OnlineRandomForest
from dill_learn.cells import Vector
from dill_learn.cells._adaptor import Adaptor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, labels = make_blobs(90, centers=[[0, 0], [3, 0], [0, 3]], cluster_std=0.3, random_state=0)
Y = np.column_stack([X[:, 0] - X[:, 1], X[:, 0]])


def learned(estimator, X, targets, weight=None, state=None):
    weight = np.ones(len(X)) if weight is None else np.array(weight, float)
    return Adaptor(estimator).learn(state, X, np.asarray(targets, float), weight, 7)


def answers(estimator, X, targets, weight=None, at=None):
    state = learned(estimator, X, targets, weight)
    return Adaptor(estimator).answer(state, X if at is None else at)


def test_an_estimator_of_one_output_gets_a_clone_for_each():
    expected = np.column_stack([SVR().fit(X, column).predict(X) for column in Y.T])
    np.testing.assert_allclose(answers(SVR(), X, Y), expected)
    assert len(learned(LinearRegression(), X, Y).models) == 1


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7])
@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsRegressor(5),
        make_pipeline(StandardScaler(), KNeighborsRegressor(9)),
        LassoCV(alphas=[0.1]),
        HistGradientBoostingRegressor(max_iter=2, early_stopping=True),
        KNeighborsClassifier(5),
        LinearDiscriminantAnalysis(),
        QuadraticDiscriminantAnalysis(),
        LogisticRegression(),
        SVC(),
        GaussianNB(),
        SGDClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_few_rows_and_gaps_give_finite_answers(estimator, n_rows):
    gappy = np.where(np.eye(*X.shape, dtype=bool), np.nan, X)
    found = answers(estimator, gappy[:n_rows], np.eye(3)[labels[:n_rows]], at=gappy)
    assert found.shape == (90, 3)
    assert np.isfinite(found).all()


def test_too_few_neighbours_are_all_used():
    found = answers(KNeighborsRegressor(5, weights="distance"), X[:3], Y[:3])
    np.testing.assert_allclose(found, Y[:3], atol=1e-6)


def test_one_class_is_answered_without_a_fit():
    assert answers(SVC(), X[:4], [[0, 1, 0]] * 4, at=X).tolist() == [[0, 1, 0]] * 90


def test_a_classifier_is_given_consecutive_labels():
    targets = np.eye(6)[2 * labels + 1]
    assert learned(LogisticRegression(), X, targets).models[0].classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(answers(LogisticRegression(), X, targets), targets, atol=0.2)


def test_no_answer_becomes_the_mean():
    found = answers(RadiusNeighborsRegressor(), X, Y, at=X[:1] + 99)
    np.testing.assert_allclose(found[0], Y.mean(axis=0))


def test_weights_are_passed_on_or_become_repeats():
    weight = np.arange(90) % 3 + 1
    for estimator in (LinearRegression(), KNeighborsRegressor(4)):
        repeated = answers(estimator, X.repeat(weight, 0), Y.repeat(weight, 0) ** 2, at=X)
        np.testing.assert_allclose(answers(estimator, X, Y**2, weight), repeated)
    assert (
        learned(KNeighborsRegressor(), X, Y, 10.0 ** (weight * 5)).models[0].n_samples_fit_ < 1000
    )


def test_a_real_refusal_is_raised():
    with pytest.raises(ValueError, match="out of the valid range"):
        learned(PoissonRegressor(), X[:5], -(Y[:5] ** 2))
    with pytest.raises(ValueError, match="n_estimators"):
        Adaptor(RandomForestRegressor(-1))._check()
    with pytest.raises(ValueError, match="needs layout=Grid"):
        Adaptor(Vector())._check()


@pytest.mark.parametrize(
    "estimator",
    [
        SGDClassifier(),
        SGDClassifier(loss="log_loss"),
        GaussianNB(),
        OnlineRandomForest(),
        IncrementalLVQ(),
    ],
    ids=repr,
)
def test_an_incremental_classifier_takes_later_classes(estimator):
    early = labels < 2
    state = learned(estimator, X[labels == 0], np.ones((30, 1)))
    state = learned(estimator, X[early], np.eye(2)[labels[early]], state=state)
    for _ in range(3):
        state = learned(estimator, X, np.eye(3)[labels], state=state)
    found = Adaptor(estimator).answer(state, X)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert (found.argmax(axis=1) == labels).mean() > 0.9


@pytest.mark.parametrize(
    "estimator", [SGDRegressor(), MLPRegressor(hidden_layer_sizes=3)], ids=repr
)
def test_an_old_state_is_left_alone_and_outputs_may_be_added(estimator):
    state = learned(estimator, X, Y)
    before = pickle.dumps(state)
    wider = learned(estimator, X, np.column_stack([Y, Y]), state=state)
    assert pickle.dumps(state) == before
    assert Adaptor(estimator).answer(wider, X).shape == (90, 4)


def test_refit_forgets():
    adaptor, ones = Adaptor(GaussianNB(), refit=True), np.ones(90)
    state = adaptor.learn(None, X, np.eye(3)[labels], ones, 0)
    state = adaptor.learn(state, X, np.eye(3)[2 - labels], ones, 0)
    assert (adaptor.answer(state, X).argmax(axis=1) == 2 - labels).all()


@pytest.mark.parametrize(
    "estimator", [RandomForestRegressor(5), KNeighborsRegressor(), SVR()], ids=repr
)
def test_sizes_are_near_those_of_pickles(estimator):
    state = learned(estimator, np.tile(X, (3, 1)), np.tile(Y, (3, 1)))
    assert 0.8 < size_of(state) / len(pickle.dumps(state)) < 3


@pytest.mark.parametrize(("given", "used"), [(None, 1), (2, 2)])
def test_a_booster_takes_one_thread_unless_it_is_given_more(given, used):
    from lightgbm import LGBMRegressor

    X = np.linspace(0, 1, 100)[:, None]
    cell = Adaptor(LGBMRegressor(n_estimators=1, n_jobs=given, verbose=-1))
    (booster,) = cell.learn(None, X, X, np.ones(100), 0).models
    assert booster.booster_.params["num_threads"] == used


def test_a_cell_keeps_openmp_to_its_own_thread():
    from threadpoolctl import threadpool_info, threadpool_limits

    class Watching(LinearRegression):
        def fit(self, X, y):
            self.threads_ = {
                p["num_threads"] for p in threadpool_info() if p["user_api"] == "openmp"
            }
            return super().fit(X, y)

    X = np.linspace(0, 1, 100)[:, None]
    with threadpool_limits(2, "openmp"):
        (model,) = Adaptor(Watching()).learn(None, X, X, np.ones(100), 0).models
    assert model.threads_ == {1}
