"""Planning the rbf cell: its scaling, kernel width, landmarks and ridge."""

from dataclasses import replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from dill_learn._core.extremes import magnitude
from dill_learn._core.jit import Floats2
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._pyramid.encoding.view import Features
from dill_learn._pyramid.lattices.nested.geometry import Geometry
from dill_learn._pyramid.lattices.nested.landmarks import mixed_points
from dill_learn._pyramid.lattices.nested.rbf import RbfLattice, gaussians
from dill_learn._pyramid.lattices.nested.ridge import solve
from dill_learn._pyramid.planning.family import Family, descend
from dill_learn._pyramid.planning.holdout import Holdout
from dill_learn._pyramid.planning.search import Search

_PILOT_ROWS = 2500  # Learned by the pilot, which is fitted for every scaling and width.
_PILOT_HELD_ROWS = 1500  # Held out for it.
_PILOT_LANDMARKS = 200  # Few enough to solve many times.
_UNTUNED_SLACK = 1.25  # A pilot further than this above its bar is not worth tuning.
_MOST_LANDMARKS = 2048  # Memory grows with their square, and solving with their cube.
# On narrow data, a landmark beyond this many needs so many rows to repay its time.
_AMPLE_LANDMARKS, _AMPLE_ROWS = 1500, 4
_FLOPS = 6e10  # Landmarks squared times rows expected, which is the cost of learning.
_LEAST_LANDMARKS = 256  # What that bound always leaves, for the cell to be of use.
WIDE_COLUMNS = 64  # With more than this, cuts on single columns see too little.
# The most relevant that it reads. Every candidate holds a value of each for each landmark.
_MOST_COLUMNS = 8192
_WIDE_FLOPS_RATIO = 5  # Wide data has no other way, so it gets more time, unless it is noisy.
_WIDE_LEAST_LANDMARKS = 1024  # And more landmarks.
_SQUARE_BYTES = 20  # Of budget for each pair of landmarks: their moments and their factor.
_LANDMARK_BYTES = 64  # Of budget for each value of a landmark, so that plans stay small.
_MOST_DIMENSIONS = 128  # Wider rows are projected, since distances cost in proportion.
_PROJECTION_ROWS = 4000  # Enough to find the leading directions.
_LANDMARK_ROWS = 8  # Rows learned for each landmark, when the ridge is tuned.
_RIDGE = 0.03  # Where tuning starts, in rows.
_RIDGE_STEP = 8.0  # The factor between the ridges that are tried. Each try is a solve.
_LEAST_RIDGE_STEP = -3  # With less, rounding in the sums would show in the solution.
_WIDTH_STEP = 1.6  # The factor between the kernel widths that are tried. Each try is a fit.
_LEAST_GAIN = 0.005  # The share of the loss that a step must gain to be worth another.
_NARROWING = 0.1  # More landmarks carry a narrower kernel: by their number to this power.
_RELEVANCE_FLOOR = 0.1  # Of the mean, so that no column is scaled away altogether.
_SHARED_UNIT_COLUMNS = 8  # More columns than this may share their units, as pixels do.
_SHARED_UNIT_SPREAD = 20  # They are tried so if no range is this many times the median.


def _best_ridge(holdout: Holdout, lattice: RbfLattice) -> tuple[RbfLattice, Floats2]:
    """Learn the holdout's rows once, and solve for a few ridges."""
    table = SumTable(lattice.width(holdout.targets.n_outputs))
    lattice.learn(table, holdout.view, holdout.targets, holdout.threads)
    penalty = lattice.penalty()
    held = gaussians(lattice.inputs(holdout.validation), lattice.landmarks)
    cell, results = table.sums[0], {}

    def loss(point: tuple[int, ...]) -> float:
        candidate = replace(
            lattice, ridge=lattice.ridge * _RIDGE_STEP ** max(point[0], _LEAST_RIDGE_STEP)
        )
        predicted = held @ solve(cell, penalty, candidate.ridge_at(cell[0]))[0].T
        results[point] = candidate, predicted.clip(0, 1) if holdout.targets.classify else predicted
        return holdout.loss(results[point][1])

    return results[descend(loss, 1, _LEAST_GAIN)]


def _widened(lattice: RbfLattice, factor: float) -> RbfLattice:
    """The same lattice with its kernel `factor` times narrower."""
    features = lattice.features.times(np.full(len(lattice.features), factor))
    return replace(lattice, features=features, landmarks=lattice.landmarks * factor)


def _best_width(holdout: Holdout, lattice: RbfLattice) -> tuple[RbfLattice, Floats2]:
    results = {}

    def loss(point: tuple[int, ...]) -> float:
        results[point] = _best_ridge(holdout, _widened(lattice, _WIDTH_STEP ** point[0]))
        return holdout.loss(results[point][1])

    return results[descend(loss, 1, _LEAST_GAIN)]


class RbfSearch:
    """A small pilot picks the scaling and the width; the full cell is made only if it is wanted."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.small = search.holdout.smaller(_PILOT_ROWS, _PILOT_HELD_ROWS)
        self.sources = search.useful(_MOST_COLUMNS, scores=False)
        self.wide = len(self.sources) > WIDE_COLUMNS
        self.most_landmarks = self._affordable()

    def _affordable(self) -> int:
        requirements, wide = self.search.requirements, self.wide
        flops = _FLOPS * (_WIDE_FLOPS_RATIO if wide and not self.search.is_noisy else 1)
        by_time = max(
            np.sqrt(flops / requirements.expected_rows),
            _WIDE_LEAST_LANDMARKS if wide else _LEAST_LANDMARKS,
        )
        row = max(min(len(self.sources), 2 * _MOST_DIMENSIONS), self.small.targets.n_outputs)
        by_memory = min(
            np.sqrt(requirements.budget / _SQUARE_BYTES),
            requirements.budget / _LANDMARK_BYTES / row,
        )
        by_rows = len(self.search.holdout.view)
        if not wide:
            by_rows = min(by_rows, max(_AMPLE_LANDMARKS, by_rows // _AMPLE_ROWS))
        return int(max(1, min(by_time, by_memory, by_rows, _MOST_LANDMARKS)))

    def _scalings(self) -> list[Features]:
        scalings, sources = self.search.scalings, self.sources
        raw = scalings.centred(sources, "raw")
        deviations = scalings.deviations(raw)
        relevance = self.search.relevance[sources]
        relevance = np.sqrt(relevance + _RELEVANCE_FLOOR * relevance.mean() + 1e-12)
        rank = scalings.standard(sources, "rank")
        options = [
            raw.times(1 / deviations),
            raw.times(relevance / deviations),
            rank.times(relevance),
        ]
        # Pixels or histograms share their units, and then their sizes mean something.
        spans = np.ptp(raw.knots, axis=1)
        if len(sources) > _SHARED_UNIT_COLUMNS and spans.max() < _SHARED_UNIT_SPREAD * np.median(
            spans
        ):
            factors = np.full(len(spans), 1 / magnitude(spans.max()))
            options += [raw.times(factors), scalings.centred(sources, "root")]
        return options

    def _lattice(self, features: Features) -> RbfLattice:
        x = features(self.small.view)
        factor = 1 / np.sqrt(2 * x.var(axis=0).sum() or 1.0)
        root = Geometry.root(self.search.salt())
        landmarks = self._landmarks(x, min(_PILOT_LANDMARKS, self.most_landmarks))
        lattice = RbfLattice("", 1.0, root, features, None, landmarks, _RIDGE * self.small.unit)
        return _widened(lattice, factor)

    def _landmarks(self, x: Floats2, count: int) -> Floats2:
        return mixed_points(x, count, self.search.requirements.seed)

    def pilot(self, bar: float) -> Floats2:
        """The pilot's prediction of the validation rows of `small`. It is tuned only if its loss
        may come within `bar`."""
        small = self.small
        lattices = [self._lattice(features) for features in self._scalings()]
        alone = replace(small, threads=1)
        tried = in_threads(lambda lattice: _best_ridge(alone, lattice), lattices, small.threads)
        best, predicted = min(tried, key=lambda result: small.loss(result[1]))
        if small.loss(predicted) > _UNTUNED_SLACK * bar:
            return predicted
        self.lattice, predicted = _best_width(small, best)
        return predicted

    def family(self, n_landmarks: int) -> Family:
        holdout, lattice = self.search.holdout, self.lattice
        holdout = holdout.smaller(_LANDMARK_ROWS * n_landmarks, len(holdout.validation))
        x = lattice.features(holdout.view.slice(0, max(n_landmarks, _PROJECTION_ROWS)))
        if min(x.shape) > _MOST_DIMENSIONS:
            directions = randomized_svd(x, _MOST_DIMENSIONS, n_iter=3, random_state=0)[2]
            lattice = replace(lattice, projection=np.ascontiguousarray(directions.T))
            x = x @ directions.T
        # More landmarks can carry a narrower kernel.
        growth = n_landmarks / len(lattice.landmarks)
        lattice = replace(lattice, landmarks=self._landmarks(x, n_landmarks))
        lattice, predicted = _best_ridge(holdout, _widened(lattice, growth**_NARROWING))
        return Family(
            [lattice], predicted, lattice.nbytes + 8 * lattice.width(holdout.targets.n_outputs)
        )
