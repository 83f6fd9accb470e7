"""What moved one prediction, and what moves many."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import dill_learn.plot._canvas as canvas
from dill_learn._data.categories import printed
from dill_learn._engine.examples import MISSING
from dill_learn._engine.explanation import BASE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UP, _DOWN, _NEITHER = "#d1493f", "#3b6fc4", "0.55"
_MOST_ROWS = 2000


def contributions(
    found: pd.DataFrame | pd.Series, X: Any = None, *, top: int = 12, ax: "Axes | None" = None
) -> "Axes":
    """For one row, a waterfall from the base to its prediction. For many, a dot for each row.

    Parameters
    ----------
    found : DataFrame or Series
        From `model.contributions(X)`, or one line of that. Of many rows, 2,000 are drawn.
    X : table or row, optional
        The same rows. One row's values are written out, and many rows are coloured by theirs.
    top : int
        How many columns to show, the largest first. The rest are added up.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, plot
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> model = LatticeClassifier(cell="vector").fit(X, y)
    >>> ax = plot.contributions(model.contributions(X))
    """
    canvas.require_matplotlib()
    found = found.to_frame().T if isinstance(found, pd.Series) else found
    if not (isinstance(found, pd.DataFrame) and BASE in found and len(found)):
        raise ValueError(
            "found must be rows of model.contributions(X), in memory. Of a Dask frame, take a "
            "few first, as with head()."
        )
    if not (isinstance(top, int) and top > 0):
        raise ValueError(f"top must be a whole number above 0, not {top!r}.")
    moves, values = found.drop(columns=BASE), _values(X, len(found))
    order = moves.abs().mean().sort_values(ascending=False, kind="stable").index
    shown = order if len(order) <= top + 1 else order[:top]
    lines = [(canvas.plain(name), moves[name].to_numpy(), values.get(name)) for name in shown]
    rest = order[len(shown) :]
    if len(rest):
        lines.append((f"{len(rest):,} other columns", moves[rest].sum(axis=1).to_numpy(), None))
    ax = canvas.axes_or_new(ax, (7.2, 1.6 + 0.32 * len(lines)))
    if len(found) == 1:
        _waterfall(ax, float(found[BASE].iloc[0]), lines)
    else:
        _swarm(ax, lines)
    ax.grid(axis="x", alpha=0.3)
    ax.set_axisbelow(True)
    return ax


_Line = tuple[str, np.ndarray, pd.Series | None]  # A name, its moves, and its values.


def _values(X: Any, n_rows: int) -> pd.DataFrame:
    if X is None:
        return pd.DataFrame()
    if isinstance(X, pd.Series | dict):
        X = [dict(X)]
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    frame = pd.DataFrame(np.atleast_2d(X) if isinstance(X, np.ndarray) else X)
    if len(frame) != n_rows:
        raise ValueError(f"X has {len(frame)} rows, and the contributions are of {n_rows}.")
    return frame


def _text(value: Any) -> str:
    if pd.isna(value) is True:
        return MISSING
    return f"{value:.6g}" if isinstance(value, float) else canvas.plain(printed(value))


def _number(value: float, span: float, sign: str = "") -> str:
    """To about a thousandth of the plot's width."""
    decimals = 2 - int(np.floor(np.log10(span)))
    return f"{value:{sign},.{max(decimals, 0)}f}" if abs(decimals) < 9 else f"{value:{sign}.3g}"


def _waterfall(ax: "Axes", base: float, lines: list[_Line]) -> None:
    steps = np.array([moves[0] for _, moves, _ in lines])
    places = np.arange(len(lines))
    ends = base + np.append(0.0, np.cumsum(steps))
    span = float(np.ptp(ends)) or 1.0
    ax.barh(places, steps, 0.6, ends[:-1], color=np.where(steps > 0, _UP, _DOWN))
    ax.vlines(
        ends,
        np.append(places, len(lines)) - 1.3,
        np.append(places, len(lines)) + 0.3,
        "0.3",
        lw=0.7,
    )
    for place, step, right in zip(
        places.tolist(), steps, np.maximum(ends[:-1], ends[1:]), strict=True
    ):
        ax.text(right + span / 80, place, _number(step, span, "+"), va="center", fontsize="small")
    for place, end in (-1, ends[0]), (len(lines), ends[-1]):
        ax.plot(end, place, "o", color="0.2")
        ax.text(end + span / 50, place, _number(end, span), va="center", weight="bold")
    names = [
        name if value is None else f"{name} = {_text(value.iloc[0])}" for name, _, value in lines
    ]
    ax.set_yticks(range(-1, len(lines) + 1), [BASE, *names, "(total)"])
    ax.set_xlim(ends.min() - 0.05 * span, ends.max() + 0.2 * span)
    ax.set(ylim=(len(lines) + 0.6, -1.6), xlabel="prediction, or its score")


def _swarm(ax: "Axes", lines: list[_Line]) -> None:
    random, n_rows, dots = np.random.default_rng(0), len(lines[0][1]), None
    rows = random.permutation(n_rows)[:_MOST_ROWS]
    style: dict[str, Any] = {"s": 7, "linewidths": 0, "rasterized": True}
    for place, (_, moves, values) in enumerate(lines):
        x, ranks = moves[rows], np.full(len(rows), np.nan)
        counts, edges = np.histogram(x / (np.abs(x).max() or 1.0), 40, (-1, 1))
        crowding = np.interp(x / (np.abs(x).max() or 1.0), edges[1:] - 0.025, counts / counts.max())
        y = place + 0.38 * np.sqrt(crowding) * random.uniform(-1, 1, len(x))
        if values is not None and values.dtype.kind in "biufmM":
            ranks = values.iloc[rows].rank(pct=True).to_numpy(float, na_value=np.nan)
        known = ~np.isnan(ranks)
        ax.scatter(x[~known], y[~known], color=_NEITHER, **style)
        if known.any():
            dots = ax.scatter(
                x[known], y[known], c=ranks[known], cmap="coolwarm", vmin=0, vmax=1, **style
            )
    if dots is not None:
        bar = ax.figure.colorbar(dots, ax=ax, label="the column's value", aspect=30)
        bar.set_ticks([0, 1], labels=["low", "high"])
    ax.axvline(0, color="0.3", lw=0.7)
    ax.set_yticks(range(len(lines)), [name for name, _, _ in lines])
    ax.set(ylim=(len(lines) - 0.4, -0.6), xlabel="contribution")
