"""What both estimators are. Each base class is one file of this package, with one job."""

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from dill_learn._estimators.answering import Answering
from dill_learn._estimators.attributes import Attributes
from dill_learn._estimators.inspection import Inspectable
from dill_learn._estimators.learning import Learning
from dill_learn._estimators.pickling import Picklable
from dill_learn._estimators.revising import Revising


class LatticeEstimator(
    Attributes, Learning, Revising, Answering, Picklable, Inspectable, BaseEstimator
):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
