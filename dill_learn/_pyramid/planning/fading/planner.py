"""When a fading pyramid is planned, and planned again.

While the window holds the whole stream, a new plan replaces the old one and learns the rows again,
in their order. After that the cells are all that is left of the past, and they stay: rows beyond
the ranges that were planned for get a forest of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._core.threads import blas_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Plan
from dill_learn._engine.planner import FitContext, Intake, Planner, Revision
from dill_learn._pyramid.intervals import limits_of
from dill_learn._pyramid.lattices.fading.cells import cell_width
from dill_learn._pyramid.lattices.fading.forest import MOST_LATTICES, Forest
from dill_learn._pyramid.lattices.fading.part import Fading
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.fading.growing import grow_forest
from dill_learn._pyramid.planning.fading.window import LatestAndSample, Window
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.sample_split import mean_and_deviation
from dill_learn._pyramid.sample import Sample

# In rows, for forgetting="auto": from sudden change to none.
_HALF_LIVES = (16.0, 128.0, 1024.0, 8192.0, float("inf"))
_MOST_FORESTS = 8  # Every row is compared with each forest's ranges, and they share the budget.
_NOVEL_SHARE = (
    1 / 8
)  # Of the rows, that must lie outside every forest: less would not repay a plan.
_LAST_GROWTH = 1.25  # Enough for a new plan when the window overflows, which is the last fresh one.
_LONG_STREAM = 8  # How many windows' worth a stream that outgrows one is expected to bring.


@dataclass(frozen=True)
class FadingPlanner(Planner):
    """`window` is None before the first rows, and for good once a plan that may not change is made.

    planned_rows : how many rows there were when the last plan was made.
    novel_rows : about how many of the window's rows have come since then, beyond every forest.
    """

    half_lives: tuple[float, ...]
    n_lattices: int | None
    sample_size: int
    replan: bool
    seed: int
    window: Window | None = None
    n_plans: int = 0
    planned_rows: int = 0
    novel_rows: float = 0.0

    @property
    def forgets(self) -> bool:
        return True

    @property
    def takes_columns(self) -> bool:
        return self.window is not None

    @property
    def nbytes(self) -> int:
        return 0 if self.window is None else self.window.buffer.nbytes

    @property
    def reserved(self) -> int:
        if self.window is None:
            return 0
        rows = self.window.buffer
        return int(self.window.size * Window.bytes_per_row(rows.X.shape[1] + rows.y.shape[1]))

    def _size(self, n_values: int, max_memory: int) -> int:
        return int(
            max(1, min(self.sample_size / 2, max_memory / 4 / Window.bytes_per_row(n_values)))
        )

    def picker(self, intake: Intake) -> Callable[[Batch], Batch]:
        if self.window is not None:
            return LatestAndSample(self.window.size)
        size = self._size(intake.n_features + 1, intake.max_memory)
        return LatestAndSample(0 if self.n_plans else size)

    def revise(self, plan: Plan | None, picked: Batch, context: FitContext) -> Revision:
        if plan is None:
            size = self._size(picked.X.shape[1] + picked.y.shape[1], context.max_memory)
            return self._afresh(Window.like(picked, size), picked, context)
        assert isinstance(plan, PyramidPlan) and plan.fading
        part = plan.fading
        if plan.n_outputs != context.n_outputs:
            plan = replace(plan, n_outputs=context.n_outputs)
        if self.window is None:
            return Revision(self, plan)
        if self.window.buffer.X.shape[1] < picked.X.shape[1]:
            wider = replace(self, window=self.window.widened(picked.X.shape[1]))
            return wider.revise(plan, picked, context)
        past, n_rows = self.window.until(context.rows_before), context.new_rows
        novel_rows = self.novel_rows * max(1 - n_rows / past.size, 0) + _n_beyond(part, picked)
        total = context.rows_before + n_rows
        is_novel = novel_rows > _NOVEL_SHARE * min(total, past.size)
        grown = total / self.planned_rows
        if past.complete and (
            is_novel or grown >= 2 or (total > past.size and grown > _LAST_GROWTH)
        ):
            return self._afresh(past, picked, context)
        if is_novel and len(part.forests) < _MOST_FORESTS:
            return self._extended(plan, part, past, picked, context)
        return Revision(
            replace(self, window=past.plus(picked, n_rows), novel_rows=float(novel_rows)), plan
        )

    def _afresh(self, past: Window, picked: Batch, context: FitContext) -> Revision:
        rows = Batch.join([past.rows, picked])
        sample = _shuffled(rows, context)
        centre, scale = _scaling(sample, context.classify)
        unit = float(np.median(rows.slice(max(len(rows) - past.size, 0), len(rows)).weight))
        blank = Fading((), self.half_lives, centre, scale, unit)
        return replace(self._with_forest(blank, sample, past, picked, context), fresh=True)

    def _extended(
        self, plan: Plan, part: Fading, past: Window, picked: Batch, context: FitContext
    ) -> Revision:
        rows = Batch.join([past.rows, picked])
        rows = rows.take(np.flatnonzero(part.beyond(rows.X)))
        if not len(rows):
            window = past.plus(picked, context.new_rows)
            return Revision(replace(self, window=window, novel_rows=0.0), plan)
        return self._with_forest(part, _shuffled(rows, context), past, picked, context)

    def _with_forest(
        self, part: Fading, sample: Batch, past: Window, picked: Batch, context: FitContext
    ) -> Revision:
        """One more forest, which alone learns the window's rows again."""
        window = past.plus(picked, context.new_rows)
        planner = replace(
            self,
            window=window if self.replan else None,
            n_plans=self.n_plans + 1,
            planned_rows=window.stop,
            novel_rows=0.0,
        )
        forest = planner._grown(part, sample, window, context)
        part = replace(part, forests=(*part.forests, forest))
        limits = None if context.classify else limits_of(past.rows, picked)
        plan = PyramidPlan(context.classify, context.n_outputs, (part,), limits=limits)
        if not past.used:
            return Revision(planner, plan)
        replay = replace(part, horizon=context.new_rows, closed=len(part.forests) - 1)
        return Revision(planner, plan, seed=past.rows, seed_plan=plan.having(replay))

    def _grown(self, part: Fading, sample: Batch, window: Window, context: FitContext) -> Forest:
        expected = context.new_rows if part.forests else window.stop
        if context.streaming:
            last = 2 * window.stop > window.size or not self.replan
            expected = max(2 * expected, _LONG_STREAM * min(window.stop, window.size) * last)
        budget = (context.max_memory - self.reserved) // (1 + len(part.forests))
        seed = self.seed + self.n_plans
        requirements = Requirements(
            "vector", self.n_lattices, max(expected, 2), budget, False, seed
        )
        if not context.classify:
            sample = replace(sample, y=(sample.y - part.centre) / part.scale)
        width = cell_width(len(self.half_lives), context.n_outputs)
        with blas_threads(context.threads):
            return grow_forest(sample, window.rows.X, context, requirements, width)


def fading_planner(
    cell: Any,
    forgetting: float | str,
    n_lattices: int | None,
    sample_size: int,
    replan: bool,
    seed: int,
) -> Planner:
    """Check the settings, and return the planner for a new model that forgets."""
    if not (isinstance(cell, str) and cell in ("auto", "vector")):
        raise ValueError(
            f"forgetting={forgetting!r} needs cell='auto' or 'vector', not {cell!r}: "
            f"{_obstacle(cell)}."
        )
    if n_lattices is not None and 2 * n_lattices > MOST_LATTICES:
        raise ValueError(
            f"With forgetting, n_lattices may be {MOST_LATTICES // 2} at most, not {n_lattices}."
        )
    half_lives = _HALF_LIVES if forgetting == "auto" else (float(forgetting),)
    return FadingPlanner(half_lives, n_lattices, sample_size, replan, seed)


def _obstacle(cell: Any) -> str:
    if isinstance(cell, str) and cell in ("linear", "rbf"):
        return "as its sums faded, such a cell would have to be solved again for every row"
    return "only a cell of sums can give its old rows less weight"


def _n_beyond(part: Fading, picked: Batch) -> float:
    """How many more rows are beyond every forest than chance would have there.

    Repeats count once, since picking may have merged them.
    """
    beyond = part.beyond(picked.X)
    if len(picked) > 1:
        beyond = beyond[np.unique(picked.keys, return_index=True)[1]]
    return np.count_nonzero(beyond) - min(forest.chance for forest in part.forests) * len(beyond)


def _shuffled(rows: Batch, context: FitContext) -> Batch:
    """The distinct rows, in the order of their hashes, as cells would learn them."""
    rows = context.bounds.clipped(rows) if context.bounds else rows
    sample = Sample.like(rows, len(rows))
    sample.add(rows)
    return sample.rows()


def _scaling(sample: Batch, classify: bool) -> tuple[Floats1, Floats1]:
    if classify:
        return np.zeros(1), np.ones(1)
    return mean_and_deviation(sample)
