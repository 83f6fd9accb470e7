"""Losses, each with the link between a model's scores and the mean of the target.

Scores are (n, n_scores). Two classes share one score, the log odds of the second.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats1, Floats2

#: The Tweedie power of each loss with a log link: the variance goes as the mean to this power.
POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
LOG = "log"
_LEAST_SHARE = 1e-6
_MOST_SCORE = 30.0


@dataclass(frozen=True)
class Loss:
    """`name` is "log" for classes, "squared", or one of `POWERS`.

    A target is (n, n_outputs): 1 in the column of the class, or values in units of their spread
    or, under a log link, of their mean.
    """

    name: str
    n_outputs: int

    @property
    def classify(self) -> bool:
        return self.name == LOG

    @property
    def binary(self) -> bool:
        return self.classify and self.n_outputs == 2

    @property
    def n_scores(self) -> int:
        return self.n_outputs - self.binary

    def link(self, mean: Floats2) -> Floats2:
        """(n, n_outputs) -> (n, n_scores)."""
        if self.name == "squared":
            return mean
        logs = np.log(np.maximum(mean, _LEAST_SHARE))
        return logs[:, 1:] - logs[:, :1] if self.binary else logs

    def mean(self, scores: Floats2) -> Floats2:
        """(n, n_scores) -> (n, n_outputs)."""
        own = self._mean(scores)
        return np.hstack([1 - own, own]) if self.binary else own

    def _mean(self, scores: Floats2) -> Floats2:
        if self.name == "squared":
            return scores
        if self.classify and not self.binary:
            odds = np.exp(scores.clip(-10 * _MOST_SCORE, 10 * _MOST_SCORE))
            return np.divide(odds, (odds @ np.ones(self.n_outputs))[:, None], out=odds)
        odds = np.exp(scores.clip(-_MOST_SCORE, _MOST_SCORE))
        return odds / (1 + odds) if self.binary else odds

    def derivatives(self, scores: Floats2, y: Floats2, weight: Floats1) -> tuple[Floats2, Floats2]:
        """The weighted negative gradient and expected curvature of the loss in each score."""
        mean, w = self._mean(scores), weight[:, None]
        residual = (y[:, 1:] if self.binary else y) - mean
        if self.classify:
            return w * residual, w * mean * (1 - mean)
        if self.name == "squared":
            return w * residual, np.repeat(w, self.n_scores, axis=1)
        factor = w * mean ** (1 - POWERS[self.name])
        return factor * residual, factor * mean

    def hessian(self, scores: Floats2, weight: Floats1) -> Callable[[Floats2], Floats2]:
        """The function that multiplies a change of each row's scores by that row's Hessian."""
        if self.classify and not self.binary:
            mean = self._mean(scores)
            weighted = weight[:, None] * mean
            return lambda v: weighted * (v - np.einsum("ik,ik->i", mean, v)[:, None])
        curvature = self.derivatives(scores, np.zeros((1, self.n_outputs)), weight)[1]
        return lambda v: curvature * v

    def deviances(self, mean: Floats2, y: Floats2) -> Floats1:
        """Half of each row's deviance: its log loss, or half its squared error."""
        if self.classify:
            return -np.log(np.maximum(np.einsum("ik,ik->i", mean, y), _LEAST_SHARE))
        if self.name == "squared":
            return np.einsum("ik,ik->i", y - mean, y - mean) / 2
        mean = np.maximum(mean, _LEAST_SHARE)
        if self.name == "tweedie":
            return (2 * (np.sqrt(y) - np.sqrt(mean)) ** 2 / np.sqrt(mean)).sum(axis=1)
        logs = np.log(np.maximum(y / mean, 1e-300))
        return (y * logs - y + mean if self.name == "poisson" else y / mean - 1 - logs).sum(axis=1)

    def __call__(self, scores: Floats2, y: Floats2, weight: Floats1) -> float:
        """The weighted mean of `deviances`."""
        return float(self.deviances(self.mean(scores), y) @ weight / weight.sum())
