"""The steps of planning a pyramid: before a call's rows are learned, and after."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._core.records import changed
from dill_learn._core.threads import blas_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Plan
from dill_learn._engine.planner import FitContext, Planner, Revision
from dill_learn._engine.planning_log import NEW_PLAN, Log
from dill_learn._engine.requests import Output
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.forecast import Forecast
from dill_learn._pyramid.lattices.as_of import AsOf
from dill_learn._pyramid.lattices.recent import Recent
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning import triggers
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.finishing import with_final_blend
from dill_learn._pyramid.planning.pilot import new_plan
from dill_learn._pyramid.planning.planner_state import PlannerState
from dill_learn._pyramid.planning.rarity import events_in
from dill_learn._pyramid.planning.review import Finding, explained, review
from dill_learn._pyramid.planning.sample_split import SampleSplit
from dill_learn._pyramid.planning.succession import MOST_ENSEMBLES, lasting_parts, succeeding
from dill_learn._pyramid.planning.time.correcting import with_correction
from dill_learn._pyramid.planning.time.timeline import Timeline
from dill_learn._pyramid.planning.words import worth_watching
from dill_learn._pyramid.sample import Marks, Sample

_SETTLING_GROWTH = 8.0  # After this, the rows from before a change have little say.
_REHEARSED_ROWS = 20_000  # Enough to show whether nested lattices or words add to a forecast.
_WINDOW_DIVISOR = 6  # Under a window, each period has its own copy of the coarser cells.
_JUDGED_ROWS = 32  # Among fewer, an outlier may go unnoticed.
_LASTING_FULLNESS = 0.75  # A plan from a sample this full is the last fresh one.
_LONG_STREAM = 8  # How many samples' worth a stream that outgrows one is expected to bring.
_TRICKLE_ROWS = 32  # In calls with fewer, the fixed cost of a call outweighs that of its rows.
_LATER_PORTION = 0.6  # Of the usual size, for an ensemble that shares its rows with older ones.


@dataclass(frozen=True)
class PyramidPlanner(PlannerState):
    # Before a call's rows are learned.

    def revise(self, plan: Plan | None, picked: Batch, context: FitContext) -> Revision:
        size, room = self._bounds(picked.X.shape[1] + picked.y.shape[1], context.max_memory)
        timing, window = context.timing, context.window
        times = () if timing is None or timing.column is None else (timing.column,)
        if window:
            picked = picked.take(window.holds(picked))
        if plan is None:
            priority = self._priority(context.schema, context.classify, size, room)
            sample = Sample.like(picked, size, room, priority.by_times(times))
            return self._planned(None, sample, picked, context)
        assert isinstance(plan, PyramidPlan)
        planner = self
        if self.sample is not None:
            sample = self.sample.suited_to(picked.X.shape[1], size, room)
            sample.priority = sample.by_times(times)
            planner = changed(self, sample=sample)
        planner, plan = planner._moved_on(plan, picked, context)
        if plan.n_outputs != context.n_outputs:
            plan = replace(plan, n_outputs=context.n_outputs)
        return planner._reviewed(plan, picked, context)

    def _moved_on(
        self, plan: PyramidPlan, picked: Batch, context: FitContext
    ) -> tuple["PyramidPlanner", PyramidPlan]:
        """To the time of a call's rows, while the cells are still as they were before them."""
        if context.timing is None:
            return self, plan
        noted, window = None if self.paused else self.sample, context.window
        timeline, ahead = self.timeline.within(context.max_memory).noting(
            plan, picked, noted, context
        )
        ahead = _noting_strays(ahead, picked, context)
        planner = self if timeline is self.timeline else changed(self, timeline=timeline)
        if window is None or plan.window is None or window == plan.window:
            return planner, ahead
        if self.sample is not None and window.first > plan.window.first:
            held = self.sample.targets()
            planner = planner._less(self.sample, held.take(~window.holds(held)))
            planner = replace(
                planner, timeline=timeline.expiring(plan, window, self.sample, picked, context)
            )
        return planner, replace(ahead, window=window)

    def _reviewed(self, plan: PyramidPlan, picked: Batch, context: FitContext) -> Revision:
        if (sample := self.sample) is None:
            return Revision(self, plan)
        if reason := triggers.reason_to_plan(self, plan, sample, picked, context):
            context.log.note(NEW_PLAN, True, reason)
            return self._planned(plan, sample, picked, context)
        planner = self
        if triggers.review_is_due(self, sample, picked, context):
            with blas_threads(1):
                found = review(
                    plan, sample, picked, self.fitted, self.passed_over, self.idle_words, context
                )
            if found is Finding.PLAN:
                planner = replace(self, settles_at=_SETTLING_GROWTH * context.totals.sum())
                return planner._planned(plan, sample, picked, context)
            blended = np.empty(0) if found is Finding.BLEND else self.blended
            planner = replace(self, reviewed=context.totals, blended=blended)
            plan = self._settled(plan)
        sample.add(picked)
        return Revision(planner, plan)

    def _settled(self, plan: PyramidPlan) -> PyramidPlan:
        """The plan, now that it answers well without the forecast for the dates so far."""
        if (forecast := plan.get(Forecast)) is None:
            return plan
        return plan.having(replace(forecast, since=self.timeline.settled(forecast.clock)))

    def _planned(
        self, old: PyramidPlan | None, past: Sample, picked: Batch, context: FitContext
    ) -> Revision:
        context = replace(context, schema=context.schema.with_words(self.idle_words, ()))
        sample = past.copy()
        sample.add(picked)
        fresh = old is None or (past.complete and not self.broken)
        # Rows that were erased or have expired must not live on in the rules of older lattices.
        clean = self.erased and bool(self.due)
        kept = None if old is None or fresh else lasting_parts(old, sample, clean)
        planner = replace(
            self,
            sample=sample,
            n_plans=self.n_plans + 1,
            planned_weight=float(context.totals.sum()),
            planned_events=events_in(sample),
            reviewed=context.totals,
            fitted=sample.marks(),
            gone=0.0,
            due="",
            erased=self.erased and not (fresh or clean),
            misled="plan" if _misleading(sample, context) else "",
        )
        with blas_threads(1):
            split = self._split(sample, context)
            requirements = planner._requirements(sample, context, kept)
            lasting, keyed = not self.replan or _nearly_full(sample), kept.keyed if kept else None
            plan, said = new_plan(
                split, requirements, self.effort, lasting, keyed, f"g{self.n_plans}"
            )
            if not (plan.blend or plan.keyed):
                planner = planner._having_said(split, said)
            plan = replace(plan, window=context.window)
            seed, seed_plan = past.even_rows(context.threads) if len(past) else None, plan
            if kept is not None:
                plan, seed_plan, seed = succeeding(kept, plan, split, seed, past.rate)
            earlier = None if fresh else old
            timeline, recent = self.timeline, earlier.get(Recent) if earlier else None
            if recent or triggers.can_forecast(self, sample, context):
                if clean:
                    timeline = replace(timeline, spoiled=-np.inf)
                timeline, plan = timeline.planning(
                    plan, earlier, sample, context, not self.replan, self.seed
                )
                planner = replace(planner, timeline=timeline)
                plan = planner._settled(plan)
                if recent is None:
                    plan = _noting_strays(plan, sample.rows(), context)
        if fresh:
            seed_plan = plan
        elif (new := plan.get(Recent)) and (new := new.without(recent)).lattices:
            seed_plan = seed_plan.having(new)
        schema, worded = context.schema, plan.keyed.worded if plan.keyed else ()
        left_out = [j for j in schema.words if j not in worded]
        idle = tuple(j for j in left_out if self.replan and worth_watching(sample.column(j)))
        planner = replace(planner, idle_words=idle)
        if left_out:
            schema = replace(schema, words=worded)
            sample.keep_words(tuple(sorted(worded + idle)))
        if plan.blend or plan.keyed:
            planner = replace(planner, blended=np.empty(0))
        else:
            planner = replace(planner, blended=None)
        return Revision(planner, plan, fresh, seed, seed_plan, schema)

    def _having_said(self, split: SampleSplit, said: Floats2) -> "PyramidPlanner":
        """Once the plan has been fitted, and has said this of the held-out rows."""
        if not self.replan:
            return self
        passed_over = explained(split.validation, said, split.context).value
        return replace(self, passed_over=max(round(passed_over, 9), 0.0))

    def _split(self, sample: Sample, context: FitContext) -> SampleSplit:
        # Rows that summed lattices were grown on must not be held out for a later blend.
        stable = not sample.complete or (self.replan and _nearly_full(sample))
        return SampleSplit.of(sample, context, self.seed, stable)

    def _requirements(
        self, sample: Sample, context: FitContext, kept: PyramidPlan | None
    ) -> Requirements:
        expected, n_older = sample.n_rows_seen, len(kept.ensembles) if kept else 0
        if context.streaming:
            soon_full = sample.fullness() > 0.5 or not self.replan
            expected = max(2 * expected, _LONG_STREAM * len(sample) * soon_full)
        budget = context.max_memory - self.reserved * self.replan
        if context.window:
            budget //= _WINDOW_DIVISOR
        return Requirements(
            self.cell,
            self.n_lattices,
            expected_rows=int(max(expected, 2)),
            budget=budget // min(1 + n_older, MOST_ENSEMBLES),
            trickle=context.streaming and 0 < context.new_rows < _TRICKLE_ROWS,
            seed=self.seed + self.n_plans,
            portion=_LATER_PORTION if n_older else 1.0,
            streaming=context.streaming,
        )

    # After they are learned.

    def finish(self, plan: Plan, context: FitContext) -> tuple[Planner, Plan]:
        assert isinstance(plan, PyramidPlan)
        planner = self
        if triggers.blend_is_due(self, context):
            with blas_threads(1):
                planner, plan = self._blended(plan, context)
        if context.timing is not None:
            timeline, plan = self._forecasting(plan, context)
            planner = planner if timeline is self.timeline else changed(planner, timeline=timeline)
        # With outliers in the cells, a final plan keeps its sample to fit the blend again.
        outliers = context.bounds and self.blended is not None
        final = not (self.replan or outliers or triggers.awaits_class(self, context))
        if self.sample is not None and final:
            planner = replace(
                planner, sample=None, fitted=Marks(), timeline=planner.timeline.without_rows()
            )
        return planner, plan

    def _forecasting(self, plan: PyramidPlan, context: FitContext) -> tuple[Timeline, PyramidPlan]:
        rehearse, old = partial(self._rehearsed, context), plan.get(Forecast)
        sample = None if self.paused else self.sample
        timeline, plan = self.timeline.finished(plan, sample, context, rehearse, self.seed)
        # A final plan could never take a correction back.
        if self.replan and sample and timeline.scored and plan.get(Forecast) is not old:
            with blas_threads(1):
                plan = with_correction(plan, old, timeline.scored, sample, context, self.seed)
        return timeline, plan

    def _blended(
        self, plan: PyramidPlan, context: FitContext
    ) -> tuple["PyramidPlanner", PyramidPlan]:
        assert self.sample is not None and self.blended is not None
        split, budget = self._split(self.sample, context), context.max_memory - self.reserved
        rival = self.fitted if len(self.blended) else None
        new, said = with_final_blend(
            plan.before_forecast, split, self.effort, budget, self.seed, rival
        )
        planner = replace(
            self,
            blended=context.totals,
            fitted=self.sample.marks(),
            misled=self.misled or ("blend" if context.bounds else ""),
        )
        if said is None:
            return planner, plan
        new = new.having(plan.get(Recent), plan.get(AsOf), plan.get(Forecast))
        return planner._having_said(split, said), self._settled(replace(new, window=plan.window))

    def _rehearsed(self, context: FitContext, rows: Batch, X: Floats2) -> Floats2:
        """What a quick pyramid of these rows, which are in random order, says of later ones."""
        rows, shard = rows.slice(0, _REHEARSED_ROWS), Shard()
        classes = rows.y[:, 0].astype(np.intp) if context.classify else np.zeros(len(rows), int)
        context = replace(
            context,
            totals=np.bincount(classes, rows.weight, len(context.totals)).astype(float),
            streaming=False,
            fetch=shard.fetch,
            log=Log(),
            timing=None,
            bounds=None,
        )
        quick = PyramidPlanner(self.cell, 4, _REHEARSED_ROWS, False, self.seed, "fast")
        revision = quick.revise(None, rows, context)
        revision.plan.learn(shard, rows, context.threads, 0)
        plan = revision.planner.finish(revision.plan, context)[1]
        return plan.query(shard, X, Output(), context.threads)


def _noting_strays(plan: PyramidPlan, rows: Batch, context: FitContext) -> PyramidPlan:
    recent = plan.get(Recent)
    if recent is None or context.timing is None:
        return plan
    beyond = rows.X[:, recent.clock.column] > context.timing.latest
    return plan.having(recent.noting_strays(rows.take(beyond))) if beyond.any() else plan


def _misleading(sample: Sample, context: FitContext) -> bool:
    """Whether the rows that a plan is made from may hold outliers."""
    bounds = context.bounds
    return len(sample) < _JUDGED_ROWS or bool(bounds and not bounds.whole)


def _nearly_full(sample: Sample) -> bool:
    return not sample.complete or sample.fullness() > _LASTING_FULLNESS
