"""What a time is: seconds since 1970 on the local clock.

Zones come from `zoneinfo`. Arrow's own tables lack the older names on some systems, and end
summer time in 2037.
"""

import datetime
import re
import zoneinfo
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.arrays import blanked, cast_all, is_text, to_numpy
from dill_learn._data.numbers import to_seconds

_OFFSET = r"^(?P<clock>.*[T ]\d\d[\d:.]*)(?:Z|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)$"
_FIXED = re.compile(r"[-+]\d\d:?\d\d")
# The years 2 to 9998, in which Python can convert a time to any zone.
_CONVERTIBLE = (-62_104_060_800, 253_370_764_800)
_EPOCH, _SECOND = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC), datetime.timedelta(seconds=1)
_FEW = 32  # Up to here, Python converts times faster than pandas gets ready to.


def local_seconds(column: pa.Array, zone: str | None) -> np.ndarray:
    """Timestamps or ISO 8601 texts on the clock of `zone`, or else each on its own, (n,).

    Times that have no zone or offset are taken to be on that clock already. Raises ArrowInvalid
    for other text.
    """
    if not is_text(column.type):
        given_zone = column.type.tz
        return to_seconds(
            column, _offsets(to_seconds(column), zone or given_zone) if given_zone else 0
        )
    clocks, offsets = parse_iso(column)
    if offsets is None or zone is None:
        return to_seconds(clocks)
    shifts = _offsets(to_seconds(clocks) - offsets, zone) - offsets
    return to_seconds(clocks, np.nan_to_num(shifts))


def in_zone(column: pa.Array, zone: str | None) -> pa.Array:
    """Timestamps in `zone`, or without one, that `local_seconds` reads as it reads `column`."""
    times, offsets = parse_iso(column) if is_text(column.type) else (column, None)
    given_zone = times.type.tz
    ticks = to_numpy(
        times.cast(pa.timestamp("us", given_zone), safe=False).view(pa.int64()).fill_null(0)
    )
    shifts: Any = 0
    if given_zone and not zone:
        shifts = _offsets(ticks / 1e6, given_zone)
    elif zone and not given_zone:  # The offset at a clock time is found from that at a first guess.
        shifts = -_offsets(ticks / 1e6 - _offsets(ticks / 1e6, zone), zone)
        shifts = shifts if offsets is None else np.where(np.isnan(offsets), shifts, -offsets)
    ticks = ticks + np.asarray(shifts).astype(np.int64) * 10**6
    return pa.array(ticks, pa.timestamp("us", zone), mask=to_numpy(times.is_null()))


def parse_iso(texts: pa.Array) -> tuple[pa.Array, np.ndarray | None]:
    """The times as written, and if any has an offset, each one's in seconds, or NaN."""
    texts, offsets = blanked(texts), None
    clocks = cast_all(texts, pa.timestamp("us"))
    if clocks is not None:
        return clocks, None
    parts = pc.extract_regex(texts, _OFFSET)
    if parts.null_count < len(parts):
        clock, sign, hours, minutes = parts.flatten()
        hours, minutes = (
            to_numpy(pc.utf8_lpad(p, 2, "0").cast(pa.int64())) for p in (hours, minutes)
        )
        sign = np.where(to_numpy(pc.equal(sign, "-").fill_null(False)), -1, 1)
        texts = pc.coalesce(clock, texts)
        offsets = sign * (3600.0 * hours + 60 * minutes)
    clocks = cast_all(texts, pa.timestamp("us"))
    return texts.cast(pa.timestamp("ns")) if clocks is None else clocks, offsets


def time_zone(name: str) -> datetime.tzinfo:
    if name == "UTC":
        return datetime.UTC
    if _FIXED.fullmatch(name):
        return datetime.datetime.strptime(name, "%z").tzinfo or datetime.UTC
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        raise LookupError(f"is in the time zone {name!r}, which is not known") from None


def _offsets(instants: np.ndarray, zone: str) -> np.ndarray | int:
    """How many seconds the zone's clock is ahead of UTC at each instant."""
    rules = time_zone(zone)
    if isinstance(rules, datetime.timezone):
        return int(rules.utcoffset(None).total_seconds())
    whole = np.floor(np.clip(np.nan_to_num(instants), *_CONVERTIBLE)).astype(np.int64)
    if len(whole) <= _FEW:
        times = [(_EPOCH + _SECOND * at).astimezone(rules) for at in whole.tolist()]
        return np.array([(t.replace(tzinfo=datetime.UTC) - t) // _SECOND for t in times], np.int64)
    local = pd.DatetimeIndex(whole.view("M8[s]"), tz="UTC").tz_convert(rules).tz_localize(None)
    return local.to_numpy().view(np.int64) - whole
