"""The cells that answer for one row."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import dill_learn.plot._canvas as canvas
from dill_learn._core.jit import Floats2
from dill_learn._data.columns import CATEGORY
from dill_learn._engine.examples import ExampleRows, column_names, shares_of
from dill_learn._engine.explanation import CellRange, Share
from dill_learn._engine.model import ModelState
from dill_learn.plot._features import Feature, chosen, label_axis, on_axis, padded
from dill_learn.plot._outputs import Palette, colour_bar, output_column, target_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def neighborhood(
    model: Any,
    row: Any,
    *,
    features: Sequence[Any] | None = None,
    output: Any = None,
    n_cells: int = 12,
    ax: "Axes | None" = None,
) -> "Axes":
    """The heaviest cells of `model.explain(row)`, as boxes over two features.

    A box has the colour of its cell's output, and is the bolder the more it weighs. One that
    runs off the plot has no bound on that side. A cell may be bounded along other features too.

    Parameters
    ----------
    model : LatticeClassifier or LatticeRegressor
    row : series, dict, vector, or table of one row
    features : list of one or two names or positions, optional
        Numbers or times. By default, the two that bound the most weight.
    output : class or position of a target, optional
        Colour by this class's score, and not by the leading class; or by this target.
    n_cells : int
        The most cells to draw.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, plot
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> model = LatticeClassifier(cell="vector").fit(X, y)
    >>> ax = plot.neighborhood(model, X[0])
    """
    canvas.require_matplotlib()
    fitted = canvas.model_of(model)
    if n_cells < 1:
        raise ValueError(f"n_cells must be 1 or more, not {n_cells!r}.")
    column = output_column(fitted.state, output)
    asked = ExampleRows.one(fitted.state.reader, row)
    shares = [share for share in shares_of(fitted, asked) if share.weight > 0]
    whole, shown = sum(share.weight for share in shares), shares[:n_cells]
    sides = _sides(asked, shown, features)
    ends = [on_axis(asked.reader, side, [_ends(share, side) for share in shown]) for side in sides]
    point = [_position(asked, shown, side) for side in sides]

    ax = canvas.axes_or_new(ax, (6.8, 4.8))
    limits = [_limits(end, at) for end, at in zip(ends, point, strict=True)]
    label_axis(ax.xaxis, asked.reader, sides[0])
    if len(sides) == 2:
        label_axis(ax.yaxis, asked.reader, sides[1])
    else:
        ends.append(np.arange(1, len(shown) + 1)[:, None] + np.array([-0.35, 0.35]))
        limits, point = [limits[0], (len(shown) + 0.6, 0.4)], [*point, np.nan]
        ax.set(ylabel="cell, heaviest first", yticks=range(1, len(shown) + 1, len(shown) // 15 + 1))
    colours = _colours(ax, fitted.state, np.array([share.output for share in shown]), column)
    weights = np.array([share.weight for share in shown]) / whole
    _boxes(ax, ends, limits, weights, colours)
    if len(sides) == 2 and len({(share.lattice, share.level) for share in shown}) == 1:
        _label_weights(ax, ends, weights)
    marked = _mark(ax, *point)
    ax.set(xlim=limits[0], ylim=limits[1])
    ax.set_title(
        f"{len(shown)} of the {len(shares)} cells behind a prediction\n"
        f"{weights.sum():.0%} of the weight; bold: heavy{marked}",
        fontsize="medium",
    )
    return ax


def _spans(share: Share) -> list[CellRange]:
    spans = (extent for extent in share.extents if isinstance(extent, CellRange))
    return [s for s in spans if s.aspect in ("number", "date") and np.isfinite(s[2:4]).any()]


def _ends(share: Share, side: Feature) -> tuple[float, float]:
    return next(((s.low, s.high) for s in _spans(share) if s.column == side), (-np.inf, np.inf))


def _position(asked: ExampleRows, shares: Sequence[Share], side: Feature) -> float:
    if isinstance(side, str):
        return next(span.at for share in shares for span in _spans(share) if span.column == side)
    return float(on_axis(asked.reader, side, asked.matrix[0, side]))


def _sides(asked: ExampleRows, shares: Sequence[Share], features: Any) -> list[Feature]:
    bounded: Counter[Feature] = Counter()
    for share in shares:
        bounded.update({span.column: share.weight for span in _spans(share)})
    if features is not None:
        sides = chosen(asked.reader, features, [side for side in bounded if isinstance(side, str)])
        for side in sides:
            if not isinstance(side, str) and asked.reader.schema.kinds[side] == CATEGORY:
                raise ValueError(
                    f"Column {column_names(asked.reader)[side]!r} holds categories, which have no "
                    "order to draw. model.explain(row) lists each cell's."
                )
        return sides
    if not bounded:
        raise ValueError(
            "No number or date bounds this row's cells, so there are no boxes to draw. "
            "model.explain(row) lists the cells."
        )
    # The user's own columns say more than an axis that is made from several.
    sides = sorted(bounded, key=lambda side: (isinstance(side, str), -bounded[side]))[:2]
    return sorted(sides, key=lambda side: (isinstance(side, str), side))


def _limits(ends: Floats2, at: Any) -> tuple[float, float]:
    values = np.append(ends, at)
    return padded(values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1), 0.15)


def _colours(ax: "Axes", state: ModelState, outputs: Floats2, column: int | None) -> np.ndarray:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    if column is None:
        leading = outputs.argmax(axis=1)
        palette = Palette(state, leading)
        canvas.legend_beside(ax, *palette.entries(), f"cell's {target_name(state)}")
        return palette.colours[leading]
    scale = ScalarMappable(Normalize(*padded(outputs[:, column], 0.05)))
    if state.classes is None:
        colour_bar(ax, scale, f"cell's output for {target_name(state, column)}")
    else:
        colour_bar(ax, scale, f"cell's score for {canvas.plain(state.classes.labels[column])}")
    return scale.to_rgba(outputs[:, column])


def _boxes(
    ax: "Axes",
    ends: Sequence[Floats2],
    limits: Sequence[tuple[float, float]],
    weights: np.ndarray,
    colours: np.ndarray,
) -> None:
    from matplotlib.patches import Rectangle

    beyond = [padded(np.array(limit), 0.1) for limit in limits]
    x, y = (np.clip(end, *limit) for end, limit in zip(ends, beyond, strict=True))
    for k in reversed(range(len(weights))):
        fill = (*colours[k, :3], 0.05 + 0.5 * weights[k])
        width = 0.6 + 2.4 * weights[k] / weights[0]
        corner, size = (x[k, 0], y[k, 0]), (x[k, 1] - x[k, 0], y[k, 1] - y[k, 0])
        ax.add_patch(Rectangle(corner, *size, facecolor=fill, edgecolor=colours[k], lw=width))


def _label_weights(ax: "Axes", ends: Sequence[Floats2], weights: np.ndarray) -> None:
    """For the cells of a grid, which lie side by side, or one exactly behind another."""
    corners, box = np.unique(
        np.column_stack([ends[0][:, 0], ends[1][:, 1]]), axis=0, return_inverse=True
    )
    for corner, weight in zip(corners, np.bincount(box.ravel(), weights), strict=True):
        if np.isfinite(corner).all():
            ax.annotate(f"{weight:.0%}", corner, (4, -4), textcoords="offset points", va="top")


def _mark(ax: "Axes", x: Any, y: Any) -> str:
    """Show the row on the axes that it has a value for."""
    if np.isfinite(x) and np.isfinite(y):
        ax.plot(x, y, "*", color="crimson", markeredgecolor="white", markersize=16)
        return "; star: the row"
    for value, draw in ((x, ax.axvline), (y, ax.axhline)):
        if np.isfinite(value):
            draw(value, color="crimson", linestyle="--")
            return "; dashes: the row"
    return ""
