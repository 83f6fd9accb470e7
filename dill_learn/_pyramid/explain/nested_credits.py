"""The breakdown of nested lattices: first by signal and score, and then by column."""

from dataclasses import dataclass
from functools import cached_property, singledispatch
from typing import Any

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._core.table import SumTable
from dill_learn._pyramid.encoding.bins import N_BINS
from dill_learn._pyramid.encoding.view import Features, View
from dill_learn._pyramid.explain import paths
from dill_learn._pyramid.explain.breakdown import Breakdown, by_column
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble, Mixture
from dill_learn._pyramid.lattices.nested.geometry import Geometry
from dill_learn._pyramid.lattices.nested.linear import LinearLattice, nested_order
from dill_learn._pyramid.lattices.nested.rbf import RbfLattice
from dill_learn._pyramid.lattices.nested.vector import VectorLattice
from dill_learn._pyramid.lattices.part import Tables

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(3)
_RBF_ROWS, _USUAL_ROWS = 128, 256


@dataclass
class Credits:
    """What the lattices of one mixture owe to each source: the signals, and then the scores.

    outputs : the one that is explained for each row.
    slopes : (n, scores), roughly how the output follows each score near each row.
    """

    ensemble: Ensemble
    view: View
    outputs: Ints1
    n_outputs: int

    def __post_init__(self) -> None:
        n, self.n_signals = self.view.values.shape
        self.base, self.slopes = np.zeros(n), np.zeros(self.view.scores.shape)
        self.moves = np.zeros((self.n_signals + self.view.scores.shape[1], n))

    def of(self, mixture: Mixture, tables: Tables, n_columns: int) -> Breakdown:
        """The mixture's raw output, but for the clipping of class scores."""
        for lattice in mixture.lattices:
            if lattice.weight:
                add_lattice(lattice, tables[lattice.name], self)
        columns = np.array(self.ensemble.encoding.signals.columns)
        return Breakdown(self.base, by_column(self._by_signal().T, columns, n_columns))

    def add_features(self, features: Features, moves: Floats2, slopes: Floats2) -> None:
        """What each feature of a cell has moved, and its slope, both (n, features)."""
        self.moves[features.sources] += moves.T
        inner = features.knots.shape[1] // 4
        for j in np.flatnonzero(features.sources >= self.n_signals):
            rise = features.levels[j, -1 - inner] - features.levels[j, inner]
            run = features.knots[j, -1 - inner] - features.knots[j, inner]
            score = features.sources[j] - self.n_signals
            self.slopes[:, score] += slopes[:, j] * rise / (run or np.inf)

    @cached_property
    def sources(self) -> Ints1:
        """Of each axis."""
        encoding = self.ensemble.encoding
        return np.append(encoding.bins.sources, self.n_signals + encoding.score_bins.sources)

    @cached_property
    def _importances(self) -> Floats1:
        """Of each source. A score stands for all the columns."""
        of_signals = self.ensemble.importances[self.ensemble.encoding.signals.columns]
        return np.append(of_signals, np.ones(self.view.scores.shape[1])) + 1e-9

    def add_jumps(self, geometry: Geometry, jumps: Floats2) -> None:
        """A level's jump is shared among the axes that it cuts, by their importance."""
        self.base += jumps[0]
        if len(geometry) < 2:
            return
        masks = np.array([geometry.mask(level) for level in range(len(geometry))])
        cuts = (np.bitwise_or.reduce(geometry.bits, axis=1)[:, None] & np.diff(masks)) != 0
        sources = self.sources[geometry.axes]
        shares = cuts * self._importances[sources, None]
        shares /= shares.sum(axis=0).clip(1e-300)
        self.moves[sources] += shares @ jumps[1:]
        for a in np.flatnonzero(sources >= self.n_signals).tolist():
            axis = geometry.axes[a]
            per_jump = self._per_jump(geometry, a) * shares[a, :, None]
            slopes = self.slopes[:, sources[a] - self.n_signals]
            bins = self.view.bins[axis]
            for level in np.flatnonzero(cuts[a])[:3]:
                slopes += jumps[1 + level] * per_jump[level].take(bins)

    def _per_jump(self, geometry: Geometry, a: int) -> Floats2:
        """Least squares of the jumps on the steps of a score's mean from one cell to the next,
        (levels - 1, bins). The score is the geometry's axis a."""
        values = self.bin_values(geometry.axes[a])
        steps = np.diff(self.cell_means(geometry, a, values), axis=0)
        return steps / ((steps**2).sum(axis=0) + 1e-3 * values.var() + 1e-300)

    def _edges(self, axis: int) -> Floats1:
        encoding = self.ensemble.encoding
        if axis < len(encoding.bins):
            return encoding.bins.edges_of(axis)
        return encoding.score_bins.edges_of(axis - len(encoding.bins))

    def bin_values(self, axis: int) -> Floats1:
        """About the value in the middle of each bin of an axis, (bins,)."""
        edges = self._edges(axis)
        if not len(edges):
            return np.zeros(N_BINS)
        return np.interp(np.arange(N_BINS) - 1.5, np.arange(len(edges)), edges)

    def cell_means(self, geometry: Geometry, a: int, values: Floats1) -> Floats2:
        """For each level and each bin of the geometry's axis a, the mean of `values`, (bins,), over
        the bins that are in the same cell."""
        masks = np.array([geometry.mask(level) for level in range(len(geometry))])
        cells = geometry.bits[a] & masks[:, None]
        used = np.arange(N_BINS).clip(1, len(self._edges(geometry.axes[a])) + 1)
        runs = np.cumsum(np.diff(cells[:, used], prepend=~cells[:, 1:2]) != 0)
        weight = np.tile(used == np.arange(N_BINS), len(cells))
        sums = np.bincount(runs, weight * np.tile(values, len(cells)))[runs]
        return (sums / np.bincount(runs, weight)[runs]).reshape(cells.shape)

    def add_rbf(self, lattice: RbfLattice, coefficients: Floats2) -> None:
        """Integrated gradients, along the line from the mean row, whose features are 0."""
        landmarks, x = lattice.landmarks, lattice.features(self.view)
        heights = lattice.weight * coefficients[:, 1:]
        slopes = _mean_slopes(lattice.inputs(self.view), landmarks, heights, self.outputs)
        base = lattice.weight * coefficients[:, 0] + heights @ np.exp(-(landmarks**2).sum(axis=1))
        usual = np.zeros((self.n_outputs, x.shape[1]))
        if lattice.projection is not None:
            slopes = slopes @ lattice.projection.T
        else:
            # The mean row need not be an ordinary one. Landmarks are, so their moves count as 0.
            some = landmarks[:: -(-len(landmarks) // _USUAL_ROWS)]
            for k in np.unique(self.outputs):
                mean_slopes = _mean_slopes(some, landmarks, heights, np.full(len(some), k))
                usual[k] = (mean_slopes * some).mean(axis=0)
        self.base += (base + usual.sum(axis=1))[self.outputs]
        self.add_features(lattice.features, slopes * x - usual[self.outputs], slopes)

    def _by_signal(self) -> Floats2:
        """A score is a sum of terms. Each gets its value times the output's slope in the score."""
        moves = self.moves[: self.n_signals]
        encoding = self.ensemble.encoding
        bins = self.view.bins
        scores = encoding.scores
        if scores is None:
            return moves
        axes = np.unique(scores.all_axes)
        for s, (amount, slope) in enumerate(
            zip(self.moves[self.n_signals :], self.slopes.T, strict=True)
        ):
            if not amount.any():
                continue
            terms = np.zeros((len(axes), len(amount)))
            for at, axis, table in zip(
                axes.searchsorted(scores.axes), scores.axes, scores.terms, strict=True
            ):
                terms[at] = table[:, s].take(bins[axis])
            if s == 0 and (pairs := scores.pairs):
                for p, pair in enumerate(pairs.axes):
                    square = tuple(pairs.rows[2 * p + k][bins[pair[k]]] for k in (0, 1))
                    terms[axes.searchsorted(pair)] += pairs.terms[p][square] / 2
            # The row's own ratio of amount to score is the slope, unless its terms cancel.
            total = terms.sum(axis=0)
            doubt = 0.1 * np.einsum("ai,ai->i", terms, terms) + 1e-300
            slope = (amount * total + slope * doubt) / (total**2 + doubt)
            sizes = np.abs(terms)
            rest = (amount - slope * total) / (sizes.sum(axis=0) + 1e-300)
            moves[encoding.bins.sources[axes]] += slope * terms + rest * sizes
        return moves


@singledispatch
def add_lattice(lattice: Any, table: Any, credits: Credits) -> None:
    """Credit one lattice's weighted estimate. Each kind of cell has its own way."""
    raise NotImplementedError(f"{lattice.kind} cells have no contributions.")


@add_lattice.register
def _(lattice: VectorLattice, table: SumTable, credits: Credits) -> None:
    rows = lattice.find(table, credits.view)
    jumps = paths.vector_jumps(table.sums, rows, lattice.shrinkage, credits.outputs)
    credits.add_jumps(lattice.geometry, lattice.weight * jumps)


@add_lattice.register
def _(lattice: LinearLattice, table: SumTable, credits: Credits) -> None:
    rows = lattice.find(table, credits.view)
    cells = table.sums, rows, nested_order(rows), credits.view.features(lattice.features)
    jumps, moves, slopes = paths.linear_jumps(
        *cells, lattice.shrinkage, lattice.ridge, credits.outputs, credits.n_outputs
    )
    credits.add_features(lattice.features, lattice.weight * moves, lattice.weight * slopes)
    credits.add_jumps(lattice.geometry, lattice.weight * jumps)


@add_lattice.register
def _(lattice: RbfLattice, table: SumTable, credits: Credits) -> None:
    if len(table):
        credits.add_rbf(lattice, table.sums[0, 1:].reshape(credits.n_outputs, -1))


def _mean_slopes(z: Floats2, landmarks: Floats2, heights: Floats2, outputs: Ints1) -> Floats2:
    """The mean gradient of the sum of height * exp(-|t z - landmark|²), for t from 0 to 1, by
    Gauss's quadrature. `heights` is (outputs, landmarks), and the result is shaped like `z`."""
    at_origin, slopes = -(landmarks**2).sum(axis=1), np.empty(z.shape)
    for first in range(0, len(z), _RBF_ROWS):
        rows = slice(first, first + _RBF_ROWS)
        points, theirs = z[rows], heights[outputs[rows]]
        products = 2 * points @ landmarks.T
        squares = (points**2).sum(axis=1, keepdims=True)
        pulls, drag = np.zeros(theirs.shape), np.zeros(len(points))
        for t, weight in zip((1 + _NODES) / 2, _NODE_WEIGHTS, strict=True):
            exponents = t * products + at_origin
            exponents -= t**2 * squares - np.log(weight)
            kernels = np.exp(np.maximum(exponents, -60.0, out=exponents), out=exponents)
            drag += t * np.einsum("ia,ia->i", kernels, theirs)
            pulls += kernels
        slopes[rows] = (pulls * theirs) @ landmarks - drag[:, None] * points
    return slopes
