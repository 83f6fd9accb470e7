"""Planning the rbf cell: its scaling, kernel width, landmarks and ridge."""

from dataclasses import replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from dill_learn._lattice.jit import Floats2
from dill_learn._lattice.table import SumTable
from dill_learn._lattice.threads import in_threads
from dill_learn._pyramid.encoding import Features
from dill_learn._pyramid.family import Family, descend
from dill_learn._pyramid.geometry import Geometry
from dill_learn._pyramid.rbf import RbfMember, gaussians
from dill_learn._pyramid.ridge import solve
from dill_learn._pyramid.search import Search
from dill_learn._pyramid.trial import Trial

PILOT_ROWS = 2500
_WIDE = 64
_PILOT_LANDMARKS = 200
_MOST_DIMENSIONS = 128
_MOST_LANDMARKS = 2048
_FLOPS = 6e10  # For learning all the rows expected; wide data, which has no other way, gets more.


def _best_ridge(trial: Trial, member: RbfMember) -> tuple[RbfMember, Floats2]:
    """Learn the trial's rows once, and solve for a few ridges."""
    table = SumTable(member.width(trial.targets.n_outputs))
    member.learn(table, trial.view, trial.targets, trial.threads)
    penalty, held = member.penalty(), gaussians(member.inputs(trial.held), member.landmarks)
    cell, results = table.sums[0], {}

    def loss(point: tuple[int, ...]) -> float:
        candidate = replace(member, ridge=member.ridge * 8.0 ** point[0])
        predicted = held @ solve(cell, penalty, candidate.ridge_at(cell[0]))[0].T
        results[point] = candidate, predicted.clip(0, 1) if trial.targets.classify else predicted
        return trial.loss(results[point][1])

    return results[descend(loss, 1, 3, 0.005)]


def _widened(member: RbfMember, factor: float) -> RbfMember:
    """The same member with its kernel `factor` times narrower."""
    features = member.features.times(np.full(len(member.features), factor))
    return replace(member, features=features, landmarks=member.landmarks * factor)


def _best_width(trial: Trial, member: RbfMember, reach: int) -> tuple[RbfMember, Floats2]:
    results = {}

    def loss(point: tuple[int, ...]) -> float:
        results[point] = _best_ridge(trial, _widened(member, 1.6 ** point[0]))
        return trial.loss(results[point][1])

    return results[descend(loss, 1, reach, 0.005)]


class RbfSearch:
    """A small pilot picks the scaling and the width; the full cell is made only if it is wanted."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.small = search.trial.smaller(PILOT_ROWS, 1500)
        self.sources = search.useful(search.n_signals, scores=False)
        self.wide = len(self.sources) > _WIDE
        self.most_landmarks = self._affordable()

    def _affordable(self) -> int:
        brief, wide = self.search.brief, self.wide
        flops = _FLOPS * (5 if wide else 1)
        by_time = max(np.sqrt(flops / brief.expected_rows), 1024 if wide else 256)
        row = max(min(len(self.sources), 2 * _MOST_DIMENSIONS), self.small.targets.n_outputs)
        by_memory = min(np.sqrt(brief.budget / 20), brief.budget / 64 / row)
        return int(max(1, min(by_time, by_memory, _MOST_LANDMARKS, len(self.search.trial.view))))

    def _scalings(self) -> list[Features]:
        scalings, sources = self.search.scalings, self.sources
        raw = scalings.centred(sources, "raw")
        deviations = scalings.deviations(raw)
        relevance = self.search.relevance[sources]
        relevance = np.sqrt(relevance + 0.1 * relevance.mean() + 1e-12)
        rank = scalings.standard(sources, "rank")
        options = [
            raw.times(1 / deviations),
            raw.times(relevance / deviations),
            rank.times(relevance),
        ]
        # Pixels or histograms share their units, and then their sizes mean something.
        spans = np.ptp(raw.knots, axis=1)
        if len(sources) > 8 and spans.max() < 20 * np.median(spans):
            options += [raw, scalings.centred(sources, "root")]
        return options

    def _member(self, features: Features) -> RbfMember:
        x = features(self.small.view)
        factor = 1 / np.sqrt(2 * x.var(axis=0).sum() or 1.0)
        root = Geometry.root(self.search.salt())
        landmarks = x[: min(_PILOT_LANDMARKS, self.most_landmarks)].copy()
        member = RbfMember("", 1.0, root, features, None, landmarks, 0.03 * self.small.unit)
        return _widened(member, factor)

    def pilot(self, bar: float) -> Floats2 | None:
        """The pilot's prediction of the held-out rows of `small`, if its loss is within `bar`."""
        small, members = self.small, [self._member(features) for features in self._scalings()]
        alone = replace(small, threads=1)
        tried = in_threads(lambda member: _best_ridge(alone, member), members, small.threads)
        best, predicted = min(tried, key=lambda result: small.loss(result[1]))
        if small.loss(predicted) > 1.25 * bar:
            return None
        self.member, predicted = _best_width(small, best, 5)
        return predicted if small.loss(predicted) <= bar else None

    def family(self, n_landmarks: int) -> Family:
        trial, member = self.search.trial, self.member
        trial = trial.smaller(max(8 * n_landmarks, 8000), len(trial.held))
        x = member.features(trial.view.slice(0, max(n_landmarks, 4000)))
        if x.shape[1] > 1.5 * _MOST_DIMENSIONS and len(x) > _MOST_DIMENSIONS:
            directions = randomized_svd(x, _MOST_DIMENSIONS, n_iter=3, random_state=0)[2]
            member = replace(member, projection=np.ascontiguousarray(directions.T))
            x = x @ directions.T
        # More landmarks can carry a narrower kernel.
        growth = n_landmarks / len(member.landmarks)
        member = replace(member, landmarks=x[:n_landmarks].copy())
        member, predicted = _best_ridge(trial, _widened(member, growth**0.1))
        return Family([member], predicted)
