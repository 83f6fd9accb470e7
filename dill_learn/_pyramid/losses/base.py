"""The contract of a loss, with the link between a model's scores and the mean of the target."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dill_learn._core.jit import Floats1, Floats2

#: The least mean that a logarithm is taken of, and the greatest score that is raised to a power.
LEAST_MEAN, MOST_SCORE = 1e-6, 30.0


@dataclass(frozen=True)
class Loss(ABC):
    """Scores are (n, n_scores). Means and targets are (n, n_outputs): 1 in the column of the
    class, or values in units of their spread or, if they are `positive`, of their mean.

    name : as it is stored, and as a regressor's `loss` gives it.
    positive : whether means are amounts above 0, and scores their logarithms.
    binary : whether there are two classes, which share one score.
    """

    name: ClassVar[str]
    classify: ClassVar[bool] = False
    positive: ClassVar[bool] = False
    binary: ClassVar[bool] = False

    n_outputs: int

    @property
    def n_scores(self) -> int:
        return self.n_outputs

    @abstractmethod
    def link(self, mean: Floats2) -> Floats2:
        """From means to scores."""

    @abstractmethod
    def mean(self, scores: Floats2) -> Floats2:
        """From scores to means."""

    @abstractmethod
    def derivatives(self, scores: Floats2, y: Floats2, weight: Floats1) -> tuple[Floats2, Floats2]:
        """The weighted negative gradient and expected curvature of the loss in each score."""

    @abstractmethod
    def deviances(self, mean: Floats2, y: Floats2) -> Floats1:
        """Half of each row's deviance: its log loss, or half its squared error."""

    def hessian(self, scores: Floats2, weight: Floats1) -> Callable[[Floats2], Floats2]:
        """The function that multiplies a change of each row's scores by that row's Hessian."""
        curvature = self.derivatives(scores, np.zeros((1, self.n_outputs)), weight)[1]
        return lambda change: curvature * change

    def __call__(self, scores: Floats2, y: Floats2, weight: Floats1) -> float:
        """The weighted mean of `deviances`."""
        return float(self.deviances(self.mean(scores), y) @ weight / weight.sum())
