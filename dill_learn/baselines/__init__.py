"""The incremental classifiers compared by Losing, Hammer and Wersing (ESANN 2016)."""

from sklearn.base import BaseEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB

from dill_learn.baselines._elm import IncrementalELM
from dill_learn.baselines._forest import OnlineRandomForest
from dill_learn.baselines._learnpp import LearnPlusPlus
from dill_learn.baselines._lvq import IncrementalLVQ
from dill_learn.baselines._svm import IncrementalSVM

__all__ = [
    "IncrementalELM",
    "IncrementalLVQ",
    "IncrementalSVM",
    "LearnPlusPlus",
    "OnlineRandomForest",
    "seven_learners",
]


def seven_learners(*, random_state: int | None = None) -> dict[str, BaseEstimator]:
    """The paper's learners at their defaults, by its names, ready for `evaluate.compare`.

    Parameters
    ----------
    random_state : int, optional
        For the learners that draw at random.

    Examples
    --------
    >>> from dill_learn.baselines import seven_learners
    >>> len(seven_learners(random_state=0))
    7
    """
    return {
        "ISVM": IncrementalSVM(),
        "ORF": OnlineRandomForest(random_state=random_state),
        "ILVQ": IncrementalLVQ(random_state=random_state),
        "LPP": LearnPlusPlus(random_state=random_state),
        "IELM": IncrementalELM(random_state=random_state),
        "SGD": SGDClassifier(loss="hinge", random_state=random_state),
        "GNB": GaussianNB(),
    }
