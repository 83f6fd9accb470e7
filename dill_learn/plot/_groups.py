"""A measure of a report, group by group."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import dill_learn.plot._canvas as canvas
from dill_learn._core.units import count_text
from dill_learn._data.arrays import factorize
from dill_learn._data.categories import printed
from dill_learn._data.frames import no_such_column
from dill_learn._engine.examples import MISSING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 30  # That are listed by name.
_MOST_LINES = 10


def score_by_group(
    results: pd.DataFrame, measure: str | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """One measure for each group of a report: a line over periods, or else a dot for each group.

    Parameters
    ----------
    results : DataFrame
        From `evaluate.report` with `by`. Of more than 30 groups that are not periods, those with
        the most rows are drawn. Periods with other columns get a line for each of up to 10 groups.
    measure : str, optional
        One of its columns. By default `accuracy` or `r2`.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, evaluate, plot
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> model = LatticeClassifier(cell="vector").fit(X, y)
    >>> ax = plot.score_by_group(evaluate.report(model, X, y, by=X[:, 0] > 0))
    """
    canvas.require_matplotlib()
    if not (isinstance(results, pd.DataFrame) and "rows" in results and results.shape[1] > 1):
        raise ValueError("results must be a table from dill_learn.evaluate.report.")
    measure = results.columns.drop("rows")[0] if measure is None else measure
    if measure not in results:
        raise ValueError(no_such_column(measure, results.columns))
    if not np.isfinite(results[measure]).any():
        raise ValueError(f"No group has a value for {measure!r}.")
    levels = [results.index.get_level_values(k) for k in range(results.index.nlevels)]
    times = [level for level in levels if isinstance(level, pd.DatetimeIndex | pd.PeriodIndex)]
    if times and times[0].nunique() > 1:
        others = [level for level in levels if level is not times[0]]
        ax = _over_time(ax, results, measure, times[0], others)
    else:
        ax = _listed(ax, results, measure, levels)
    ax.grid(alpha=0.3)
    return ax


def _names(levels: list[pd.Index]) -> list[str]:
    def name(value: Any) -> str:
        return MISSING if pd.isna(value) else canvas.plain(printed(value).removesuffix(" 00:00:00"))

    return [", ".join(map(name, key)) for key in zip(*levels, strict=True)]


def _heading(levels: list[pd.Index]) -> str:
    return ", ".join(
        "group" if level.name is None else canvas.plain(level.name) for level in levels
    )


def _largest(rows: Any, most: int) -> np.ndarray:
    """The positions of the groups with the most rows, in their own order."""
    return np.sort(np.argsort(-np.asarray(rows), kind="stable")[:most])


def _say_if_cut(ax: "Axes", n_shown: int, n_groups: int) -> None:
    if n_shown < n_groups:
        ax.set_title(f"The {n_shown} largest of {n_groups:,} groups", fontsize="medium")


def _listed(
    ax: "Axes | None", results: pd.DataFrame, measure: str, levels: list[pd.Index]
) -> "Axes":
    shown = _largest(results["rows"], _MOST_GROUPS)
    names = _names([level[shown] for level in levels])
    table = results.iloc[shown]
    ax = canvas.axes_or_new(ax, (5 + 0.08 * max(map(len, names)), 1.6 + 0.22 * len(shown)))
    places = np.arange(len(shown))
    ax.plot(table[measure], places, "o")
    for place in places[table[measure].isna()]:
        ax.text(0.01, place, "undefined", va="center", transform=ax.get_yaxis_transform())
    ax.set_yticks(places, names)
    ax.set(xlabel=canvas.plain(measure), ylabel=_heading(levels), ylim=(len(shown) - 0.4, -0.6))
    sizes = ax.secondary_yaxis("right")
    sizes.set_ticks(places, list(map(count_text, table["rows"])))
    sizes.set_ylabel("rows")
    _say_if_cut(ax, len(shown), len(results))
    return ax


def _over_time(
    ax: "Axes | None", results: pd.DataFrame, measure: str, periods: Any, others: list[pd.Index]
) -> "Axes":
    times = periods.start_time if isinstance(periods, pd.PeriodIndex) else periods.tz_localize(None)
    table = pd.DataFrame({"score": results[measure].array, "rows": results["rows"].array}, times)
    keys = [factorize(level)[0] for level in others] or [np.zeros(len(table))]
    lines = list(table.groupby(keys, sort=False).indices.values())
    shown = _largest([table["rows"].iloc[positions].sum() for positions in lines], _MOST_LINES)
    ax, handles = canvas.axes_or_new(ax, (7.2, 4.0)), []
    for k in shown:
        scores = table["score"].iloc[lines[k]].sort_index()
        handles += ax.plot(
            scores[scores.index.notna()], marker="o", markersize=4 if len(scores) < 99 else 2
        )
    canvas.date_axis(ax)
    ax.set(xlabel=_heading([periods]), ylabel=canvas.plain(measure))
    if others:
        names = _names([level[[lines[k][0] for k in shown]] for level in others])
        canvas.legend_beside(ax, handles, names, _heading(others))
    _say_if_cut(ax, len(shown), len(lines))
    return ax
