"""From a matrix of columns to what lattices read: bins for their axes, features for their cells."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2, Ints1, Keys1, kernel
from dill_learn._core.threads import in_threads
from dill_learn._pyramid.encoding.bins import Bins
from dill_learn._pyramid.encoding.scores import Scores
from dill_learn._pyramid.encoding.signals import Signals

_THREAD_ROWS = 4096


@dataclass(frozen=True)
class View:
    """Rows, encoded: `scores` is (n, scores), `bins` (axes, n), and the rest as in `Expanded`."""

    values: Floats2
    scores: Floats2
    bins: Bytes2
    newcomers: Keys1
    epochs: Keys1
    _features: dict[int, tuple[Any, Floats2]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def slice(self, start: int, stop: int) -> "View":
        if start == 0 and stop >= len(self):
            return self
        rows = slice(start, stop)
        return View(
            self.values[rows],
            self.scores[rows],
            np.ascontiguousarray(self.bins[:, rows]),
            self.newcomers[rows],
            self.epochs[rows],
        )

    def features(self, recipe: "Features") -> Floats2:
        """Computed once for the lattices that share a recipe."""
        if id(recipe) not in self._features:
            self._features[id(recipe)] = recipe, recipe(self)
        return self._features[id(recipe)][1]


@kernel
def _scaled(
    values: Floats2, scores: Floats2, sources: Ints1, knots: Floats2, levels: Floats2
) -> Floats2:
    """Features (n, d): out[i, j] = interp(source j of row i, knots[j], levels[j]), or 0 for NaN.

    values, scores : (n, signals) and (n, scores). `sources`, (d,), numbers them end to end.
    knots, levels : (d, knots).
    """
    n_signals, last = values.shape[1], knots.shape[1] - 1
    out = np.empty((len(values), len(sources)))
    for i in range(len(values)):
        for j in range(len(sources)):
            source = sources[j]
            x = values[i, source] if source < n_signals else scores[i, source - n_signals]
            if x != x:
                out[i, j] = 0.0
                continue
            x = min(max(x, knots[j, 0]), knots[j, last])
            k = 0
            for inner in range(1, last):
                k += x > knots[j, inner]
            gap = knots[j, k + 1] - knots[j, k]
            share = (x - knots[j, k]) / gap if gap > 0 else 0.0
            out[i, j] = levels[j, k] + share * (levels[j, k + 1] - levels[j, k])
    return out


@dataclass(frozen=True)
class Features:
    """Inputs for cells: signal `sources[j]`, mapped piecewise from `knots[j]` to `levels[j]`.

    Sources past the signals are scores. Beyond its knots a feature is flat, so no cell
    extrapolates far. A missing value is 0, the mean.
    """

    sources: Ints1
    knots: Floats2
    levels: Floats2

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def nbytes(self) -> int:
        return self.sources.nbytes + self.knots.nbytes + self.levels.nbytes

    def __call__(self, view: View) -> Floats2:
        return _scaled(view.values, view.scores, self.sources, self.knots, self.levels)

    def times(self, factors: Floats1) -> "Features":
        return replace(self, levels=self.levels * factors[:, None])


@dataclass(frozen=True)
class Encoding:
    """The axes are those of `bins`, on signals, then those of `score_bins`, on scores."""

    signals: Signals
    bins: Bins
    scores: Scores | None
    score_bins: Bins

    @property
    def nbytes(self) -> int:
        terms = self.scores.nbytes if self.scores else 0
        return self.signals.nbytes + self.bins.nbytes + terms + self.score_bins.nbytes

    def view(self, X: Floats2, threads: int = 1) -> View:
        expanded = self.signals.expand(X)
        values, n_pieces = expanded.values, min(threads, len(X) // _THREAD_ROWS)
        if n_pieces < 2:
            scores, bins = self._binned(values)
        else:
            pieces = in_threads(self._binned, np.array_split(values, n_pieces), threads)
            scores = np.vstack([piece_scores for piece_scores, _ in pieces])
            bins = np.hstack([piece_bins for _, piece_bins in pieces])
        return View(values, scores, bins, expanded.newcomers, expanded.epochs)

    def _binned(self, values: Floats2) -> tuple[Floats2, Bytes2]:
        bins = np.empty((len(self.bins) + len(self.score_bins), len(values)), np.uint8)
        self.bins.fill(values, bins)
        scores = self.scores(bins) if self.scores else np.empty((len(values), 0))
        if len(self.score_bins):
            self.score_bins.fill(scores, bins[len(self.bins) :])
        return scores, bins

    def only(self, axes: np.ndarray, with_scores: bool) -> tuple["Encoding", np.ndarray]:
        """An encoding that computes no more than these axes need, and each axis's new number."""
        n_plain = len(self.bins)
        used = np.zeros(n_plain + len(self.score_bins), bool)
        used[axes] = True
        scores = self.scores if with_scores or used[n_plain:].any() else None
        if scores:
            used[scores.all_axes] = True
        renumbered = np.cumsum(used) - 1
        return Encoding(
            self.signals,
            self.bins.only(np.flatnonzero(used[:n_plain])),
            scores.renumbered(renumbered) if scores else None,
            self.score_bins.only(np.flatnonzero(used[n_plain:])),
        ), renumbered
