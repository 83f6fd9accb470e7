import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from dill_learn.baselines import IncrementalELM, IncrementalLVQ, IncrementalSVM, LearnPlusPlus
from dill_learn.evaluate import count_parameters

# Two features and three classes, like Border.
X, y = np.repeat([[0.0, 0], [1, 0], [2, 0]], 30, axis=0), np.repeat([0, 1, 2], 30)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "count"),
    [
        # The first three are the paper's own counts for Border.
        (SGDClassifier(), 9),
        (GaussianNB(), 12),
        (IncrementalELM(n_hidden=150), 750),
        (IncrementalLVQ(metric_learning_rate=0.1), 3 * 2 + 4),
        (DecisionTreeClassifier(), 2 * 2 + 3),
        (RandomForestClassifier(4, random_state=0), 4 * 7),
        (LearnPlusPlus(n_estimators=4, random_state=0), 4 * (7 + 1)),
        (MLPClassifier((5,), max_iter=1), 3 * 5 + 6 * 3),
        (KNeighborsClassifier(), 90 * 3),
        (make_pipeline(StandardScaler(), GaussianNB()), 12),
        (DummyRegressor(), 1),
    ],
)
def test_counts(model, count):
    assert count_parameters(model.fit(X, y)) == count


@pytest.mark.parametrize("model", [SVC(), IncrementalSVM()])
def test_a_support_vector_is_counted_once(model):
    assert count_parameters(model.fit(X[::30], y[::30])) == 3 * 2 + 3 * (2 + 1)


def test_what_cannot_be_counted_is_refused():
    with pytest.raises(NotFittedError):
        count_parameters(IncrementalSVM())
    with pytest.raises(TypeError, match="n_parameters_"):
        count_parameters(StandardScaler().fit(X))
