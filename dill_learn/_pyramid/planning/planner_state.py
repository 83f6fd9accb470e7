"""What a pyramid's planner remembers between calls, and how all but learning changes that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._core.table import Table
from dill_learn._data import Schema
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import Intake, Planner
from dill_learn._pyramid.picking import Picker, SmallestKeys
from dill_learn._pyramid.planning.kernels import FIRST_FIT_KERNELS
from dill_learn._pyramid.planning.removal import told
from dill_learn._pyramid.planning.time.timeline import Timeline
from dill_learn._pyramid.priority import Priority
from dill_learn._pyramid.sample import Marks, Sample

_MOST_GONE = 0.25  # Of what a plan was made from, that may be unlearned or expire before another.
_MOST_SPOILING = 0.05  # Rows that told this share have also spoiled what was kept of later rows.
_LATEST_ROWS = 256  # That a final plan picks, to tell how far time has come.
# Of the sample. More would only slow the blend, which fits few numbers to them.
_TOKEN_BYTES = 2**26
_TEXT_BYTES = 2**13  # What a row with texts is taken to need, when priority is shared out.


@dataclass(frozen=True)
class PlannerState(Planner):
    """`sample` is None before the first rows, and for good once a plan that may not change is made.

    planned_weight : all the weight there was when the last plan was made.
    planned_events : the rare events that the sample held then, or 0.
    settles_at : the weight until which a change that called for a plan is still working its way
        through the rows, so that the blend must follow closely.
    reviewed, blended : the totals, as in `FitContext`, at the last review and the last blend.
        `blended` is empty if the blend is due, and None if this plan is to have none. A final plan
        keeps its sample until then.
    fitted : the rows of the sample when the plan or its blend was last fitted.
    passed_over : what a review would have found then.
    gone : how much of what those rows told has since been unlearned, or has expired.
    due : why the next call must plan again, or "".
    erased : whether rows have been unlearned that older lattices may have been planned from.
    broken : whether a call was cut short, so that the sample holds rows that were not learned.
    paused : whether the plan must stay as it is until the model is merged.
    misled : what must be made again if outliers are unlearned: "plan", "blend" or "".
    idle_words : columns whose words the plan left out, and the sample keeps for a later one.
    """

    cell: str
    n_lattices: int | None
    sample_size: int
    replan: bool
    seed: int
    effort: str = "auto"
    sample: Sample | None = None
    n_plans: int = 0
    planned_weight: float = 0.0
    planned_events: float = 0.0
    settles_at: float = 0.0
    reviewed: Floats1 = field(default_factory=lambda: np.empty(0))
    blended: Floats1 | None = None
    fitted: Marks = field(default_factory=Marks)
    passed_over: float = 0.0
    gone: float = 0.0
    due: str = ""
    erased: bool = False
    broken: bool = False
    paused: bool = False
    misled: str = ""
    timeline: Timeline = field(default_factory=Timeline)
    idle_words: tuple[int, ...] = ()

    @property
    def takes_columns(self) -> bool:
        return self.may_plan

    @property
    def may_plan(self) -> bool:
        return self.replan and self.sample is not None and not self.paused

    @property
    def kernels(self) -> Sequence[str]:
        return FIRST_FIT_KERNELS

    @property
    def reads_words(self) -> bool:
        return True

    @property
    def watched_words(self) -> tuple[int, ...]:
        return () if self.sample is None else self.idle_words

    @property
    def follows_time(self) -> bool:
        return True

    @property
    def keeps_constraints(self) -> bool:
        return self.cell == "auto"

    @property
    def nbytes(self) -> int:
        if self.sample is None:
            return 0
        return self.sample.nbytes + self.fitted.nbytes + self.timeline.nbytes

    @property
    def reserved(self) -> int:
        return 0 if self.sample is None else self.sample.reserved + self.timeline.nbytes

    # The sample.

    def _bounds(self, n_values: int, max_memory: int) -> tuple[int, int]:
        """The `size` and the `room` of a sample, which has a quarter of the memory."""
        row_bytes, quarter = Sample.bytes_per_row(n_values), max_memory / 4
        size = max(1, min(self.sample_size, quarter / row_bytes))
        return int(size), int(min(quarter, self.sample_size * row_bytes + _TOKEN_BYTES))

    def _priority(self, schema: Schema, classify: bool, size: int, room: int) -> Priority:
        return Priority(min(size, room // _TEXT_BYTES) if schema.words else size, classify)

    def picker(self, intake: Intake) -> Callable[[Batch], Batch]:
        if self.sample is not None:
            priority = self.sample.by_times(intake.times).relabelled(intake.class_codes)
            return replace(self.sample.picker(), priority=priority, window=intake.window)
        size, room = self._bounds(intake.n_features + 1, intake.max_memory)
        if self.n_plans and not intake.times:
            return SmallestKeys(0, 0)
        if self.n_plans:
            size = _LATEST_ROWS
        priority = self._priority(intake.schema, intake.classify, size, room).by_times(intake.times)
        return Picker(SmallestKeys(size, 2**64 - 1, room), priority, intake.window)

    def tables(self) -> Sequence[Table]:
        return () if self.sample is None else (self.sample.table,)

    def sampled_rows(self, even: bool) -> Batch | None:
        if not self.sample:
            return None
        rows = self.sample.rows()
        return rows.take(rows.keys <= np.uint64(self.sample.limit)) if even else rows

    def every_row(self) -> Batch | None:
        sample = self.sample
        return sample.rows() if sample and sample.complete and not self.broken else None

    # What happens to a model, besides learning.

    def interrupted(self) -> Planner:
        return replace(self, broken=True)

    def without(self, picked: Batch) -> Planner:
        if self.sample is None:
            return replace(self, timeline=self.timeline.unlearning(picked, np.inf))
        if not self.sample.holds(picked):
            raise ValueError(
                "Some of these rows were never learned, or not with these targets and weights, "
                "so they cannot be taken out."
            )
        planner, since = self._less(self.sample, picked), np.inf
        assert planner.sample is not None
        for column in self.sample.priority.times:
            if told(picked, self.sample, planner.sample) >= _MOST_SPOILING:
                since = float(np.nan_to_num(picked.X[:, column], nan=-np.inf).min())
        return replace(planner, erased=True, timeline=self.timeline.unlearning(picked, since))

    def _less(self, sample: Sample, rows: Batch) -> Self:
        """With that sample, less these rows of it."""
        left = sample.without(rows)
        gone = 1 - (1 - self.gone) * (1 - told(rows, sample, left, self.fitted))
        due = f"{gone:.0%} of what the plan was made from has gone." if gone >= _MOST_GONE else ""
        return replace(self, sample=left, gone=gone, due=self.due or due)

    def without_outliers(self) -> Planner:
        due = "The plan was made from outliers that have gone." if self.misled == "plan" else ""
        blended = np.empty(0) if self.misled and self.blended is not None else self.blended
        return replace(self, due=self.due or due, blended=blended, misled="")

    def asked_to_plan(self) -> Planner:
        if not self.may_plan:
            raise ValueError(
                "This model cannot plan again: its plan is final. That is so with "
                "Pyramid(replan=False), and for an empty_copy() until it is merged."
            )
        return replace(self, due="replan() was called.")

    def emptied(self) -> Planner:
        sample = self.sample.emptied() if self.sample and self.replan else None
        return replace(
            self, sample=sample, paused=True, broken=False, timeline=self.timeline.without_rows()
        )

    def merged(self, other: Planner, positions: np.ndarray | None) -> Planner:
        assert isinstance(other, PlannerState)
        if self.sample is None or other.sample is None or not self.replan:
            return replace(self, sample=None)  # No sample stands for the rows of both.
        return replace(
            self,
            sample=self.sample.joined(other.sample, positions),
            erased=self.erased or other.erased,
            broken=self.broken or other.broken,
            paused=False,
            idle_words=tuple(j for j in self.idle_words if j in other.idle_words),
            timeline=replace(
                self.timeline, latest=max(self.timeline.latest, other.timeline.latest)
            ),
        )
