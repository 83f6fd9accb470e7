"""The sample, split into rows that candidate lattices learn and rows that they are scored on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._core.bags import bags_of, with_bags
from dill_learn._core.extremes import usual_ranges
from dill_learn._core.gather import gathered
from dill_learn._core.hashing import hash_rows
from dill_learn._core.index import Index
from dill_learn._core.jit import Floats1, Floats2, Keys1, OutFloats2, Rows2, kernel
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.view import View
from dill_learn._pyramid.lattices.nested.base import Lattice, Targets
from dill_learn._pyramid.sample import random_order

_VALIDATION_SHARE = 0.2  # Of the sample. The rest is learned.
MOST_VALIDATION_ROWS = 10_000  # Every candidate predicts them all, so this bounds the time.
_LEAST_ROWS = 10  # With fewer on a side, a split says nothing, and none is made.
_FEW_WEIGHTS = 100  # Fewer whole-numbered weights are too few to doubt that they count repeats.
# Repeats are separate draws if their targets differ this share as often as chance's would.
_CONFLICT_SHARE = 0.2
_NEGLIGIBLE = 1e-4  # Of the mean weight.
_VAST = 1e300  # Ranges stop here, so that their lengths can be summed.


def ranges(X: Floats2) -> Floats2:
    """The least and the greatest value of each column, (2, d), without NaN or outliers."""
    return usual_ranges(X).clip(-_VAST, _VAST)


def ordinary_weight(weight: Floats1) -> float:
    """The median, among the rows that are heavy enough to count at all."""
    return float(np.median(weight[weight >= _NEGLIGIBLE * weight.mean()]))


def _fingerprint(X: Floats2) -> Floats2:
    """A number for each row, (n, 1), that stays the same when a column changes its units.

    It is a polynomial hash of the row's places within the columns' ranges, rounded to about a
    millionth.
    """
    low, high = ranges(X)
    with np.errstate(divide="ignore", over="ignore"):
        factor = np.where(high > low, 1e6 * np.pi / (high - low), 0.0)
    out = np.empty((len(X), 1))
    _hash_places(X, low.copy(), factor, out)
    return out


@kernel
def _hash_places(X: Floats2, low: Floats1, factor: Floats1, out: OutFloats2) -> None:
    for i in range(len(X)):
        total = 0
        for j in range(X.shape[1]):
            place = (X[i, j] - low[j]) * factor[j]
            total = total * 1_000_003 + (int(place + 0.5) if abs(place) < 1e7 else -1)
        out[i, 0] = total & (2**52 - 1)


class Split(NamedTuple):
    """Rows to learn and rows to score on, each in a random order.

    draw : the weight of one row, if repeats are separate draws; 0 if they are mere copies.
    """

    train: Batch
    validation: Batch
    draw: float


def split(
    sample: Batch,
    seed: int,
    most_held: int = MOST_VALIDATION_ROWS,
    threads: int = 1,
    rate: float = 1.0,
    stable: bool = False,
) -> Split:
    """With too few rows, both sides are the whole sample.

    Repeats of a row go to both sides only where a random split of all rows would be the same: they
    are separate draws, and the sample, which holds a row with the chance `rate`, has them all. A
    sample that lacks a row's repeats with other targets would make memorising look like learning.
    So rows with equal features then stay together.

    The sides ignore the columns' units or, if `stable`, what other rows the sample holds.
    """
    features = hash_rows(sample.X, sample.y[:, :0].copy(), seed)
    weight = sample.weight
    draw, few = _draw(sample, features, rate), len(weight) < _FEW_WEIGHTS
    if draw and rate < 1:
        keys = features
    elif stable:
        keys = sample.keys
    else:
        keys = hash_rows(_fingerprint(sample.X), _fingerprint(sample.y), seed)
    order = random_order(keys)
    luck = (keys % np.uint64(2**20)) / 2**20
    counts = rate == 1 and (draw or (few and np.array_equal(weight, weight.round())))
    unit = (draw or 1.0) if counts else weight
    held = unit * np.floor(weight / unit * min(_VALIDATION_SHARE, most_held / len(keys)) + luck)
    learned, scored = order[held[order] < weight[order]], order[held[order] > 0]
    if min(len(learned), 4 * len(scored)) < _LEAST_ROWS:
        return Split(sample.take(order), sample.take(order), draw)

    def side(rows: np.ndarray, weights: Floats1) -> Batch:
        X = with_bags(gathered(sample.X, rows, threads=threads), bags_of(sample.X))
        return Batch(X, sample.y[rows], weights[rows], sample.keys[rows], sample.start)

    return Split(side(learned, weight - held), side(scored, held), draw)


def _draw(sample: Batch, features: Keys1, rate: float) -> float:
    """As in `Split`. Separate draws differ in their targets now and then. Copies never do, and
    nor do weights that mean importance."""
    weight = sample.weight
    whole = np.array_equal(weight, weight.round()) and weight.max() < 2**53
    unit = np.gcd.reduce(weight.astype(np.int64)) if whole else weight.min()
    if weight.max() > 2.0**53 * unit:  # Floats this large are all whole.
        return 0.0
    counts = weight / unit
    if counts.max() == 1 or not np.allclose(counts, counts.round(), rtol=1e-12, atol=0):
        return 0.0
    groups = Index().insert(features)
    conflicts = np.mean(np.bincount(groups)[groups] > 1) / rate
    targets = Index().insert(hash_rows(sample.y, sample.y[:, :0].copy(), 0))
    agreement = ((np.bincount(targets, counts) / counts.sum()) ** 2).sum()
    by_chance = np.mean(1 - agreement ** (counts - 1))
    return float(unit) if conflicts > _CONFLICT_SHARE * by_chance else 0.0


def split_by_time(sample: Batch, column: int) -> tuple[Batch, Batch] | None:
    """As `split`, for rows in random order, scoring on the latest. None if too few are late."""
    times = np.nan_to_num(sample.X[:, column], nan=-np.inf)
    late = times > np.sort(times)[int((1 - _VALIDATION_SHARE) * (len(times) - 1))]
    if late.sum() < _LEAST_ROWS:
        return None
    return sample.take(np.flatnonzero(~late)), sample.take(
        np.flatnonzero(late)[:MOST_VALIDATION_ROWS]
    )


class FittedLattice(NamedTuple):
    """A lattice that has learned a holdout's rows, and where the validation rows are in its
    table."""

    lattice: Lattice
    table: SumTable
    rows: Rows2


@dataclass(frozen=True)
class Holdout:
    view: View
    targets: Targets
    validation: View
    validation_targets: Targets
    threads: int

    def smaller(self, n_train: int, n_validation: int) -> "Holdout":
        return Holdout(
            self.view.slice(0, n_train),
            self.targets.slice(0, n_train),
            self.validation.slice(0, n_validation),
            self.validation_targets.slice(0, n_validation),
            self.threads,
        )

    @cached_property
    def truth(self) -> Floats2:
        return self.validation_targets.dense()

    @cached_property
    def unit(self) -> float:
        """The weight of an ordinary row."""
        return ordinary_weight(self.targets.weight)

    @cached_property
    def spread(self) -> float:
        """The loss of the best constant."""
        mean = np.average(self.truth, axis=0, weights=self.validation_targets.weight)
        return self.loss(np.broadcast_to(mean, self.truth.shape))

    def fit(self, lattices: Sequence[Lattice]) -> list[FittedLattice]:
        def fitted(lattice: Lattice) -> FittedLattice:
            table = SumTable(lattice.width(self.targets.n_outputs))
            lattice.learn(table, self.view, self.targets)
            table = lattice.readable(table, self.targets.n_outputs)
            return FittedLattice(lattice, table, lattice.find(table, self.validation))

        return in_threads(fitted, lattices, self.threads)

    def predict(self, fitted: Sequence[FittedLattice]) -> Floats2:
        """The lattices' weighted mean, for the validation rows."""

        def predicted(half: Sequence[FittedLattice]) -> Floats2:
            out = np.zeros(self.truth.shape)
            for lattice, table, rows in half:
                cells = np.ascontiguousarray(rows[: len(lattice.geometry), : len(out)])
                lattice.predict(table, self.validation, cells, out, self.targets.classify)
            return out

        # Always two halves, so that rounding, and with it the plan, ignores the thread count.
        first, second = in_threads(predicted, (fitted[::2], fitted[1::2]), self.threads)
        return (first + second) / sum(lattice.weight for lattice, _, _ in fitted)

    def loss(self, predicted: Floats2) -> float:
        """Mean squared error, which for classes is the Brier score."""
        weight, errors = self.validation_targets.weight, predicted - self.truth
        return float(np.einsum("ik,ik->i", errors, errors) @ weight / weight.sum())
