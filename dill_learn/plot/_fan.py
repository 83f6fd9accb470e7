"""A regressor's quantiles over time."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import dill_learn.plot._canvas as canvas
from dill_learn import _data as tables
from dill_learn._data.columns import TIME
from dill_learn._data.deciding import schema_of
from dill_learn._data.frames import labels_of, listed
from dill_learn._engine.model import ModelState
from dill_learn._engine.source import is_lazy
from dill_learn.plot._outputs import output_column, target_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def fan(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    time: Hashable | None = None,
    quantiles: Sequence[float] = (0.1, 0.25, 0.5, 0.75, 0.9),
    output: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Bands between quantiles of the target over time and, if it is known, what happened.

    It is meant for one series, such as a shop's days. Rows that share a time are averaged.

    Parameters
    ----------
    model : LatticeRegressor
    X : frame
        A Dask frame is brought into this process, so choose the series first.
    y : array, series, or the name of a column of `X`, optional
    time : name, optional
        The column to draw along. By default the model's one timestamp, or else the index.
    quantiles : list of float
        They are paired from the outside in. One that is left in the middle is a line.
    output : name or position, optional
        Which of several targets to draw. By default the first.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from dill_learn import LatticeRegressor, plot
    >>> days = pd.date_range("2025-01-01", "2025-06-30")
    >>> sales = pd.DataFrame({"day": days, "units": 10 + days.day_of_week + days.day % 3})
    >>> model = LatticeRegressor(cell="vector").fit(sales[:150], "units")
    >>> ax = plot.fan(model, sales[150:], "units")
    """
    canvas.require_matplotlib()
    state = canvas.model_of(model).state
    if state.classes is not None:
        raise TypeError("Quantiles need a regressor, and this is a classifier.")
    X, y = (value.compute() if is_lazy(value) else value for value in (X, y))
    X = tables.as_table(X)
    column = output_column(state, output)
    levels = sorted(quantiles)
    if not tables.n_rows(X):
        raise ValueError("There are no rows to draw.")
    times = _times(state, X, time)
    features = X
    if times.name in labels_of(X) and str(times.name) not in state.reader.schema.described():
        features = tables.pop_column(X, times.name)[0]
    predicted = model.predict_quantiles(features, levels).reshape(len(times), -1, len(levels))
    bands = pd.DataFrame(predicted[:, column], times).groupby(level=0).mean()

    ax, names = canvas.axes_or_new(ax, (7.2, 4.0)), []
    handles: list[Any] = []
    for low in range(len(levels) // 2):
        high = len(levels) - 1 - low
        style: Any = {"color": "C0", "alpha": 0.2 + 0.1 * min(low, 3), "linewidth": 0}
        handles.append(ax.fill_between(bands.index, bands[low], bands[high], **style))
        names.append(f"{100 * levels[low]:g}% to {100 * levels[high]:g}%")
    if len(levels) % 2:
        handles += ax.plot(bands[len(levels) // 2], color="C0")
        names.append(f"{100 * levels[len(levels) // 2]:g}%")
    if y is not None:
        target = tables.named_target(y, X)
        values = y if target is None else tables.pop_column(X, target)[1]
        observed = pd.Series(_as_numbers(state.reader.in_order(values))[:, column], times)
        handles += ax.plot(observed.groupby(level=0).mean(), ".", color="black", markersize=4)
        names.append("observed")
    canvas.legend_beside(ax, handles, names, "")
    if isinstance(times, pd.DatetimeIndex):
        canvas.date_axis(ax)
    if len(bands) < times.notna().sum():
        ax.set_title("Means over the rows of each time", fontsize="medium")
    ax.set(xlabel=canvas.plain(times.name or "row"), ylabel=target_name(state, column))
    ax.grid(alpha=0.3)
    return ax


def _as_numbers(y: Any) -> np.ndarray:
    """(n, targets), with NaN for a target that is not known yet."""
    values = pd.DataFrame(y.to_pandas() if hasattr(y, "to_pandas") else y)
    return values.astype(float).to_numpy()


def _times(state: ModelState, X: Any, time: Hashable | None) -> pd.Index:
    """On the local clock."""
    stamps = [name for name, kind in state.reader.schema.described().items() if kind == TIME]
    if time is None and len(stamps) > 1:
        raise ValueError(f"There are several timestamps: {listed(stamps)}. Name one with time=.")
    if time is None and not (stamps and stamps[0] in labels_of(X)):
        times = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(tables.n_rows(X))
    else:
        name = stamps[0] if time is None else time
        values = tables.pop_column(X, name)[1]
        column = pd.DataFrame(
            {"time": values.to_pandas() if hasattr(values, "to_pandas") else values}
        )
        schema = schema_of(column)
        if schema.kinds[0] == TIME:
            values = pd.to_datetime(schema.read(column).matrix[:, 0], unit="s")
        times = pd.Index(np.asarray(values), name=name)
    return times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times
