"""A report's measures of classes and probabilities, from sums for each group."""

import warnings
from dataclasses import dataclass

import numpy as np

from dill_learn import _data as tables
from dill_learn._core.jit import Floats1, Floats2, Ints1, OutFloats2, kernel
from dill_learn._data.frames import listed
from dill_learn._engine.classes import Classes
from dill_learn.evaluate._ranking import Curves

MAX_GROUP_CLASSES = 100_000

_LEAST_PROBABILITY = np.finfo(float).eps  # Where scikit-learn's log loss clips.
_ROUGH_SHARE = 0.01  # With pools of this share of a curve, its areas may be off by over 0.001.


def _check_size(n_groups: int, n_classes: int) -> None:
    if n_groups * n_classes > MAX_GROUP_CLASSES:
        raise ValueError(
            f"There are {n_classes:,} classes in each of at least {n_groups:,} groups, and the "
            f"limit on their product is {MAX_GROUP_CLASSES:,}. Make fewer groups."
        )


@kernel
def _add_losses(
    probabilities: Floats2, truth: Ints1, weight: Floats1, group: Ints1, losses: OutFloats2
) -> np.ndarray:
    """Add -log p(y), and the sum over labels of (p - [y is that label])², to each row's group.

    Returns each row's likeliest class. `truth` may be beyond the classes that have a probability.
    """
    n, n_known = probabilities.shape
    likeliest = np.empty(n, np.int64)
    for i in range(n):
        known, best = truth[i] < n_known, 0
        given, squares = (probabilities[i, truth[i]], 0.0) if known else (0.0, 1.0)
        for k in range(n_known):
            squares += (probabilities[i, k] - (k == truth[i])) ** 2
            best = k if probabilities[i, k] > probabilities[i, best] else best
        losses[group[i], 0] -= weight[i] * np.log(max(given, _LEAST_PROBABILITY))
        losses[group[i], 1] += weight[i] * squares
        likeliest[i] = best
    return likeliest


@kernel
def _counts(
    truth: Ints1, predicted: Ints1, weight: Floats1, group: Ints1, n_groups: int, n_labels: int
) -> np.ndarray:
    counts = np.zeros((n_groups, n_labels, 3))
    for i in range(len(truth)):
        counts[group[i], truth[i], 0] += weight[i]
        counts[group[i], predicted[i], 1] += weight[i]
        counts[group[i], truth[i], 2] += weight[i] * (truth[i] == predicted[i])
    return counts


@dataclass(frozen=True)
class ClassSums:
    """What a classifier's measures are made from.

    labels : the model's classes, in the order of its probabilities, then labels it never learned.
    counts : (groups, labels, 3), the weight that has the label, is predicted to, and both.
    losses : (groups, 2), the weighted sums of log loss and of squared error in the probabilities.
    curves : for each class or, of two, for the second. None for a model without probabilities.
    """

    labels: Classes
    n_known: int
    counts: np.ndarray
    losses: Floats2
    curves: Curves | None

    @classmethod
    def of(
        cls,
        known: Classes,
        found: np.ndarray,
        codes: Floats2,
        answer: np.ndarray,
        weight: Floats1,
        group: Ints1,
        chosen: Ints1 | None = None,
    ) -> "ClassSums":
        """`codes` is (n, 1): each row's label, as the code of one of those `found`. `answer` is a
        probability for each of `known`, (n, classes), or else a label, (n,). `chosen` is the
        position of each row's predicted class, if that is not the most probable."""
        labels, n_groups = _including(known, found), int(group.max()) + 1
        _check_size(n_groups, len(labels))
        truth = labels.positions(codes.ravel())
        losses = np.zeros((n_groups, 2))
        curves = None
        if answer.ndim == 2:
            answer, skipped = np.ascontiguousarray(answer, float), int(len(known) == 2)
            likeliest = _add_losses(answer, truth, weight, group, losses)
            predicted = likeliest if chosen is None else chosen
            curves = Curves.of(answer[:, skipped:], truth - skipped, weight, group)
        else:
            given, inverse = tables.read_labels(answer)
            predicted = labels.positions_of(given)[inverse]
        counts = _counts(truth, predicted, weight, group, n_groups, len(labels))
        return cls(labels, len(known), counts, losses, curves)

    def join(self, other: "ClassSums", ours: Ints1, theirs: Ints1, n_groups: int) -> "ClassSums":
        """Both, with the groups of each moved to these positions."""
        labels = _including(self.labels, other.labels.labels[self.n_known :])
        _check_size(n_groups, len(labels))
        counts = np.zeros((n_groups, len(labels), 3))
        losses = np.zeros((n_groups, 2))
        for summary, lines in ((self, ours), (other, theirs)):
            counts[np.ix_(lines, labels.positions_of(summary.labels.labels))] += summary.counts
            losses[lines] += summary.losses
        curves = None
        if self.curves and other.curves:
            curves = self.curves.join(other.curves, ours, theirs, n_groups)
        return ClassSums(labels, self.n_known, counts, losses, curves)

    def warn(self, stacklevel: int) -> None:
        known, new = (part.tolist() for part in np.split(self.labels.labels, [self.n_known]))
        if new:
            warnings.warn(
                f"Labels that the model never learned count as wrong: "
                f"{listed(sorted(new, key=str), 5)}. It knows {listed(known, 5)}.",
                stacklevel=stacklevel + 1,
            )
        if self.curves and self.curves.share >= _ROUGH_SHARE:
            warnings.warn(
                "With so many groups, classes and rows, roc_auc and average_precision may be off "
                f"by {self.curves.share / 4:.1g} in a group. Fewer groups keep more detail.",
                stacklevel=stacklevel + 1,
            )

    def measures(self) -> dict[str, Floats1]:
        true, predicted, right = np.moveaxis(self.counts, 2, 0)
        total, binary = true.sum(axis=1), self.n_known == 2
        averaged = np.arange(true.shape[1]) == 1 if binary else true + predicted > 0
        measures = {
            "accuracy": right.sum(axis=1) / total,
            "balanced_accuracy": _mean(_share(right, true), true > 0),
            "precision": _mean(_share(right, predicted), averaged),
            "recall": _mean(_share(right, true), averaged),
            "f1": _mean(_share(2 * right, true + predicted), averaged),
        }
        if self.curves is None:
            return measures
        auc, precision = np.moveaxis(self.curves.areas(), 2, 0)
        if not binary:
            # To a label that it never learned, the model gives every row the same score, 0.
            new = true[:, self.n_known :] / total[:, None]
            auc = np.hstack([auc, np.where((new > 0) & (new < 1), 0.5, np.nan)])
            precision = np.hstack([precision, np.where(new > 0, new, np.nan)])
        return measures | {
            "log_loss": self.losses[:, 0] / total,
            "brier_score": self.losses[:, 1] / total / (2 if binary else 1),
            "roc_auc": _mean(auc, ~np.isnan(auc)),
            "average_precision": _mean(precision, ~np.isnan(precision)),
        }


def _including(classes: Classes, labels: np.ndarray) -> Classes:
    """As `Classes.including`, but labels of another type are merely wrong, as in `score`."""
    new = labels[classes.positions_of(labels) < 0]
    if not len(new):
        return classes
    kind = None if new.dtype.kind == classes.labels.dtype.kind else object
    return Classes(np.concatenate([classes.labels, new], dtype=kind))


def _share(part: Floats2, whole: Floats2) -> Floats2:
    """Of nothing, it is 0, as in scikit-learn."""
    return np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0)


def _mean(values: Floats2, counted: np.ndarray) -> Floats1:
    """Of each line's values that are counted, or NaN if none is."""
    with np.errstate(invalid="ignore"):
        return np.where(counted, values, 0).sum(axis=1) / counted.sum(axis=-1)
