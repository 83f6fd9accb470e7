"""The map of cells and predictions over two features."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import dill_learn.plot._canvas as canvas
from dill_learn import _data as tables
from dill_learn._core.bags import Bags, bags_of, with_bags
from dill_learn._core.jit import Floats1, Floats2
from dill_learn._data.columns import CATEGORY
from dill_learn._data.matrix import MAX_DENSIFIED_COLUMNS
from dill_learn._engine.examples import ExampleRows, column_names, inspected
from dill_learn._engine.model import Model
from dill_learn._engine.reader import Part, Reader
from dill_learn._engine.requests import Outline, Output, Support
from dill_learn.plot._features import chosen, label_axis, on_axis, padded
from dill_learn.plot._outputs import Palette, colour_bar, output_column, target_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PIXELS = 160
_MOST_VALUES = 2**24  # In the rows that stand for the pixels, so wide tables get a coarser map.
_MOST_ROWS = 20_000
_MOST_PARTS = 8
_MOST_DOTS = 600
_MOST_CATEGORIES = 16


def cell_map(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    features: Sequence[Any] | None = None,
    at: Any = None,
    output: Any = None,
    lattice: int | None = None,
    level: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Predictions over two features, with the outlines of one lattice's cells.

    The map is hatched where `support` is 0, and the model is guessing.

    Parameters
    ----------
    model : LatticeClassifier or LatticeRegressor
    X : array, frame or Dask collection
        Rows that set the map's extent. Of a Dask collection, a few partitions' first rows.
    y : array, series, Dask collection, or the name of a column of `X`, optional
        If given, some of the rows are drawn as dots in the colour of their targets.
    features : list of two names or positions, optional
        By default the two most important or, for a `Grid`, the first two.
    at : row, optional
        Where the other features are held. By default at their median or commonest value in `X`.
    output : class or position of a target, optional
        Colour by this class's probability, and not by the predicted class; or by this target.
    lattice, level : int, optional
        The cells to outline, numbered as in `explain`. By default the heaviest lattice, as
        finely as is legible.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, plot
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> model = LatticeClassifier(cell="vector").fit(X, y)
    >>> ax = plot.cell_map(model, X, y)
    """
    canvas.require_matplotlib()
    fitted = canvas.model_of(model)
    column = output_column(fitted.state, output)
    rows, targets = _sample(fitted, X, y)
    across, up = (_Side.of(rows, j) for j in _two_features(model, rows, features))
    given = rows.matrix if at is None else ExampleRows.one(rows.reader, at).matrix
    base_row = _typical(rows) if at is None else given[0]
    bags = [found for found in map(bags_of, (rows.matrix, given)) if found]
    base_row = with_bags(base_row[None], Bags.join(bags) if bags else None)
    outline = Outline(-1 if lattice is None else lattice, -1 if level is None else level)
    values, support, keys = _survey(model, base_row, across, up, column, outline)

    ax = canvas.axes_or_new(ax, (6.8, 4.8))
    dots = np.linspace(0, len(rows.matrix) - 1, min(_MOST_DOTS, len(rows.matrix))).astype(int)
    truth = None if targets is None else _truth(fitted, targets, column)[dots]
    handles, labels, colours = _paint(ax, fitted, across, up, values, truth, column)
    ink = "0.25" if column is None else "0.9"  # To stand out from pale tints, or a full scale.
    if colours is not None:
        x, z = across.place(rows.matrix[dots]), up.place(rows.matrix[dots])
        ax.scatter(x, z, 11, colours, edgecolors=ink, linewidths=0.4, zorder=3)
    notes = [_outline(ax, across, up, keys, ink), _hatch(ax, across, up, support <= 0)]
    across.label(ax.xaxis)
    up.label(ax.yaxis)
    ax.set(xlim=across.edges[[0, -1]], ylim=up.edges[[0, -1]])
    if handles:
        canvas.legend_beside(ax, handles, labels, target_name(fitted.state))
    others = ", other features " + ("typical" if at is None else "as given")
    key = "; ".join(filter(None, [*notes, "dots: targets" * (colours is not None)]))
    ax.set_title(f"Predictions{others * (base_row.size > 2)}\n{key}".strip(), fontsize="medium")
    return ax


def _sample(model: Model, X: Any, y: Any) -> tuple[ExampleRows, Any]:
    """A bounded number of rows, in this process, and their targets if there are any."""
    name = tables.named_target(y, X, several=model.state.classes is None)
    y = y if name is None else None
    if hasattr(X, "__dask_graph__") or hasattr(y, "__dask_graph__"):
        X, y = _heads(X, y)
    if name is not None:
        X, y = tables.pop_column(X, name)
    n_rows = tables.n_rows(X)
    if not n_rows:
        raise ValueError("X has no rows, so the map has no extent.")
    if y is not None and tables.n_rows(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows and y has {tables.n_rows(y)}.")
    if n_rows > _MOST_ROWS:
        X, y = (v if v is None else _spread(tables.as_table(v), n_rows) for v in (X, y))
    return ExampleRows.of(_by_column(model.state.reader), X), y


def _by_column(reader: Reader) -> Reader:
    """A reader that gives sparse input a column for each of its own, whatever the model does."""
    if not reader.schema.sparse:
        return reader
    width = reader.schema.n_features
    if width > MAX_DENSIFIED_COLUMNS:
        raise ValueError(f"A map takes up to {MAX_DENSIFIED_COLUMNS:,} columns, not {width:,}.")
    return reader.using(tables.Schema.of(np.zeros((1, width)), None, False))


def _spread(table: Any, n_rows: int) -> Any:
    rows = np.sort(np.random.default_rng(0).choice(n_rows, _MOST_ROWS, replace=False))
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    return table[rows] if hasattr(table, "ndim") else table.take(rows)


def _heads(X: Any, y: Any) -> tuple[Any, Any]:
    from dill_learn._dask import source_of

    source = source_of(X, y, None)
    indexes = np.unique(np.linspace(0, len(source) - 1, _MOST_PARTS).astype(int)).tolist()
    try:
        parts: list[Part] = [source.head(i, 0, _MOST_ROWS // len(indexes)) for i in indexes]
    finally:
        source.close()
    return _joined([p.X for p in parts]), None if y is None else _joined([p.y for p in parts])


def _joined(pieces: list[Any]) -> Any:
    if hasattr(pieces[0], "iloc"):
        return pd.concat(pieces)
    return np.concatenate([p.toarray() if hasattr(p, "toarray") else p for p in pieces])


def _two_features(estimator: Any, rows: ExampleRows, features: Any) -> list[int]:
    if features is None:
        schema = rows.reader.schema
        merit = getattr(estimator, "feature_importances_", np.zeros(schema.n_features))
        merit = merit[[schema.input_of(j) for j in range(len(schema.kinds))]]
        varied = np.fmax.reduce(rows.matrix) > np.fmin.reduce(rows.matrix)
        varied[[j for j, _ in schema.tags]] = False
        found = np.sort(np.argsort(-(merit + 2 * varied), kind="stable")[:2]).tolist()
    else:
        found = chosen(rows.reader, features)
    if len(found) != 2:
        raise ValueError("A map needs two features. For one, plot model.predict against it.")
    return found


def _typical(rows: ExampleRows) -> Floats1:
    """A value that each column really has: the middle one, or the commonest category."""
    typical = np.full(rows.matrix.shape[1], np.nan)
    for j, kind in enumerate(rows.reader.schema.kinds):
        values = rows.matrix[~np.isnan(rows.matrix[:, j]), j]
        if len(values):
            distinct, counts = np.unique(values, return_counts=True)
            middle = np.searchsorted(counts.cumsum(), len(values) / 2)
            typical[j] = distinct[counts.argmax() if kind == CATEGORY else middle]
    return typical


@dataclass(frozen=True)
class _Side:
    """One side of the map: the column's value in each pixel, and the pixels' edges on the axis."""

    rows: ExampleRows
    column: int
    values: Floats1
    edges: Floats1
    categories: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: ExampleRows, column: int) -> "_Side":
        reader, values = rows.reader, rows.matrix[:, column]
        if np.isnan(values).all():
            raise ValueError(f"Column {column_names(reader)[column]!r} of X has no values to map.")
        if reader.schema.kinds[column] == CATEGORY:
            named = dict(sorted(list(rows.categories(column).items())[:_MOST_CATEGORIES]))
            codes = np.array(list(named.values()))
            return cls(
                rows, column, codes, np.arange(-0.5, len(codes), dtype=np.float64), tuple(named)
            )
        # A few far values would squeeze all the others into a corner.
        bulk = np.nanquantile(values, [0.002, 0.998])
        bulk = bulk if bulk[0] < bulk[1] else values[~np.isnan(values)]
        n_pixels = min(_PIXELS, isqrt(_MOST_VALUES // rows.matrix.shape[1]))
        edges = np.linspace(*padded(bulk, 0.05), n_pixels + 1)
        return cls(rows, column, (edges[1:] + edges[:-1]) / 2, on_axis(reader, column, edges))

    def place(self, matrix: Floats2) -> Floats1:
        values = matrix[:, self.column]
        if not self.categories:
            return on_axis(self.rows.reader, self.column, values)
        found = pd.Index(self.values).get_indexer(values)
        jitter = np.random.default_rng(self.column).uniform(-0.35, 0.35, len(found))
        return np.where(found < 0, np.nan, found + jitter)

    def label(self, axis: Any) -> None:
        label_axis(axis, self.rows.reader, self.column)
        if self.categories:
            names = [canvas.plain(name) for name in self.categories]
            crowded = axis.axis_name == "x" and len(names) * max(map(len, names)) > 40
            axis.set_ticks(range(len(names)), names, rotation=90 * crowded)


def _survey(
    estimator: Any,
    base_row: Floats2,
    across: _Side,
    up: _Side,
    column: int | None,
    outline: Outline,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel, (up, across): what to colour by, the support, and the cell's key."""
    model = canvas.model_of(estimator)
    pixels = np.tile(np.asarray(base_row), (len(up.values), len(across.values), 1))
    pixels[:, :, across.column], pixels[:, :, up.column] = across.values, up.values[:, None]
    shape = pixels.shape[:2]
    pixels = with_bags(pixels.reshape(-1, base_row.size), bags_of(base_row))
    if model.state.reader.schema.sparse:
        pixels = model.state.reader.features(pixels).matrix
    keys = np.zeros(len(pixels), np.uint64)
    if model.plan.answers(Outline) or outline != Outline():
        keys = inspected(model, pixels, outline)
    raw = model.store.query(model.plan, pixels, Output(), 1)
    classes = model.state.classes
    if classes is not None:
        raw[:, classes.order] = estimator._class_spec("probability", decide=False).finish(raw)
    values = raw.argmax(axis=1) if column is None else raw[:, column]
    support = model.store.query(model.plan, pixels, Support(), 1)
    return values.reshape(shape), support.reshape(shape), keys.reshape(shape)


def _truth(model: Model, y: Any, column: int | None) -> np.ndarray:
    """Each row's target as the map shows them, or NaN (for classes, -1) if it has none."""
    y = tables.as_table(y)
    present = ~tables.missing_targets(y)
    y = y[present] if hasattr(y, "ndim") else y.filter(present)
    truth = np.full(len(present), -1 if column is None else np.nan)
    if model.state.classes is None:
        truth[present] = tables.read_targets(y)[:, column]
    else:
        labels, inverse = tables.read_labels(y)
        positions = model.state.classes.positions_of(labels)[inverse]
        truth[present] = positions if column is None else positions == column
    return truth


def _paint(
    ax: "Axes",
    model: Model,
    across: _Side,
    up: _Side,
    values: np.ndarray,
    truth: np.ndarray | None,
    column: int | None,
) -> tuple[list[Any], list[str], np.ndarray | None]:
    """Colour the pixels. Returns the legend's entries, and the colours of `truth`."""
    state = model.state
    extent = across.edges[0], across.edges[-1], up.edges[0], up.edges[-1]
    options: Any = {"extent": extent, "origin": "lower", "aspect": "auto", "interpolation": "none"}
    if column is None:
        palette = Palette(state, np.append(values, () if truth is None else truth).astype(int))
        ax.imshow(palette.colours[values], alpha=0.5, **options)
        return *palette.entries(), None if truth is None else palette.colours[truth]
    if state.classes is None:
        image = ax.imshow(values, **options)
        name = f"predicted {target_name(state, column)}"
    else:
        image = ax.imshow(values, vmin=0, vmax=1, **options)
        name = f"probability of {canvas.plain(state.classes.labels[column])}"
    colour_bar(ax, image, name)
    return [], [], None if truth is None else image.to_rgba(truth)


def _outline(ax: "Axes", across: _Side, up: _Side, keys: np.ndarray, ink: str) -> str:
    from matplotlib.collections import LineCollection

    x, z = across.edges, up.edges
    sideways, upward = keys[:, 1:] != keys[:, :-1], keys[1:] != keys[:-1]
    if max(sideways.sum(axis=1).max(), upward.sum(axis=0).max()) > _PIXELS / 3:
        return "cells too fine to draw"
    i, j = np.nonzero(sideways)
    upright = np.stack([x[j + 1], z[i], x[j + 1], z[i + 1]], axis=1)
    i, j = np.nonzero(upward)
    level = np.stack([x[j], z[i + 1], x[j + 1], z[i + 1]], axis=1)
    segments = np.vstack([upright, level]).reshape(-1, 2, 2)
    ax.add_collection(LineCollection(list(segments), colors=ink, linewidths=0.6, zorder=2))
    return "lines: cells" if len(segments) else ""


def _hatch(ax: "Axes", across: _Side, up: _Side, unsupported: np.ndarray) -> str:
    if not unsupported.any():
        return ""
    # Each pixel becomes its four corners, so that the hatching ends where the pixel does.
    x, z = (side.edges.repeat(2)[1:-1] for side in (across, up))
    corners = unsupported.repeat(2, axis=0).repeat(2, axis=1).astype(float)
    hatching = ax.contourf(x, z, corners, [0.5, 1.5], colors=[(1, 1, 1, 0.35)], hatches=["///"])
    hatching.set(edgecolor="0.45", linewidth=0)
    return "hatched: no support"
