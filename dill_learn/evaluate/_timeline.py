"""The rows of a backtest, in memory or lazy, and those of any span of time among them."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dill_learn import _data as tables
from dill_learn._core.jit import Floats1, Ints1
from dill_learn._data.frames import labels_of
from dill_learn._engine.classes import Classes
from dill_learn._engine.reader import Part
from dill_learn._engine.source import MemorySource, is_lazy
from dill_learn.evaluate._clock import RowClock
from dill_learn.evaluate._rows import where

T = TypeVar("T")

_HEAD_ROWS = 1_000  # From which the time column is found.
_QUANTILES = 256  # Of the times in each block.


class _RowsInMemory:
    """As `LazyRows`, with one block."""

    def __init__(self, X: Any, y: Any, weight: Any) -> None:
        self._whole = Part.of(X, y, weight)
        MemorySource(self._whole)  # Checks that their lengths agree.

    def head(self, n_rows: int) -> Any:
        return tables.take_rows(self._whole.X, 0, n_rows)

    def each(self, function: Callable[[Part], T]) -> list[T]:
        return [function(self._whole)]

    def selected(self, blocks: Sequence[int], select: Callable[[Part], Part]) -> Part:
        return select(self._whole)


class _Survey(NamedTuple):
    """Of one block. `quantiles` are some of its rows' times, the first and the last among them."""

    quantiles: Floats1
    n_rows: int
    n_without_time: int
    n_without_target: int
    labels: np.ndarray | None


@dataclass(frozen=True)
class _BlockReader:
    """What is done to a block, wherever it is. A row counts if it has a weight and a target."""

    clock: RowClock
    target: Hashable | None
    classify: bool

    def _read(self, part: Part) -> tuple[Floats1, Any, np.ndarray, np.ndarray]:
        """The times, the targets, the rows that have a weight, and those that also count."""
        times = self.clock.times(part.X)
        y = part.y if self.target is None else tables.pop_column(part.X, self.target)[1]
        weighted = tables.read_weights(part.weight, len(times)) > 0
        return times, y, weighted, weighted & ~tables.missing_targets(y)

    def survey(self, part: Part) -> _Survey:
        times, y, weighted, counted = self._read(part)
        timed = counted & ~np.isnan(times)
        ordered = np.sort(times[timed])
        picks = np.linspace(0, len(ordered) - 1, min(len(ordered), _QUANTILES)).astype(int)
        labels = tables.read_labels(where(y, timed))[0] if self.classify and timed.any() else None
        untimed = np.count_nonzero(counted ^ timed)
        unlabelled = np.count_nonzero(weighted ^ counted)
        return _Survey(ordered[picks], len(ordered), int(untimed), int(unlabelled), labels)

    def spans(self, cuts: Floats1, part: Part) -> Ints1:
        """The spans that hold rows. Span k ends where cut k is."""
        times, _, _, counted = self._read(part)
        return np.unique(np.searchsorted(cuts, times[counted & ~np.isnan(times)], side="right"))

    def between(self, low: float, high: float, part: Part) -> Part:
        times = self.clock.times(part.X)
        kept = (low <= times) & (times < high)
        return Part(*(None if values is None else where(values, kept) for values in part))


def _position(features: Any, column: Hashable | None) -> int | None:
    labels = labels_of(features)
    if column in labels:
        return labels.index(column)
    if not labels and isinstance(column, int | np.integer):
        return int(column % features.shape[1])
    return None


class TimedRows:
    """It reads the rows once when it is made, and once more for `cut_at`.

    times : a sorted sample of the rows' times, with the first and the last.
    median : about half of the rows are earlier.
    position : of the time column among the features, or None if the index has the times.
    classes : a classifier's labels in all the rows, sorted.
    """

    def __init__(self, model: Any, classify: bool, rows: Part, time: Hashable | None) -> None:
        X, y, weight, _ = rows
        target = tables.named_target(y, X, several=not classify)
        y = y if target is None else None
        self._rows: Any
        if any(map(is_lazy, (X, y, weight))):
            from dill_learn._dask.selection import LazyRows

            self._rows = LazyRows(X, y, weight)
        else:
            self._rows = _RowsInMemory(X, y, weight)
        head = self._rows.head(_HEAD_ROWS)
        if not tables.n_rows(head):
            raise ValueError("There are no rows to backtest on.")
        features = head if target is None else tables.pop_column(head, target)[0]
        self.target = target
        self.clock = RowClock.of(features, time, getattr(model, "column_kinds", None))
        self.position = _position(features, self.clock.key.column)
        self._reader = _BlockReader(self.clock, target, classify)
        surveys = self._rows.each(self._reader.survey)
        self._check(surveys, getattr(model, "missing_target", None) == "drop")
        surveys = [survey for survey in surveys if survey.n_rows]
        self.times, self.median = _sorted_with_median(surveys)
        self.classes = _classes(surveys) if classify else None

    def _check(self, surveys: list[_Survey], drop_missing: bool) -> None:
        n_rows = sum(survey.n_rows for survey in surveys)
        untimed = sum(survey.n_without_time for survey in surveys)
        unlabelled = sum(survey.n_without_target for survey in surveys)
        if unlabelled and not drop_missing:
            tables.refuse_missing(unlabelled, n_rows + untimed + unlabelled)
        if not n_rows:
            raise ValueError(f"No row has both a target and a time in {self.clock.name}.")
        if untimed:
            warnings.warn(
                f"Left out {untimed:,} of {n_rows + untimed:,} rows, which have no time in "
                f"{self.clock.name}.",
                stacklevel=4,
            )

    def cut_at(self, cuts: Floats1) -> None:
        """Find which blocks hold rows between these times. Only they may then bound a span."""
        self._cuts = np.unique(cuts)
        spans = self._rows.each(partial(self._reader.spans, self._cuts))
        self._spans = np.concatenate(spans)
        self._block_of = np.repeat(np.arange(len(spans)), list(map(len, spans)))

    def _blocks(self, low: float, high: float) -> list[int]:
        first, stop = np.searchsorted(self._cuts, [low, high], side="right")
        return np.unique(self._block_of[(first <= self._spans) & (self._spans < stop)]).tolist()

    def has_rows(self, low: float, high: float) -> bool:
        return bool(self._blocks(low, high))

    def between(self, low: float, high: float) -> Part:
        """The rows from `low` on and before `high`, as `fit` takes them: `y` may be a name."""
        rows = self._rows.selected(
            self._blocks(low, high), partial(self._reader.between, low, high)
        )
        return rows if self.target is None else rows._replace(y=self.target)


def _sorted_with_median(surveys: list[_Survey]) -> tuple[Floats1, float]:
    times = np.concatenate([survey.quantiles for survey in surveys])
    sizes = [len(survey.quantiles) for survey in surveys]
    weights = np.repeat(np.array([survey.n_rows for survey in surveys]) / sizes, sizes)
    order = np.argsort(times)
    passed = np.cumsum(weights[order])
    return times[order], float(times[order][np.searchsorted(passed, passed[-1] / 2, side="right")])


def _classes(surveys: list[_Survey]) -> Classes:
    classes = Classes(np.empty(0))
    for survey in surveys:
        assert survey.labels is not None
        classes = classes.including(survey.labels)
    return Classes(classes.labels[classes.order])
