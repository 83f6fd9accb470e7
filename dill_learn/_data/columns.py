"""One column: its kind, and its values as floats.

A column is first made *plain*: a NumPy array of numbers or booleans, or one Arrow array.
"""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.text import text_codes, text_of

NUMBER, CATEGORY, TIME, EMPTY = "number", "category", "time", "empty"
NOUNS = {NUMBER: "numbers", CATEGORY: "text", TIME: "times"}
NUMERIC = "biuf"

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DECIMAL = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_GLANCE, _SHORT_SCALE = 10_000, 12
_ARROW_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_types = pa.types


def plain(raw: Any) -> Any:
    if isinstance(raw, pa.Array | pa.ChunkedArray):
        return _from_arrow(raw)
    if isinstance(raw, pd.Series) and not isinstance(raw.dtype, np.dtype):
        return _from_extension(raw)
    values = np.asarray(raw)
    if values.dtype.kind in NUMERIC:
        return values
    if values.dtype.kind == "c":
        raise ValueError("holds complex numbers. Complex data not supported")
    if values.dtype.kind in "mM":
        return _from_arrow(pa.array(pd.Series(values)))
    column = _from_objects(values.astype(object, copy=False))
    return _decimals_or(column) if values.dtype.kind in "US" else column


def _from_extension(series: pd.Series) -> Any:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels, codes = plain(pd.Series(dtype.categories)), series.cat.codes.to_numpy()
        positions = pa.array(codes, mask=codes < 0)
        return _from_arrow(pa.DictionaryArray.from_arrays(positions, as_arrow(levels)))
    if isinstance(dtype, pd.PeriodDtype):
        return plain(series.dt.to_timestamp())
    if isinstance(dtype, pd.SparseDtype):
        return plain(series.sparse.to_dense())
    if isinstance(dtype, pd.IntervalDtype):
        return _as_texts(series.to_numpy(object))
    return _from_arrow(pa.array(series))


def _from_objects(values: np.ndarray) -> Any:
    try:
        column = pa.array(values, from_pandas=True)
    except _ARROW_ERRORS:
        present = values[~pd.isna(values)]
        if any(isinstance(value, complex) for value in present):
            raise ValueError("holds complex numbers. Complex data not supported") from None
        if all(_is_number(value) for value in present):
            return np.where(pd.isna(values), np.nan, values).astype(np.float64)
        return _as_texts(values)
    return _from_arrow(column)


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and not isinstance(
        value, str | bytes | np.ndarray | np.datetime64
    )


def _as_texts(values: np.ndarray) -> pa.Array:
    texts = [None if gap else text_of(v) for v, gap in zip(values, pd.isna(values), strict=True)]
    return pa.array(texts, pa.large_string())


def _decimals_or(texts: pa.Array) -> Any:
    """NumPy stacks numbers beside text by writing them out. Read those with fractions back."""
    try:
        numbers = _parse_numbers(texts)
    except pa.ArrowInvalid:
        return texts
    fractions = _is_text(texts.type) and pc.any(pc.match_substring(texts, ".")).as_py()
    return numbers if fractions else texts


def _from_arrow(column: Any) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks > 1 and _types.is_string(column.type):
            column = column.cast(pa.large_string())
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    type_ = column.type
    if isinstance(type_, pa.BaseExtensionType):
        return _from_arrow(column.storage)
    if _types.is_dictionary(type_):
        levels = _from_arrow(column.dictionary)
        if _types.is_timestamp(levels.type):
            return levels.take(column.indices)
        return pa.DictionaryArray.from_arrays(column.indices, levels)
    if _types.is_nested(type_):
        raise ValueError(f"holds nested values ({type_}). Give each part a column of its own")
    if _types.is_date(type_):
        return column.cast(pa.timestamp("ms"))
    if _types.is_string_view(type_):
        return column.cast(pa.large_string())
    return column.cast(pa.large_binary()) if _types.is_binary_view(type_) else column


def as_arrow(column: Any) -> pa.Array:
    return pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column


def _is_text(type_: pa.DataType) -> bool:
    return _types.is_string(type_) or _types.is_large_string(type_)


def _is_bytes(type_: pa.DataType) -> bool:
    kinds = (_types.is_binary, _types.is_large_binary, _types.is_fixed_size_binary)
    return _is_text(type_) or any(is_kind(type_) for is_kind in kinds)


def stored_kind(column: Any) -> str:
    """The kind that a plain column's type implies, whatever its values."""
    if isinstance(column, np.ndarray):
        return NUMBER
    if _types.is_dictionary(column.type) or _is_bytes(column.type):
        return CATEGORY
    return TIME if _types.is_timestamp(column.type) else NUMBER


def describe(column: Any) -> tuple[str, str | None]:
    """A plain column's kind and time zone. Text that is all ISO 8601 dates counts as times,
    unless it is declared categorical.
    """
    kind = stored_kind(column)
    if _all_missing(column[:1], kind) and _all_missing(column, kind):
        return EMPTY, None
    if kind == CATEGORY and _is_text(column.type) and _starts_with_date(column):
        try:
            return TIME, _parse_times(column).type.tz
        except pa.ArrowInvalid:
            pass
    return kind, column.type.tz if kind == TIME else None


def zone_of(column: Any) -> str | None:
    """The time zone of a plain column, which may have no values."""
    return column.type.tz if stored_kind(column) == TIME else describe(column)[1]


def is_numbers_as_text(column: Any) -> bool:
    """Whether a plain column's first texts look like measurements that were never parsed.

    Whole numbers alone may well be codes, so it takes a fraction, or a mark such as ? for a gap.
    """
    if isinstance(column, np.ndarray) or not _is_text(column.type):
        return False
    texts = column[:_GLANCE].drop_null()
    distinct = texts.filter(pc.match_substring_regex(texts, _DECIMAL)).unique()
    return (
        len(distinct) > max(_SHORT_SCALE, 0.8 * len(texts.unique()))
        and pc.match_substring_regex(texts, r"\d\.\d|^\s*[-?]\s*$|^\s+$").true_count > 0
    )


def _all_missing(column: Any, kind: str) -> bool:
    return not np.isfinite(to_floats(column, kind, None)).any()


def _starts_with_date(column: pa.Array) -> bool:
    first = column.drop_null()[:1].to_pylist()[0]
    return not first or _ISO_DATE.match(first) is not None


def to_floats(column: Any, kind: str, zone: str | None) -> np.ndarray:
    """A plain column as numbers of the given kind. Infinities are left to the caller."""
    found = stored_kind(column)
    if found == kind == NUMBER:
        return _numbers(column)
    if found == kind == TIME:
        return _local_seconds(column, zone)
    if found == kind == CATEGORY:
        return _codes(column)
    if _all_missing(column, found):
        return np.full(len(column), np.nan)
    if (found, kind) == (NUMBER, CATEGORY):
        return _codes(as_arrow(column).dictionary_encode())
    if found == CATEGORY:
        return _parsed(_texts(column), kind, zone)
    raise ValueError(f"held {NOUNS[kind]} before, and now holds {NOUNS[found]}")


def _numbers(column: Any) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return column
    if _types.is_duration(column.type) or _types.is_time(column.type):
        return _seconds(column)
    if _types.is_decimal(column.type):
        column = column.cast(pa.large_string())  # Arrow's direct cast is not correctly rounded.
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _seconds(column: pa.Array) -> np.ndarray:
    """Whole seconds and their fraction are taken apart, so that the unit changes no bit."""
    ticks = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    per_second = _PER_SECOND[column.type.unit]
    whole, part = np.divmod(ticks.fill_null(0).to_numpy(), per_second)
    seconds = whole + part / per_second
    if column.null_count:
        seconds[column.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return seconds


def _local_seconds(column: pa.Array, zone: str | None) -> np.ndarray:
    if column.type.tz is not None:
        column = pc.local_timestamp(
            column.cast(pa.timestamp(column.type.unit, zone or column.type.tz))
        )
    return _seconds(column)


def _codes(column: pa.Array) -> np.ndarray:
    if not _types.is_dictionary(column.type):
        return text_codes(column)
    if len(column.dictionary) > len(column):
        return text_codes(_level_texts(column.dictionary_decode()))
    codes = np.append(text_codes(_level_texts(column.dictionary)), np.nan)
    return codes[column.indices.cast(pa.int64()).fill_null(-1).to_numpy()]


def _level_texts(levels: pa.Array) -> pa.Array:
    if _is_bytes(levels.type):
        return levels
    if _types.is_integer(levels.type):
        return levels.cast(pa.large_string())
    values = [None if value in (np.inf, -np.inf) else value for value in levels.to_pylist()]
    return _as_texts(np.array(values, object))


def _texts(column: pa.Array) -> pa.Array:
    if _types.is_dictionary(column.type):
        return _level_texts(column.dictionary).take(column.indices)
    return column


def _without_blanks(texts: pa.Array) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts.cast(pa.large_string()))
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _parse_numbers(texts: pa.Array) -> np.ndarray:
    texts = pc.replace_substring_regex(_without_blanks(texts), "^True$", "1")
    return _numbers(pc.replace_substring_regex(texts, "^False$", "0").cast(pa.float64()))


def _parse_times(texts: pa.Array) -> pa.Array:
    texts = _without_blanks(texts)
    for type_ in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns")):
        try:
            return texts.cast(type_)
        except pa.ArrowInvalid:
            continue
    return texts.cast(pa.timestamp("ns", "UTC"))


def _parsed(texts: pa.Array, kind: str, zone: str | None) -> np.ndarray:
    parse = _parse_numbers if kind == NUMBER else _parse_times
    try:
        return to_floats(parse(texts), kind, zone)
    except pa.ArrowInvalid:
        pass
    while len(texts) > 1:  # Halve the column down to a value that is at fault.
        half = len(texts) // 2
        try:
            parse(texts[:half])
            texts = texts[half:]
        except pa.ArrowInvalid:
            texts = texts[:half]
    raise ValueError(
        f"held {NOUNS[kind]} before, and now holds text such as {texts[0].as_py()!r:.60}"
    )
