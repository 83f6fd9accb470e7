"""The one-row twin of `Reader.features`, for the values that JSON and Python commonly give.

Any other row is read as a table of one row, which also raises the errors and gives the warnings.
"""

import datetime as dt
import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from dill_learn._core.bags import Bags, with_bags
from dill_learn._core.jit import Floats2
from dill_learn._core.warn import warn
from dill_learn._data.categories import Spell
from dill_learn._data.columns import CATEGORY, NUMBER, TIME
from dill_learn._data.frames import is_sparse
from dill_learn._data.numbers import EXACT, told_apart
from dill_learn._data.text import text_code
from dill_learn._data.times import time_zone
from dill_learn._data.words import MAX_TEXT_BYTES, tokenise_one
from dill_learn._engine.reader import Reader

_DECIMAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_CLOCK = r"([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:[0-5]\d)?"
_ISO = re.compile(rf"[12]\d\d\d-\d\d-\d\d([T ]{_CLOCK})?", re.ASCII)
_EPOCH_DAY = dt.date(1970, 1, 1).toordinal()
_REMEMBERED_CODES, _REMEMBERED_LENGTH, _REMEMBERED_SHAPES = 2**16, 64, 1024
_NAN = math.nan


def _number(wide: bool, value: Any) -> float:
    kind = type(value)
    if kind is float or kind is np.float64:
        return value if value - value == 0 else _NAN
    if (kind is int or kind is bool or kind is np.int64) and -EXACT < value < EXACT:
        return float(value)
    if value is None:
        return _NAN
    if kind is str and _DECIMAL.fullmatch(value):
        return float(value)
    if kind is int and wide and abs(value) < 2**64:
        return math.copysign(told_apart(np.array([abs(value)], np.uint64))[0], value)
    raise ValueError


@lru_cache(_REMEMBERED_CODES, typed=True)
def _code(spell: Spell, value: Any) -> float:
    return text_code(spell(value))


def _category(spell: Spell, value: Any) -> float:
    kind = type(value)
    if kind is str:
        return _code(spell, value) if len(value) <= _REMEMBERED_LENGTH else text_code(spell(value))
    if value is None or (kind is float and value - value != 0):
        return _NAN
    if (
        kind is bool
        or (kind is int and abs(value) < 2**63)
        or (kind is float and abs(value) < EXACT)
    ):
        return _code(spell, value)
    raise ValueError


def _text(spell: Spell, value: Any) -> float:
    if value is not None and not (type(value) is str and 4 * len(value) < MAX_TEXT_BYTES):
        raise ValueError
    return _category(spell, value)


def _time(zone: dt.tzinfo | None, value: Any) -> float:
    if value is None or (type(value) is float and value != value):
        return _NAN
    if type(value) is str and _ISO.fullmatch(value):
        value = dt.datetime.fromisoformat(value)
    elif type(value) is dt.date:
        return (value.toordinal() - _EPOCH_DAY) * 86_400.0
    elif not isinstance(value, dt.datetime) or getattr(value, "nanosecond", 0) != 0:
        raise ValueError
    if zone and value.tzinfo:
        value = value.astimezone(zone)
    minutes = ((value.toordinal() - _EPOCH_DAY) * 24 + value.hour) * 60 + value.minute
    return minutes * 60 + value.second + value.microsecond / 1e6


def _missing(value: Any) -> float:
    """For a column that has been empty so far, whose first value gives it a kind."""
    if value is not None:
        raise ValueError
    return _NAN


class RowReader:
    def __init__(self, reader: Reader) -> None:
        self._reader, schema = reader, reader.schema
        zones = {j: time_zone(name) for j, name in schema.zones}

        def twin(j: int, kind: str) -> Callable[[Any], float]:
            if j in schema.words:
                return partial(_text, schema.spell)
            if kind == NUMBER:
                return partial(_number, j in schema.wide)
            if kind == CATEGORY:
                return partial(_category, schema.spell)
            return partial(_time, zones.get(j)) if kind == TIME else _missing

        self._twins = [twin(j, kind) for j, kind in enumerate(schema.kinds)]
        self._columns = list(zip(schema.names or (), self._twins, strict=False))
        # The keys of dicts that have been read once, and so have had their warning or error.
        self._shapes = {schema.names} - {None}
        self._sequences = () if schema.sparse else (list, tuple, np.ndarray)
        self._words = schema.words

    def __call__(self, row: Any) -> Floats2:
        """(1, columns)."""
        try:
            if type(row) is dict and tuple(row) in self._shapes:
                get = row.get
                X = np.array([read(get(name)) for name, read in self._columns], ndmin=2)
                return self._with_words(X, lambda j: get(self._columns[j][0])) if self._words else X
            if type(row) in self._sequences:
                X = np.array([read(v) for read, v in zip(self._twins, row, strict=True)], ndmin=2)
                return self._with_words(X, row.__getitem__) if self._words else X
        except (ValueError, OverflowError, TypeError):
            pass
        return self._as_table(row)

    def _with_words(self, X: Floats2, value_at: Callable[[int], Any]) -> Floats2:
        bags = [
            Bags((j,), np.array([code], np.uint64), tokenise_one(value_at(j)))
            for j in self._words
            if (code := X.item(0, j)) == code
        ]
        return with_bags(X, Bags.join(bags) if bags else None)

    def _as_table(self, row: Any) -> Floats2:
        if is_sparse(row) and row.shape[0] == 1:
            return self._reader.features(row).matrix
        if isinstance(row, Mapping | pd.Series):
            row = dict(row)
        elif not isinstance(row, list | tuple | np.ndarray):
            raise TypeError(
                "A row is a dict from each column's name to its value, or a list of the values in "
                f"order, not {type(row).__name__}."
            )
        reading = self._reader.features([row])
        for note in reading.notes:
            warn(note)
        named = isinstance(row, dict) and self._columns and all(type(key) is str for key in row)
        if named and len(self._shapes) < _REMEMBERED_SHAPES:
            self._shapes.add(tuple(row))
        return reading.matrix
