"""A model judged as it will be used: learn the past, predict the next period, learn that, go on."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from dill_learn import _data as tables
from dill_learn._engine.reader import Part
from dill_learn._engine.timing import AUTO
from dill_learn._estimators import parameters
from dill_learn._estimators.progress import step_bar
from dill_learn.evaluate import _periods as periods
from dill_learn.evaluate._report import Summary, is_lattice, is_predictor, summaries
from dill_learn.evaluate._rows import (
    column_labels,
    concatenated,
    needs_classes,
    partitions,
    plain,
    where,
)
from dill_learn.evaluate._timeline import TimedRows


def backtest(
    model: Any,
    X: Any,
    y: Any,
    *,
    time: Hashable | None = None,
    every: Any = None,
    start: Any = None,
    gap: Any = None,
    refit: bool = False,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Fit a clone of `model` on the past, and then predict each later period before learning it.

    Parameters
    ----------
    model : classifier or regressor
        Any that has `partial_fit`, or with `refit=True` any at all. It is left unchanged.
    X : array, frame or Dask collection
        In any order. With a `Client`, a lattice model learns and is scored on the workers.
    y : array, series, Dask collection, or the name of a column of `X`
    time : name or position, optional
        The column that orders the rows: timestamps or numbers. By default it is the column that
        the model's own `time` names, or else the table's one timestamp. A lattice model whose
        `time` is "auto" follows this column.
    every : str, offset or number, optional
        The length of a period: "month", "week" and so on, or a pandas frequency such as "MS" or
        "14D". By default, the longest unit of the calendar that leaves eight periods to score.
    start : date or number, optional
        Where the first period begins. By default, about half of the rows are earlier.
    gap : duration or number, optional
        How late targets come, such as "28D". A period is predicted without the rows of that long
        before it.
    refit : bool, default=False
        Fit a new clone on all the past before each period, in place of `partial_fit`.
    sample_weight : array, series or Dask collection, optional
        For learning and for scoring.

    Returns
    -------
    DataFrame
        The columns of `report`. There is a line for each period that has rows, labelled by its
        beginning, and a last one, "all", for those rows together. Each of several targets by name
        has such lines.

    Examples
    --------
    >>> import pandas as pd
    >>> from dill_learn import LatticeRegressor, evaluate
    >>> days = pd.date_range("2025-01-01", "2025-06-30")
    >>> sales = pd.DataFrame({"day": days, "units": 10 + 5 * (days.day_of_week > 4)})
    >>> model = LatticeRegressor(cell="vector")
    >>> evaluate.backtest(model, sales, "units", every="month")["rows"].tolist()
    [30, 31, 30, 91]
    """
    if not is_predictor(model):
        raise TypeError(f"Expected a classifier or a regressor, got {model!r}.")
    if not (refit or hasattr(model, "partial_fit")):
        raise TypeError(
            f"{type(model).__name__} has no partial_fit. Pass refit=True, to fit it again on all "
            "the past before each period."
        )
    if y is None:
        raise ValueError("y is None. Pass the targets, or the name of their column in X.")
    if isinstance(sample_weight, str):
        raise ValueError(
            f"sample_weight takes the weights, not a column's name. Pass X[{sample_weight!r}], "
            "and drop that column from X."
        )
    if time is None and is_lattice(model) and model.time != AUTO:
        time = model.time
    timeline = TimedRows(model, is_classifier(model), Part(X, y, sample_weight), time)
    delay = periods.delay_of(gap, timeline.clock)
    spans = _spans(timeline, every, start, delay)
    learner = (_LatticeLearner if is_lattice(model) else _OtherLearner)(model, timeline)
    lines: list[pd.DataFrame] = []
    total, learned_until = None, -np.inf
    with step_bar(getattr(model, "progress", "auto"), len(spans), "periods") as begin:
        for low, high in spans:
            begin(timeline.clock.text(low))
            if timeline.has_rows(learned_until, low - delay):
                if refit or not lines:
                    learner.start(timeline.between(-np.inf, low - delay), refit)
                else:
                    learner.update(timeline.between(learned_until, low - delay))
            learned_until = low - delay
            summary = learner.summary(timeline.between(low, high), timeline)
            lines.append(summary.frame())
            total = summary if total is None else total.join(summary)
    assert total is not None
    total.warn(stacklevel=2)
    labels = [timeline.clock.label(low) for low, _ in spans]
    index = pd.Index([*labels, "all"], dtype=object, name=timeline.clock.key.column)
    if total.targets:
        index = pd.MultiIndex.from_product([index, total.targets], names=[index.name, "target"])
    return pd.concat([*lines, total.frame()]).set_axis(index)


def _spans(timeline: TimedRows, every: Any, start: Any, delay: float) -> list[tuple[float, float]]:
    """The beginning and the end of each period to score."""
    clock, times = timeline.clock, timeline.times
    whole = f"The times in {clock.name} run from {clock.text(times[0])} to {clock.text(times[-1])}"
    first = timeline.median if start is None else clock.moment(start, "start")
    if not first <= times[-1]:
        raise ValueError(f"There are no rows from start={start!r} on. {whole}.")
    if start is not None and not times[0] < first - delay:
        raise ValueError(f"There are no rows to learn before start={start!r} and any gap. {whole}.")
    if every is not None:
        period = periods.period_of(every, clock)
    else:
        period = periods.default_period(times[times >= first], clock)
    if start is None:
        before_last = times[times < period.floor(times[-1])]
        first = period.floor(min([first, *before_last[-1:]]))
    edges = periods.beginnings(period, first, times[-1], clock)
    timeline.cut_at(np.concatenate([edges, edges - delay]))
    spans = [
        (low, high)
        for low, high in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)
        if times[0] < low - delay and timeline.has_rows(low, high)
    ]
    if len(spans) < 2 and start is None:
        raise ValueError(
            f"There are too few periods: a backtest needs one to learn and two to score, and there "
            f"would be {len(spans)} to score. {whole}. Make every or gap shorter, or add rows."
        )
    return spans


def _chooses_its_time(model: Any) -> bool:
    """Whether it would follow a time column, and has not been told which."""
    if model.time != AUTO:
        return False
    planner = parameters.first_planner(model.layout, model.cell, model.forgetting, seed=0)
    return parameters.first_timing(AUTO, model.window, planner, model.cell) is not None


class _LatticeLearner:
    """Takes rows as they are, lazy ones too."""

    def __init__(self, model: Any, timeline: TimedRows) -> None:
        self._template = clone(model).set_params(progress=False)
        if timeline.position is not None and _chooses_its_time(model):
            self._template.set_params(time=timeline.position)

    def start(self, rows: Part, refit: bool) -> None:
        self._model = clone(self._template)  # The last one is freed before the next is fitted.
        self._model.fit(rows.X, rows.y, sample_weight=rows.weight)

    def update(self, rows: Part) -> None:
        self._model.partial_fit(rows.X, rows.y, sample_weight=rows.weight)

    def summary(self, rows: Part, timeline: TimedRows) -> Summary:
        return summaries(self._model, rows.X, rows.y, rows.weight, classes=timeline.classes)[0]


class _OtherLearner:
    """Any other estimator, which gets its rows in this process.

    Most cannot take timestamps. One that refuses its first rows gets them without the time column.
    """

    def __init__(self, model: Any, timeline: TimedRows) -> None:
        self._template, self._timeline = model, timeline
        self._hides_time = False

    def start(self, rows: Part, refit: bool) -> None:
        clock = self._timeline.clock
        if clock.dated and not self._hides_time:
            with suppress(TypeError, ValueError):
                return self._start(rows, refit)
            self._hides_time = True
        return self._start(rows, refit)

    def _start(self, rows: Part, refit: bool) -> None:
        self._model = clone(self._template)
        if refit:
            X, y, weight = map(concatenated, zip(*self._batches(rows), strict=True))
            self._model.fit(X, y, **({} if rows.weight is None else {"sample_weight": weight}))
        else:
            self.update(rows)

    def update(self, rows: Part) -> None:
        options, classes = {}, self._timeline.classes
        if classes is not None and needs_classes(self._model):
            options["classes"] = classes.labels
        for X, y, weight in self._batches(rows):
            if rows.weight is not None:
                options["sample_weight"] = weight
            self._model.partial_fit(X, y, **options)

    def _batches(self, rows: Part) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        for part in self._parts(rows):
            X, y = part.X, part.y
            if y is None:
                X, y = tables.pop_column(X, self._timeline.target)
            weight = tables.read_weights(part.weight, tables.n_rows(X))
            kept = weight > 0
            if kept.any():
                yield plain(where(X, kept)), np.asarray(plain(where(y, kept))), weight[kept]

    def _parts(self, rows: Part) -> Iterator[Part]:
        y = rows.y if self._timeline.target is None else None
        return partitions(self._shown(rows.X), y, rows.weight)

    def _shown(self, X: Any) -> Any:
        column = self._timeline.clock.key.column
        if not self._hides_time or column not in column_labels(X):
            return X
        return X.drop(columns=[column]) if hasattr(X, "iloc") else X.drop_columns([column])

    def summary(self, rows: Part, timeline: TimedRows) -> Summary:
        X = self._shown(rows.X)
        return summaries(self._model, X, rows.y, rows.weight, classes=timeline.classes)[0]
