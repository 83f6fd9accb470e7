"""The fading part: lattices whose cells give old rows less weight.

Gates learn from the model's own errors, so learning is coupled.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Keys1, Keys2, Rows2
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.lattices.fading import kernels
from dill_learn._pyramid.lattices.fading.cells import N_CUTS, N_FAMILIES, cell_width
from dill_learn._pyramid.lattices.fading.forest import Forest, places_of
from dill_learn._pyramid.lattices.fading.gates import gate_width
from dill_learn._pyramid.lattices.nested.geometry import MOST_LEVELS
from dill_learn._pyramid.lattices.part import Outputs, Part, Step, Tables

_CHUNK = 1024
_YOUNG = 16  # Experts are scored no further ahead than one part in so many of the rows so far.
_SUPPORT_ROWS = 16
_MARGIN = 0.25


def _names(number: int) -> tuple[str, str]:
    """The stored names of a forest's table of cells, and of its table of gates."""
    return f"cells-{number}", f"judges-{number}"


def _found(table: SumTable, keys: Keys2) -> Rows2:
    return table.find(keys.reshape(-1)).reshape(keys.shape)


def _inserted(table: SumTable, keys: Keys2) -> Rows2:
    return table.insert(keys.reshape(-1)).reshape(keys.shape)


class Reading(NamedTuple):
    """Each row's output, and the recent mean square of the errors near it, in units of `scale`."""

    output: Floats2
    errors: Floats2


@dataclass(frozen=True)
class Fading(Part):
    """Cells learn (y - centre) / scale, with weights in multiples of `unit`.

    Experts are scored on rows as far ahead as a call is long, since that is how far ahead its
    caller predicts. A part that replays old rows is told that `horizon`, and leaves its first
    `closed` forests alone. A table's groups are the levels of each lattice in turn.
    """

    additive = False
    chunk_rows = _CHUNK

    forests: tuple[Forest, ...]
    half_lives: tuple[float, ...]
    centre: Floats1
    scale: Floats1
    unit: float
    horizon: int = _CHUNK
    closed: int = 0

    @cached_property
    def rates(self) -> Floats1:
        return 1 / np.maximum(self.half_lives, 1e-9)

    @cached_property
    def _forest_of(self) -> dict[str, Forest]:
        return {
            name: forest for number, forest in enumerate(self.forests) for name in _names(number)
        }

    def batch_size(self, n_outputs: int) -> int:
        """Whole chunks, so that it changes no result: as many as keep the messages small."""
        return _CHUNK * max(1, min(8, 200 // cell_width(len(self.half_lives), n_outputs)))

    def widths(self, n_outputs: int) -> dict[str, int]:
        # A gate keeps an error for each target. Classes share one, as they do one `scale`.
        n_rates, n_errors = len(self.half_lives), len(self.scale)
        both = cell_width(n_rates, n_outputs), gate_width(N_FAMILIES * N_CUTS * n_rates, n_errors)
        return {
            name: width
            for number in range(len(self.forests))
            for name, width in zip(_names(number), both, strict=True)
        }

    def nbytes(self, n_outputs: int) -> int:
        return (
            self.centre.nbytes + self.scale.nbytes + sum(forest.nbytes for forest in self.forests)
        )

    def beyond(self, X: Floats2) -> np.ndarray:
        """Which rows are beyond every forest."""
        if len(self.forests) == 1:
            return self.forests[0].outside(X) > 0
        return np.all([forest.outside(X) for forest in self.forests], axis=0)

    def _routes(self, X: Floats2) -> Iterator[tuple[int, Any]]:
        """Each forest's number and rows. A row goes to the first that it is least outside of."""
        if len(self.forests) == 1:
            yield 0, slice(None)
            return
        homes = np.argmin([forest.outside(X) for forest in self.forests], axis=0)
        for number in np.unique(homes[homes >= self.closed]).tolist():
            yield number, np.flatnonzero(homes == number)

    def keys(self, X: Floats2) -> Iterator[tuple[str, np.ndarray]]:
        for number, rows in self._routes(X):
            forest = self.forests[number]
            keys = forest.keys(X[rows])
            yield from zip(_names(number), (keys, keys[:, forest.gated]), strict=True)

    def learn(
        self, table: Callable[[str], SumTable], batch: Batch, outputs: Outputs, threads: int
    ) -> None:
        y = batch.y
        y = y == np.arange(outputs.n) if outputs.classify else (y - self.centre) / self.scale
        targets = np.ascontiguousarray(y, np.float64)
        weight = batch.weight / self.unit
        times = np.arange(batch.start, batch.start + len(batch))
        step = min(self.horizon, 1 + max(batch.start, len(batch)) // _YOUNG, len(batch))
        for number, rows in self._routes(batch.X):
            forest, (cells, gates) = self.forests[number], map(table, _names(number))
            keys = forest.keys(batch.X[rows])
            paths = _inserted(cells, keys)
            gate_paths = _inserted(gates, keys[:, forest.gated])
            held = cells.sums, paths, gates.sums, gate_paths, forest.lattices, self.rates
            kernels.follow(*held, times[rows], targets[rows], weight[rows], step)

    def read(self, tables: Tables, X: Floats2, outputs: Outputs) -> Reading:
        output = np.empty((len(X), outputs.n))
        errors = np.empty((len(X), len(self.scale)))
        for number, rows in self._routes(X):
            output[rows], _, errors[rows] = self._read(tables, number, X[rows])[1]
        if outputs.classify:
            return Reading(output, errors)
        return Reading(output * self.scale + self.centre, errors)

    def support(self, tables: Tables, X: Floats2) -> Floats1:
        support = np.empty(len(X))
        for number, rows in self._routes(X):
            paths, (_, shares, _) = self._read(tables, number, X[rows])
            forest, cells = self.forests[number], tables[_names(number)[0]]
            inside = forest.outside(X[rows], _MARGIN) == 0
            support[rows] = self._support(forest, cells, paths, shares) * inside
        return support

    def _read(self, tables: Tables, number: int, X: Floats2) -> tuple[Rows2, Any]:
        """The rows' cells in one forest, and what `kernels.read` makes of them."""
        forest, (cells, gates) = self.forests[number], (tables[name] for name in _names(number))
        keys = forest.keys(X)
        paths = _found(cells, keys)
        gate_paths = _found(gates, keys[:, forest.gated])
        held = cells.sums, paths, gates.sums, gate_paths, forest.lattices, self.rates
        return paths, kernels.read(*held)

    def _support(self, forest: Forest, cells: SumTable, paths: Rows2, shares: Floats2) -> Floats1:
        """The faded weight in cells of a size to hold several rows, by each rate's share."""
        shares = shares.reshape(len(paths), -1, len(self.half_lives)).sum(axis=1)
        support = np.zeros(len(paths))
        for r, half_life in enumerate(self.half_lives if len(cells) else ()):
            remembered = min(forest.expected_rows, half_life / np.log(2))
            rows = paths[:, forest.columns_near(np.log2(max(remembered / _SUPPORT_ROWS, 2)))]
            support += shares[:, r] * np.where(rows >= 0, cells.sums[rows, 1 + r], 0).mean(axis=1)
        return support * self.unit

    def count(self, name: str, keys: Keys1) -> np.ndarray:
        n_lattices = len(self._forest_of[name].geometries)
        return np.bincount(places_of(keys), minlength=n_lattices * MOST_LEVELS)

    def steps(self, n_outputs: int) -> list[Step]:
        """The parents of a dropped level have learned the same rows."""
        levels = [
            (float(geometry.depths[level]), level, number, lattice)
            for number, forest in enumerate(self.forests)
            for lattice, geometry in enumerate(forest.geometries)
            for level in range(1, len(geometry))
        ]
        bits = float(np.log2(cell_width(len(self.half_lives), n_outputs)))
        return [
            Step(depth + bits, _names(number), lattice * MOST_LEVELS + level)
            for depth, level, number, lattice in sorted(levels, reverse=True)
        ]

    def coarsened(self, steps: Sequence[Step]) -> tuple[Self, str]:
        kept = {
            _names(n): [len(g) for g in forest.geometries] for n, forest in enumerate(self.forests)
        }
        for _, (cells, gates), group in steps:
            lattice, level = divmod(group, MOST_LEVELS)
            kept[cells, gates][lattice] = level
        forests = tuple(map(Forest.first, self.forests, kept.values()))
        note = f"{len(steps)} fine level(s) were folded into their parents"
        return replace(self, forests=forests), note

    def keeps(self, name: str, table: SumTable) -> np.ndarray:
        return self._forest_of[name].has(table.keys)

    def lattice_counts(self) -> Counter[str]:
        return Counter(vector=sum(len(forest.geometries) for forest in self.forests))

    def describe(self) -> dict[str, Any]:
        geometries = [geometry for forest in self.forests for geometry in forest.geometries]
        return {
            "levels": max(map(len, geometries)),
            "generations": len(self.forests),
            "half-lives": ", ".join(f"{half_life:g}" for half_life in self.half_lives),
        }
