"""The rows' scores and derivatives while boosting adds one tree after another."""

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2, OutFloats2, kernel
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.losses.base import LEAST_MEAN, MOST_SCORE
from dill_learn._pyramid.planning.random_effects import RandomEffects

_MOST_ODDS = 1e130  # So that their sum stays finite, and above 0.
_MOST_BINARY_ODDS = float(np.exp(MOST_SCORE))


@kernel
def _add_values(leaves: Bytes2, values: Floats2, scores: OutFloats2) -> None:
    leaf = leaves[0]
    for i in range(len(scores)):
        for k in range(scores.shape[1]):
            scores[i, k] += values[leaf[i], k]


class RunningScores:
    """The first `n_learned` rows have a `gradient` and a `curvature`, and the rest are held out."""

    def __init__(
        self, loss: Loss, scores: Floats2, y: Floats2, weight: Floats1, n_learned: int
    ) -> None:
        self.loss, self.y, self.weight, self.n_learned = loss, y, weight, n_learned
        self._scores = scores.copy()
        self._derive()

    def _derive(self) -> None:
        n = self.n_learned
        self.gradient, self.curvature = self.loss.derivatives(
            self._scores[:n], self.y[:n], self.weight[:n]
        )

    def add(self, leaves: Bytes2, values: Floats2) -> None:
        """Add a tree's `values`, (leaves, scores), by each row's leaf, (1, n)."""
        _add_values(leaves, values, self._scores)
        self._derive()

    def held_loss(self) -> float:
        n = self.n_learned
        return self.loss(self._scores[n:], self.y[n:], self.weight[n:])


@kernel
def _multiply_odds(
    leaves: Bytes2,
    factors: Floats2,
    y: Floats2,
    weight: Floats1,
    odds: OutFloats2,
    gradient: OutFloats2,
    curvature: OutFloats2,
) -> None:
    """Multiply each row's odds by its leaf's factors. With p = odds / their sum, the rows that have
    a gradient get w (y - p), and a curvature of w p (1 - p). A single column is of odds against 1.
    """
    leaf, n_scores = leaves[0], odds.shape[1]
    if n_scores == 1:
        for i in range(len(odds)):
            odds[i, 0] *= factors[leaf[i], 0]
        for i in range(len(gradient)):
            bounded = max(min(odds[i, 0], _MOST_BINARY_ODDS), 1 / _MOST_BINARY_ODDS)
            share = bounded / (1 + bounded)
            gradient[i, 0] = weight[i] * (y[i, 1] - share)
            curvature[i, 0] = weight[i] * share * (1 - share)
        return
    for i in range(len(odds)):
        total = 0.0
        for k in range(n_scores):
            odds[i, k] = max(min(odds[i, k] * factors[leaf[i], k], _MOST_ODDS), 1 / _MOST_ODDS)
            total += odds[i, k]
        scale = 1 / total
        for k in range(n_scores if i < len(gradient) else 0):
            share = min(odds[i, k] * scale, 1.0)
            gradient[i, k] = weight[i] * (y[i, k] - share)
            curvature[i, k] = weight[i] * share * (1 - share)


class RunningOdds(RunningScores):
    """For classes. It keeps the exponentials of the scores, since to take those afresh after each
    tree would cost nearly as much as growing it."""

    def __init__(
        self, loss: Loss, scores: Floats2, y: Floats2, weight: Floats1, n_learned: int
    ) -> None:
        super().__init__(
            loss,
            scores,
            np.ascontiguousarray(y, np.float64),
            np.ascontiguousarray(weight, np.float64),
            n_learned,
        )
        self._odds = np.exp(self._scores.clip(-10 * MOST_SCORE, 10 * MOST_SCORE), out=self._scores)

    def add(self, leaves: Bytes2, values: Floats2) -> None:
        _multiply_odds(
            leaves, np.exp(values), self.y, self.weight, self._odds, self.gradient, self.curvature
        )

    def held_loss(self) -> float:
        n = self.n_learned
        odds, y, weight = self._odds[n:], self.y[n:], self.weight[n:]
        if self.loss.binary:
            bounded = np.minimum(odds[:, 0], _MOST_BINARY_ODDS)
            chance = (y[:, 0] + y[:, 1] * bounded) / (1 + bounded)
        else:
            chance = np.einsum("ik,ik->i", odds, y) / (odds @ np.ones(odds.shape[1]))
        return float(-np.log(np.maximum(chance, LEAST_MEAN)) @ weight / weight.sum())


def running_scores(
    loss: Loss, scores: Floats2, y: Floats2, weight: Floats1, n_learned: int
) -> RunningScores:
    return (RunningOdds if loss.classify else RunningScores)(loss, scores, y, weight, n_learned)


class RunningWithinGroups:
    """Each of the `groups` has a random effect beside the scores, among the held-out rows too."""

    def __init__(
        self,
        loss: Loss,
        scores: Floats2,
        y: Floats2,
        weight: Floats1,
        n_learned: int,
        groups: np.ndarray,
    ) -> None:
        def effects_of(rows: slice) -> RandomEffects:
            return RandomEffects(groups[rows], loss, scores[rows], y[rows], weight[rows])

        learned, held = slice(n_learned), slice(n_learned, None)
        self._effects = effects_of(learned)
        start = scores[learned] + self._effects.by_row()
        self._learned = running_scores(loss, start, y[learned], weight[learned], n_learned)
        self._held_effects = effects_of(held) if weight[held].any() else None
        self._held_scores = scores[held].copy()
        self._derive()

    def _derive(self) -> None:
        self.gradient, self.curvature = self._learned.gradient, self._learned.curvature
        self._effects.take_out(self.gradient, self.curvature)

    def add(self, leaves: Bytes2, values: Floats2) -> None:
        self._learned.add(leaves, values)
        self._held_scores += values[leaves[0, self._learned.n_learned :]]
        self._derive()

    def held_loss(self) -> float:
        return self._held_effects.loss_of(self._held_scores) if self._held_effects else np.nan
