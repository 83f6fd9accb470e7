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
from dill_learn._pyramid.planning.constants import RBF
from dill_learn._pyramid.planning.family import Family, descend
from dill_learn._pyramid.planning.holdout import Holdout
from dill_learn._pyramid.planning.search import Search


def _best_ridge(holdout: Holdout, lattice: RbfLattice) -> tuple[RbfLattice, Floats2]:
    """Learn the holdout's rows once, and solve for a few ridges."""
    table = SumTable(lattice.width(holdout.targets.n_outputs))
    lattice.learn(table, holdout.view, holdout.targets, holdout.threads)
    penalty, held = lattice.penalty(), gaussians(lattice.inputs(holdout.held), lattice.landmarks)
    cell, results = table.sums[0], {}

    def loss(point: tuple[int, ...]) -> float:
        candidate = replace(lattice, ridge=lattice.ridge * RBF.ridge_step ** point[0])
        predicted = held @ solve(cell, penalty, candidate.ridge_at(cell[0]))[0].T
        results[point] = candidate, predicted.clip(0, 1) if holdout.targets.classify else predicted
        return holdout.loss(results[point][1])

    return results[descend(loss, 1, RBF.ridge_reach, RBF.least_gain)]


def _widened(lattice: RbfLattice, factor: float) -> RbfLattice:
    """The same lattice with its kernel `factor` times narrower."""
    features = lattice.features.times(np.full(len(lattice.features), factor))
    return replace(lattice, features=features, landmarks=lattice.landmarks * factor)


def _best_width(holdout: Holdout, lattice: RbfLattice, reach: int) -> tuple[RbfLattice, Floats2]:
    results = {}

    def loss(point: tuple[int, ...]) -> float:
        results[point] = _best_ridge(holdout, _widened(lattice, RBF.width_step ** point[0]))
        return holdout.loss(results[point][1])

    return results[descend(loss, 1, reach, RBF.least_gain)]


class RbfSearch:
    """A small pilot picks the scaling and the width; the full cell is made only if it is wanted."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.small = search.holdout.smaller(RBF.pilot_rows, RBF.pilot_held_rows)
        self.sources = search.useful(RBF.most_columns, scores=False)
        self.wide = len(self.sources) > RBF.wide_columns
        self.most_landmarks = self._affordable()

    def _affordable(self) -> int:
        requirements, wide = self.search.requirements, self.wide
        flops = RBF.flops * (RBF.wide_flops_ratio if wide else 1)
        by_time = max(
            np.sqrt(flops / requirements.expected_rows),
            RBF.wide_least_landmarks if wide else RBF.least_landmarks,
        )
        row = max(min(len(self.sources), 2 * RBF.most_dimensions), self.small.targets.n_outputs)
        by_memory = min(
            np.sqrt(requirements.budget / RBF.square_bytes),
            requirements.budget / RBF.landmark_bytes / row,
        )
        return int(
            max(1, min(by_time, by_memory, RBF.most_landmarks, len(self.search.holdout.view)))
        )

    def _scalings(self) -> list[Features]:
        scalings, sources = self.search.scalings, self.sources
        raw = scalings.centred(sources, "raw")
        deviations = scalings.deviations(raw)
        relevance = self.search.relevance[sources]
        relevance = np.sqrt(relevance + RBF.relevance_floor * relevance.mean() + 1e-12)
        rank = scalings.standard(sources, "rank")
        options = [
            raw.times(1 / deviations),
            raw.times(relevance / deviations),
            rank.times(relevance),
        ]
        # Pixels or histograms share their units, and then their sizes mean something.
        spans = np.ptp(raw.knots, axis=1)
        if len(
            sources
        ) > RBF.shared_unit_columns and spans.max() < RBF.shared_unit_spread * np.median(spans):
            factors = np.full(len(spans), 1 / magnitude(spans.max()))
            options += [raw.times(factors), scalings.centred(sources, "root")]
        return options

    def _lattice(self, features: Features) -> RbfLattice:
        x = features(self.small.view)
        factor = 1 / np.sqrt(2 * x.var(axis=0).sum() or 1.0)
        root = Geometry.root(self.search.salt())
        landmarks = self._landmarks(x, min(RBF.pilot_landmarks, self.most_landmarks))
        lattice = RbfLattice("", 1.0, root, features, None, landmarks, RBF.ridge * self.small.unit)
        return _widened(lattice, factor)

    def _landmarks(self, x: Floats2, count: int) -> Floats2:
        return mixed_points(x, count, self.search.requirements.seed)

    def pilot(self, bar: float) -> Floats2 | None:
        """The pilot's prediction of the held-out rows of `small`, if its loss is within `bar`."""
        small, lattices = self.small, [self._lattice(features) for features in self._scalings()]
        alone = replace(small, threads=1)
        tried = in_threads(lambda lattice: _best_ridge(alone, lattice), lattices, small.threads)
        best, predicted = min(tried, key=lambda result: small.loss(result[1]))
        if small.loss(predicted) > RBF.untuned_slack * bar:
            return None
        self.lattice, predicted = _best_width(small, best, RBF.width_reach)
        return predicted if small.loss(predicted) <= bar else None

    def family(self, n_landmarks: int) -> Family:
        holdout, lattice = self.search.holdout, self.lattice
        holdout = holdout.smaller(
            max(RBF.landmark_rows * n_landmarks, RBF.least_rows), len(holdout.held)
        )
        x = lattice.features(holdout.view.slice(0, max(n_landmarks, RBF.projection_rows)))
        if x.shape[1] > RBF.projection_ratio * RBF.most_dimensions and len(x) > RBF.most_dimensions:
            directions = randomized_svd(x, RBF.most_dimensions, n_iter=3, random_state=0)[2]
            lattice = replace(lattice, projection=np.ascontiguousarray(directions.T))
            x = x @ directions.T
        # More landmarks can carry a narrower kernel.
        growth = n_landmarks / len(lattice.landmarks)
        lattice = replace(lattice, landmarks=self._landmarks(x, n_landmarks))
        lattice, predicted = _best_ridge(holdout, _widened(lattice, growth**RBF.narrowing))
        return Family([lattice], predicted)
