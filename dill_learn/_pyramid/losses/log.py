"""The log loss of classes."""

from collections.abc import Callable

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._pyramid.losses.base import LEAST_MEAN, MOST_SCORE, Loss


class _OfClasses(Loss):
    name = "log"
    classify = True

    def deviances(self, mean: Floats2, y: Floats2) -> Floats1:
        return -np.log(np.maximum(np.einsum("ik,ik->i", mean, y), LEAST_MEAN))


class LogLoss(_OfClasses):
    """A score for each class, whose softmax gives the probabilities."""

    def link(self, mean: Floats2) -> Floats2:
        return np.log(np.maximum(mean, LEAST_MEAN))

    def mean(self, scores: Floats2) -> Floats2:
        odds = _odds(scores)
        return np.divide(odds, (odds @ np.ones(self.n_outputs))[:, None], out=odds)

    def derivatives(self, scores: Floats2, y: Floats2, weight: Floats1) -> tuple[Floats2, Floats2]:
        mean = self.mean(scores)
        return weight[:, None] * (y - mean), weight[:, None] * mean * (1 - np.minimum(mean, 1.0))

    def hessian(self, scores: Floats2, weight: Floats1) -> Callable[[Floats2], Floats2]:
        mean = self.mean(scores)
        weighted = weight[:, None] * mean
        return lambda change: weighted * (change - np.einsum("ik,ik->i", mean, change)[:, None])


class BinaryLogLoss(_OfClasses):
    """Two classes share one score, the log odds of the second."""

    binary = True

    @property
    def n_scores(self) -> int:
        return 1

    def link(self, mean: Floats2) -> Floats2:
        logs = np.log(np.maximum(mean, LEAST_MEAN))
        return logs[:, 1:] - logs[:, :1]

    def mean(self, scores: Floats2) -> Floats2:
        second = _logistic(scores)
        return np.hstack([1 - second, second])

    def derivatives(self, scores: Floats2, y: Floats2, weight: Floats1) -> tuple[Floats2, Floats2]:
        second = _logistic(scores)
        return weight[:, None] * (y[:, 1:] - second), weight[:, None] * second * (1 - second)


def _odds(scores: Floats2) -> Floats2:
    bounded = scores.clip(-10 * MOST_SCORE, 10 * MOST_SCORE)
    return np.exp(bounded, out=bounded)


def _logistic(scores: Floats2) -> Floats2:
    odds = np.exp(scores.clip(-MOST_SCORE, MOST_SCORE))
    return odds / (1 + odds)
