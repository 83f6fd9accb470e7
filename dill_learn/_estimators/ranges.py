"""A cell's ranges, as text in the user's own names and units."""

import calendar
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np

from dill_learn._engine.explanation import Among, CellRange, Exactly

#: A time's cycles get columns of their own, headed by its name and one of these.
SUFFIXES = {"day": "(hour)", "week": "(weekday)", "year": "(season)"}

_NAMED = 3  # Categories spelled out in one range.
_DAY = 86_400
_DURATIONS = (("d", _DAY), ("h", 3600), ("min", 60), ("s", 1))


def among_text(among: Among, names: Mapping[str, float]) -> str:
    """`names` has the code of each category that can be named, the row's own first."""
    inside = among.holds(np.array(list(names.values())))
    shown = [name for name, is_inside in zip(names, inside, strict=True) if is_inside][:_NAMED]
    text, others = ", ".join(shown), among.n_known - len(shown)
    if among.rare:
        return f"{text} + others"
    return f"{text} + {others:,} more" if others > 0 else text


def value_text(exactly: Exactly, names: Mapping[str, float] | None) -> str:
    """`names` is as for `among_text`, or None for a column of numbers."""
    if names:
        return next(iter(names))
    return "missing" if math.isnan(exactly.value) else f"{exactly.value:.17g}"


def span_text(span: CellRange, columns: Sequence[object]) -> str:
    if math.isnan(span.low):
        return "missing"
    if span.low == -math.inf and span.high == math.inf:
        return "any" if span.missing else "present"
    if span.aspect == "since":
        text = f"{_between(span, _duration)} from {columns[span.origin]}"
    else:
        text = _ASPECTS[span.aspect](span)
    return f"{text} or missing" if span.missing else text


def _between(span: CellRange, write: Callable[[float], str] = "{:.15g}".format) -> str:
    if span.low == -math.inf:
        return f"≤ {write(span.high)}"
    if span.high == math.inf:
        return f"> {write(span.low)}"
    return f"{write(span.low)} to {write(span.high)}"


def _duration(seconds: float) -> str:
    unit, size = next((d for d in _DURATIONS if abs(seconds) >= 2 * d[1]), _DURATIONS[-1])
    return f"{seconds / size:+.4g} {unit}"


def _dates(span: CellRange) -> str:
    """To the day, minute or second, as the length of the span warrants."""
    length = span.high - span.low
    least_lengths = {"D": 20 * _DAY, "m": 1200, "s": 20}
    unit = next((unit for unit, least in least_lengths.items() if length > least), "us")
    ends = (np.datetime64(round(end * 1e3), "ms") for end in (span.low, span.high))
    return " to ".join(str(end.astype(f"M8[{unit}]")).replace("T", " ") for end in ends)


def _hours(span: CellRange) -> str:
    minutes = (round(60 * hours) for hours in (max(span.low, 0), min(span.high, 24)))
    return " to ".join(f"{m // 60:02}:{m % 60:02}" for m in minutes)


def _days(span: CellRange, last: int) -> list[int]:
    """The first and last whole day of a span, or the one day that is both."""
    first = math.floor(max(span.low, -1)) + 1
    return list(dict.fromkeys([first, math.floor(min(span.high, last))]))


def _weekdays(span: CellRange) -> str:
    return " to ".join(calendar.day_abbr[day] for day in _days(span, 6))


def _seasons(span: CellRange) -> str:
    days = (datetime(2001, 1, 1) + timedelta(min(day, 364)) for day in _days(span, 364))
    return " to ".join(f"{day.day} {day:%b}" for day in days)


_ASPECTS = {"number": _between, "date": _dates, "day": _hours, "week": _weekdays, "year": _seasons}
