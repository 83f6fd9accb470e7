"""Planning the lattices of vector and linear cells: how deep, and how much shrinkage."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._core.table import SumTable
from dill_learn._pyramid.encoding.view import Features
from dill_learn._pyramid.lattices.nested.base import Lattice
from dill_learn._pyramid.lattices.nested.geometry import MOST_LEVELS, Geometry, levels_of
from dill_learn._pyramid.lattices.nested.linear import LinearLattice, moments_width
from dill_learn._pyramid.lattices.nested.vector import VectorLattice
from dill_learn._pyramid.planning.family import NOISY_RATIO, Family, descend
from dill_learn._pyramid.planning.holdout import Holdout, Taught
from dill_learn._pyramid.planning.search import Search

_HOLDOUT_BYTES = 2**29  # The most that candidates may take while they are tried.
_CELL_GROWTH = 0.8  # Damps the Good-Turing forecast of new cells, whose rate falls as they fill.
_VECTOR_SPACING = 2.0  # Between levels. Closer levels shrink more smoothly.
_VECTOR_LEAN_SPACING = 3.5  # Each level costs a row two trips to memory.
_VECTOR_LEAN_STREAM_SPACING = 4.2  # A long stream can least afford those.
# Past a row to a cell: the finest levels are cut back afterwards if idle.
_VECTOR_EXTRA_DEPTH = 0.5
# Several scores are slow to compute, and must cut a lean plan's loss to this.
_VECTOR_SCORES_BAR = 0.9
_VECTOR_PIVOT_ROWS = 30  # Shrinkage is tuned at cells of this size, and as a trend away from it.
_VECTOR_SHRINKAGE_STEP = 3.0  # The factor between the shrinkages that are tried.
_VECTOR_TREND_DEPTH = 6  # Over which one step of the trend makes one such factor.
# The fewest and most steps: from hardly any shrinkage to a muted level.
_VECTOR_SHRINKAGE_STEPS = (-3, 8)
_VECTOR_TUNING_ROWS = 5000  # Held-out rows for tuning, which predicts them many times.
_VECTOR_TUNING_LATTICES = 12  # And the most lattices that do so.
_LINEAR_FEATURES = 16  # A cell's size grows with their square.
_LINEAR_LARGE_FEATURES = 12  # So large data gets fewer.
_LINEAR_SPACING = 3.0  # Between levels, in bits. Each level costs a solve.
_LINEAR_EXTRA_DEPTH = -2.0  # Short of a row to a cell, since a slope needs several.
_LINEAR_PENALTY = 3  # The ridge and the shrinkage that tuning starts from, in rows.
_LINEAR_PENALTY_STEP = 4.0  # The factor between those that are tried.
_LINEAR_LEAST_RIDGE_STEP = -4  # Keeps a cell with few rows well conditioned.
_LINEAR_LEAST_SHRINKAGE_STEP = -3  # Keeps a cell's mean leaning a little on its parent's.
_LINEAR_PILOT_ROWS = (20_000, 2000)  # Learned and held out on large data, so that losing is cheap.
# Held-out rows for tuning the pilot, which predicts them many times.
_LINEAR_PILOT_TUNING_ROWS = 1500
_LINEAR_TUNING_ROWS = 2000  # Held-out rows for the one comparison in the full family.
_SETTING_GAIN = 1e-3  # The share of the loss below which a step in tuning is noise.
_SETTING_REACH = 6  # The most steps that shrinkage is tuned by, either way.
# The share of the loss that the finest levels must save, as they hold most cells.
_LEVEL_GAIN = 0.001
_LARGE_LEVEL_GAIN = 0.005  # On large data they cost more.
_LEVEL_ROWS = 4000  # Held-out rows for that comparison, which is made at each depth.
_UNSET = np.empty(0)

Setting = Callable[[Any, tuple[int, ...]], Lattice]


def _set(taught: list[Taught], setting: Setting, point: tuple[int, ...]) -> list[Taught]:
    return [own._replace(lattice=setting(own.lattice, point)) for own in taught]


def _tuned(holdout: Holdout, taught: list[Taught], setting: Setting) -> tuple[int, ...]:
    # A gain within the noise of a few rows is not worth leaving the defaults for.
    least_gain = max(_SETTING_GAIN, 1 / len(holdout.held))
    return descend(
        lambda p: holdout.loss(holdout.predict(_set(taught, setting, p))),
        2,
        _SETTING_REACH,
        least_gain,
    )


def _cut(taught: list[Taught], depth: float) -> list[Taught]:
    """Without the levels finer than `depth`. Each lattice keeps one below its root."""
    return [
        own._replace(
            lattice=own.lattice.first(max(2, (own.lattice.geometry.depths <= depth).sum()))
        )
        for own in taught
    ]


def _deepest(search: Search, width: int, count: int, beyond_rows: float) -> float:
    """The depth to grow to: by the rows expected, unless the cells would clearly not fit."""
    requirements = search.requirements
    depth = np.log2(requirements.expected_rows) + beyond_rows
    cells = requirements.aim / (count * SumTable.bytes_per_cell(width))
    if cells * _HOLDOUT_BYTES / requirements.aim < len(search.holdout.view):
        cells = min(cells, cells * _HOLDOUT_BYTES / requirements.aim)
    return float(
        depth if cells > 2 * requirements.expected_rows else min(depth, np.log2(cells + 1) + 1)
    )


def _affordable(search: Search, taught: list[Taught], count: int, n_rows: int) -> list[Taught]:
    """Without the levels that would take `count` such lattices past the requirements' aim."""
    levels: list[tuple[float, float]] = []
    for lattice, table, _ in taught:
        level = levels_of(table.keys)
        cells = np.bincount(level, minlength=MOST_LEVELS)
        lone = np.bincount(level, table.values[:, 0] <= search.holdout.unit, MOST_LEVELS)
        # By Good and Turing, the share of cells with one row is how fast new cells still come.
        expected = cells * max(1, search.requirements.expected_rows / n_rows) ** (
            _CELL_GROWTH * lone / np.maximum(cells, 1)
        )
        cost = SumTable.bytes_per_cell(table.width) * count / len(taught)
        levels += zip(lattice.geometry.depths, cost * expected, strict=False)
    depths, costs = np.array(sorted(levels)).T
    return _cut(taught, depths[np.cumsum(costs) <= search.requirements.aim].max(initial=0.0))


def _family(search: Search, taught: list[Taught]) -> Family:
    """Without the finest levels, where they add nothing that more rows would bring out."""
    holdout = search.holdout
    predicted, few = holdout.predict(taught), holdout.smaller(0, _LEVEL_ROWS)
    full = few.loss(predicted[: len(few.held)])
    gain = _LARGE_LEVEL_GAIN if search.requirements.large else _LEVEL_GAIN
    allowance = min(full, few.spread / NOISY_RATIO) * gain
    depth = max(own.lattice.geometry.depths[-1] for own in taught)
    while depth > 2 and few.loss(few.predict(_cut(taught, depth - 2))) <= full + allowance:
        depth -= 2
    lattices = []
    for lattice, _, _ in _cut(taught, depth + np.log2(search.growth) * (not search.ahead)):
        geometry = replace(lattice.geometry, newcomer_level=(len(lattice.geometry) + 1) // 2)
        lattices.append(replace(lattice, geometry=geometry, weight=1 / len(taught)))
    return Family(lattices, predicted)


def _unset(geometries: list[Geometry]) -> list[Lattice]:
    return [VectorLattice("", 1.0, geometry, _UNSET) for geometry in geometries]


def vector_family(search: Search, count: int) -> Family:
    holdout, requirements = search.holdout, search.requirements
    depth = _deepest(search, 1 + holdout.targets.n_outputs, count, _VECTOR_EXTRA_DEPTH)
    lean_spacing = _VECTOR_LEAN_STREAM_SPACING if requirements.streaming else _VECTOR_LEAN_SPACING
    spacing = lean_spacing if requirements.lean else _VECTOR_SPACING
    # The first two show which axes are worth trying.
    taught = holdout.teach(_unset(search.grow(min(2, count), depth, spacing)))

    def shrunk(lattice: VectorLattice, point: tuple[int, ...]) -> Lattice:
        """The first setting is the shrinkage of cells of `pivot_rows`; the second, its trend."""
        finer = lattice.geometry.depths - np.log2(len(holdout.view) / _VECTOR_PIVOT_ROWS)
        steps = np.clip(point[0] + point[1] * finer / _VECTOR_TREND_DEPTH, *_VECTOR_SHRINKAGE_STEPS)
        shrinkage = holdout.unit * _VECTOR_SHRINKAGE_STEP**steps
        shrinkage[0] = 1e-9 * holdout.unit
        return replace(lattice, shrinkage=shrinkage)

    if requirements.lean and len(taught) == 2 and holdout.view.scores.shape[1] > 1:
        # Several scores take longer to compute than to learn from, and must show their worth.
        plain, scored = (holdout.loss(holdout.predict(_set([t], shrunk, (0, 0)))) for t in taught)
        if scored > _VECTOR_SCORES_BAR * plain:
            search.forgo_scores()
            taught = taught[:1]
    taught += holdout.teach(_unset(search.grow(count - len(taught), depth, spacing)))
    taught = _affordable(search, taught, count, len(holdout.view))
    point = _tuned(
        holdout.smaller(0, _VECTOR_TUNING_ROWS), taught[:_VECTOR_TUNING_LATTICES], shrunk
    )
    return _family(search, _set(taught, shrunk, point))


class LinearSearch:
    """Lattices of linear cells: a pair to try, and the rest if they are wanted."""

    def __init__(self, search: Search, count: int) -> None:
        self.search, self.count = search, count
        holdout = search.holdout
        n_features = _LINEAR_LARGE_FEATURES if search.requirements.large else _LINEAR_FEATURES
        self.sources = search.useful(n_features, scores=True)
        width = moments_width(len(self.sources), holdout.targets.n_outputs)
        self.depth = _deepest(search, width, count, _LINEAR_EXTRA_DEPTH)
        self.small = holdout.smaller(*_LINEAR_PILOT_ROWS) if search.requirements.large else holdout
        self.point: tuple[int, ...] = (0, 0)

    def pilot(self) -> Floats2:
        """The pair's prediction of the held-out rows of `small`. Raw features suit targets that
        are linear in them, and ranks suit skewed columns: it tries both."""
        search, few = self.search, self.small.smaller(0, _LINEAR_PILOT_TUNING_ROWS)
        options = [search.scalings.standard(self.sources, s) for s in ("raw", "rank")]
        self.residuals = self._residuals(options[0])
        self.pair = self._grow(min(2, self.count))
        both = self.small.teach([m for own in options for m in self._lattices(self.pair, own)])
        tried = both[: len(self.pair)], both[len(self.pair) :]
        best = int(np.argmin([few.loss(few.predict(taught)) for taught in tried]))
        self.features = options[best]
        taught = _affordable(search, tried[best], self.count, len(self.small.view))
        self.point = _tuned(few, taught, self._shrunk)
        return self.small.predict(_set(taught, self._shrunk, self.point))

    def family(self) -> Family:
        holdout = self.search.holdout
        geometries = self.pair + self._grow(self.count - len(self.pair))
        taught = holdout.teach(self._lattices(geometries, self.features))
        taught = _affordable(self.search, taught, self.count, len(holdout.view))
        # More lattices average out more of each one's noise, and may need less shrinkage.
        few, (ridge, shrinkage) = holdout.smaller(0, _LINEAR_TUNING_ROWS), self.point
        options = [_set(taught, self._shrunk, (ridge - k, shrinkage - k)) for k in (0, 1)]
        return _family(self.search, min(options, key=lambda t: round(few.loss(few.predict(t)), 9)))

    def _residuals(self, features: Features) -> Floats2 | None:
        """What one linear model leaves of a regression's targets."""
        holdout = self.search.holdout
        if holdout.targets.classify:
            return None
        x, y = (
            np.column_stack([np.ones(len(holdout.view)), features(holdout.view)]),
            holdout.targets.y,
        )
        return y - x @ np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)

    def _grow(self, count: int) -> list[Geometry]:
        return self.search.grow(count, self.depth, _LINEAR_SPACING, self.residuals)

    def _lattices(self, geometries: list[Geometry], features: Features) -> list[Lattice]:
        lattices = [LinearLattice("", 1.0, g, features, _UNSET, _UNSET) for g in geometries]
        return [self._shrunk(lattice, self.point) for lattice in lattices]

    def _shrunk(self, lattice: LinearLattice, point: tuple[int, ...]) -> Lattice:
        unit, n_levels = self.search.holdout.unit, len(lattice.geometry)
        start, step = _LINEAR_PENALTY * unit, _LINEAR_PENALTY_STEP
        ridge = np.full(n_levels, start * step ** max(point[0], _LINEAR_LEAST_RIDGE_STEP))
        shrinkage = np.full(n_levels, start * step ** max(point[1], _LINEAR_LEAST_SHRINKAGE_STEP))
        shrinkage[0], ridge[0] = 1e-9 * unit, min(ridge[0], unit)
        return replace(lattice, shrinkage=shrinkage, ridge=ridge)
