"""One column, from any library: its kind, and its values as floats.

A column is first made *plain*: a NumPy array of numbers or booleans, or one Arrow array. All
that follows sees only plain columns, so no value depends on the library that held it.
"""

import datetime
import re
import weakref
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.arrays import is_bytes, is_text
from dill_learn._data.categories import (
    Spell,
    category_codes,
    category_texts,
    printed,
    spelled,
    text_of,
    uuid_texts,
)
from dill_learn._data.numbers import interval_durations, to_numbers
from dill_learn._data.times import local_seconds, parse_iso

NUMBER, CATEGORY, TIME, EMPTY = "number", "category", "time", "empty"
WORDS = "words"  # As users name it. A schema has it as a category that is listed in `words`.
TAGS = "tags"  # In a schema, tags whose set is not a category as well. See `ColumnFacts.tags`.
VECTOR = "vector"  # As users name it. A schema has a number for each component.
NOUNS = {NUMBER: "numbers", CATEGORY: "text", TIME: "times", TAGS: "tags"}
NUMERIC = "biuf"

_ISO_DATE = re.compile(r"\s*(\d{4}-\d\d-\d\d|$)")
_ARROW_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_COMPLEX = "holds complex numbers. Complex data not supported"
_types = pa.types

# The levels of the pandas categoricals that are alive, which every slice of a frame shares.
_levels: dict[tuple[int, Spell], pa.Array] = {}


def plain(raw: Any, spell: Spell = text_of) -> Any:
    """`raw` as a plain column. Objects that share no Arrow type are written out by `spell`."""
    if isinstance(raw, pa.Array | pa.ChunkedArray):
        return _from_arrow(raw, spell)
    if isinstance(raw, pd.Series) and not isinstance(raw.dtype, np.dtype):
        return _from_extension(raw, spell)
    values = np.asarray(raw)
    if values.dtype.kind in NUMERIC:
        return values
    if values.dtype.kind == "c":
        raise ValueError(_COMPLEX)
    if values.dtype.kind in "mM":
        return _from_arrow(pa.array(pd.Series(values)), spell)
    column = _from_objects(values.astype(object, copy=False), spell)
    return _decimals_or(column) if values.dtype.kind in "US" else column


def _from_extension(series: pd.Series, spell: Spell) -> Any:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        key, codes = (id(dtype.categories), spell), series.array.codes
        if key not in _levels:
            _levels[key] = as_arrow(plain(pd.Series(dtype.categories, copy=True), spell))
            weakref.finalize(dtype.categories, _levels.pop, key, None)
        return _encoded(pa.array(codes, mask=codes < 0), _levels[key])
    if isinstance(dtype, pd.PeriodDtype):
        return plain(series.dt.to_timestamp())
    if isinstance(dtype, pd.SparseDtype):
        return plain(series.sparse.to_dense(), spell)
    if isinstance(dtype, pd.IntervalDtype):
        return spelled(series.to_numpy(object), spell)
    return _from_arrow(pa.array(series), spell)


def _from_objects(values: np.ndarray, spell: Spell) -> Any:
    try:
        column = pa.array(values, from_pandas=True)
    except _ARROW_ERRORS:
        return _from_mixed(values, spell)
    if _types.is_timestamp(column.type) or _types.is_date(column.type):
        times = [v for v in values if isinstance(v, datetime.date) and v is not pd.NaT]
        # Arrow would force them all into the first one's zone, or into days.
        # Zones are told by name, since pytz has an object for each of a zone's offsets.
        if len({str(getattr(time, "tzinfo", "a day")) for time in times}) > 1:
            return spelled(values, lambda time: pd.Timestamp(time).isoformat())
    return _from_arrow(column, spell)


def _from_mixed(values: np.ndarray, spell: Spell) -> Any:
    gaps = pd.isna(values)
    present = values[~gaps]
    if any(isinstance(value, complex) for value in present):
        raise ValueError(_COMPLEX)
    if not all(map(_is_number, present)):
        return spelled(values, spell)
    if spell is not printed and all(
        isinstance(v, int | np.integer) and abs(int(v)) < 1e76 for v in present
    ):
        exact = [None if gap else int(v) for v, gap in zip(values, gaps, strict=True)]
        return pa.array(exact, pa.decimal256(76))
    try:
        return np.where(gaps, np.nan, values).astype(np.float64)
    except OverflowError:
        raise ValueError("holds an integer that is too large for a float") from None


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and not isinstance(
        value, str | bytes | np.ndarray | np.datetime64
    )


def _decimals_or(texts: pa.Array) -> Any:
    """NumPy stacks numbers beside text by writing them out. Read those with fractions back."""
    if is_text(texts.type) and pc.match_substring(texts, ".").true_count:
        try:
            return to_numbers(texts)
        except pa.ArrowInvalid:
            pass
    return texts


def _from_arrow(column: Any, spell: Spell) -> pa.Array:
    if getattr(column.type, "extension_name", "").startswith("pandas."):  # Periods and intervals.
        return plain(pa.table({"values": column}).to_pandas()["values"], spell)
    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks > 1 and _types.is_dictionary(column.type):
            # The levels of all chunks may be too many for the type of each one's indices.
            column = column.cast(pa.dictionary(pa.int32(), column.type.value_type))
        if column.num_chunks > 1 and _types.is_string(column.type):
            column = column.cast(pa.large_string())
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    type_ = column.type
    if isinstance(type_, pa.BaseExtensionType):
        is_uuid = type_.extension_name == "arrow.uuid" and spell is not printed
        return uuid_texts(column.storage) if is_uuid else _from_arrow(column.storage, spell)
    if _types.is_dictionary(type_):
        return _encoded(column.indices, _from_arrow(column.dictionary, spell))
    if _types.is_nested(type_):
        raise ValueError(f"holds nested values ({type_}). Give each part a column of its own")
    if _types.is_interval(type_):
        layout = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])
        parts = np.frombuffer(column.buffers()[1] or b"", layout)[column.offset :][: len(column)]
        gaps = column.is_null().to_numpy(zero_copy_only=False)
        return interval_durations(parts["months"], parts["days"], parts["nanoseconds"], gaps)
    if _types.is_date(type_):
        return column.cast(pa.timestamp("ms"))
    if _types.is_string_view(type_) or _types.is_binary_view(type_):
        text = _types.is_string_view(type_)
        return column.cast(pa.large_string() if text else pa.large_binary())
    return column


def _encoded(indices: pa.Array, levels: pa.Array) -> pa.Array:
    if _types.is_timestamp(levels.type):
        return levels.take(indices)
    return pa.DictionaryArray.from_arrays(indices, levels)


def as_arrow(column: Any) -> pa.Array:
    return pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column


def stored_kind(column: Any) -> str:
    """The kind that a plain column's type implies, whatever its values."""
    if isinstance(column, np.ndarray):
        return NUMBER
    if _types.is_dictionary(column.type) or is_text(column.type) or is_bytes(column.type):
        return CATEGORY
    return TIME if _types.is_timestamp(column.type) else NUMBER


def describe(column: Any) -> tuple[str, str | None]:
    """A plain column's kind and time zone. Text that is all ISO 8601 dates counts as times,
    unless it is a categorical.
    """
    kind = stored_kind(column)
    if getattr(column, "null_count", -1) == len(column):
        return EMPTY, None
    if _all_missing(column[:1], kind) and _all_missing(column, kind):
        return EMPTY, None
    if kind == CATEGORY and is_text(column.type) and _starts_with_date(column):
        try:
            return TIME, None if parse_iso(column)[1] is None else "UTC"
        except pa.ArrowInvalid:
            pass
    return kind, column.type.tz if kind == TIME else None


def _all_missing(column: Any, kind: str) -> bool:
    return not np.isfinite(to_floats(column, kind)).any()


def _starts_with_date(column: pa.Array) -> bool:
    return _ISO_DATE.match(column.drop_null()[0].as_py()) is not None


def to_floats(
    column: Any, kind: str, zone: str | None = None, spell: Spell = text_of
) -> np.ndarray:
    """A plain column as numbers of the given kind, (n,). Infinities are left to the caller."""
    found = stored_kind(column)
    if found == kind == NUMBER:
        return to_numbers(column)
    if found == kind == TIME:
        return local_seconds(column, zone)
    if kind == CATEGORY and found != TIME:
        return category_codes(as_arrow(column), spell)
    if _all_missing(column, found):
        return np.full(len(column), np.nan)
    if found == CATEGORY:
        return _parsed(column, kind, zone)
    raise ValueError(f"held {NOUNS[kind]} before, and now holds {NOUNS[found]}")


def _parsed(column: pa.Array, kind: str, zone: str | None) -> np.ndarray:
    texts = category_texts(column.dictionary_decode() if hasattr(column, "indices") else column)
    try:
        return to_numbers(texts) if kind == NUMBER else local_seconds(texts, zone)
    except pa.ArrowInvalid:
        raise ValueError(f"held {NOUNS[kind]} before, and now holds other text") from None
