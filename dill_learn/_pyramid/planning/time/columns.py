"""Rows in time order, as the forecast is fitted on them, and the axes that its trees cut."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.bins import Bins, quantile_edges
from dill_learn._pyramid.encoding.calendar import CYCLES, YEAR
from dill_learn._pyramid.encoding.columns import FEW_VALUES, ColumnAxes
from dill_learn._pyramid.encoding.signals import Clock, fit_signals
from dill_learn._pyramid.lattices.recent import SpanClock
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.planning.holdout import ranges

#: In ticks. Luck outlasts a tick, as a spell of weather does, so time is also cut in stretches.
STRETCH = 64
_TREND = 0.8  # The rank correlation with time at which a column tells the date.
_TRIAL_ROWS = 4000
# How often a cycle must have come round for its phase to be more than the date in disguise. The
# day of the month has many values, and in a few months would only single out days. A year
# is all that most tables have to show a season by.
_ROUNDS = {"day": 2.0, "week": 2.0, "month": 6.0, "month end": 6.0, "year": 1.04}


@dataclass(frozen=True)
class DatedRows:
    """Rows in random order, of which the first `n_train` are learned from.

    kinds : of the columns.
    codes : the columns of numbers that are IDs.
    directions : as in `FitContext`.
    """

    rows: Batch
    n_train: int
    response: Response
    clock: SpanClock
    kinds: tuple[str, ...]
    codes: tuple[int, ...] = ()
    directions: dict[int, int] = field(default_factory=dict)

    @cached_property
    def targets(self) -> tuple[Floats2, Floats1]:
        return self.response.of(self.rows)

    @cached_property
    def prior(self) -> Floats1:
        y, weight = (values[: self.n_train] for values in self.targets)
        mean = weight @ y / weight.sum()
        return mean if self.response.loss_name == "squared" else mean.clip(1e-12)

    @cached_property
    def ticks(self) -> Floats1:
        return self.clock.ticks(self.rows.X)

    @cached_property
    def cycles(self) -> list[str]:
        """Those of the calendar that the rows can show."""
        if self.kinds[self.clock.column] != "time":
            return []
        span = np.ptp(self.rows.X[:, self.clock.column])
        shown = [cycle for cycle, length in CYCLES.items() if span > _ROUNDS[cycle] * length]
        if "year" in shown and span < 2 * YEAR and not self._year_repeats():
            shown.remove("year")
        return shown

    def _year_repeats(self) -> bool:
        """Whether the days that came round twice are more alike than the months of one year are.
        If not, a trend would be taken for a season, and next month would get last year's level."""
        times, (y, weight) = self.rows.X[:, self.clock.column], self.targets
        age = np.nanmax(times) - times

        def mean(chosen: np.ndarray) -> Floats1:
            return weight[chosen] @ y[chosen] / max(weight[chosen].sum(), 1e-300)

        change = mean(age <= np.nanmax(age) - YEAR) - mean(age >= YEAR)
        months = np.floor(12 * age / YEAR)
        levels = [mean(months == month) for month in np.unique(months[months < 12])]
        # A steady trend changes by 3.5 deviations of the months in a year. This allows 2.
        return bool((change**2).sum() < 4 * np.var(levels, axis=0).sum())

    @cached_property
    def trending(self) -> list[int]:
        """The columns of numbers that rise or fall with time, such as the year or a row number."""
        numbers = [j for j, kind in enumerate(self.kinds) if kind == "number"]
        values = np.asarray(self.rows.X[:_TRIAL_ROWS])[:, [*numbers, self.clock.column]]
        ranks = np.empty(values.shape)
        for j, column in enumerate(values.T):
            ordered = np.sort(column)
            ranks[:, j] = np.searchsorted(ordered, column) + np.searchsorted(
                ordered, column, "right"
            )
        ranks -= ranks.mean(axis=0)
        ranks /= np.linalg.norm(ranks, axis=0) + 1e-300
        return [j for j, r in zip(numbers, ranks[:, -1] @ ranks, strict=False) if abs(r) > _TREND]

    @cached_property
    def axes(self) -> ColumnAxes:
        """Without categories of many values, which are left to their cells."""
        X = self.rows.X[: min(self.n_train, _TRIAL_ROWS)]
        categories = [j for j, kind in enumerate(self.kinds) if kind == "category"]
        many = [j for j in categories if len(np.unique(X[:, j])) > FEW_VALUES]
        return self.axes_by(self.targets[0], many)

    def axes_by(self, targets: Floats2, many: Sequence[int] = ()) -> ColumnAxes:
        """Without what tells the date. Categories but for `many` are coded by these `targets`."""
        X, time = self.rows.X[: self.n_train], self.clock.column
        kinds = tuple("number" if j in (*many, time) else k for j, k in enumerate(self.kinds))
        signals = fit_signals(kinds, X, targets[: len(X)], self.targets[1][: len(X)])
        extras = [extra for extra in signals.extras if extra[0] != "fine date"]
        extras += [(cycle, time, 0) for cycle in self.cycles]
        signals = replace(signals, extras=tuple(extras))
        if self.kinds[time] == "time":  # Other timestamps count from this one.
            signals = replace(signals, clock=Clock(time, self.clock.start, self.clock.span))
        values = signals.expand(X).values
        edges = quantile_edges(values, *ranges(values))
        dated = signals.dated
        wanted = [
            a for a in range(len(edges)) if not (dated[a] or a in (*many, *self.trending, time))
        ]
        return ColumnAxes(signals, Bins.of(np.array(wanted), [edges[a] for a in wanted]))
