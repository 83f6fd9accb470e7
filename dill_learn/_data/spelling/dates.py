"""The spellings of dates and times. Each is rewritten as ISO 8601, which pandas then checks."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.arrays import only_matching
from dill_learn._data.numbers import parse_durations
from dill_learn._data.spelling.amounts import parse_numbers

SERIALS = (10_000, 80_000)  # The spreadsheet's day numbers from 1927 to 2119.
RECENT_SERIALS = (36_525, 51_137)  # Those from 2000 to 2039.

_EPOCH = 25_569
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = "(?P<month>(?:" + "|".join(_MONTHS) + r")[a-z]{0,6})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
)
_ZONE = r" ?(?P<utc>utc|gmt|z)?(?P<offset>[-+]\d\d(?::?\d\d)?)?"
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_WEEKDAY = rf"(?:(?:{_WEEKDAYS})[a-z]*,? )?"
NAMES = "|".join([*_MONTHS, _WEEKDAYS])  # What a date may begin with, besides a digit.
_CLEAR = (
    r"(?P<year>[1-9]\d{3})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"{_DAY}[-/ ]?{_MONTH}[-/ ,]*{_YEAR}",
    rf"{_MONTH}[- ]{_DAY}[-, ]+{_YEAR}",
)
_ORDERED = {
    "dmy": rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}",
    "mdy": rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{_YEAR}",
}
# Lower-case spellings that are rearranged into one of those above.
_REWRITES = {
    r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)": r"\1-\2-\3t\4:\5:\6",
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] ?(.+)": r"\1-\2-\3 \4",
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]$": r"\1-\2-\3",
    r"^(\d\d/[a-z]{3}/\d{4}):": r"\1 ",  # Web servers' logs.
    r"^[a-z]{3} ([a-z]{3}) +(\d\d?) (\d\d:.*) (\d{4})$": r"\2 \1 \4 \3",  # C's ctime.
    r"^([a-z]{3,9})[- ](\d{4})$": r"1 \1 \2",  # A month stands for its first day.
}
# Version and section numbers, such as 1.2.10, are not dates.
_VERSION = r"^(\d\.\d+|\d+\.\d)\.\d\d$"


def parse_times(texts: pa.Array, order: str) -> pa.Array:
    """The times in ISO 8601, with their offsets if they have any."""
    texts = pc.if_else(pc.match_substring_regex(texts, _VERSION), None, pc.ascii_lower(texts))
    for pattern, rearranged in _REWRITES.items():
        texts = pc.replace_substring_regex(texts, pattern, rearranged)
    iso = pa.nulls(len(texts), pa.string())
    for date in (*_CLEAR, _ORDERED[order]):
        parts = pc.extract_regex(texts, rf"^{_WEEKDAY}{date}(?:(?:t|,? +){_CLOCK}{_ZONE})?$")
        if parts.null_count < len(parts):
            iso = pc.coalesce(iso, _as_iso(parts))
    if iso.null_count == len(iso):
        return iso
    # pandas 2 has no times outside the years 1677 to 2262, and the calendar repeats every 400.
    near = pc.replace_substring_regex(iso, r"^([02468][048]|[13579][26])", "20")
    near = pc.replace_substring_regex(near, r"^(2[1-9]|[013-9]\d)", "21")
    times = pd.to_datetime(near.to_pandas(), format="ISO8601", errors="coerce", utc=True)
    return pc.if_else(times.notna().to_numpy(), iso, None)


def parse_serials(texts: pa.Array) -> pa.Array:
    """A spreadsheet's day numbers, to the nearest second."""
    days = parse_numbers(pc.replace_substring(texts, ",", "."), ".")
    likely = pc.and_(pc.greater(days, SERIALS[0]), pc.less(days, SERIALS[1]))
    seconds = pc.round(pc.multiply(pc.subtract(pc.if_else(likely, days, None), _EPOCH), 86400))
    return seconds.cast(pa.int64()).cast(pa.timestamp("s")).cast(pa.string())


def parse_clocks(texts: pa.Array) -> pa.Array:
    """Times of day and durations, such as 17:24 or 5:24:00 PM, in seconds."""
    clocks = only_matching(pc.ascii_lower(texts), r"^\d\d?:[0-5]\d")
    parts = pc.extract_regex(clocks, f"^{_CLOCK}$")
    return pc.coalesce(parse_durations(texts), parse_durations(_clock(parts)))


def _field(parts: pa.Array, name: str, width: int = 2) -> pa.Array:
    return pc.utf8_lpad(pc.struct_field(parts, name).cast(pa.string()), width, "0")


def _clock(parts: pa.Array) -> pa.Array:
    hours, half = _field(parts, "hour").cast(pa.int64()), _field(parts, "half")
    hours = pc.if_else(pc.and_(pc.equal(half, "am"), pc.equal(hours, 12)), 0, hours)
    hours = pc.if_else(pc.and_(pc.equal(half, "pm"), pc.less(hours, 12)), pc.add(hours, 12), hours)
    seconds = pc.utf8_slice_codeunits(pc.replace_substring(_field(parts, "second"), ",", "."), 0, 9)
    hours = pc.utf8_lpad(hours.cast(pa.string()), 2, "0")
    return pc.binary_join_element_wise(hours, _field(parts, "minute"), seconds, ":")


def _as_iso(parts: pa.Array) -> pa.Array:
    join = pc.binary_join_element_wise
    year, month = _field(parts, "year"), _field(parts, "month")
    century = pc.if_else(pc.less(year, "69"), "20", "19")  # As strptime reads two digits.
    year = pc.if_else(pc.equal(pc.utf8_length(year), 2), join(century, year, ""), year)
    named = pc.index_in(pc.utf8_slice_codeunits(month, 0, 3), pa.array(_MONTHS))
    month = pc.coalesce(pc.utf8_lpad(pc.add(named, 1).cast(pa.string()), 2, "0"), month)
    offset = _field(parts, "offset", 0)
    is_utc = pc.and_(pc.equal(offset, ""), pc.not_equal(_field(parts, "utc", 0), ""))
    date = join(year, month, _field(parts, "day"), "-")
    return join(date, "T", _clock(parts), pc.if_else(is_utc, "Z", offset), "")
