"""What a number is: a 64-bit float, in seconds for a duration or a time of day."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.arrays import blanked, cast_all, is_text, on_distinct, only_matching, to_numpy

EXACT = 2**53  # Up to here, every integer is a float.

PLAIN_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"
# As Python, pandas and ISO 8601 write a duration or a time of day.
DURATION = r"(-?\d+ days?,? \+?)?\d+:[0-5]\d:[0-5]\d(\.\d+)?|-?\d+ days?"
DURATION += r"|-?P(\d+D|(\d+D)?T((\d+H)?(\d+M)?\d+(\.\d+)?S|(\d+H)?\d+M|\d+H))"

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_STRIDE = 1_737_350_767  # 2^30 times the golden ratio, so that it shares no period with IDs.


def to_numbers(column: Any) -> np.ndarray:
    """A plain column of numbers or of their texts, (n,). Raises ArrowInvalid for other text."""
    if isinstance(column, np.ndarray):
        return column
    if is_text(column.type):
        return _parsed(blanked(column))
    if pa.types.is_duration(column.type) or pa.types.is_time(column.type):
        return to_seconds(column)
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.large_string())  # Arrow's direct cast is not correctly rounded.
    return to_numpy(column.cast(pa.float64(), safe=False))


def to_seconds(column: pa.Array, shift: Any = 0) -> np.ndarray:
    """Whole seconds and their fraction are taken apart, so that the unit changes no bit."""
    ticks = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    per_second = _PER_SECOND[column.type.unit]
    whole, part = np.divmod(ticks.fill_null(0).to_numpy(), per_second)
    seconds = (whole + shift) + part / per_second
    if column.null_count:
        seconds[to_numpy(column.is_null())] = np.nan
    return seconds


def interval_durations(months: Any, days: Any, nanoseconds: Any, gaps: Any) -> pa.Array:
    """SQL intervals, in which a month is 30 days as in PostgreSQL and DuckDB."""
    whole_days = 30 * months.astype(np.int64) + days
    return pa.array(whole_days * 86_400 * 10**6 + nanoseconds // 1000, pa.duration("us"), gaps)


def _parsed(texts: pa.Array) -> np.ndarray:
    def slowly(distinct: pa.Array) -> pa.Array:
        others = pc.coalesce(parse_booleans(distinct), parse_durations(distinct))
        return pc.coalesce(others, pc.if_else(others.is_null(), distinct, None).cast(pa.float64()))

    numbers = cast_all(texts, pa.float64())
    return to_numpy(on_distinct(slowly, texts) if numbers is None else numbers)


def parse_booleans(texts: pa.Array) -> pa.Array:
    """1 for true and 0 for false, in any letter case, and null for other text."""
    words = pa.array(["false", "true"], texts.type)
    return pc.index_in(pc.ascii_lower(texts), words).cast(pa.float64())


def parse_durations(texts: pa.Array) -> pa.Array:
    """Seconds, and null for text that is not a `DURATION`."""
    texts = pc.replace_substring(only_matching(texts, f"^({DURATION})$"), ", ", " +")
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), pa.float64())
    spans = pd.to_timedelta(to_numpy(texts), errors="coerce")
    return pa.array(to_seconds(pa.array(spans)), from_pandas=True)


def is_large(numbers: np.ndarray) -> bool:
    """Whether any of the numbers lies where floats no longer hold every integer."""
    if not numbers.size or numbers.dtype.itemsize < 4:
        return False
    return max(float(np.fmax.reduce(numbers, None)), -float(np.fmin.reduce(numbers, None))) >= EXACT


def is_float(column: Any) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind == "f"
    return pa.types.is_floating(column.type)


def distinct_numbers(column: Any, numbers: np.ndarray) -> tuple[np.ndarray, bool]:
    """`to_numbers(column)` with large integers `told_apart`, and whether any still coincide."""
    numbers = numbers.astype(np.float64)
    column = pa.array(column) if isinstance(column, np.ndarray) else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    large = np.flatnonzero(np.abs(numbers) >= EXACT)
    column = column.take(large)
    fits, magnitudes = _magnitudes(column)
    numbers[large[fits]] = np.copysign(told_apart(magnitudes), numbers[large[fits]])
    return numbers, len(pd.unique(numbers[large])) < len(column.unique())


def _magnitudes(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Which values are integers of up to 64 bits, and their magnitudes. Floats are not."""
    if pa.types.is_integer(column.type):
        return np.ones(len(column), bool), np.abs(column.to_numpy()).astype(np.uint64)
    if not (is_text(column.type) or pa.types.is_decimal(column.type)):
        return np.zeros(len(column), bool), np.empty(0, np.uint64)
    texts = only_matching(blanked(column.cast(pa.large_string())), r"^[-+]?\d{1,20}$")
    digits = pc.utf8_lpad(pc.utf8_ltrim(texts, "-+"), 20, "0")
    fits = pc.less(digits, str(2**64)).fill_null(False)
    return to_numpy(fits), digits.filter(fits).cast(pa.uint64()).to_numpy()


def told_apart(magnitudes: np.ndarray) -> np.ndarray:
    """A float for each unsigned integer of 54 to 64 bits, which rounding would merge with others.

    With k bits too many, v = q 2^k + r becomes the float that is r s steps above q 2^k, where s
    is `_STRIDE` / 2^k, made odd. So an integer that is a float stays itself, any other grows by
    less than 4 in 10^7, and two that are less than 10^9 apart never meet. Models hold these.
    """
    extra = np.frexp((magnitudes >> np.uint64(53)).astype(np.float64))[1].astype(np.uint64)
    rounded = magnitudes >> extra << extra
    steps = (magnitudes - rounded) * (np.uint64(_STRIDE) >> extra | np.uint64(1))
    return (rounded.astype(np.float64).view(np.uint64) + steps).view(np.float64)
