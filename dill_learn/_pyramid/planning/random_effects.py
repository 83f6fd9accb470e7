"""Random effects: what the rows of a group share by chance, such as one day's weather.

A thousand rows of one stormy day are one observation of the weather, not a thousand. A fit that
allows each group a shrunk effect of its own is spared from explaining that luck by the columns.
"""

from collections.abc import Sequence

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Floats3, Ints1, OutFloats2, kernel
from dill_learn._pyramid.losses import Loss

_NEWTON_STEPS = 3
_MOST_STEP = 1.0  # On the scale of a logarithm, beyond which such a step overshoots.


@kernel
def _add_by_group(groups: Ints1, values: Floats2, sums: OutFloats2) -> None:
    for i in range(len(groups)):
        for k in range(values.shape[1]):
            sums[groups[i], k] += values[i, k]


@kernel
def _subtract_steps(
    groups: Ints1, steps: Floats2, curvature: Floats2, gradient: OutFloats2
) -> None:
    for i in range(len(groups)):
        for k in range(steps.shape[1]):
            gradient[i, k] -= curvature[i, k] * steps[groups[i], k]


def _sums(groups: Ints1, values: Floats2) -> Floats2:
    """(n, d) -> (groups, d)."""
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    _add_by_group(groups, np.ascontiguousarray(values), sums)
    return sums


def _numbered(labels: np.ndarray) -> Ints1:
    return np.unique(labels, return_inverse=True)[1]


def group_means(labels: np.ndarray, values: Floats2) -> Floats2:
    """For each row, the mean of its group's values."""
    groups = _numbered(labels)
    return (_sums(groups, values) / np.bincount(groups)[:, None])[groups]


def share_between(labels: np.ndarray, values: np.ndarray) -> Floats1:
    """For each column, the share of its variance that lies between groups, beyond chance."""
    groups, centred = _numbered(labels), values - values.mean(axis=0)
    sums, counts = _sums(groups, centred), np.bincount(groups)
    shares = (sums**2 / counts[:, None]).sum(axis=0) / ((centred**2).sum(axis=0) + 1e-300)
    return shares - (len(counts) - 1) / len(groups)


def _ridge(groups: Ints1, gradient: Floats2, curvature: Floats2) -> Floats1:
    """For each score, the variance of a row's noise over that of the groups' effects. The latter is
    by how much the groups' sums vary more than independent rows would make them."""
    total = curvature.sum(axis=0) + 1e-300
    centred = gradient - curvature * gradient.sum(axis=0) / total
    excess = _sums(groups, centred) ** 2 - _sums(groups, centred**2)
    between = (excess / (_sums(groups, curvature) + 1e-300)).sum(axis=0)
    noise = (centred**2).sum(axis=0)
    return (noise + 1e-300) / np.maximum(between, 1e-9 * (noise + 1e-300) / total)


class RandomEffects:
    """An effect for each group of rows, which follows whatever the scores leave unexplained.

    values : (groups, scores). They average 0, so the level of all rows is left to the scores.
    """

    def __init__(
        self, labels: np.ndarray, loss: Loss, scores: Floats2, y: Floats2, weight: Floats1
    ) -> None:
        self.groups, self.loss, self.y, self.weight = _numbered(labels), loss, y, weight
        self.ridge = _ridge(self.groups, *loss.derivatives(scores, y, weight))
        self.values = np.zeros((self.groups.max() + 1, loss.n_scores))
        for _ in range(_NEWTON_STEPS):
            self._follow(scores)

    def by_row(self) -> Floats2:
        return self.values.take(self.groups, axis=0)

    def take_out(self, gradient: Floats2, curvature: Floats2) -> None:
        """Leave in the `gradient`, which was taken with the effects, what a further step of theirs
        would not remove."""
        _subtract_steps(self.groups, self._step(gradient, curvature), curvature, gradient)

    def loss_of(self, scores: Floats2) -> float:
        """The loss within the groups."""
        self._follow(scores)
        return self.loss(scores + self.by_row(), self.y, self.weight)

    def unshrunk(self, scores: Floats2) -> tuple[Floats2, Floats1]:
        """Each group's effect as its own rows tell it, and how reliable that is, from 0 to 1."""
        gradient, curvature = (_sums(self.groups, values) for values in self._derivatives(scores))
        reliability = (curvature / (curvature + self.ridge)).mean(axis=1)
        return self.values + gradient / (curvature + 1e-300), reliability

    def _derivatives(self, scores: Floats2) -> tuple[Floats2, Floats2]:
        return self.loss.derivatives(scores + self.by_row(), self.y, self.weight)

    def _follow(self, scores: Floats2) -> None:
        self.values += self._step(*self._derivatives(scores))

    def _step(self, gradient: Floats2, curvature: Floats2) -> Floats2:
        slopes, curvatures = np.zeros_like(self.values), np.zeros_like(self.values)
        _add_by_group(self.groups, np.ascontiguousarray(gradient), slopes)
        _add_by_group(self.groups, np.ascontiguousarray(curvature), curvatures)
        step = (slopes - self.ridge * self.values) / (curvatures + self.ridge)
        if self.loss.name != "squared":
            step = step.clip(-_MOST_STEP, _MOST_STEP)
        total = curvatures.sum(axis=0) + 1e-300
        return step - ((self.values + step) * curvatures).sum(axis=0) / total


def generalized_step(
    features: Floats3,
    gradient: Floats2,
    curvature: Floats2,
    levels: Sequence[np.ndarray],
    coefficients: Floats1,
    penalty: Floats1,
) -> Floats1:
    """A step of generalized least squares from `coefficients`, under a ridge of `penalty`.

    features : (d, n, scores).
    levels : each row's group at each level, from the finest. A group lies within one of the next.

    Each level's effects are eliminated from the system in turn, and last of all the intercept.
    """
    hessian, slope = np.diag(penalty), -penalty * coefficients
    numbered = [_numbered(labels) for labels in levels]
    ridges = [_ridge(groups, gradient, curvature) for groups in numbered]
    numbered.append(np.zeros(len(gradient), np.int64))
    ridges.append(np.full(gradient.shape[1], 1e-300))
    for k in range(gradient.shape[1]):
        weighted = features[:, :, k] * curvature[:, k]
        hessian += weighted @ features[:, :, k].T
        slope += features[:, :, k] @ gradient[:, k]
        sums = np.vstack([weighted, gradient[:, k], curvature[:, k]]).T
        members = np.arange(len(gradient))  # A row of each group of the level before.
        for groups, ridge in zip(numbered, ridges, strict=True):
            sums = _sums(groups[members], sums)
            members = np.unique(groups, return_index=True)[1]
            shrunk = sums[:, :-2].T / (sums[:, -1] + ridge[k])
            hessian -= shrunk @ sums[:, :-2]
            slope -= shrunk @ sums[:, -2]
            sums *= ridge[k] / (sums[:, -1:] + ridge[k])
    settling = 1e-9 * np.abs(hessian).max(initial=0) + 1e-300
    return np.linalg.solve(hessian + settling * np.eye(len(features)), slope)
