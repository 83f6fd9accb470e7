"""A measure of one or more backtests, period by period."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

import dill_learn.plot._canvas as canvas
from dill_learn._data.frames import no_such_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def backtest(
    results: pd.DataFrame | Mapping[Any, pd.DataFrame],
    measure: str | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """One measure over the periods of a backtest. The legend gives it for all periods together.

    Parameters
    ----------
    results : DataFrame, or a dict of them by name
        From `evaluate.backtest`. Each gets a line, as does each target of one that has several.
    measure : str, optional
        One of their columns. By default `r2`, or `log_loss`, or without probabilities `accuracy`.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from dill_learn import LatticeRegressor, evaluate, plot
    >>> days = pd.date_range("2025-01-01", "2025-06-30")
    >>> sales = pd.DataFrame({"day": days, "units": 10 + 5 * (days.day_of_week > 4)})
    >>> results = evaluate.backtest(LatticeRegressor(cell="vector"), sales, "units", every="month")
    >>> ax = plot.backtest({"updated": results}, "mean_absolute_error")
    """
    canvas.require_matplotlib()
    if isinstance(results, pd.DataFrame) and results.index.names[1:] == ["target"]:
        results = {name: results.xs(name, level=1) for name in results.index.unique(level=1)}
    named = dict(results) if isinstance(results, Mapping) else {"all periods": results}
    if not (named and all(map(_is_backtest, named.values()))):
        raise ValueError("results must be a table from evaluate.backtest, or a dict of them.")
    if measure is None:
        shared = [m for m in ("r2", "log_loss") if all(m in table for table in named.values())]
        measure = shared[0] if shared else "accuracy"
    for table in named.values():
        if measure not in table:
            raise ValueError(no_such_column(measure, table.columns))
    ax, lines, labels = canvas.axes_or_new(ax, (7.2, 4.0)), [], []
    for name, table in named.items():
        scores, overall = table[measure].iloc[:-1], table[measure].iloc[-1]
        times = pd.Index(scores.index.tolist())
        if isinstance(times, pd.DatetimeIndex):
            times = times.tz_localize(None)
            canvas.date_axis(ax)
        lines += ax.plot(
            times, scores.to_numpy(), marker="o", markersize=4 if len(times) < 99 else 2
        )
        labels.append(f"{canvas.plain(name)}: {overall:.4g}")
    canvas.legend(ax, lines, labels)
    column = table.index.name
    ax.set(
        xlabel="period" if column is None else canvas.plain(column), ylabel=canvas.plain(measure)
    )
    ax.grid(alpha=0.3)
    return ax


def _is_backtest(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) and len(table) > 1 and table.index[-1] == "all"
