"""When a pyramid is planned, planned again, and has its blend fitted.

While the sample holds every row, a new plan loses nothing, and one is made whenever the rows have
doubled. Otherwise the plan is reviewed as the rows grow, and stays unless a new one would do
clearly better, or much of what it was made from has gone. The blend is fitted when a call's rows
are in the cells, after a new plan and whenever the rows have doubled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.records import changed
from dill_learn._core.table import Table
from dill_learn._core.threads import blas_threads
from dill_learn._data import Schema
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Plan
from dill_learn._engine.planner import FitContext, Intake, Planner, Revision
from dill_learn._engine.planning_log import NEW_PLAN, Log
from dill_learn._engine.requests import Output
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.forecast import Forecast
from dill_learn._pyramid.lattices.as_of import AsOf
from dill_learn._pyramid.lattices.recent import Recent
from dill_learn._pyramid.picking import Picker, SmallestKeys
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.finishing import with_final_blend
from dill_learn._pyramid.planning.kernels import FIRST_FIT_KERNELS
from dill_learn._pyramid.planning.new_categories import unlearned_category
from dill_learn._pyramid.planning.pilot import new_plan
from dill_learn._pyramid.planning.rarity import LEAST_EVENTS, events_in
from dill_learn._pyramid.planning.removal import told
from dill_learn._pyramid.planning.review import Finding, explained, review
from dill_learn._pyramid.planning.sample_split import SampleSplit
from dill_learn._pyramid.planning.succession import MOST_ENSEMBLES, lasting_parts, succeeding
from dill_learn._pyramid.planning.time.starting import why_no_forecast
from dill_learn._pyramid.planning.time.timeline import Timeline
from dill_learn._pyramid.priority import Priority
from dill_learn._pyramid.sample import Marks, Sample

# Planning and blending at each doubling keeps their total cost in proportion to the rows.
_DOUBLING = 2.0
# A review is far cheaper than a plan. A plan whose sample is about to overflow is the last that can
# start afresh, so it needs no more growth than this either.
_REVIEW_GROWTH = 1.25
_SETTLING_GROWTH = 8.0  # After this, the rows from before a change have little say.
# A class is news once it has grown this much, and is this share of all weight or these many rows.
_CLASS_GROWTH, _CLASS_SHARE, _CLASS_ROWS = 4.0, 0.01, 12
_MOST_GONE = 0.25  # Of what a plan was made from, that may be unlearned or expire before another.
_MOST_SPOILING = 0.05  # Rows that told this share have also spoiled what was kept of later rows.
_REHEARSED_ROWS = 20_000  # Enough to show whether nested lattices or words add to a forecast.
_LATEST_ROWS = 256  # That a final plan picks, to tell how far time has come.
_WINDOW_DIVISOR = 6  # Under a window, each period has its own copy of the coarser cells.
_JUDGED_ROWS = 32  # Among fewer, an outlier may go unnoticed.
_LASTING_FULLNESS = 0.75  # A plan from a sample this full is the last fresh one.
_LONG_STREAM = 8  # How many samples' worth a stream that outgrows one is expected to bring.
_TRICKLE_ROWS = 32  # In calls with fewer, the fixed cost of a call outweighs that of its rows.
_LATER_PORTION = 0.6  # Of the usual size, for an ensemble that shares its rows with older ones.
_TOKEN_BYTES = (
    2**26
)  # Of the sample. More would only slow the blend, which fits few numbers to them.
_TEXT_BYTES = 2**13  # What a row with texts is taken to need, when priority is shared out.


@dataclass(frozen=True)
class PyramidPlanner(Planner):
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

    @property
    def takes_columns(self) -> bool:
        return self._may_plan

    @property
    def _may_plan(self) -> bool:
        return self.replan and self.sample is not None and not self.paused

    @property
    def kernels(self) -> Sequence[str]:
        return FIRST_FIT_KERNELS

    @property
    def reads_words(self) -> bool:
        return True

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

    def _less(self, sample: Sample, rows: Batch) -> "PyramidPlanner":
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
        if not self._may_plan:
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
        assert isinstance(other, PyramidPlanner)
        if self.sample is None or other.sample is None or not self.replan:
            return replace(self, sample=None)  # No sample stands for the rows of both.
        return replace(
            self,
            sample=self.sample.joined(other.sample, positions),
            erased=self.erased or other.erased,
            broken=self.broken or other.broken,
            paused=False,
            timeline=replace(
                self.timeline, latest=max(self.timeline.latest, other.timeline.latest)
            ),
        )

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
        planner = self
        if self._awaits_class(context) and np.count_nonzero(context.totals) > 1 and not self.paused:
            context.log.note(NEW_PLAN, True, "The second class has come.")
            return self._planned(plan, sample, picked, context)
        if self._may_plan and len(sample) + len(picked):
            if reason := self.due or self._outgrown(sample, picked, context):
                context.log.note(NEW_PLAN, True, reason)
                return self._planned(plan, sample, picked, context)
            if reason := unlearned_category(plan, sample, picked, context):
                context.log.note(NEW_PLAN, True, reason)
                return self._planned(plan, sample, picked, context)
            if _has_grown(self.reviewed, context.totals, _REVIEW_GROWTH, sample):
                if plan.get(Recent) is None and self._can_forecast(sample, context):
                    context.log.note(NEW_PLAN, True, "The rows now span enough time to forecast.")
                    return self._planned(plan, sample, picked, context)
                if events_in(sample, picked) >= _DOUBLING * max(self.planned_events, LEAST_EVENTS):
                    reason = "The rare events have doubled, and they are what a plan learns from."
                    context.log.note(NEW_PLAN, True, reason)
                    return self._planned(plan, sample, picked, context)
                with blas_threads(1):
                    found = review(plan, sample, picked, self.fitted, self.passed_over, context)
                if found is Finding.PLAN:
                    planner = replace(self, settles_at=_SETTLING_GROWTH * context.totals.sum())
                    return planner._planned(plan, sample, picked, context)
                blended = np.empty(0) if found is Finding.BLEND else self.blended
                planner = replace(self, reviewed=context.totals, blended=blended)
                plan = self._settled(plan)
        sample.add(picked)
        return Revision(planner, plan)

    def _awaits_class(self, context: FitContext) -> bool:
        """Under constraints only trees answer, and those that were grown on one class never name
        another. So not even a plan that is meant to be final can stay."""
        constrained = context.classify and bool(context.directions)
        return constrained and int(np.count_nonzero(self.reviewed)) < 2

    def _can_forecast(self, sample: Sample, context: FitContext) -> bool:
        timing = context.timing
        if self.cell != "auto" or timing is None or timing.column is None:
            return False
        if reason := why_no_forecast(sample, context):
            context.log.note("a forecast", False, reason)
        return not reason

    def _settled(self, plan: PyramidPlan) -> PyramidPlan:
        """The plan, now that it answers well without the forecast for the dates so far."""
        if (forecast := plan.get(Forecast)) is None:
            return plan
        return plan.having(replace(forecast, since=self.timeline.settled(forecast.clock)))

    def _outgrown(self, sample: Sample, picked: Batch, context: FitContext) -> str:
        """Why a plan that can start afresh is due, or ""."""
        if not sample.complete:
            return ""
        grown = context.totals.sum() / self.planned_weight
        if context.bounds and context.bounds.heavy:  # Then only rows tell the growth.
            before, now = context.rows_before, context.rows_before + context.new_rows
            grown = 2.0 ** (now.bit_length() - before.bit_length())
        if grown >= _DOUBLING:
            return "The rows have doubled, and the sample still holds them all."
        if grown > _REVIEW_GROWTH and sample.fullness(picked) > 1:
            return "The sample is about to overflow, and still holds every row."
        # A review may have too few rows to show what a new class needs.
        gained_class = np.count_nonzero(context.totals) > np.count_nonzero(self.reviewed)
        if grown > _REVIEW_GROWTH and gained_class:
            return "A class has come, and the sample still holds every row."
        return ""

    def _planned(
        self, old: PyramidPlan | None, past: Sample, picked: Batch, context: FitContext
    ) -> Revision:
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
            if recent or self._can_forecast(sample, context):
                if clean:
                    timeline = replace(timeline, spoiled=-np.inf)
                timeline, plan = timeline.planning(
                    plan, earlier, sample, context, not self.replan, self.seed
                )
                planner = replace(planner, timeline=timeline)
                plan = planner._settled(plan)
        if fresh:
            seed_plan = plan
        elif (new := plan.get(Recent)) and (new := new.without(recent)).lattices:
            seed_plan = seed_plan.having(new)
        schema = context.schema
        if (worded := plan.keyed.worded if plan.keyed else ()) != schema.words:
            schema = replace(schema, words=worded)
            sample.keep_words(worded)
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
        if self._blend_is_due(context):
            with blas_threads(1):
                planner, plan = self._blended(plan, context)
        if context.timing is not None:
            rehearse = partial(self._rehearsed, context)
            sample = None if self.paused else self.sample
            timeline, plan = self.timeline.finished(plan, sample, context, rehearse, self.seed)
            planner = planner if timeline is self.timeline else changed(planner, timeline=timeline)
        # With outliers in the cells, a final plan keeps its sample to fit the blend again.
        outliers = context.bounds and self.blended is not None
        final = not (self.replan or outliers or self._awaits_class(context))
        if self.sample is not None and final:
            planner = replace(
                planner, sample=None, fitted=Marks(), timeline=planner.timeline.without_rows()
            )
        return planner, plan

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

    def _blend_is_due(self, context: FitContext) -> bool:
        if not self.sample or self.blended is None or self.paused:
            return False
        if not len(self.blended):
            return True
        if context.bounds and context.bounds.heavy:
            return False
        # Under constraints, and with rare events, new rows reach the answer mainly by the blend.
        leads = bool(context.directions or self.planned_events)
        unsettled = self.blended.sum() < self.settles_at
        growth = _REVIEW_GROWTH if leads or unsettled else _DOUBLING
        return _has_grown(self.blended, context.totals, growth, self.sample)


def _misleading(sample: Sample, context: FitContext) -> bool:
    """Whether the rows that a plan is made from may hold outliers."""
    bounds = context.bounds
    return len(sample) < _JUDGED_ROWS or bool(bounds and not bounds.whole)


def _nearly_full(sample: Sample) -> bool:
    return not sample.complete or sample.fullness() > _LASTING_FULLNESS


def _has_grown(then: Floats1, now: Floats1, growth: float, sample: Sample) -> bool:
    """Whether all the weight has grown so much since the totals `then`, or some classes have."""
    total = now.sum()
    if total >= growth * then.sum():
        return True
    if len(now) == 1:
        return False
    then = np.append(then, np.zeros(max(len(now) - len(then), 0)))[: len(now)]
    grown = now @ (now > _CLASS_GROWTH * then)
    # The sample keeps every row of a rare class.
    return bool(grown and grown > total * min(_CLASS_SHARE, _CLASS_ROWS / sample.n_rows_seen))
