"""Squared error, whose scores are the means themselves."""

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._pyramid.losses.base import Loss


class SquaredError(Loss):
    name = "squared"

    def link(self, mean: Floats2) -> Floats2:
        return mean

    def mean(self, scores: Floats2) -> Floats2:
        return scores

    def derivatives(self, scores: Floats2, y: Floats2, weight: Floats1) -> tuple[Floats2, Floats2]:
        return weight[:, None] * (y - scores), np.repeat(weight[:, None], self.n_scores, axis=1)

    def deviances(self, mean: Floats2, y: Floats2) -> Floats1:
        return np.einsum("ik,ik->i", y - mean, y - mean) / 2
