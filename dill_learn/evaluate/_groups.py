"""Which group of a report each row is in."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.offsets import Day, Tick

from dill_learn import _data as tables
from dill_learn._core.jit import Ints1
from dill_learn._data.arrays import factorize
from dill_learn._data.frames import raw_column, shape_of

MAX_GROUPS = 10_000

_DAY = pd.Timedelta(days=1)
_UNANCHORED = (
    "Periods must not depend on which row comes first. Use a plain Grouper(key=, freq=) with one "
    "calendar unit, such as 'D', 'W', 'MS', 'QS' or 'YS', or a part of a day, such as '6h'."
)


@dataclass(frozen=True)
class Key:
    """A column, or with None the index; and the period that its times fall into, if any."""

    column: Hashable | None
    period: Any = None

    @classmethod
    def of(cls, key: Any) -> "Key":
        if not isinstance(key, pd.Grouper):
            return cls(key)
        given: Any = key
        if given.level is not None:
            raise ValueError("Give the Grouper the name of the level as its key=, and no level=.")
        if given.freq is not None:
            usual: Any = pd.Grouper(freq=given.freq)
            options = ("closed", "label", "origin", "offset")
            even = _DAY.value % given.freq.nanos == 0 if is_timed(given.freq) else given.freq.n == 1
            if not even or any(getattr(given, name) != getattr(usual, name) for name in options):
                raise ValueError(_UNANCHORED)
        return cls(given.key, given.freq)

    def values(self, table: Any) -> pd.Series:
        if self.column is None:
            if not isinstance(table, pd.DataFrame):
                raise ValueError("A Grouper without a key groups the index, and X has none.")
            values = pd.Series(table.index)
        elif isinstance(table, pd.DataFrame) and self.column in _levels(table):
            values = pd.Series(table.index.get_level_values(self.column))
        elif isinstance(self.column, int | np.integer) and not hasattr(table, "columns"):
            if not -table.shape[1] <= self.column < table.shape[1]:
                raise ValueError(f"by is {self.column}, and X has {table.shape[1]} columns.")
            column = table[:, [self.column]]
            column = column.toarray() if hasattr(column, "toarray") else column
            values = pd.Series(column[:, 0], name=self.column)
        else:
            values = _series(tables.pop_column(table, self.column)[1]).rename(self.column)
        return values if self.period is None else _periods(values, self.period)


def _levels(frame: pd.DataFrame) -> list[Hashable]:
    """The names in the index that no column hides."""
    return [name for name in frame.index.names if name not in frame.columns]


def is_timed(period: Any) -> bool:
    """Whether a period is so many hours, minutes or seconds, and not a unit of the calendar."""
    return isinstance(period, Tick) and not isinstance(period, Day)


def _periods(values: pd.Series, period: Any) -> pd.Series:
    """Each time's period on its local clock, labelled as by pandas: "MS" by its first day."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    if values.dtype.kind != "M" and values.notna().any():
        if pd.api.types.infer_dtype(values) not in ("date", "datetime"):
            raise ValueError(
                f"Grouping by period needs times, and {values.name or 'the index'!r} holds "
                f"{values.dtype}. Convert it with pandas.to_datetime."
            )
        values = pd.to_datetime(values)
    times = pd.DatetimeIndex(values)
    clock = times.tz_localize(None)
    if is_timed(period):
        return pd.Series(times - (clock - clock.floor(period)), name=values.name)
    codes, days = pd.factorize(clock.normalize(), use_na_sentinel=False)
    by_end = pd.Grouper(freq=period).label == "right"
    labels = days - _DAY + period if by_end else days + _DAY - period
    # Where summer time repeats midnight, a day begins at the first; where it skips it, just after.
    labels = labels.tz_localize(times.tz, np.ones(len(labels), bool), "shift_forward")
    return pd.Series(labels.take(codes), name=values.name)


def _series(values: Any) -> pd.Series:
    values = values.to_pandas() if isinstance(values, pa.Array | pa.ChunkedArray) else values
    return pd.Series(values).reset_index(drop=True)


@dataclass(frozen=True)
class Grouping:
    """The keys that are taken from X. Without any, the groups come beside X, or there is one."""

    keys: tuple[Key, ...] = ()

    @classmethod
    def of(cls, by: Any, X: Any) -> tuple["Grouping", Any]:
        """From the argument `by`. Also gives the value for each row, if that is what it holds."""
        if by is None:
            return cls(), None
        if isinstance(by, str | int | np.integer | pd.Grouper):
            return cls((Key.of(by),)), None
        if isinstance(by, list | tuple) and _names_keys(by, X):
            return cls(tuple(map(Key.of, dict.fromkeys(by)))), None
        nested = isinstance(by, list | tuple) and any(getattr(key, "ndim", 0) for key in by)
        if nested or isinstance(by, Mapping) or not hasattr(by, "__len__"):
            raise TypeError(
                "by must be a column's name, a pandas.Grouper, a list of those, or a value for "
                "each row. To group by several computed values, pass them as one frame."
            )
        return cls(), by

    @property
    def columns(self) -> list[Hashable]:
        return list(dict.fromkeys(key.column for key in self.keys if key.column is not None))

    def values(self, X: Any, beside: Any) -> list[pd.Series]:
        """Each key's value in each row."""
        if beside is None:
            return [key.values(X) for key in self.keys]
        shape = shape_of(beside)
        if len(shape) == 1:
            return [_series(beside)]
        return [_series(raw_column(beside, j)) for j in range(shape[1])]


def _names_keys(by: Sequence[Any], X: Any) -> bool:
    """A list of text is taken for names, unless it could only be a value for each row."""
    if not all(isinstance(key, str | int | pd.Grouper) for key in by):
        return False
    names = getattr(X, "column_names", None) or list(getattr(X, "columns", ()))
    if all(isinstance(key, pd.Grouper) or key in names for key in by) and len(by) <= len(names):
        return True
    if hasattr(X, "__dask_graph__"):
        return len(by) <= len(names)
    return len(by) != tables.n_rows(X)


def _numbered(column: pd.Series) -> tuple[np.ndarray, Any]:
    try:
        return factorize(column, use_na_sentinel=False)
    except (TypeError, pa.ArrowNotImplementedError):
        name = "by" if column.name is None else f"Column {column.name!r}"
        raise ValueError(
            f"{name} holds lists or other nested values, and a row can be in only one group. Group "
            "by one value made from each, such as its first item or its length."
        ) from None


def distinct(values: Sequence[pd.Series], n_rows: int) -> tuple[pd.DataFrame, Ints1]:
    """A frame with a line for each group, and each row's line in it. A gap is a value too."""
    lines = np.zeros(n_rows, np.int64)
    if not values:
        return pd.DataFrame(index=range(1)), lines
    for j, column in enumerate(values):
        codes, found = _numbered(column)
        lines = pd.factorize(lines * len(found) + codes)[0] if j else codes
    n_groups = int(lines.max(initial=-1)) + 1
    if n_groups > MAX_GROUPS:
        raise ValueError(
            f"by makes at least {n_groups:,} groups, and the limit is {MAX_GROUPS:,}. Group times "
            "by period, as with pandas.Grouper(key=..., freq='MS'), and numbers with pandas.cut."
        )
    examples = np.empty(n_groups, np.int64)
    examples[lines] = np.arange(n_rows)
    return pd.concat([v.iloc[examples].reset_index(drop=True) for v in values], axis=1), lines


def united(first: pd.DataFrame, second: pd.DataFrame) -> tuple[pd.DataFrame, Ints1, Ints1]:
    """The groups of both, and where those of each are among them."""
    columns = [_stacked(first.iloc[:, j], second.iloc[:, j]) for j in range(first.shape[1])]
    groups, lines = distinct(columns, len(first) + len(second))
    return groups, lines[: len(first)], lines[len(first) :]


def _stacked(first: pd.Series, second: pd.Series) -> pd.Series:
    # A slice in which the column is empty may have read it as another type.
    if first.dtype != second.dtype and second.isna().all():
        return first.reindex(range(len(first) + len(second)))
    if first.dtype != second.dtype and first.isna().all():
        return second.reindex(range(-len(first), len(second)))
    return pd.concat([first, second], ignore_index=True)


def _multi_index(groups: pd.DataFrame) -> pd.MultiIndex:
    codes, levels = zip(*(factorize(column) for _, column in groups.items()), strict=True)
    return pd.MultiIndex(levels, codes, names=list(groups.columns))


def indexed(table: pd.DataFrame, groups: pd.DataFrame) -> pd.DataFrame:
    """The table with its groups as the index, in order, and a missing value last."""
    if not groups.shape[1]:
        return table.set_axis(["all"])
    several = groups.shape[1] > 1
    table = table.set_axis(_multi_index(groups) if several else groups.iloc[:, 0])
    try:
        return table.sort_index()
    except TypeError:  # Numbers among text.
        return table.sort_index(key=lambda index: index.map(str))
