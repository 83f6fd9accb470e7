"""A classifier's threshold: how it decides, and how it is chosen on rows whose labels are known."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._data.doubts import tell
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.reader import Part, Reader
from dill_learn._engine.tally import Tally

# Probabilities are counted in even bins of their log odds, 0.2% wide, so that rare events are told
# apart as finely as common ones. The first and the last bin take all that lies beyond.
_LOG_ODDS = np.linspace(-20, 20, 20_001)
_FEWEST_FOUND = 10  # Of the rows of the flagged class. A precision that rests on fewer is luck.


@dataclass(frozen=True)
class Counting(Tally[Floats2]):
    """For each bin, (3, bins): the weight of all rows, that of the second class, and its rows."""

    classes: Classes

    def open(self, reader: Reader, part: Part) -> tuple[Floats2, Batch]:
        rows = reader.scored(part)
        tell(rows.notes)
        if rows.labels is not None:
            unknown = rows.labels[self.classes.positions_of(rows.labels) < 0].tolist()
            if unknown:
                known = self.classes.labels[self.classes.order].tolist()
                raise ValueError(f"y has the label {unknown[0]!r}, and the classes are {known}.")
        return rows.batch.X, rows.batch

    def of(self, context: Batch, answer: np.ndarray) -> Floats2:
        bins = np.searchsorted(_probability(_LOG_ODDS), answer[:, 1], side="right")
        positive = self.classes.positions(context.y[:, 0]) == self.classes.order[1]
        weights = context.weight, context.weight * positive, positive
        return np.array([np.bincount(bins, weight, len(_LOG_ODDS) + 1) for weight in weights])

    def join(self, first: Floats2, second: Floats2) -> Floats2:
        return first + second


def _probability(log_odds: Floats1) -> Floats1:
    return 1 / (1 + np.exp(-log_odds))


@dataclass(frozen=True)
class PrecisionRecall:
    """What each threshold that tells some rows apart would give, from the highest down.

    A threshold lies halfway between the rows on either side, so that the slightly different
    probabilities of an export seldom cross it.

    trusted : whether enough rows of the second class are flagged for the precision to mean much.
    """

    thresholds: Floats1
    precision: Floats1
    recall: Floats1
    trusted: np.ndarray

    @classmethod
    def of(cls, counts: Floats2, label: Any) -> "PrecisionRecall":
        """From the total of `Counting`. `label` is the second class."""
        bins: Ints1 = np.flatnonzero(counts[0])[::-1]
        flagged, found, n_found = np.cumsum(counts[:, bins], axis=1)
        if not 0 < found[-1] < flagged[-1]:
            raise ValueError(
                f"A threshold needs rows of both classes, and {'all' if found[-1] else 'none'} of "
                f"these are {label!r}."
            )
        between = (_LOG_ODDS[bins[:-1] - 1] + _LOG_ODDS[bins[1:]]) / 2
        lowest = _probability(_LOG_ODDS[bins[-1] - 1] - 1) if bins[-1] else 0.0
        trusted = n_found >= min(_FEWEST_FOUND, n_found[-1])
        thresholds = np.append(_probability(between), lowest)
        return cls(thresholds, found / flagged, found / found[-1], trusted)

    def for_recall(self, recall: float) -> float:
        """The highest threshold that reaches it."""
        return float(self.thresholds[np.argmax(self.recall >= recall)])

    def for_precision(self, precision: float) -> float:
        """Of the thresholds that reach it, the one with the most recall, and then the highest."""
        reaching = self.trusted & (self.precision >= precision)
        if not reaching.any():
            best = np.argmax(self.precision * self.trusted)
            raise ValueError(
                f"No threshold reaches a precision of {precision} on these rows. The most is "
                f"{np.floor(1000 * self.precision[best]) / 1000:.3f}, with a recall of "
                f"{self.recall[best]:.3f}."
            )
        return float(self.thresholds[np.argmax(self.recall * reaching)])


def check_aim(precision: Any, recall: Any) -> None:
    if (precision is None) == (recall is None):
        raise ValueError("Give either precision= or recall=: to fix one settles the other.")
    name, aim = ("recall", recall) if precision is None else ("precision", precision)
    if not (isinstance(aim, Real) and 0 < float(aim) <= 1):
        raise ValueError(f"{name} must be above 0 and at most 1, not {aim!r}.")
