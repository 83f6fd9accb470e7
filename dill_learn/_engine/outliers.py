"""What becomes of a target or a weight that dwarfs all the others.

Sums have 16 digits. A value that would cost them 9 is refused, since taking it out again would not
bring the others back. A lesser outlier is learned, with a warning, and plans are made without it.
A model that cannot unlearn learns it as the nearest usual value instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._core.extremes import FEW, GAP, KEPT, Extremes, Fences
from dill_learn._core.jit import Floats1
from dill_learn._engine.batch import Batch

_UNBEARABLE = 1e9  # Times the spread of the other values.
_WEIGHT_GAP = 1000.0
_MOST_TARGET = 1e250  # Sums and differences of targets must stay finite.
_MOST_WEIGHT = 1e100  # And so must squares of sums of weights, and their inverses.


@dataclass(frozen=True)
class Bounds:
    """The range of each usual target, and the greatest usual weight.

    whole : whether every outlier is outside. One that keeps coming is left inside, since it may
        be the start of a change.
    heavy : whether outliers have most of the weight.
    """

    low: Floats1
    high: Floats1
    weight: float
    whole: bool
    heavy: bool

    def clipped(self, batch: Batch) -> Batch:
        y = batch.y.clip(self.low, self.high) if len(self.low) else batch.y
        return replace(batch, y=y, weight=np.minimum(batch.weight, self.weight))

    def usual(self, batch: Batch) -> Batch:
        """The rows within the bounds; or, if there is none, all of them, clipped."""
        clipped = self.clipped(batch)
        inside = (clipped.y == batch.y).all(axis=1) & (clipped.weight == batch.weight)
        return batch.take(inside) if inside.any() and not inside.all() else clipped


class _Outlier(NamedTuple):
    """`column` is a target's position, or -1 for the weights. Outliers that are counted together
    go from `value`, the farthest, to `nearest`."""

    column: int
    value: float
    nearest: float
    low: float
    high: float
    ratio: float
    n_rows: int
    rare: bool


@dataclass(frozen=True)
class Tails:
    """The extremes of some rows' targets, of which a classifier has none, and of their weights."""

    targets: Extremes
    weights: Extremes

    @classmethod
    def of(cls, batch: Batch, classify: bool) -> "Tails":
        targets = batch.y[:, :0] if classify else batch.y
        return cls(Extremes.of(targets), Extremes.of(batch.weight[:, None]))

    @property
    def nbytes(self) -> int:
        return self.targets.nbytes + self.weights.nbytes

    def including(self, other: "Tails") -> "Tails":
        return Tails(self.targets.including(other.targets), self.weights.including(other.weights))

    def less(self, other: "Tails") -> "Tails":
        """Without those of its outliers that are in `other`."""
        return Tails(
            _less_outliers(self.targets, other.targets, one_sided=False),
            _less_outliers(self.weights, other.weights, one_sided=True),
        )

    @cached_property
    def _beyond_gaps(self) -> tuple[list[_Outlier], list[_Outlier]]:
        weights = _outliers(self.weights, _WEIGHT_GAP, one_sided=True)
        return list(_outliers(self.targets, GAP, one_sided=False)), list(weights)

    def outliers(self, total: float) -> list[_Outlier]:
        """`total` is all the weight.

        Weights that balance a rare class lie far apart too, but do not outweigh all the rest.
        """
        targets, heavy = self._beyond_gaps
        if heavy and sum(outlier.nearest * outlier.n_rows for outlier in heavy) < 2 / 3 * total:
            heavy = [outlier for outlier in heavy if outlier.ratio >= _UNBEARABLE]
        return targets + heavy

    def bounds(self, total: float) -> Bounds | None:
        """None if there is no outlier."""
        outliers = self.outliers(total)
        if not outliers:
            return None
        low, high = np.full((2, len(self.targets.values) + 1), [[-np.inf], [np.inf]])
        rows = np.zeros(len(low))
        np.add.at(
            rows, [outlier.column for outlier in outliers], [outlier.n_rows for outlier in outliers]
        )
        lone = [outlier for outlier in outliers if outlier.rare and rows[outlier.column] < KEPT]
        for outlier in lone:
            low[outlier.column], high[outlier.column] = outlier.low, outlier.high
        whole, heavy = len(lone) == len(outliers), bool(rows[-1])
        return Bounds(low[:-1], high[:-1], float(high[-1]), whole, heavy)

    def holds(self, outlier: _Outlier) -> bool:
        extremes = self.weights if outlier.column < 0 else self.targets
        low, high = sorted((outlier.value, outlier.nearest))
        if outlier.value > outlier.high:
            return bool(extremes.overlaps(outlier.column, low, high, end=0).any())
        return bool(extremes.overlaps(outlier.column, -high, -low, end=1).any())


def _less_outliers(held: Extremes, gone: Extremes, one_sided: bool) -> Extremes:
    vast = held.outside(held.fences(_UNBEARABLE, 0.5, one_sided))
    return held.less(gone, vast | held.outside(held.fences(GAP, FEW, one_sided)))


def _outliers(extremes: Extremes, gap: float, one_sided: bool) -> Iterator[_Outlier]:
    """The rare ones; or, in a column without any, those of any number that no sum can bear."""
    if not extremes.fences(gap, 0.5, one_sided).n_outside.any():
        return
    rare, vast = (extremes.fences(*how, one_sided) for how in ((gap, FEW), (_UNBEARABLE, 0.5)))
    fences = Fences(*np.where(rare.n_outside > 0, rare, vast))
    for j, end, k in np.argwhere(extremes.outside(fences)).tolist():
        sign = 1 - 2 * end
        value, nearest = (sign * float(x[j, end, k]) for x in (extremes.values, extremes.inner))
        low, high, _, spread, _ = (float(fence[j]) for fence in fences)
        ratio = abs(value - (low if end else high)) / spread
        n_rows = extremes.counts[j, end, k]
        column = -1 if one_sided else j
        yield _Outlier(
            column, value, nearest, low, high, ratio, int(n_rows), bool(rare.n_outside[j])
        )


@dataclass(frozen=True)
class Review:
    """A call's tails, `new`, beside those that the model has, `old`.

    names : of the targets, for messages.
    totals : all the weight before the call, and with it.
    """

    old: Tails | None
    new: Tails
    both: Tails
    names: tuple[str, ...]
    totals: tuple[float, float]

    def refuse(self, additive: bool) -> None:
        """Raise ValueError if the sums cannot bear the call. `additive` is of the model so far."""
        self._refuse_vast()
        for outlier in self.both.outliers(self.totals[1]):
            if outlier.ratio < _UNBEARABLE or not outlier.rare:
                continue
            if self.new.holds(outlier):
                raise ValueError(
                    f"{self._described(outlier)}. Sums that held it would lose the other rows for "
                    "good, so nothing was learned. Correct it, or remove its row."
                )
            if not additive:
                raise ValueError(
                    f"{self._described(outlier)}. The model learned it before there were others to "
                    "compare it with, and cannot unlearn it. Start again without its row."
                )

    def _refuse_vast(self) -> None:
        targets = self.new.targets.values[:, :, 0]
        if targets.size and targets.max() > _MOST_TARGET:
            j, end = np.unravel_index(targets.argmax(), targets.shape)
            raise ValueError(
                f"{self._name(int(j))} holds {targets[j, end] * (1 - 2 * end):.15g}, and the limit "
                f"is ±{_MOST_TARGET:g}. Correct it, remove its row, or scale the column down."
            )
        weight = self.both.weights.values[0, 0, 0]
        if not 1 / _MOST_WEIGHT <= weight <= _MOST_WEIGHT:
            raise ValueError(
                f"The greatest sample_weight is {weight:.15g}, and must be between "
                f"{1 / _MOST_WEIGHT:g} and {_MOST_WEIGHT:g}. Correct it, or scale all the weights."
            )

    def refuse_unknown(self) -> None:
        """Raise ValueError if the call, which unlearns, has an outlier that was never learned."""
        for outlier in self.both.outliers(self.totals[1]):
            if (
                self.old
                and self.new.holds(outlier)
                and not self.old.holds(outlier)
                and outlier.ratio > 1e6
            ):
                raise ValueError(f"{self._described(outlier)}. No such row was learned.")

    def notes(self, additive: bool) -> list[str]:
        """A warning for each column with an outlier that comes, or comes to light, in this call."""
        outliers = self.both.outliers(self.totals[1])
        if not outliers:
            return []
        told = {outlier[:2] for outlier in self.old.outliers(self.totals[0])} if self.old else set()
        untold = [
            outlier for outlier in outliers if self.new.holds(outlier) or outlier[:2] not in told
        ]
        worst = {
            outlier.column: outlier for outlier in sorted(untold, key=lambda outlier: outlier.ratio)
        }
        return [
            f"{self._described(outlier)}. {self._fate(outlier, additive)}"
            for outlier in list(worst.values())[:KEPT]
        ]

    def findings(self) -> dict[int, str]:
        """For each target, the farthest outlier that the call has and the model has not learned."""
        unlearned = [
            outlier
            for outlier in self.both.outliers(self.totals[1])
            if outlier.column >= 0 and self.old and not self.old.holds(outlier)
        ]
        unlearned.sort(key=lambda outlier: outlier.ratio)
        return {outlier.column: self._held(outlier) for outlier in unlearned}

    def _fate(self, outlier: _Outlier, additive: bool) -> str:
        if additive and outlier.rare:
            return (
                "It is learned as it is, and may outweigh the other rows. If it is a mistake, "
                "take its row out now with unlearn."
            )
        bounds = self.both.bounds(self.totals[1])
        assert bounds is not None
        ceiling = np.append(bounds.high, bounds.weight)[outlier.column]
        if self.new.holds(outlier) and ceiling < np.inf:
            usual = outlier.low if outlier.value < outlier.low else outlier.high
            return f"This model cannot unlearn, so it learns {usual:.6g} in its place."
        return "It may outweigh the other rows. If it is a mistake, fit again without it."

    def _name(self, column: int) -> str:
        if column < 0:
            return "sample_weight"
        if self.names:
            return f"The target {self.names[column]!r}"
        return "The target y" if len(self.new.targets.values) == 1 else f"Column {column} of y"

    def _described(self, outlier: _Outlier) -> str:
        return f"{self._name(outlier.column)} {self._held(outlier)}"

    def _held(self, outlier: _Outlier) -> str:
        """With the others on its side of its column."""
        is_high = outlier.value > outlier.high
        alike = [
            other
            for other in self.both.outliers(self.totals[1])
            if other.column == outlier.column and (other.value > other.high) == is_high
        ]
        values = f"{outlier.value:.15g}"
        if len(alike) > 1 or outlier.value != outlier.nearest:
            values += " and the like"
        return (
            f"holds {values} in {sum(other.n_rows for other in alike):,} of "
            f"{self.both.weights.n_rows:,} rows, far from the others, which go from "
            f"{outlier.low:.6g} to {outlier.high:.6g}"
        )
