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
from dill_learn._pyramid.planning.constants import LINEAR, SELECTION, SIZE, VECTOR
from dill_learn._pyramid.planning.family import Family, descend
from dill_learn._pyramid.planning.holdout import Holdout, Taught
from dill_learn._pyramid.planning.search import Search

_UNSET = np.empty(0)

Setting = Callable[[Any, tuple[int, ...]], Lattice]


def _set(taught: list[Taught], setting: Setting, point: tuple[int, ...]) -> list[Taught]:
    return [own._replace(lattice=setting(own.lattice, point)) for own in taught]


def _tuned(holdout: Holdout, taught: list[Taught], setting: Setting) -> tuple[int, ...]:
    # A gain within the noise of a few rows is not worth leaving the defaults for.
    least_gain = max(SELECTION.setting_gain, 1 / len(holdout.held))
    return descend(
        lambda p: holdout.loss(holdout.predict(_set(taught, setting, p))),
        2,
        SELECTION.setting_reach,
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
    if cells * SIZE.holdout_bytes / requirements.aim < len(search.holdout.view):
        cells = min(cells, cells * SIZE.holdout_bytes / requirements.aim)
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
            SIZE.cell_growth * lone / np.maximum(cells, 1)
        )
        cost = SumTable.bytes_per_cell(table.width) * count / len(taught)
        levels += zip(lattice.geometry.depths, cost * expected, strict=False)
    depths, costs = np.array(sorted(levels)).T
    return _cut(taught, depths[np.cumsum(costs) <= search.requirements.aim].max(initial=0.0))


def _family(search: Search, taught: list[Taught]) -> Family:
    """Without the finest levels, where they add nothing that more rows would bring out."""
    holdout = search.holdout
    predicted, few = holdout.predict(taught), holdout.smaller(0, SELECTION.level_rows)
    full = few.loss(predicted[: len(few.held)])
    gain = SELECTION.large_level_gain if search.requirements.large else SELECTION.level_gain
    allowance = min(full, few.spread / SELECTION.noisy_ratio) * gain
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
    depth = _deepest(search, 1 + holdout.targets.n_outputs, count, VECTOR.extra_depth)
    lean_spacing = VECTOR.lean_stream_spacing if requirements.streaming else VECTOR.lean_spacing
    spacing = lean_spacing if requirements.lean else VECTOR.spacing
    # The first two show which axes are worth trying.
    taught = holdout.teach(_unset(search.grow(min(2, count), depth, spacing)))

    def shrunk(lattice: VectorLattice, point: tuple[int, ...]) -> Lattice:
        """The first setting is the shrinkage of cells of `pivot_rows`; the second, its trend."""
        finer = lattice.geometry.depths - np.log2(len(holdout.view) / VECTOR.pivot_rows)
        steps = np.clip(point[0] + point[1] * finer / VECTOR.trend_depth, *VECTOR.shrinkage_steps)
        shrinkage = holdout.unit * VECTOR.shrinkage_step**steps
        shrinkage[0] = 1e-9 * holdout.unit
        return replace(lattice, shrinkage=shrinkage)

    if requirements.lean and len(taught) == 2 and holdout.view.scores.shape[1] > 1:
        # Several scores take longer to compute than to learn from, and must show their worth.
        plain, scored = (holdout.loss(holdout.predict(_set([t], shrunk, (0, 0)))) for t in taught)
        if scored > VECTOR.scores_bar * plain:
            search.forgo_scores()
            taught = taught[:1]
    taught += holdout.teach(_unset(search.grow(count - len(taught), depth, spacing)))
    taught = _affordable(search, taught, count, len(holdout.view))
    point = _tuned(holdout.smaller(0, VECTOR.tuning_rows), taught[: VECTOR.tuning_lattices], shrunk)
    return _family(search, _set(taught, shrunk, point))


class LinearSearch:
    """Lattices of linear cells: a pair to try, and the rest if they are wanted."""

    def __init__(self, search: Search, count: int) -> None:
        self.search, self.count = search, count
        holdout = search.holdout
        n_features = LINEAR.large_features if search.requirements.large else LINEAR.features
        self.sources = search.useful(n_features, scores=True)
        width = moments_width(len(self.sources), holdout.targets.n_outputs)
        self.depth = _deepest(search, width, count, LINEAR.extra_depth)
        self.small = holdout.smaller(*LINEAR.pilot_rows) if search.requirements.large else holdout
        self.point: tuple[int, ...] = (0, 0)

    def pilot(self) -> Floats2:
        """The pair's prediction of the held-out rows of `small`. Raw features suit targets that
        are linear in them, and ranks suit skewed columns: it tries both."""
        search, few = self.search, self.small.smaller(0, LINEAR.pilot_tuning_rows)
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
        few, (ridge, shrinkage) = holdout.smaller(0, LINEAR.tuning_rows), self.point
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
        return self.search.grow(count, self.depth, LINEAR.spacing, self.residuals)

    def _lattices(self, geometries: list[Geometry], features: Features) -> list[Lattice]:
        lattices = [LinearLattice("", 1.0, g, features, _UNSET, _UNSET) for g in geometries]
        return [self._shrunk(lattice, self.point) for lattice in lattices]

    def _shrunk(self, lattice: LinearLattice, point: tuple[int, ...]) -> Lattice:
        unit, n_levels = self.search.holdout.unit, len(lattice.geometry)
        start, step = LINEAR.penalty * unit, LINEAR.penalty_step
        ridge = np.full(n_levels, start * step ** max(point[0], LINEAR.least_ridge_step))
        shrinkage = np.full(n_levels, start * step ** max(point[1], LINEAR.least_shrinkage_step))
        shrinkage[0], ridge[0] = 1e-9 * unit, min(ridge[0], unit)
        return replace(lattice, shrinkage=shrinkage, ridge=ridge)
