"""The first read of a call's rows: check them, count them and pick the planner's sample.

Nothing is learned until every part has passed, so a refused call leaves no trace.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from dill_learn._core.jit import Keys1
from dill_learn._data import Schema
from dill_learn._data.ranges import count_outside
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.leaks import Leaks
from dill_learn._engine.outliers import Tails
from dill_learn._engine.periods import PeriodCounts, Window
from dill_learn._engine.preview import Preview
from dill_learn._engine.reader import Part, Reader, ReadPart, digest
from dill_learn._engine.traces import NO_KEYS, Trace, terms, trace_of

_MOST_WAITING = 64
_LEAST_JOINED = 2**20  # Bytes of picks.


@dataclass(frozen=True)
class Receipt:
    """What one part held. `labels` and `totals` are as in `ReadPart`.

    checksum : a sum over rows, modulo 2^64, and so the same however they are ordered or parted.
    """

    n_rows: int
    digest: str
    labels: np.ndarray | None
    totals: np.ndarray
    checksum: int
    trace: Trace


@dataclass(frozen=True)
class Survey:
    """What a run of parts held. The labels in `picked` are still codes.

    reader : the surveyor's, with the kinds of columns that these parts settled.
    n_outside : the rows with a target that the loss does not allow.
    periods : under a window, the rows in each period. Classes are still codes.
    """

    receipts: tuple[Receipt, ...]
    picked: Batch
    reader: Reader
    notes: tuple[str, ...]
    classes: Classes | None
    flat: bool
    n_missing: int
    n_outside: int
    tails: Tails
    leaks: Leaks
    preview: Preview | None = None
    periods: PeriodCounts | None = None

    @cached_property
    def n_rows(self) -> int:
        return sum(receipt.n_rows for receipt in self.receipts)

    @property
    def ends(self) -> np.ndarray | None:
        """The least and the greatest of each target, (2, targets). None for classes or no rows."""
        if self.classes is not None or not self.tails.targets.n_rows:
            return None
        high, low = self.tails.targets.values[:, :, 0].T
        return np.array([-low, high])

    def __sizeof__(self) -> int:
        return self.picked.nbytes + (self.preview.rows.nbytes if self.preview else 0)


@dataclass(frozen=True)
class Surveyor:
    """Surveys parts, and joins the surveys of consecutive parts, in any grouping.

    sought : keys of earlier rows, for each part's `Trace`.
    window : if given, rows are counted by its periods.
    """

    reader: Reader
    pick: Callable[[Batch], Batch]
    previews: bool = False
    sought: Keys1 = field(default_factory=lambda: NO_KEYS)
    window: Window | None = None

    def survey(self, part: Part) -> Survey:
        return self.of(self.reader.read(part))

    def of(self, rows: ReadPart) -> Survey:
        batch = rows.batch
        each = terms(batch)
        checksum, trace = int(each.sum()), trace_of(batch, each, self.sought)
        receipt = Receipt(len(batch), digest(batch), rows.labels, rows.totals, checksum, trace)
        classes = None if rows.labels is None else Classes(rows.labels)
        reader = self.reader.using(rows.schema)
        return Survey(
            (receipt,),
            self.pick(rows.batch),
            reader,
            rows.notes,
            classes,
            rows.flat,
            rows.n_missing,
            count_outside(batch.y, reader.loss),
            Tails.of(batch, reader.classify),
            rows.leaks,
            Preview.of(batch) if self.previews else None,
            PeriodCounts.of(batch, self.window, reader.classify) if self.window else None,
        )

    def after(self, survey: Survey) -> "Surveyor":
        """For the parts whose surveys will be joined to this one."""
        after = getattr(self.pick, "after", None)
        return replace(self, pick=after([survey.picked])) if after else self

    def _repicked(self, picks: list[Batch]) -> Batch:
        narrow = getattr(self.pick, "narrowed", None)
        return self.pick(Batch.join(narrow(picks) if narrow else picks))

    def join(self, surveys: Sequence[Survey]) -> Survey:
        if len(surveys) == 1:
            return surveys[0]
        classes = [survey.classes for survey in surveys if survey.classes is not None]
        previews = [survey.preview for survey in surveys if survey.preview]
        periods = [survey.periods for survey in surveys if survey.periods]
        return Survey(
            tuple(receipt for survey in surveys for receipt in survey.receipts),
            self._repicked([survey.picked for survey in surveys]),
            self.reader.using(reduce(Schema.union, [survey.reader.schema for survey in surveys])),
            tuple(dict.fromkeys(note for survey in surveys for note in survey.notes)),
            reduce(lambda a, b: a.including(b.labels), classes) if classes else None,
            surveys[0].flat,
            sum(survey.n_missing for survey in surveys),
            sum(survey.n_outside for survey in surveys),
            reduce(Tails.including, [survey.tails for survey in surveys]),
            reduce(Leaks.including, [survey.leaks for survey in surveys]),
            Preview.join(previews, [survey.n_rows for survey in surveys]) if previews else None,
            reduce(PeriodCounts.plus, periods) if periods else None,
        )


class RunningSurvey:
    """Joins the surveys of consecutive parts as they come, so that it holds few picks at once.

    surveyor : for the next parts. It passes over the rows that earlier picks rule out.
    """

    def __init__(self, surveyor: Surveyor) -> None:
        self.surveyor = surveyor
        self._surveys: list[Survey] = []

    def add(self, survey: Survey) -> None:
        first, *rest = self._surveys = [*self._surveys, survey]
        waiting = sum(part.picked.nbytes for part in rest)
        if (
            not rest
            or len(rest) >= _MOST_WAITING
            or waiting > max(first.picked.nbytes, _LEAST_JOINED)
        ):
            self._surveys = [self.total()]
            self.surveyor = self.surveyor.after(self._surveys[0])

    def total(self) -> Survey:
        return self.surveyor.join(self._surveys)
