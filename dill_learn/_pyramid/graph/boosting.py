"""Nodes that bin columns and other nodes, and that put the bins to trees."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Bytes2, Floats2
from dill_learn._pyramid.encoding.bins import Bins
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.encoding.signals import Expanded, Signals
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.lattices.part import Tables
from dill_learn._pyramid.trees import Trees


@dataclass(frozen=True, eq=False)
class Expand(Node):
    """The signals that the columns stand for, as an `Expanded`."""

    signals: Signals

    def compute(self, rows: Rows) -> Expanded:
        return self.signals.expand(rows.X)


@dataclass(frozen=True, eq=False)
class Bin(Node):
    """What trees cut, (axes, n) bytes: first the `axes` of the columns, and then `feature_bins`,
    whose sources number the columns of all `features`, side by side."""

    expanded: Expand
    axes: ColumnAxes
    features: tuple[Node, ...] = ()
    feature_bins: Bins | None = None

    @classmethod
    def of(
        cls, axes: ColumnAxes, features: tuple[Node, ...] = (), feature_bins: Bins | None = None
    ) -> "Bin":
        return cls(Expand(axes.signals), axes, features, feature_bins)

    def compute(self, rows: Rows) -> Bytes2:
        bins = self.axes(rows.X, rows[self.expanded].values)
        if not self.feature_bins:
            return bins
        features = np.ascontiguousarray(np.hstack([rows[node] for node in self.features]))
        return np.vstack([bins, self.feature_bins(features)])


@dataclass(frozen=True, eq=False)
class TreeSum(Node):
    """leaf_weights : (trees, leaves), the weight of the rows that were learned in each. Without
    them, contributions take all leaves to be equally full."""

    bins: Bin
    trees: Trees
    leaf_weights: Floats2 | None = None

    def trees_in(self, tables: Tables) -> Trees:
        """A subclass may take the values of its leaves from cells."""
        return self.trees

    def compute(self, rows: Rows) -> Floats2:
        return self.trees_in(rows.tables)(rows[self.bins])
