"""The calendar: where a timestamp falls in its day, week, month and year.

It is plain arithmetic on seconds since 1970, so that one row of an export can follow it too.
"""

import numpy as np

from dill_learn._core.jit import Floats1

DAY = 86_400.0
YEAR = 365.2425 * DAY
#: How long each phase takes to come round.
CYCLES = {"day": DAY, "week": 7 * DAY, "month": YEAR / 12, "month end": YEAR / 12, "year": YEAR}
_MONDAY = 4 * DAY  # The first one of 1970.
_MARCH = 719_468  # Days from the first of March of the year 0 to 1970.
_CENTURIES = 146_097  # Days in 400 years.


def phase(seconds: Floats1, cycle: str) -> Floats1:
    """The time of day in hours, the weekday from Monday as 0, the day of the month, the days left
    in it, or the day of the year."""
    days = np.floor(seconds / DAY)
    if cycle == "day":
        return (seconds - days * DAY) / 3600
    if cycle == "month":
        return _day_of_month(days)
    if cycle == "month end":
        to_the_32nd = 32 - _day_of_month(days)
        return to_the_32nd - _day_of_month(days + to_the_32nd)
    length = CYCLES[cycle]
    seconds = seconds - _MONDAY * (cycle == "week")
    return np.floor((seconds - np.floor(seconds / length) * length) / DAY)


def whole_phase(seconds: Floats1, cycle: str) -> Floats1:
    """`phase`, as a key: the hour of the day, and the week of the year."""
    return np.floor(phase(seconds, cycle) / (7 if cycle == "year" else 1))


def _day_of_month(days: Floats1) -> Floats1:
    """Years are counted from March, so that a leap day comes last, and months repeat in fives."""
    day = days + _MARCH
    day = day - np.floor(day / _CENTURIES) * _CENTURIES
    leap_days = np.floor(day / 1460) - np.floor(day / 36_524) + np.floor(day / (_CENTURIES - 1))
    year = np.floor((day - leap_days) / 365)
    day = day - (365 * year + np.floor(year / 4) - np.floor(year / 100))
    month = np.floor((5 * day + 2) / 153)
    return day - np.floor((153 * month + 2) / 5) + 1
