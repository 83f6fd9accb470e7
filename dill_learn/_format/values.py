"""Values of other libraries, each as a few plain ones. The names are part of the format."""

import datetime as dt
import decimal
import fractions
import pathlib
import random
import uuid
import zoneinfo
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.interpolate import BSpline


class ValueKind(NamedTuple):
    """`build(*parts(value))` equals `value`, for any instance of `types`."""

    types: Any
    parts: Callable[[Any], tuple]
    build: Callable[..., Any]


def _bit_generator(state: dict) -> np.random.BitGenerator:
    known = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
    generator = {name: getattr(np.random, name) for name in known}[state["bit_generator"]](0)
    generator.state = state
    return generator


def _random_state(state: dict) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


def _python_random(state: tuple) -> random.Random:
    generator = random.Random()
    generator.setstate(state)
    return generator


def _sparse_parts(value: Any) -> tuple:
    rows = value.tocsr()
    return value.format, sp.isspmatrix(value), rows.shape, rows.data, rows.indices, rows.indptr


def _sparse(form: str, matrix: bool, shape: tuple, *arrays: np.ndarray) -> Any:
    rows = (sp.csr_matrix if matrix else sp.csr_array)(arrays, shape=shape)
    rows.check_format()  # SciPy's compiled code believes the indices.
    return rows.asformat(form)


def _fraction(text: str) -> fractions.Fraction:
    """`Fraction(text)` would work out an exponent, however large."""
    return fractions.Fraction(*map(int, text.split("/")))


def _timestamp(moment: np.datetime64, zone: dt.tzinfo | None) -> pd.Timestamp:
    naive = pd.Timestamp(moment)
    return naive if zone is None else naive.tz_localize("UTC").tz_convert(zone)


def _zone_parts(zone: dt.tzinfo) -> tuple:
    """A zone of any library, by its IANA name or else its fixed offset."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    name = name or getattr(zone, "_filename", "").partition("zoneinfo/")[2]
    return (name or zone.utcoffset(None),)


def _zone(zone: str | dt.timedelta) -> dt.tzinfo:
    return zoneinfo.ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(zone)


def _clock(kind: Any, text: str, zone: dt.tzinfo | None, fold: int) -> Any:
    return kind.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _clock_parts(value: Any) -> tuple:
    return value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold


def _text(value: Any) -> tuple:
    return (str(value),)


# A subclass comes before its base.
KINDS = {
    "bytearray": ValueKind(bytearray, lambda v: (bytes(v),), lambda b: bytearray(memoryview(b))),
    "complex": ValueKind(complex, lambda v: (v.real, v.imag), complex),
    "range": ValueKind(range, lambda v: (v.start, v.stop, v.step), range),
    "slice": ValueKind(slice, lambda v: (v.start, v.stop, v.step), slice),
    "decimal": ValueKind(decimal.Decimal, _text, decimal.Decimal),
    "fraction": ValueKind(fractions.Fraction, _text, _fraction),
    "uuid": ValueKind(uuid.UUID, _text, uuid.UUID),
    "path": ValueKind(pathlib.PurePath, _text, pathlib.Path),
    "na": ValueKind(type(pd.NA), lambda v: (), lambda: pd.NA),
    "nat": ValueKind(type(pd.NaT), lambda v: (), lambda: pd.NaT),
    "timestamp": ValueKind(pd.Timestamp, lambda v: (v.to_datetime64(), v.tzinfo), _timestamp),
    "duration": ValueKind(pd.Timedelta, lambda v: (v.to_timedelta64(),), pd.Timedelta),
    "period": ValueKind(
        pd.Period, lambda v: (v.ordinal, v.freqstr), lambda n, f: pd.Period(ordinal=n, freq=f)
    ),
    "interval": ValueKind(pd.Interval, lambda v: (v.left, v.right, v.closed), pd.Interval),
    "index": ValueKind(
        pd.Index, lambda v: (v.to_numpy(), v.name), lambda a, n: pd.Index(a, name=n)
    ),
    "datetime": ValueKind(dt.datetime, _clock_parts, partial(_clock, dt.datetime)),
    "time": ValueKind(dt.time, _clock_parts, partial(_clock, dt.time)),
    "date": ValueKind(dt.date, _text, dt.date.fromisoformat),
    "timedelta": ValueKind(
        dt.timedelta, lambda v: (v.days, v.seconds, v.microseconds), dt.timedelta
    ),
    "zone": ValueKind(dt.tzinfo, _zone_parts, _zone),
    "masked": ValueKind(np.ma.MaskedArray, lambda v: (v.data, np.ma.getmaskarray(v)), np.ma.array),
    "sparse": ValueKind((sp.sparray, sp.spmatrix), _sparse_parts, _sparse),
    "spline": ValueKind(BSpline, lambda v: (v.t, v.c, v.k, v.extrapolate), BSpline.construct_fast),
    "random": ValueKind(random.Random, lambda v: (v.getstate(),), _python_random),
    "random-state": ValueKind(
        np.random.RandomState, lambda v: (v.get_state(legacy=False),), _random_state
    ),
    "generator": ValueKind(
        np.random.Generator,
        lambda v: (v.bit_generator.state,),
        lambda state: np.random.Generator(_bit_generator(state)),
    ),
}
