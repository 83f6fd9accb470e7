"""The column that orders the rows of a backtest, read as the estimators read it."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dill_learn._core.jit import Floats1
from dill_learn._data import Schema
from dill_learn._data.columns import NUMBER, TIME
from dill_learn._data.deciding import schema_of
from dill_learn._data.frames import labels_of, listed
from dill_learn.evaluate._groups import Key


@dataclass(frozen=True)
class RowClock:
    """Gives each row a time: seconds since 1970 on the local clock, or else the column's number.

    key : the column, or the index.
    schema : reads that column alone.
    """

    key: Key
    schema: Schema

    @classmethod
    def of(cls, state: Any, time: Hashable | None, column_kinds: Any = None) -> "RowClock":
        """From a table's first rows. Without `time`, its one column of timestamps is taken."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The model gives the same notes when it learns.
            key = Key(_timestamp_of(state, column_kinds) if time is None else time)
            column = _as_frame(key.values(state))
            declared = (column_kinds or {}).get(key.column) == TIME
            kinds = {0: TIME} if declared or column.dtypes.iloc[0].kind == "M" else None
            clock = cls(key, schema_of(column, kinds))
        if clock.schema.kinds[0] not in (TIME, NUMBER):
            shown = listed(column.iloc[:3, 0].tolist())
            raise ValueError(
                f"The time column must hold timestamps or numbers, and {clock.name} begins with "
                f"{shown}. Convert it with pandas.to_datetime."
            )
        return clock

    @property
    def dated(self) -> bool:
        return self.schema.kinds[0] == TIME

    @property
    def name(self) -> str:
        return "the index" if self.key.column is None else repr(self.key.column)

    @property
    def zone(self) -> str | None:
        return dict(self.schema.zones).get(0)

    def times(self, table: Any) -> Floats1:
        """NaN where a row has none."""
        times = self.schema.read(_as_frame(self.key.values(table))).matrix[:, 0]
        return np.where(np.isfinite(times), times, np.nan)

    def moment(self, value: Any, argument: str) -> float:
        """A time that the user gave."""
        try:
            if not self.dated:
                return float(value)
            if isinstance(value, int | float | np.number):
                raise TypeError
            stamp = pd.Timestamp(value)
            if stamp.tz is not None and self.zone is not None:
                stamp = stamp.tz_convert(self.zone)
            return stamp.tz_localize(None).timestamp()
        except (TypeError, ValueError):
            wanted = "a date, such as '2025-07-01'" if self.dated else "a number"
            raise ValueError(
                f"To go with {self.name}, {argument} must be {wanted}, not {value!r}."
            ) from None

    def label(self, time: float) -> Any:
        """A time as the column has it."""
        if not self.dated:
            return int(time) if time.is_integer() else time
        # Of an hour that summer time repeats, this is the first; of one that it skips, the next.
        return timestamp(time).tz_localize(self.zone, True, "shift_forward")

    def text(self, time: float) -> str:
        return str(timestamp(time) if self.dated else self.label(time)).removesuffix(" 00:00:00")


def timestamp(seconds: float) -> pd.Timestamp:
    return pd.Timestamp(np.datetime64(round(seconds * 1e6), "us"))


def _as_frame(values: pd.Series) -> pd.DataFrame:
    return values.to_frame("index" if values.name is None else str(values.name))


def _timestamp_of(state: Any, column_kinds: Any) -> Hashable | None:
    """The table's one column of timestamps, or None if only its index has them."""
    labels = labels_of(state)
    kinds = schema_of(state, column_kinds).described().values() if labels else ()
    found = [label for label, kind in zip(labels, kinds, strict=True) if kind == TIME]
    if len(found) > 1:
        raise ValueError(
            f"There are several columns of timestamps: {listed(found)}. Name the one that orders "
            "the rows with time=."
        )
    if found:
        return found[0]
    if isinstance(state, pd.DataFrame) and isinstance(
        state.index, pd.DatetimeIndex | pd.PeriodIndex
    ):
        return None
    raise ValueError(
        "A backtest needs the time of each row, and there is no column of timestamps. Name the "
        "column that orders the rows with time=; it may hold numbers."
    )
