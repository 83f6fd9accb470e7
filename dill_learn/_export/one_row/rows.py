"""The one-row twin of `Reader.features`, for the values that JSON and Python commonly give.

Any other row is read as a table of one row, which also raises the errors and gives the warnings.
"""

import datetime as dt
import math
import re
import struct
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
from dill_learn._data.notation import Notation
from dill_learn._data.numbers import EXACT, told_apart
from dill_learn._data.precision import with_precision
from dill_learn._data.schema import Schema
from dill_learn._data.text import text_code
from dill_learn._data.times import time_zone
from dill_learn._data.words import BAR, MAX_TEXT_BYTES, tokenise_one
from dill_learn._engine.reader import Reader

_DECIMAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_CLOCK = r"([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:[0-5]\d)?"
_ISO = re.compile(rf"[12]\d\d\d-\d\d-\d\d([T ]{_CLOCK})?", re.ASCII)
_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]([12]\d{3})(?: (\d\d?):(\d\d)(?::(\d\d))?)?", re.ASCII)
_DIGITS = re.compile(r"[0-9]+")
_AMOUNTS = {
    mark: re.compile(rf"-?([1-9]\d{{0,2}}([{other}]\d{{3}})+|\d+)([{mark}]\d+)?", re.ASCII)
    for mark, other in (".,", ",.")
}
_NARROW: dict[int | None, struct.Struct] = {16: struct.Struct("<e"), 32: struct.Struct("<f")}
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


def _noted_number(notation: Notation, gaps: frozenset[float], value: Any) -> float:
    """For a column that was not plain 64-bit numbers in training."""
    if type(value) is str:
        value = value.replace(notation.unit, "", 1).strip(" ") if notation.unit else value
        if notation.mark in _AMOUNTS:
            if not _AMOUNTS[notation.mark].fullmatch(value):
                raise ValueError
            value = value.replace("," if notation.mark == "." else ".", "").replace(",", ".")
    number = _number(False, value)
    if number in gaps:
        return _NAN
    if notation.bits in _NARROW:
        return _NARROW[notation.bits].unpack(_NARROW[notation.bits].pack(number))[0]
    return number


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


def _noted_category(read: Callable[[Any], float], notation: Notation, value: Any) -> float:
    if notation.digits and value is not None:
        if type(value) not in (str, int) or not _DIGITS.fullmatch(str(value)):
            raise ValueError
        value = str(value).zfill(notation.digits)
    code = read(value)
    return _NAN if code in notation.missing_codes else code


def _text(spell: Spell, value: Any) -> float:
    if value is not None and not (type(value) is str and 4 * len(value) < MAX_TEXT_BYTES):
        raise ValueError
    return _category(spell, value)


def _time(zone: dt.tzinfo | None, mark: str, value: Any) -> float:
    if value is None or (type(value) is float and value != value):
        return _NAN
    if type(value) is str and _ISO.fullmatch(value):
        value = dt.datetime.fromisoformat(value)
    elif type(value) is str and mark in ("dmy", "mdy") and (found := _DATE.fullmatch(value)):
        first, second, year, *clock = (int(part or 0) for part in found.groups())
        month, day = (second, first) if mark == "dmy" else (first, second)
        value = dt.datetime(year, month, day, clock[0], clock[1], clock[2])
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


def _twin(schema: Schema, j: int) -> Callable[[Any], Any]:
    """Reads the input that begins at column j: as one float, or several for vectors and tags."""
    kind, notation = schema.kinds[j], schema.notations[j]
    width = dict(schema.vectors).get(j)
    if width:
        return partial(_vector, width, notation.bits)
    if j in dict(schema.tags):
        return partial(_tags, schema.spell, notation, dict(schema.tags)[j])
    if kind == NUMBER:
        if notation.unit or notation.mark or notation.missing or notation.bits in _NARROW:
            return partial(_noted_number, notation, frozenset(notation.missing_numbers.tolist()))
        return partial(_number, j in schema.wide)
    if kind == CATEGORY:
        read = partial(_text if j in schema.words else _category, schema.spell)
        if notation.missing or notation.digits:
            return partial(_noted_category, read, notation)
        return read
    if kind == TIME:
        zone = dict(schema.zones).get(j)
        return partial(_time, time_zone(zone) if zone else None, notation.mark)
    return _missing


def _tag_text(value: Any) -> str:
    if type(value) is not list or not all(type(tag) in (str, int) for tag in value):
        raise ValueError
    return BAR.join(sorted(map(str, value)))


def _tags(spell: Spell, notation: Notation, flagged: tuple[str, ...], value: Any) -> list[float]:
    text = "" if value is None else _tag_text(value)
    code, present = _text(spell, text), set(text.split(BAR))
    return [_NAN if code in notation.missing_codes else code, *(tag in present for tag in flagged)]


def _vector(width: int, bits: int | None, value: Any) -> Any:
    if value is None:
        return [_NAN] * width
    if type(value) is not list or len(value) != width or set(map(type, value)) - {float, int}:
        raise ValueError
    numbers = np.array(value, np.float64)
    if not np.abs(numbers).max() < EXACT:
        raise ValueError
    return with_precision(numbers, 64, bits)


def _flattened(values: list[Any]) -> Floats2:
    return np.hstack(values)[None]


class RowReader:
    def __init__(self, reader: Reader) -> None:
        self._reader, schema = reader, reader.schema
        self._twins = [_twin(schema, j) for j in schema.starts]
        self._matrix = _flattened if schema.vectors or schema.tags else partial(np.array, ndmin=2)
        self._columns = list(zip(schema.input_names or (), self._twins, strict=False))
        # The keys of dicts that have been read once, and so have had their warning or error.
        self._shapes = {schema.input_names} - {None}
        self._sequences = () if schema.sparse else (list, tuple, np.ndarray)
        self._words = {j: schema.input_of(j) for j in schema.words}

    def __call__(self, row: Any) -> Floats2:
        """(1, columns)."""
        try:
            if type(row) is dict and tuple(row) in self._shapes:
                get = row.get
                X = self._matrix([read(get(name)) for name, read in self._columns])
                return self._with_words(X, lambda k: get(self._columns[k][0])) if self._words else X
            if type(row) in self._sequences:
                X = self._matrix([read(v) for read, v in zip(self._twins, row, strict=True)])
                return self._with_words(X, row.__getitem__) if self._words else X
        except (ValueError, OverflowError, TypeError):
            pass
        return self._as_table(row)

    def _with_words(self, X: Floats2, value_at: Callable[[int], Any]) -> Floats2:
        bags = []
        for j, position in self._words.items():
            code, value = X.item(0, j), value_at(position)
            if code == code:
                text = value if type(value) is str else _tag_text(value)
                bags.append(Bags((j,), np.array([code], np.uint64), tokenise_one(text)))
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
