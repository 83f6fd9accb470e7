"""What a category is: a text, and a 52-bit hash of it. Models hold these, so neither may change.

`text_of` is the definition. `category_codes` gives the same codes for a whole column, and calls
it only for the distinct values that a kernel cannot settle.
"""

import datetime
import decimal
import math
import re
import unicodedata
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dill_learn._data.arrays import is_bytes, is_text, on_distinct, to_numpy
from dill_learn._data.text import UNSETTLED, text_codes

Spell = Callable[[Any], str]

# Listed here, since the Unicode tables of Python and Arrow change from version to version.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
_SPACES += "".join(map(chr, range(0x2000, 0x200B)))
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1f\udc80-\udcff]")
_END_SPACE = re.compile(rf"\A[{_SPACES}]|[{_SPACES}]\Z")
_BOOLEANS = {"true": "True", "false": "False"}
_HEX = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


def text_of(value: Any) -> str:
    """The text that a value stands for as a category. docs/tables.md has a row for each type.

    An infinity gives "", which is a missing value.
    """
    if isinstance(value, str):
        return _tidy(value)
    if isinstance(value, bool | np.bool_):
        return "True" if value else "False"
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return text_of(_seconds(pd.Timedelta(value)))
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, float | np.floating | decimal.Decimal):
        return _number_text(value)
    if isinstance(value, bytes):
        return _bytes_text(value)
    if isinstance(value, datetime.date | np.datetime64):
        return _time_text(pd.Timestamp(value))
    if isinstance(value, datetime.time):
        return _clock_text(value)
    return _tidy(str(value))


def printed(value: Any) -> str:
    """The value as it prints itself. Labels are hashed so."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def trimmed(value: Any) -> str:
    """`text_of`, except that binary keys lose the bytes at their ends that look like spaces."""
    if isinstance(value, bytes) and not _is_uuid(value):
        return _tidy(value.decode(errors="backslashreplace"))
    return text_of(value)


#: The rules by which a model may have hashed its categories. New models take "tidy".
SPELLS: dict[str, Spell] = {"tidy": text_of, "trimmed": trimmed, "printed": printed}


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip(_SPACES))
    whole = _WHOLE.fullmatch(text)
    if whole:
        return whole[1]
    if _UUID.fullmatch(text):
        return text.lower()
    return _BOOLEANS.get(text.lower(), text) if len(text) < 6 else text


def _number_text(value: Any) -> str:
    if not math.isfinite(value):
        return ""
    if value == int(value):
        return str(int(value))
    if isinstance(value, np.floating):  # The fewest digits that tell it apart at its own width.
        value = np.format_float_scientific(value)
    shortest = repr(float(value))
    if isinstance(value, decimal.Decimal) and decimal.Decimal(shortest) != value:
        return f"{value:f}".rstrip("0")
    return shortest


def _seconds(span: pd.Timedelta) -> decimal.Decimal:
    whole = span.days * 86_400 + span.seconds
    return whole + decimal.Decimal(span.microseconds * 1000 + span.nanoseconds) / 10**9


def _is_binary(value: bytes) -> bool:
    return _BINARY.search(value.decode(errors="surrogateescape")) is not None


def _is_uuid(value: bytes) -> bool:
    """Polars and older Arrow drop the type of a UUID."""
    return len(value) == 16 and _is_binary(value)


def _bytes_text(value: bytes) -> str:
    if _is_uuid(value):
        return str(uuid.UUID(bytes=value))
    text = value.decode(errors="backslashreplace")
    if _is_binary(value):  # Its first and last bytes are part of the key, whatever they look like.
        text = _END_SPACE.sub(lambda space: f"\\x{ord(space[0]):02x}", text)
    return _tidy(text)


def _time_text(time: pd.Timestamp) -> str:
    zone, time = ("", time) if time.tz is None else ("+00:00", time.tz_convert("UTC"))
    day = f"{time.year:04}-{time.month:02}-{time.day:02}"
    clock = _clock_text(time)
    return day if clock == "00:00:00" and not zone else f"{day} {clock}{zone}"


def _clock_text(time: Any) -> str:
    fraction = f".{time.microsecond:06}" if time.microsecond else ""
    return f"{time.hour:02}:{time.minute:02}:{time.second:02}{fraction}"


def spelled(values: Iterable[Any], spell: Spell = text_of) -> pa.Array:
    """The text of each Python value, one by one."""
    texts = [None if pd.isna(value) is True else spell(value) for value in values]
    return pa.array(texts, pa.large_string())


def category_texts(values: pa.Array, spell: Spell = text_of) -> pa.Array:
    """The text of each value of an array. Text and integers are passed on as Arrow has them."""
    type_ = values.type
    if is_text(type_) or pa.types.is_integer(type_):
        return values.cast(pa.large_string())
    if pa.types.is_null(type_):
        return pa.nulls(len(values), pa.large_string())
    if spell is not printed and pa.types.is_floating(type_):
        numbers = to_numpy(values)
        whole = np.where(np.isfinite(numbers), numbers, 0).astype(np.float64)
        if np.abs(whole).max(initial=0) < 2.0**63 and (whole == np.floor(whole)).all():
            return category_texts(pa.array(whole.astype(np.int64), mask=~np.isfinite(numbers)))
        distinct, inverse = np.unique(numbers, return_inverse=True)
        return spelled(distinct).take(inverse)

    def each(distinct: pa.Array) -> pa.Array:
        return spelled([None if v in (np.inf, -np.inf) else v for v in distinct.to_pylist()], spell)

    return on_distinct(each, values)


def uuid_texts(values: pa.Array) -> pa.Array:
    """`text_of` each value of an array of 16 bytes each."""
    raw = np.frombuffer(values.buffers()[1] or b"", np.uint8)[16 * values.offset :]
    digits = _HEX[raw[: 16 * len(values)]].view(np.uint8).reshape(-1, 32)
    texts = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).view("S36").ravel()
    return pa.array(texts, pa.binary(36), mask=to_numpy(values.is_null())).cast(pa.large_string())


def category_codes(values: pa.Array, spell: Spell = text_of) -> np.ndarray:
    """The code of each value, (n,). Missing values give NaN."""
    if pa.types.is_dictionary(values.type):
        if len(values.dictionary) > 2 * len(values):
            return category_codes(values.dictionary_decode(), spell)
        codes = np.append(category_codes(values.dictionary, spell), np.nan)
        return codes.take(values.indices.cast(pa.int64()).fill_null(-1).to_numpy())
    texts = values if is_text(values.type) or is_bytes(values.type) else None
    texts = category_texts(values, spell) if texts is None else texts
    if spell is printed:
        return text_codes(texts)
    codes = text_codes(texts, tidy=True)
    unsettled = np.flatnonzero(codes == UNSETTLED)
    if len(unsettled):
        distinct = texts.take(unsettled).dictionary_encode()
        tidy = spelled(distinct.dictionary.to_pylist(), spell)
        codes[unsettled] = text_codes(tidy).take(distinct.indices.to_numpy())
    return codes
