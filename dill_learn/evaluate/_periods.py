"""Where a backtest cuts time. All times are floats, as a `RowClock` gives them."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset
from pandas.tseries.offsets import Day, Tick

from dill_learn._core.jit import Floats1
from dill_learn.evaluate._clock import RowClock, timestamp
from dill_learn.evaluate._groups import MAX_GROUPS, is_timed

_UNITS = {"year": "YS", "quarter": "QS", "month": "MS", "week": "W", "day": "D", "hour": "h"}
_UNITS |= {"minute": "min", "second": "s"}
_ENOUGH_PERIODS = 8  # By default, periods are as long as can be while there are this many to score.


class Period(Protocol):
    def floor(self, time: float) -> float:
        """The beginning of the period that holds `time`."""

    def after(self, beginning: float) -> float:
        """The beginning of the next period."""


@dataclass(frozen=True)
class _CalendarPeriod:
    offset: Any

    @property
    def _shift(self) -> pd.Timedelta:
        """pandas marks a week, or a period such as "ME", by its last day."""
        by_end = pd.Grouper(freq=self.offset).label == "right"
        return pd.Timedelta(days=int(by_end))

    def floor(self, time: float) -> float:
        stamp = timestamp(time)
        if is_timed(self.offset):
            return stamp.floor(self.offset).timestamp()
        return (self.offset.rollback(stamp.normalize() - self._shift) + self._shift).timestamp()

    def after(self, beginning: float) -> float:
        if not isinstance(self.offset, Tick | Day):
            beginning = self.floor(beginning)
        return (timestamp(beginning) - self._shift + self.offset + self._shift).timestamp()


@dataclass(frozen=True)
class _NumberPeriod:
    width: float

    def floor(self, time: float) -> float:
        return _rounded(math.floor(time / self.width) * self.width)

    def after(self, beginning: float) -> float:
        return _rounded(beginning + self.width)


def _rounded(number: float) -> float:
    """Without the error that adding up tenths leaves."""
    return float(f"{number:.15g}")


def period_of(every: Any, clock: RowClock) -> Period:
    period: Period
    try:
        if clock.dated:
            period = _CalendarPeriod(to_offset(_UNITS.get(every, every)))
        else:
            period = _NumberPeriod(float(every))
        if period.floor(0.0) < period.after(period.floor(0.0)) < math.inf:
            return period
    except (TypeError, ValueError, ZeroDivisionError):
        pass
    wanted = "a period, such as 'month', 'W' or '6h'" if clock.dated else "a number above 0"
    raise ValueError(f"To go with {clock.name}, every must be {wanted}, not {every!r}.")


def delay_of(gap: Any, clock: RowClock) -> float:
    if gap is None or (isinstance(gap, int | float) and gap == 0):
        return 0.0
    try:
        if not clock.dated:
            delay = float(gap)
        elif isinstance(gap, np.timedelta64) or not _is_number(gap):
            delay = pd.Timedelta(gap).total_seconds()
        else:
            delay = math.nan  # pandas would take a bare number for nanoseconds.
        if 0 <= delay < math.inf:
            return delay
    except (TypeError, ValueError):
        pass
    wanted = "a duration, such as '28D' or '6h'" if clock.dated else "a number of 0 or more"
    raise ValueError(f"To go with {clock.name}, gap must be {wanted}, not {gap!r}.")


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def default_period(times: Floats1, clock: RowClock) -> Period:
    """The longest unit that cuts these sorted times into enough periods, or else into the most."""
    units: list[Period]
    if clock.dated:
        units = [_CalendarPeriod(to_offset(unit)) for unit in _UNITS.values()]
    else:
        top = math.ceil(math.log10(times[-1] - times[0] or 1))
        units = [_NumberPeriod(k * 10.0**p) for p in range(top, top - 5, -1) for k in (5, 2, 1)]
    return max(units, key=lambda unit: _count_periods(unit, times, _ENOUGH_PERIODS))


def _count_periods(period: Period, times: Floats1, most: int) -> int:
    """How many periods hold any of these sorted times, up to `most`."""
    count = position = 0
    while count < most and position < len(times):
        end = period.after(period.floor(times[position]))
        position = max(int(np.searchsorted(times, end)), position + 1)
        count += 1
    return count


def beginnings(period: Period, start: float, last: float, clock: RowClock) -> Floats1:
    """Of each period from `start` on, as far as the first that begins after `last`."""
    found = [start]
    while found[-1] <= last:
        if len(found) > MAX_GROUPS:
            raise ValueError(
                f"From {clock.text(start)} to the last time, {clock.text(last)}, there are more "
                f"than {MAX_GROUPS:,} periods. Make every longer, or start later."
            )
        found.append(period.after(found[-1]))
    return np.array(found)
