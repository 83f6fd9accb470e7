"""Losses for amounts whose effects multiply. The variance goes as a power of the mean."""

from typing import ClassVar

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._pyramid.losses.base import LEAST_MEAN, MOST_SCORE, Loss


class _PowerVariance(Loss):
    positive = True
    power: ClassVar[float]

    def link(self, mean: Floats2) -> Floats2:
        return np.log(np.maximum(mean, LEAST_MEAN))

    def mean(self, scores: Floats2) -> Floats2:
        return np.exp(scores.clip(-MOST_SCORE, MOST_SCORE))

    def derivatives(self, scores: Floats2, y: Floats2, weight: Floats1) -> tuple[Floats2, Floats2]:
        mean = self.mean(scores)
        factor = weight[:, None] * mean ** (1 - self.power)
        return factor * (y - mean), factor * mean


class Poisson(_PowerVariance):
    name, power = "poisson", 1.0

    def deviances(self, mean: Floats2, y: Floats2) -> Floats1:
        mean = np.maximum(mean, LEAST_MEAN)
        return (y * np.log(np.maximum(y / mean, 1e-300)) - y + mean).sum(axis=1)


class Tweedie(_PowerVariance):
    name, power = "tweedie", 1.5

    def deviances(self, mean: Floats2, y: Floats2) -> Floats1:
        root = np.sqrt(np.maximum(mean, LEAST_MEAN))
        return (2 * (np.sqrt(y) - root) ** 2 / root).sum(axis=1)


class Gamma(_PowerVariance):
    name, power = "gamma", 2.0

    def deviances(self, mean: Floats2, y: Floats2) -> Floats1:
        ratio = y / np.maximum(mean, LEAST_MEAN)
        return (ratio - 1 - np.log(np.maximum(ratio, 1e-300))).sum(axis=1)
