"""When a fading pyramid is planned, and planned again.

While the window holds the whole stream, a new plan replaces the old one and learns the rows again,
in their order. After that the cells are all that is left of the past, and they stay: rows beyond
the ranges that were planned for get an atlas of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.stored import stored
from dill_learn._core.threads import blas_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Plan
from dill_learn._engine.planner import Planner, Revision, Situation
from dill_learn._pyramid.fading.atlas import Atlas
from dill_learn._pyramid.fading.drawing import draw
from dill_learn._pyramid.fading.plan import FadingPlan
from dill_learn._pyramid.fading.window import LatestAndSample, Window
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.sample import Sample

_NEWS = 1 / 8  # The share of the window that must lie beyond every atlas before another is drawn.
_MOST_ATLASES = 8
_LONG_STREAM = 8  # How many windows a stream that outgrows one is expected to bring.


@stored("fading.planner")
@dataclass(frozen=True)
class FadingPlanner(Planner):
    """`window` is None before the first rows, and for good once a plan that may not change is made.

    planned_rows : how many rows there were when the last plan was made.
    strays : how many of the window's rows, roughly, have come since then as news.
    """

    half_lives: tuple[float, ...]
    n_lattices: int | None
    sample_size: int
    replan: bool
    seed: int
    window: Window | None = None
    n_plans: int = 0
    planned_rows: int = 0
    strays: float = 0.0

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

    def picker(self, n_features: int, max_memory: int) -> Callable[[Batch], Batch]:
        if self.window is not None:
            return LatestAndSample(self.window.size)
        return LatestAndSample(0 if self.n_plans else self._size(n_features + 1, max_memory))

    def revise(self, plan: Plan | None, picked: Batch, situation: Situation) -> Revision:
        if plan is None:
            size = self._size(picked.X.shape[1] + picked.y.shape[1], situation.max_memory)
            return self._afresh(Window.like(picked, size), picked, situation)
        assert isinstance(plan, FadingPlan)
        if plan.n_outputs != situation.n_outputs:
            plan = replace(plan, n_outputs=situation.n_outputs)
        if self.window is None:
            return Revision(self, plan)
        past, n_rows = self.window.until(situation.rows_before), situation.new_rows
        strays = self.strays * max(1 - n_rows / past.size, 0) + _n_strays(plan, picked)
        total = situation.rows_before + n_rows
        news, grown = strays > _NEWS * min(total, past.size), total / self.planned_rows
        if past.complete and (news or grown >= 2 or (total > past.size and grown > 1.25)):
            return self._afresh(past, picked, situation)
        if news and len(plan.atlases) < _MOST_ATLASES:
            return self._extended(plan, past, picked, situation)
        return Revision(replace(self, window=past.plus(picked, n_rows), strays=float(strays)), plan)

    def _afresh(self, past: Window, picked: Batch, situation: Situation) -> Revision:
        rows = Batch.join([past.rows, picked])
        sample = _shuffled(rows)
        centre, scale = _scaling(sample, situation.classify)
        unit = float(np.median(rows.slice(max(len(rows) - past.size, 0), len(rows)).weight))
        blank = FadingPlan(
            (), self.half_lives, situation.classify, situation.n_outputs, centre, scale, unit
        )
        return replace(self._with_atlas(blank, sample, past, picked, situation), fresh=True)

    def _extended(
        self, plan: FadingPlan, past: Window, picked: Batch, situation: Situation
    ) -> Revision:
        rows = Batch.join([past.rows, picked])
        rows = rows.take(np.flatnonzero(plan.strays(rows.X)))
        if not len(rows):
            window = past.plus(picked, situation.new_rows)
            return Revision(replace(self, window=window, strays=0.0), plan)
        return self._with_atlas(plan, _shuffled(rows), past, picked, situation)

    def _with_atlas(
        self, plan: FadingPlan, sample: Batch, past: Window, picked: Batch, situation: Situation
    ) -> Revision:
        """One more atlas, which alone learns the window's rows again."""
        window = past.plus(picked, situation.new_rows)
        planner = replace(
            self,
            window=window if self.replan else None,
            n_plans=self.n_plans + 1,
            planned_rows=window.stop,
            strays=0.0,
        )
        atlas = planner._drawn(plan, sample, window, situation)
        plan = replace(plan, atlases=(*plan.atlases, atlas))
        if not past.used:
            return Revision(planner, plan)
        replay = replace(plan, horizon=situation.new_rows, closed=len(plan.atlases) - 1)
        return Revision(planner, plan, seed=past.rows, seed_plan=replay)

    def _drawn(
        self, plan: FadingPlan, sample: Batch, window: Window, situation: Situation
    ) -> Atlas:
        expected = situation.new_rows if plan.atlases else window.stop
        if situation.streaming:
            last = 2 * window.stop > window.size or not self.replan
            expected = max(2 * expected, _LONG_STREAM * min(window.stop, window.size) * last)
        budget = (situation.max_memory - self.reserved) // (1 + len(plan.atlases))
        seed = self.seed + self.n_plans
        requirements = Requirements(
            "vector", self.n_lattices, max(expected, 2), budget, False, seed
        )
        if not plan.classify:
            sample = replace(sample, y=(sample.y - plan.centre) / plan.scale)
        with blas_threads(situation.threads):
            return draw(sample, window.rows.X, situation, requirements, plan.widths[0])


def _n_strays(plan: FadingPlan, picked: Batch) -> float:
    """How many more rows are beyond every atlas than chance would have there.

    Repeats count once, since picking may have merged them.
    """
    strays = plan.strays(picked.X)
    if len(picked) > 1:
        strays = strays[np.unique(picked.keys, return_index=True)[1]]
    return np.count_nonzero(strays) - min(atlas.chance for atlas in plan.atlases) * len(strays)


def _shuffled(rows: Batch) -> Batch:
    """The distinct rows, in the order of their hashes."""
    sample = Sample.like(rows, len(rows))
    sample.add(rows)
    return sample.rows()


def _scaling(sample: Batch, classify: bool) -> tuple[Floats1, Floats1]:
    if classify:
        return np.zeros(1), np.ones(1)
    y: Floats2 = sample.y
    centre = np.average(y, axis=0, weights=sample.weight)
    scale = np.sqrt(np.average((y - centre) ** 2, axis=0, weights=sample.weight))
    return centre, np.where(scale > 1e-12 * np.abs(centre), scale, np.maximum(np.abs(centre), 1.0))
