"""The one-row twins of `_pyramid.encoding` and of trees."""

from typing import Any, NamedTuple

import numpy as np

from dill_learn._export.one_row.tracing import Buffer, Recorder, Traced, UntraceableError
from dill_learn._pyramid.encoding.bins import Bins
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.encoding.signals import Signals
from dill_learn._pyramid.encoding.view import Encoding, Features
from dill_learn._pyramid.lattices.nested.geometry import Geometry
from dill_learn._pyramid.trees import AXIS, EVERY, NONE, PARENT, SHIFT, THRESHOLD

_NO_KEYS = Buffer(0, (0,))


class TracedSignals(NamedTuple):
    """As in `signals`. `lacks` is, for each category's column, whether the row's is unknown."""

    values: Any
    newcomers: Buffer
    epochs: Buffer
    lacks: dict[int, Any]


class TracedView(NamedTuple):
    expanded: TracedSignals
    scores: Traced
    bins: Buffer
    features: dict[int, Traced]


class Encoder(Recorder):
    """Records the encoding of the row `X`, (1, columns)."""

    def __init__(self, n_columns: int) -> None:
        super().__init__()
        self.X: Any = self.zeros(1, n_columns)
        self._expanded: dict[int, TracedSignals] = {}

    def lookup(self, key: Buffer, keys: np.ndarray, values: np.ndarray) -> tuple[Traced, Traced]:
        """The key's row of `values`, or else the last, (1, width); and whether it is the last."""
        order = np.argsort(keys)
        found = self.zeros(values.shape[1])
        lacks = self.zeros(1)
        self.call("lookup", key, keys[order], values[np.append(order, -1)], found, lacks)
        return found[None], lacks

    def _code_key(self, code: Any) -> Buffer:
        key = self.space(8, 1)
        self.call("code_key", code, key)
        return key

    def value_key(self, values: Any, bits: int = 0) -> Buffer:
        key = self.space(8, 1)
        self.call("value_key", self.traced(values), np.arange(values.shape[1]), [bits], key)
        return key

    def expand(self, signals: Signals) -> TracedSignals:
        if id(signals) not in self._expanded:
            self._expanded[id(signals)] = self._expand(signals)
        return self._expanded[id(signals)]

    def _expand(self, signals: Signals) -> TracedSignals:
        X, lacks, newcomers = self.X, {}, self.space(8, 1)
        codes: dict[int, Any] = {}
        values: Any = np.hstack([X[:, : signals.n_columns], np.zeros((1, len(signals.extras)))])
        for category in signals.categories:
            key = self._code_key(X[:, category.column])
            codes[category.column], lacks[category.column] = self.lookup(
                key, category.keys, category.codes
            )
            if category.closed:
                self.call("newcomer", key, lacks[category.column], [category.column], newcomers)
        epochs = signals.fill(X, codes, values)
        epoch_keys = _NO_KEYS if epochs is None else self._code_key(epochs)
        return TracedSignals(values, newcomers, epoch_keys, lacks)

    def bins(self, bins: Bins, values: Any, out: Buffer) -> None:
        self.call("bins", values[0], bins.sources, bins.edges, bins.starts, out)

    def view(self, encoding: Encoding) -> TracedView:
        expanded = self.expand(encoding.signals)
        terms = encoding.scores
        n_plain = len(encoding.bins)
        expanded = expanded._replace(values=np.positive(expanded.values))  # Gathered once.
        bins = self.space(1, n_plain + len(encoding.score_bins), 1)
        self.bins(encoding.bins, expanded.values, bins)
        scores = self.zeros(1, len(terms or ()))
        if terms:
            self.call("scores", bins, terms.axes, terms.terms, scores[0])
            pairs = terms.pairs
            if pairs:
                self.call("pairs", bins, pairs.axes, pairs.rows, pairs.terms, scores)
            self.bins(encoding.score_bins, scores, bins.part(n_plain, len(encoding.score_bins)))
        return TracedView(expanded, scores, bins, {})

    def features(self, view: TracedView, recipe: Features | None) -> Traced:
        if recipe is None:
            return self.zeros(1, 0)
        if id(recipe) not in view.features:
            x = view.features[id(recipe)] = self.zeros(1, len(recipe))
            rules = recipe.sources, recipe.knots, recipe.levels
            self.call("features", view.expanded.values, view.scores, *rules, x[0])
        return view.features[id(recipe)]

    def keys(self, view: TracedView, geometry: Geometry) -> Buffer:
        """(levels, 1)."""
        keys = self.space(8, len(geometry), 1)
        epochs = view.expanded.epochs if geometry.dated else _NO_KEYS
        rules = (
            geometry.axes,
            geometry.bits,
            geometry.steps,
            [geometry.salt, geometry.newcomer_level],
        )
        self.call("keys", view.bins, *rules, view.expanded.newcomers, epochs, keys)
        return keys

    def outside(self, axes: ColumnAxes) -> Any:
        return axes.outside(self.X) if axes.signals.clock else self.zeros(1)

    def axes(self, axes: ColumnAxes, n_more: int = 0) -> Buffer:
        """The bins, and room for more. A missing value is in bin 0, where outside dates belong."""
        values, dated = self.expand(axes.signals).values[:], axes.signals.dated
        if dated.any():
            values[:, dated] = np.where(self.outside(axes), np.nan, values[:, dated])
        bins = self.space(1, len(axes) + n_more)
        self.bins(axes.bins, values, bins)
        return bins

    def trees(self, bins: Buffer, splits: np.ndarray, values: np.ndarray) -> Any:
        """As `Trees.__call__`, but a tree is walked from its root."""
        out, parents = self.zeros(1, values.shape[2]), splits[:, :, PARENT]
        if not splits.size:
            return out + values[:, 0].sum(axis=0)
        oblivious = (parents == EVERY).any()
        if oblivious and (parents >= 0).any():
            raise UntraceableError("Its trees are of two kinds.")
        made = np.logical_and.accumulate(parents != NONE, axis=1)
        nodes = np.zeros((*parents.shape, 4), np.int32)
        nodes[:, :, 0] = splits[:, :, AXIS] * made
        nodes[:, :, 1] = np.where(made, splits[:, :, THRESHOLD] + 256 * splits[:, :, SHIFT], 255)
        if not oblivious:
            nodes[:, :, 2:] = _branches(parents, made)
        self.call("oblivious_trees" if oblivious else "trees", bins, nodes, values, out[0])
        return out


def _branches(parents: np.ndarray, made: np.ndarray) -> np.ndarray:
    """For each split, the next split of the leaf that it cuts, and of the leaf that it makes."""
    n_trees, n_splits = parents.shape
    branches = np.full((n_trees, n_splits, 2), ~0)
    ahead = np.tile(~np.arange(n_splits + 1), (n_trees, 1))
    for s in reversed(range(n_splits)):
        trees = np.flatnonzero(made[:, s])
        cut = parents[trees, s]
        branches[trees, s, 0], branches[trees, s, 1] = ahead[trees, cut], ahead[trees, s + 1]
        ahead[trees, cut] = s
    return branches
