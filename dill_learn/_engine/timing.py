"""What a model knows of time: which column tells it, how far it has come, and what has expired."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._data import Schema
from dill_learn._data.columns import NUMBER, TIME
from dill_learn._data.frames import listed
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.periods import PeriodCounts, Window

AUTO = "auto"
_DAY = 86_400.0
_PERIODS = 12  # To a window. Each has sums of its own, so more would take more memory.
# A time is judged among this many rows at least: those of its call, and then those before.
_WITNESSES = 16
# A date is wild, such as the year 9999, if it is further ahead of most of them than both of these:
# so many times the history so far, and so many seconds.
_WILD_SPANS, _WILD_SECONDS = 8, 366 * _DAY
# The last few times are strays after a gap of so many times any gap before it, which is also over a
# month or this share of the window.
_STRAY_GAPS, _STRAY_SECONDS, _STRAY_SHARE = 3, 35 * _DAY, 0.25
_TYPICAL_ROWS = 64


@dataclass(frozen=True)
class Timing:
    """time, length : the estimator's `time`, and its `window` as a number or NaN.
    length_is_duration : whether that was given as a duration, and is in seconds.
    column : the one that orders rows, once there are rows with a time.
    earliest, latest : the times that rows have reached, but for wild ones and strays.
    counts : under a window, the rows that the model holds.
    witnesses : the times of the last rows, strays too. A late row's is the present that it found.
    ahead : under a window, the periods after the present that hold strays. They may be the first
        rows after a real gap, so they are learned.
    """

    time: Hashable = AUTO
    length: float = np.nan
    length_is_duration: bool = False
    column: int | None = None
    earliest: float = np.inf
    latest: float = -np.inf
    counts: PeriodCounts = field(default_factory=PeriodCounts)
    witnesses: tuple[float, ...] = ()
    ahead: tuple[int, ...] = ()

    @property
    def nbytes(self) -> int:
        return self.counts.table.nbytes

    @property
    def expires(self) -> bool:
        return not np.isnan(self.length)

    def columns(self, schema: Schema) -> tuple[int, ...]:
        """Those that may turn out to order the rows."""
        if self.column is not None:
            return (self.column,)
        if self.time == AUTO:
            return tuple(j for j, kind in enumerate(schema.kinds) if kind == TIME)
        names = list(schema.input_names or ())
        if self.time in names:
            return (schema.starts[names.index(self.time)],)
        if isinstance(self.time, int) and 0 <= self.time < len(schema.starts):
            return (schema.starts[self.time],)
        known = f" They have {listed(names)}." if names else ""
        raise ValueError(f"time is {self.time!r}, and the rows have no such column.{known}")

    def check(self, schema: Schema) -> None:
        """Raises ValueError unless the rows of a first call can be ordered as was asked."""
        columns = self.columns(schema)
        names = [column_name(schema, j) for j in columns]
        if self.time != AUTO and schema.kinds[columns[0]] not in (TIME, NUMBER):
            raise ValueError(
                f"time must name a column of timestamps or numbers, and {names[0]} is of the kind "
                f"{schema.kinds[columns[0]]!r}. Convert it, or declare it in column_kinds."
            )
        if not self.expires:
            return
        if len(columns) != 1:
            found = f"several timestamps: {', '.join(names)}" if columns else "no timestamp"
            raise ValueError(f"window needs a time column, and the rows have {found}. Pass time=.")
        if self.length_is_duration != (schema.kinds[columns[0]] == TIME):
            wanted = "a number in its units" if self.length_is_duration else "such as '90D'"
            raise ValueError(f"For the time column {names[0]}, window must be a length: {wanted}.")

    def periods(self, schema: Schema) -> Window | None:
        """A window with all its periods, or None if rows do not expire or have no one column
        yet."""
        if not self.expires or len(columns := self.columns(schema)) != 1:
            return None
        return Window(columns[0], self._period)

    @property
    def _period(self) -> float:
        period = self.length / _PERIODS
        return period // _DAY * _DAY if self.length_is_duration and period >= _DAY else period

    @property
    def window(self) -> Window | None:
        """A period goes as soon as its start is too old, so no older row is ever held."""
        if not self.expires or self.column is None:
            return None
        first = int(np.floor((self.latest - self.length) / self._period)) + 1
        last = int(np.floor(self.latest / self._period))
        return Window(self.column, self._period, first, last).including(self.ahead)

    @property
    def _is_settled(self) -> bool:
        """Until there are enough rows, the present may prove to be a mistake, and move back."""
        return len(self.witnesses) >= _WITNESSES

    def passable(self, schema: Schema) -> Window | None:
        """The periods whose rows a call may bring."""
        if self._is_settled and self.window:
            return replace(self.window, last=2**62, ahead=())
        return self.periods(schema)

    def advanced(self, picked: Batch, schema: Schema) -> "Timing":
        """With the times of a call, whose `picked` rows include its latest."""
        columns = self.columns(schema)
        if not columns or not len(picked):
            return self
        column = columns[0] if len(columns) == 1 else _event_column(picked, columns)
        times = picked.X[np.argsort(picked.keys), column]
        times = times[np.isfinite(times)]
        if not len(times):
            return self
        is_date = schema.kinds[column] == TIME
        if not self._is_settled:
            blank = replace(self, column=column, earliest=np.inf, latest=-np.inf)
            return blank._judging(np.append(times, self.witnesses), is_date)
        if len(times) <= _WITNESSES:
            times = np.append(self.witnesses[len(times) :], np.sort(times).clip(self.latest))
        return self._judging(times, is_date)

    def _judging(self, times: Floats1, is_date: bool) -> "Timing":
        """Moved on to the latest of these that is neither wild nor a stray. If they are many, the
        first are a fair sample."""
        least_gap = _STRAY_SECONDS if is_date else np.inf
        if self.expires:
            least_gap = min(least_gap, _STRAY_SHARE * self.length)
        sound = possible = np.sort(times)
        if possible[-1] > self.latest + least_gap or not self._is_settled:
            if is_date:
                possible = possible[possible <= self._horizon(times[:_TYPICAL_ROWS])]
            sound = self._without_strays(possible, least_gap)
        witnesses = times if len(times) <= _WITNESSES else sound[-_WITNESSES:].clip(self.latest)
        moved = replace(
            self,
            earliest=self.earliest if self.earliest < np.inf else float(np.quantile(sound, 0.05)),
            latest=max(self.latest, float(sound[-1])),
            witnesses=tuple(witnesses.tolist()),
        )
        return moved._holding(possible[len(sound) :])

    def _horizon(self, usual: Floats1) -> float:
        """The time past which a date is wild, given some of those that are judged."""
        reached = max(self.latest, float(np.quantile(usual, 0.5, method="lower")))
        earliest = min(self.earliest, float(np.quantile(usual, 0.05)))
        return reached + max(_WILD_SPANS * (reached - earliest), _WILD_SECONDS)

    def _without_strays(self, times: Floats1, least_gap: float) -> Floats1:
        """Sorted times without the last few, if a long gap parts them from the rest, as a mistyped
        year does."""
        if len(times) < 2:
            return times
        n_doubted = int(np.clip(len(times) // 4, 1, _WITNESSES - 1))
        # The present counts as one of the times, so a gap since the last call is a usual one.
        present = [self.latest] if self.latest > -np.inf else []
        later = np.unique(np.append(times[-max(len(times) // 2, _WITNESSES) :], present))
        gaps = np.diff(later)
        usual = np.maximum.accumulate(np.append(0.0, gaps))[:-1]
        is_long = gaps > np.maximum(least_gap, _STRAY_GAPS * usual)
        strays = later[1:][is_long & (later[1:] > max(times[-n_doubted - 1], self.latest))]
        return times[times < strays.min(initial=np.inf)]

    def _holding(self, strays: Floats1) -> "Timing":
        """With the periods of these times, while there is room, and all that have rows already."""
        window = self.window
        if window is None:
            return self
        ahead = window.including(self.counts.table[:, 0]).ahead
        new = np.setdiff1d(np.floor(strays / self._period), ahead)
        room = max(_PERIODS - len(ahead), 0)
        return replace(self, ahead=window.including([*ahead, *new[:room]]).ahead)

    def without_witnesses(self) -> "Timing":
        """They may be the times of rows that have been erased."""
        return replace(self, witnesses=(self.latest,) * len(self.witnesses))

    def counting(
        self, found: PeriodCounts | None, classes: Classes | None, sign: float
    ) -> "Timing":
        """With a call's rows, whose classes are still codes, and without those that have
        expired."""
        window = self.window
        if window is None or found is None:
            return self
        if classes is not None:
            found = found.with_classes(classes.positions(found.table[:, 1].copy()))
        return replace(self, counts=self.counts.plus(found, sign).inside(window))

    def merged(self, other: "Timing", positions: np.ndarray) -> "Timing":
        later = other if other.latest > self.latest else self
        both = replace(
            self, latest=later.latest, witnesses=later.witnesses, ahead=self.ahead + other.ahead
        )
        window = both.window
        if window is None:
            return both
        theirs = other.counts.with_classes(positions[other.counts.table[:, 1].astype(np.intp)])
        return replace(both, counts=self.counts.plus(theirs).inside(window))


def column_name(schema: Schema, column: int) -> str:
    return repr(schema.names[column]) if schema.names else f"column {column}"


def _event_column(rows: Batch, columns: tuple[int, ...]) -> int:
    """Of several timestamps, the fullest; and of those the latest, since the others tell what led
    up to the row."""
    X = rows.X[np.argsort(rows.keys)[: 16 * _TYPICAL_ROWS]]

    def rank(column: int) -> tuple[float, float]:
        times = X[np.isfinite(X[:, column]), column]
        return round(len(times) / len(X), 1), float(np.median(times)) if len(times) else 0.0

    return max(columns, key=rank)
