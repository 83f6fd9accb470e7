"""Planning the lattices of vector and linear cells: their cuts, and how much shrinkage."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._pyramid.encoding.view import Features
from dill_learn._pyramid.lattices.nested.base import Lattice
from dill_learn._pyramid.lattices.nested.geometry import Geometry
from dill_learn._pyramid.lattices.nested.linear import LinearLattice, moments_width
from dill_learn._pyramid.lattices.nested.vector import VectorLattice
from dill_learn._pyramid.planning.family import Family, descend
from dill_learn._pyramid.planning.holdout import FittedLattice, Holdout
from dill_learn._pyramid.planning.levels import Costed, affordable, costed, deepest, sizes
from dill_learn._pyramid.planning.search import Search

_TUNING_ROWS = 3000  # Validation rows for tuning, which predicts them many times.
_STEP = 3.0  # The factor between the shrinkages and ridges that are tried, in rows.
_LEAST_STEP = -4  # Keeps a cell leaning a little on its parent, and a thin one well conditioned.
_TUNING_GAIN = 1e-3  # The share of the loss below which a step in tuning is noise.

# Between levels, in bits. Closer levels shrink more smoothly, which a blend does not need. Each
# costs a row two trips to memory, which a lean plan can ill afford, and a long stream least.
_SPACING, _BLENDED_SPACING, _LEAN_SPACING, _LEAN_STREAM_SPACING = 2.0, 3.0, 3.5, 4.2
# Several scores are slow to compute, and must cut a lean plan's loss to this, or a long stream's.
_SCORES_BAR, _STREAM_SCORES_BAR = 0.9, 0.7

_FEATURES = 12  # The most that a linear cell reads, since it grows with their square.
_LINEAR_SPACING = 3.0  # Wider, since each level costs a solve.
_LINEAR_EXTRA_DEPTH = -2.0  # Short of a row to a cell, since a slope needs several.
_PILOT_ROWS = 20_000  # Learned by the linear pilot on large data, so that losing is cheap.
_UNSET = np.empty(0)

Setting = Callable[[Any, tuple[int, ...]], Lattice]


def _set(
    fitted: list[FittedLattice], setting: Setting, point: tuple[int, ...]
) -> list[FittedLattice]:
    return [one._replace(lattice=setting(one.lattice, point)) for one in fitted]


def _tuned(
    holdout: Holdout, fitted: list[FittedLattice], setting: Setting, n_settings: int
) -> tuple[int, ...]:
    # A gain within the noise of a few rows is not worth leaving the defaults for.
    least_gain = max(_TUNING_GAIN, 1 / len(holdout.validation))
    return descend(
        lambda p: holdout.loss(holdout.predict(_set(fitted, setting, p))), n_settings, least_gain
    )


def vector_family(search: Search, count: int) -> list[Family]:
    """In several sizes, the largest first."""
    holdout, requirements = search.holdout, search.requirements
    depth = deepest(search, 1 + holdout.targets.n_outputs, count, 0.0)
    spacing = _BLENDED_SPACING if search.has_rival else _SPACING
    if requirements.lean:
        spacing = _LEAN_STREAM_SPACING if requirements.streaming else _LEAN_SPACING

    def grown(n_lattices: int) -> list[Costed]:
        geometries = search.grow(n_lattices, depth, spacing)
        return costed(search, holdout, [VectorLattice("", 1.0, g, _UNSET) for g in geometries])

    def shrunk(lattice: VectorLattice, point: tuple[int, ...]) -> Lattice:
        shrinkage = np.full(
            len(lattice.geometry), holdout.unit * _STEP ** max(point[0], _LEAST_STEP)
        )
        shrinkage[0] = 1e-9 * holdout.unit
        return replace(lattice, shrinkage=shrinkage)

    costs = grown(min(2, count))  # The first two show which axes are worth trying.
    if requirements.lean and len(costs) == 2 and holdout.view.scores.shape[1] > 1:
        # Only the second has scores among its axes.
        pair = holdout.fit([one.lattice for one in affordable(search, costs, count)])
        plain, scored = (holdout.loss(holdout.predict(_set([t], shrunk, (0,)))) for t in pair)
        del pair
        if scored > (_STREAM_SCORES_BAR if search.is_long_stream else _SCORES_BAR) * plain:
            search.forgo_scores()
            costs = costs[:1]
    costs = affordable(search, costs + grown(count - len(costs)), count)
    fitted = holdout.fit([one.lattice for one in costs])
    point = _tuned(holdout.smaller(0, _TUNING_ROWS), fitted, shrunk, 1)
    return sizes(search, _set(fitted, shrunk, point), costs)


class LinearSearch:
    """Lattices of linear cells: a pair to try, and the rest if they are wanted."""

    def __init__(self, search: Search, count: int) -> None:
        self.search, self.count = search, count
        holdout, large = search.holdout, search.requirements.large
        self.sources = search.useful(_FEATURES, scores=True)
        width = moments_width(len(self.sources), holdout.targets.n_outputs)
        self.depth = deepest(search, width, count, _LINEAR_EXTRA_DEPTH)
        self.small = holdout.smaller(_PILOT_ROWS, _TUNING_ROWS) if large else holdout
        self.point: tuple[int, ...] = (0, 0)

    def pilot(self) -> Family:
        """The pair, with its prediction of the validation rows of `small`. Raw features suit
        targets that are linear in them, and ranks suit skewed columns: it tries both."""
        search, small = self.search, self.small
        few = small.smaller(0, _TUNING_ROWS // 2)
        options = [search.scalings.standard(self.sources, s) for s in ("raw", "rank")]
        self.residuals = self._residuals(options[0])
        self.pair = self._grow(min(2, self.count))
        costs = self._affordable(small, self.pair, options[0])
        geometries = [one.lattice.geometry for one in costs]
        tried = [small.fit(self._lattices(geometries, features)) for features in options]
        best = int(np.argmin([few.loss(few.predict(fitted)) for fitted in tried]))
        self.features = options[best]
        self.point = _tuned(few, tried[best], self._shrunk, 2)
        fitted = _set(tried[best], self._shrunk, self.point)
        return Family([one.lattice for one in fitted], small.predict(fitted), 0.0)

    def family(self) -> list[Family]:
        """In several sizes, the largest first."""
        holdout = self.search.holdout
        geometries = self.pair + self._grow(self.count - len(self.pair))
        costs = self._affordable(holdout, geometries, self.features)
        fitted = holdout.fit([one.lattice for one in costs])
        # More lattices average out more of each one's noise, and may need less shrinkage.
        few, (ridge, shrinkage) = holdout.smaller(0, _TUNING_ROWS), self.point
        options = [_set(fitted, self._shrunk, (ridge - k, shrinkage - k)) for k in (0, 1)]
        best = min(options, key=lambda option: round(few.loss(few.predict(option)), 9))
        return sizes(self.search, best, costs)

    def _affordable(
        self, holdout: Holdout, geometries: list[Geometry], features: Features
    ) -> list[Costed]:
        costs = costed(self.search, holdout, self._lattices(geometries, features))
        return affordable(self.search, costs, self.count)

    def _residuals(self, features: Features) -> Floats2 | None:
        """What one linear model leaves of a regression's targets."""
        holdout = self.search.holdout
        if holdout.targets.classify:
            return None
        x = np.column_stack([np.ones(len(holdout.view)), features(holdout.view)])
        y = holdout.targets.y
        return y - x @ np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)

    def _grow(self, count: int) -> list[Geometry]:
        return self.search.grow(count, self.depth, _LINEAR_SPACING, self.residuals)

    def _lattices(self, geometries: list[Geometry], features: Features) -> list[Lattice]:
        lattices = [LinearLattice("", 1.0, g, features, _UNSET, _UNSET) for g in geometries]
        return [self._shrunk(lattice, self.point) for lattice in lattices]

    def _shrunk(self, lattice: LinearLattice, point: tuple[int, ...]) -> Lattice:
        unit, n_levels = self.search.holdout.unit, len(lattice.geometry)
        ridge, shrinkage = (
            np.full(n_levels, unit * _STEP ** max(step + 1, _LEAST_STEP)) for step in point
        )
        shrinkage[0], ridge[0] = 1e-9 * unit, min(ridge[0], unit)
        return replace(lattice, shrinkage=shrinkage, ridge=ridge)
