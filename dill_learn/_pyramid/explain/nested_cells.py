"""Nested cells behind an answer: their shares, and their ranges in the user's units."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._core.table import SumTable
from dill_learn._engine.explanation import Among, CellRange, Share, rounded
from dill_learn._engine.requests import Outline
from dill_learn._pyramid.encoding.signals import Category, _category_keys, date_edges
from dill_learn._pyramid.encoding.view import View
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.graph.nested import mixtures_in
from dill_learn._pyramid.lattices.nested.base import Lattice
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble, Mixture
from dill_learn._pyramid.lattices.nested.geometry import Geometry
from dill_learn._pyramid.lattices.nested.vector import VectorLattice
from dill_learn._pyramid.lattices.part import Outputs, Tables

_LEGIBLE_CELLS = 150


def _lattices(ensembles: Sequence[Ensemble]) -> list[Lattice]:
    return [lattice for ensemble in ensembles for lattice in ensemble.lattices]


def _answering(ensemble: Ensemble, tables: Tables, view: View) -> Mixture:
    """The mixture that answers for most of the rows."""
    dated = ensemble.dated
    if dated is not None and ensemble.on_learned_dates(tables, view).mean() > 0.5:
        return dated
    return ensemble.mixture


def nested_shares(
    ensembles: Sequence[Ensemble], answer: Node, row: Rows, outputs: Outputs
) -> Iterator[Share]:
    """The cells behind the nested lattices' `answer` for one row."""
    numbers = {lattice.name: number for number, lattice in enumerate(_lattices(ensembles))}
    for node, (say,) in mixtures_in(answer, row):
        ensemble = node.ensemble
        place = _Place(node.ensemble, row.X, row[node.view])
        scale, centre = (1.0, 0.0) if outputs.classify else (ensemble.scale, ensemble.centre)
        for lattice in node.mixture.lattices:
            if not lattice.weight:
                continue
            table = row.tables[lattice.name]
            for level, rows, share, output in _cells(lattice, table, place.view, outputs):
                yield Share(
                    numbers[lattice.name],
                    level,
                    lattice.kind,
                    rows,
                    float(say * lattice.weight * share),
                    output * scale + centre,
                    place.extents(lattice.geometry, level),
                )


def _cells(
    lattice: Lattice, table: SumTable, view: View, outputs: Outputs
) -> list[tuple[int, float, float, Floats1]]:
    """Level, rows, share and output of each cell of one lattice. The shares sum to 1."""
    found = lattice.find(table, view)
    cells = {
        level: table.sums[row]
        for level, row in enumerate(found[:, 0].tolist())
        if row >= 0 and table.sums[row, 0] > 0
    }
    if not cells:
        return [(0, 0.0, 1.0, np.zeros(outputs.n))]
    if type(lattice) is VectorLattice:
        parts, left = [], 1.0
        for level, cell in reversed(cells.items()):
            share = left * cell[0] / (cell[0] + lattice.shrinkage[level])
            parts.append((level, float(cell[0]), float(share), cell[1:] / cell[0]))
            left -= share
        return parts
    # Any other cell is solved toward its ancestors, so the finest one answers for them all.
    output, level = np.zeros((1, outputs.n)), max(cells)
    lattice.predict(table, view, found, output, outputs.classify)
    return [(level, float(cells[level][0]), 1.0, output[0] / lattice.weight)]


class _Run(NamedTuple):
    """The values of one signal that a cell takes. Both ends are NaN if it takes none."""

    low: float
    high: float
    missing: bool
    slack: tuple[float, float]  # How far each end can move unnoticed.

    def holds(self, values: Floats1) -> np.ndarray:
        return (values > self.low) & (values <= self.high)

    def short(self) -> tuple[float, float]:
        return rounded(self.low, self.slack[0]), rounded(self.high, self.slack[1])


def _run(edges: Floats1, first: int, last: int, value: float) -> _Run:
    """Bins `first` to `last`, one of which holds `value`."""
    if last == 0:
        return _Run(np.nan, np.nan, True, (0.0, 0.0))
    ends = np.concatenate([[-np.inf], edges, [np.inf]])
    low = float(ends[max(first, 1) - 1])
    high = float(ends[min(last, len(edges) + 1)])
    marks = np.append(edges, value)
    gaps = [np.abs(marks - end) for end in (low, high)]
    slack = [float(gap[gap > 0].min(initial=np.inf)) / 20 for gap in gaps]
    lower, upper = (s if np.isfinite(s) else 0.0 for s in slack)
    return _Run(low, high, first == 0, (lower, upper))


@dataclass(frozen=True)
class _Place:
    """One row, (1, columns), in one ensemble's encoding."""

    ensemble: Ensemble
    row: Floats2
    view: View

    @cached_property
    def _signals(self) -> list[tuple[str, int, int]]:
        """Kind, column and detail of each signal."""
        signals = self.ensemble.encoding.signals
        kinds = signals.kinds[: signals.n_columns]
        return [*((kind, j, 0) for j, kind in enumerate(kinds)), *signals.extras]

    def extents(self, geometry: Geometry, level: int) -> tuple[CellRange | Among, ...]:
        encoding = self.ensemble.encoding
        runs: dict[int, dict[tuple[str, int], _Run]] = defaultdict(dict)
        scores: list[CellRange | Among] = []
        for axis, first, last in self._cuts(geometry, level):
            if axis < len(encoding.bins):
                source, edges = encoding.bins.sources[axis], encoding.bins.edges_of(axis)
                kind, column, detail = self._signals[source]
                value = self.view.values[0, source]
                runs[column][kind, detail] = _run(edges, first, last, value)
            else:
                scores.append(self._score(axis - len(encoding.bins), first, last))
        clock = encoding.signals.clock
        if clock and geometry.dated and level:
            runs[clock.column].setdefault(("date", 0), _Run(-np.inf, np.inf, False, (0.0, 0.0)))
        apart = level >= geometry.newcomer_level
        categories = {category.column: category for category in encoding.signals.categories}
        extents = [
            among
            for column, category in categories.items()
            if (among := self._among(category, runs.pop(column, {}), apart))
        ]
        spans = [
            span
            for column, column_runs in runs.items()
            for span in self._spans(column, column_runs)
        ]
        return (*extents, *spans, *scores)

    def _cuts(self, geometry: Geometry, level: int) -> Iterator[tuple[int, int, int]]:
        """Each axis that has been halved by this level, and the cell's first and last bin."""
        paths = geometry.bits & geometry.mask(level)
        for a in np.flatnonzero(paths.any(axis=1)):
            axis = int(geometry.axes[a])
            bins = np.flatnonzero(paths[a] == paths[a, self.view.bins[axis, 0]])
            yield axis, int(bins[0]), int(bins[-1])

    def _score(self, axis: int, first: int, last: int) -> CellRange:
        bins = self.ensemble.encoding.score_bins
        several = self.view.scores.shape[1] > 1
        source, edges = int(bins.sources[axis]), bins.edges_of(axis)
        name = f"(score {source + 1})" if several else "(score)"
        value = self.view.scores[0, source]
        return CellRange(name, "number", *_run(edges, first, last, value).short(), at=value)

    def _among(
        self, category: Category, runs: dict[tuple[str, int], _Run], apart: bool
    ) -> Among | None:
        def position(codes: Floats1) -> np.ndarray:
            return category.index.find(_category_keys(codes))

        code, apart = self.row[:, category.column], apart and category.closed
        if apart and position(code)[0] < 0:
            return Among(
                category.column, lambda c: _category_keys(c) == _category_keys(code), 1, False
            )
        inside = np.ones(len(category.codes), bool)
        for (_, detail), run in runs.items():
            inside &= run.holds(category.codes[:, detail])
        if inside.all():
            return None
        # The last code is for unknown categories, which a closed column is not expected to have.
        inside[-1] &= not apart
        rare = bool(inside[-1] and (not category.closed or position(code)[0] < 0))
        return Among(category.column, lambda c: inside[position(c)], int(inside[:-1].sum()), rare)

    def _spans(self, column: int, runs: dict[tuple[str, int], _Run]) -> list[CellRange]:
        aspects = {kind: run for (kind, _), run in runs.items()}
        absent, gap = bool(np.isnan(self.row[0, column])), aspects.pop("gap", None)
        only_absent = gap is not None and not gap.holds(np.zeros(1))[0]
        if absent and (only_absent or any(np.isnan(run.low) for run in aspects.values())):
            return [CellRange(column, "number", np.nan, np.nan, True)]
        gappy = absent or ("gap", column, 0) in self._signals
        missing = gappy and all(run.missing for run in aspects.values())
        missing &= gap is None or bool(gap.holds(np.ones(1))[0])
        fine = aspects.pop("fine date", None)
        if not aspects:
            return [CellRange(column, "number", -np.inf, np.inf, missing)] if gap else []
        clock = self.ensemble.encoding.signals.clock
        spans = []
        for kind, run in aspects.items():
            if kind == "date" and absent:
                return [CellRange(column, "number", np.nan, np.nan, True)]
            low, high = self._dates(run, fine) if kind == "date" else run.short()
            origin = clock.column if clock and kind == "since" else -1
            spans.append(CellRange(column, kind, low, high, missing and kind != "date", origin))
        return spans

    def _dates(self, run: _Run, fine: _Run | None) -> tuple[float, float]:
        """In seconds. A fine cut takes the same part of each date bin: the span covers all."""
        clock = self.ensemble.encoding.signals.clock
        assert clock is not None
        low, high = max(run.low, 0.0), min(run.high, 1.0)
        if fine is not None:
            width = date_edges()[0]
            low = low + width * max(fine.low, 0.0)
            high = high - width * (1 - min(fine.high, 1.0))
        epoch = np.floor((self.row[0, clock.column] - clock.start) / clock.span)
        return clock.start + clock.span * (epoch + low), clock.start + clock.span * (epoch + high)


def outline(ensembles: Sequence[Ensemble], tables: Tables, X: Floats2, request: Outline) -> Keys1:
    """By default, the heaviest lattice that the rows cross, as finely as is legible."""
    lattices = _lattices(ensembles)
    number = request.lattice
    level = request.level
    if not lattices:
        return np.zeros(len(X), np.uint64)
    if not -1 <= number < len(lattices):
        raise ValueError(f"lattice must be from 0 to {len(lattices) - 1}, not {number}.")
    candidates: list[tuple[float, Lattice, View]] = []
    for ensemble in ensembles:
        view = ensemble.encoding.view(X)
        chosen = _answering(ensemble, tables, view).lattices
        if number >= 0:
            chosen = tuple(
                lattice for lattice in ensemble.lattices if lattice.name == lattices[number].name
            )
        candidates += [(ensemble.share * lattice.weight, lattice, view) for lattice in chosen]
    candidates.sort(key=lambda candidate: -candidate[0])
    crossed = (c for c in candidates if np.ptp(c[1].geometry.keys(c[2])[-1]))
    _, lattice, view = next(crossed, candidates[0])
    keys, table = lattice.geometry.keys(view), tables[lattice.name]
    if not -1 <= level < len(keys):
        raise ValueError(f"level must be from 0 to {len(keys) - 1} in this lattice, not {level}.")
    rows = lattice.find(table, view)
    keys[~np.append(table.values[:, 0] > 0, False)[rows]] = 0
    if level < 0:
        counts = np.array([len(np.unique(level_keys)) for level_keys in keys])
        level = int(np.where(counts <= _LEGIBLE_CELLS, counts, 0).argmax())
    return keys[level]
