"""The planner's side of time: what it notes of each call, and when it fits the forecast again.

Before a call is learned, its sampled rows that are later than all before them are scored, and their
recent cells are kept as they stand. After it, the pool and the intervals follow those scores, and
now and then the forecast is fitted again.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.records import changed
from dill_learn._core.threads import blas_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.periods import Window
from dill_learn._engine.planner import FitContext
from dill_learn._pyramid.forecast import Forecast
from dill_learn._pyramid.lattices.as_of import AsOf, fetched
from dill_learn._pyramid.lattices.recent import TICKS, TIMES, Recent, SpanClock, tick_keys
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.time import cutoffs
from dill_learn._pyramid.planning.time.forecasting import TreeCounts, scores_of
from dill_learn._pyramid.planning.time.history import PastCells, Scored, appended
from dill_learn._pyramid.planning.time.pooling import (
    LEAST_ROWS,
    followed,
    next_margin,
    pooled,
    with_intervals,
)
from dill_learn._pyramid.planning.time.refitting import (
    Refit,
    Rehearsal,
)
from dill_learn._pyramid.planning.time.starting import dated_rows, recent_for
from dill_learn._pyramid.sample import Sample, random_order

# A refit takes a second or two, so it waits until the history has grown by this share, in time or
# in weight. A call that brings half as much by itself gets one too: it is a whole period of a job.
_REFIT_GROWTH = 0.1
_UNSETTLED = 1 / 8  # Of the history. On older dates, the latest level is no guide.
_LONG_CALL = TICKS // 4  # Its rows are described by cutoffs within it, and not all by its start.
_SCORED_A_CALL, _SCORED_ROWS = 3000, 12_000  # Enough to place a 90% interval to half a point.
_LEAST_SCORED = 0.02  # Of the rows with cells. With fewer, a rehearsal scores the latest rows.
_MEMORY_SHARE = 0.1  # Of `max_memory`, for all that is kept here.
# Rows that have left the sample are let go in bulk, once there are this many too many.
_SPARE = 1.3


@dataclass(frozen=True)
class Timeline:
    """codes : the columns of numbers that are IDs.
    latest, previous : the time of the latest row that the cells hold, and that before the last
        call that moved it.
    past : the cells of the sample's rows, as they stood.
    waiting : rows whose cells lack what the present call adds before their cutoffs.
    scored, n_unpooled : the latest rows, and how many of them the pool has yet to follow.
    margin : by which new intervals are widened.
    counts, tuned_weight : of trees, and all the weight when they and the terms were last chosen.
    fitted_until, fitted_weight : `latest`, and all the weight, when the forecast was last fitted.
    untried : the lattices that must still show their worth.
    spoiled : the time after which `past` and `scored` owe much to rows that were unlearned.
    due : whether the forecast must be fitted again.
    rolls_back : whether rows were unlearned, which may have been the latest.
    """

    codes: tuple[int, ...] = ()
    latest: float = -np.inf
    previous: float = -np.inf
    past: tuple[PastCells, ...] = ()
    waiting: PastCells | None = None
    scored: Scored | None = None
    n_unpooled: int = 0
    margin: Floats1 = field(default_factory=lambda: np.ones(1))
    counts: TreeCounts = field(default_factory=TreeCounts)
    tuned_weight: float = 0.0
    fitted_until: float = -np.inf
    fitted_weight: float = 0.0
    untried: tuple[str, ...] = ()
    spoiled: float = np.inf
    due: bool = False
    rolls_back: bool = False

    @property
    def nbytes(self) -> int:
        return sum(kept.nbytes for kept in (*self.past, self.waiting, self.scored) if kept)

    def without_rows(self) -> "Timeline":
        """For a plan that is final."""
        return Timeline(latest=self.latest, fitted_until=self.fitted_until)

    def settled(self, clock: SpanClock) -> float:
        """The time up to which a blend of all the rows so far may answer alone. The last update's
        dates stay with the forecast, which knows the latest level of each key."""
        if not -np.inf < self.previous < self.latest:
            return self.latest
        return max(self.previous, self.latest - _UNSETTLED * (self.latest - clock.start))

    def within(self, max_memory: int) -> "Timeline":
        """If `max_memory` has been lowered, rows are let go, and later taken from the sample."""
        if self.nbytes <= 1.5 * _MEMORY_SHARE * max_memory:
            return self
        return replace(self, past=(), scored=None, n_unpooled=0)

    # Before a call's rows are learned.

    def noting(
        self, plan: PyramidPlan, picked: Batch, sample: Sample | None, context: FitContext
    ) -> tuple["Timeline", PyramidPlan]:
        """With the later of these rows, if there is a `sample` to take them; and the plan for
        them."""
        recent, timing = plan.get(Recent), context.timing
        if recent is None or timing is None or not len(picked):
            return self, plan
        times = picked.X[:, recent.clock.column]
        later = (times > self.latest) & (times <= timing.latest)
        timeline = self
        if self.waiting is not None:  # The last call was given up.
            timeline, plan = replace(self, waiting=None), plan.without(AsOf)
        if not later.any():
            return timeline, plan
        latest = picked.X[[np.flatnonzero(later)[times[later].argmax()]]]
        now = max(int(recent.clock.ticks(latest)[0]), recent.now)
        timeline = changed(timeline, latest=float(times[later].max()), previous=self.latest)
        ahead = plan.having(recent.at(now)) if now > recent.now else plan
        if sample is None or not (later := later & sample.keeps(picked)).any():
            return timeline, ahead
        rows = picked.take(np.flatnonzero(later)[np.unique(picked.keys[later], True)[1]])
        rows = rows.take(random_order(rows.keys)[: self._room(recent, context)])
        at = np.full(len(rows), recent.now)
        standing = cutoffs.as_they_stand(recent, rows, at, context)
        timeline = timeline._scoring(plan, rows, standing, sample, context)
        if now - recent.now <= _LONG_CALL:
            return changed(timeline, past=appended(self.past, standing)), ahead
        at = cutoffs.cutoffs_within(rows, recent.clock.ticks(rows.X), recent.now)
        waiting = cutoffs.as_they_stand(recent, rows, at, context)
        return replace(timeline, waiting=waiting), ahead.having(AsOf.of(recent.at(now), rows.X, at))

    def _room(self, recent: Recent, context: FitContext) -> int:
        """For how many rows cells can be kept."""
        row_bytes = 16 + 4 * sum(recent.widths(context.n_outputs).values())
        return max(int(0.8 * _MEMORY_SHARE * context.max_memory / _SPARE / row_bytes), 1)

    def _scoring(
        self, plan: PyramidPlan, rows: Batch, past: PastCells, sample: Sample, context: FitContext
    ) -> "Timeline":
        forecast = plan.get(Forecast)
        if forecast is None:
            return self
        row_bytes = 8 * (rows.X.shape[1] + 3 * context.n_outputs + 2)
        most = int(min(_SCORED_ROWS, 0.2 * _MEMORY_SHARE * context.max_memory / row_bytes) + 1)
        n = min(len(rows), _SCORED_A_CALL, most)
        weight = rows.weight * sample.shares(rows) / sample.rate * len(rows) / n
        rows = replace(rows, weight=weight).slice(0, n)
        means = forecast.response.loss.mean(scores_of(forecast, rows.X, past.take(np.arange(n))))
        so_far = context.query(plan.before_forecast, rows.X)
        rows = replace(rows, X=np.asarray(rows.X))  # Without their tokens.
        new = Scored(rows, so_far, forecast.response.spread_over(means, plan.n_outputs))
        scored = self.scored.followed_by(new, most) if self.scored else new
        return changed(self, scored=scored, n_unpooled=self.n_unpooled + n)

    def expiring(
        self, plan: PyramidPlan, window: Window, sample: Sample, picked: Batch, context: FitContext
    ) -> "Timeline":
        """Without a trace of the periods that the plan has and this `window` has not."""
        recent = plan.get(Recent)
        if recent is None or plan.window is None or not self.past:
            return self
        sample = sample.copy()
        sample.add(picked)  # Their cells have been noted already.
        past, X = _held(PastCells.join(self.past), sample)
        periods = range(plan.window.first, min(window.first, plan.window.last + 1))
        if len(past):
            past = cutoffs.without_periods(past, X, recent, periods, context)
        scored = self.scored and self.scored.take(np.flatnonzero(window.holds(self.scored.rows)))
        return replace(self, past=(past,), scored=scored, due=True)

    def unlearning(self, rows: Batch, since: float) -> "Timeline":
        """Without these rows, which have spoiled what was kept of those from `since` on."""
        scored = self.scored
        if scored:
            scored = scored.take(np.flatnonzero(~np.isin(scored.rows.keys, rows.keys)))
        return replace(self, scored=scored, spoiled=min(self.spoiled, since), rolls_back=True)

    def planning(
        self,
        plan: PyramidPlan,
        old: PyramidPlan | None,
        sample: Sample,
        context: FitContext,
        final: bool,
        seed: int,
    ) -> tuple["Timeline", PyramidPlan]:
        """For a new plan, which gets its recent lattices. Those of the `old` one go on."""
        kept = old.get(Recent) if old else None
        planned = recent_for(sample, context, kept, final, seed)
        if planned is None:
            if old is None or kept is None:
                return Timeline(), plan
            planned = kept, self.codes
        recent, codes = planned
        known = len(kept.lattices) if kept else 1  # The root needs no trial.
        untried = tuple(lattice.label for lattice in recent.lattices[known:])
        timeline = replace(self, codes=codes, untried=untried, tuned_weight=0.0, due=True)
        if old is not None and kept is not None:
            return timeline, plan.having(recent, old.get(Forecast), old.get(AsOf))
        rows = dated_rows(sample, context)
        at = cutoffs.cutoffs_within(rows, recent.clock.ticks(rows.X))
        usable = np.flatnonzero(at >= 0)[: self._room(recent, context)]
        latest = float(rows.X[:, recent.clock.column].max())
        timeline = replace(timeline, latest=latest, past=(), waiting=None, spoiled=np.inf)
        if old is not None or not len(usable):  # The cells will know the past by the sample.
            return timeline, plan.having(recent)
        as_of = AsOf.of(recent, rows.X[usable], at[usable])
        return replace(timeline, waiting=PastCells(rows.keys[usable], at[usable], {})), plan.having(
            recent, as_of
        )

    # After they are learned.

    def finished(
        self,
        plan: PyramidPlan,
        sample: Sample | None,
        context: FitContext,
        rehearse: Rehearsal,
        seed: int,
    ) -> tuple["Timeline", PyramidPlan]:
        """A `sample` of None keeps the forecast as it is."""
        recent = plan.get(Recent)
        if recent is None:
            return (Timeline() if self.nbytes else self), plan
        timeline = self
        if self.rolls_back:
            timeline, plan = self._rolled_back(plan, recent, sample, context)
        if sample is None:
            return timeline, plan
        if self.waiting is not None:
            past: tuple[PastCells, ...] = ()
            as_of = plan.get(AsOf)
            if as_of:
                waiting, X = _held(self.waiting, sample)
                waiting = cutoffs.with_sums(waiting, X, as_of, context.fetch, plan.n_outputs)
                past = (waiting,)
            timeline = replace(timeline, past=(*timeline.past, *past), waiting=None)
            plan = plan.without(AsOf)
        if timeline._is_due(recent, context):
            with blas_threads(1):
                return timeline._refitted(plan, sample, context, rehearse, seed)
        room = min(self._room(recent, context), len(sample))
        if sum(map(len, timeline.past)) > _SPARE * room:
            timeline = replace(timeline, past=(timeline._pruned(sample, room)[0],))
        forecast = plan.get(Forecast)
        if forecast and timeline.scored and timeline.n_unpooled >= LEAST_ROWS:
            forecast = pooled(forecast, timeline.scored)
            forecast = followed(forecast, timeline.scored, self.margin, self.fitted_until)
            return replace(timeline, n_unpooled=0), plan.having(forecast)
        return timeline, plan

    def _rolled_back(
        self, plan: PyramidPlan, recent: Recent, sample: Sample | None, context: FitContext
    ) -> tuple["Timeline", PyramidPlan]:
        """The present is the latest tick that still has rows."""
        ticks = np.arange(max(recent.now - 4 * TICKS, 0), recent.now + 1)
        weights = fetched(context.fetch, TIMES, tick_keys(ticks), 1)[:, 0]
        forecast, latest = plan.get(Forecast), self.latest
        now = int(ticks[weights > 1e-9 * recent.unit].max(initial=ticks[0]))
        if sample is None and forecast:
            now = max(now, TICKS)  # As an empty copy of a final plan has it.
        if now < recent.now:
            plan, latest = plan.having(recent.at(now)), -np.inf
            if sample:
                times = sample.targets().X[:, recent.clock.column]
                latest = float(times[times <= self.latest].max(initial=-np.inf))
                if forecast and forecast.since > latest:
                    plan = plan.having(replace(forecast, since=latest))
        return replace(self, latest=latest, rolls_back=False), plan

    def _is_due(self, recent: Recent, context: FitContext) -> bool:
        if self.due or self.spoiled < np.inf:
            return True
        if not -np.inf < self.fitted_until < self.latest or not context.new_rows:
            return False
        passed = np.ptp(recent.clock(np.array([self.fitted_until, self.latest])))
        grown = context.totals.sum() / max(self.fitted_weight, 1e-300) - 1
        n_rows = context.rows_before + context.new_rows
        whole_period = context.new_rows >= _REFIT_GROWTH / 2 * n_rows
        return bool(whole_period or max(passed, grown) >= _REFIT_GROWTH)

    def _pruned(self, sample: Sample, room: int) -> tuple[PastCells, Floats2]:
        """The latest rows that are still in the sample, in random order, with their columns."""
        past, X = _held(PastCells.join(self.past), sample)
        order = random_order(past.keys)
        order = order[np.sort(np.argsort(-past.cutoffs[order], kind="stable")[:room])]
        return past.take(order), X[order]

    def _refitted(
        self,
        plan: PyramidPlan,
        sample: Sample,
        context: FitContext,
        rehearse: Rehearsal,
        seed: int,
    ) -> tuple["Timeline", PyramidPlan]:
        recent = plan.get(Recent)
        old = plan.get(Forecast)
        old = old and replace(old, correction=None)  # It has seen rows that a rival is judged on.
        total = float(context.totals.sum())
        assert recent is not None
        past, scored = self._completed(recent, plan, sample, context), self.scored
        if scored:
            scored = scored.take(
                np.flatnonzero(scored.rows.X[:, recent.clock.column] < self.spoiled)
            )
        timeline = replace(
            self,
            past=(past,),
            scored=scored,
            n_unpooled=0,
            fitted_until=self.latest,
            fitted_weight=total,
            spoiled=np.inf,
            due=False,
        )
        refit = Refit.of(past, sample, recent, self.codes, context, seed)
        if refit is None:
            return timeline, plan
        sound = old is not None and self.spoiled == np.inf
        if old and sound and total < 2 * self.tuned_weight:
            terms = list(old.terms)
            counts = refit.counted(old, self.counts, self.fitted_until)
        else:
            enough = scored is not None and len(scored) >= len(past) * _LEAST_SCORED
            terms, counts, latest = refit.tuned(set(self.untried), None if enough else rehearse)
            labels, scored = [term.label for term in terms], latest or scored
            lattices = tuple(lattice for lattice in recent.lattices if lattice.label in labels)
            if len(lattices) < len(recent.lattices):
                plan = plan.having(replace(recent, lattices=lattices))
            timeline = replace(
                timeline, past=(past.only(labels),), scored=scored, untried=(), tuned_weight=total
            )
        # Under a window the old forecast must go in any case, with the rows that it was made from.
        rival = old if sound and not plan.window else None
        forecast = refit.forecast(terms, counts, rival, self.fitted_until)
        forecast = replace(forecast, since=old.since if old else self.settled(recent.clock))
        margin = self.margin
        if scored:
            if old and sound and self.scored:
                margin = next_margin(old, self.scored, margin, self.fitted_until)
            forecast = with_intervals(pooled(forecast, scored), scored, margin, context, seed)
        timeline = replace(timeline, counts=counts, margin=margin)
        return timeline, replace(plan.having(forecast), calibration=None)

    def _completed(
        self, recent: Recent, plan: PyramidPlan, sample: Sample, context: FitContext
    ) -> PastCells:
        """`past`, in random order. Cells that it lacks, or that unlearned rows spoiled, are taken
        from the sample: those of new lattices and, if it has few, those of other rows."""
        room = self._room(recent, context)
        width = recent.lattices[0].width(plan.n_outputs)
        pieces, n_rows = [], 0
        if self.past:
            past, X = self._pruned(sample, room)
            sound = np.flatnonzero(X[:, recent.clock.column] < self.spoiled)
            past, X = past.take(sound).widened(width), X[sound]
            new = [lattice for lattice in recent.lattices if lattice.label not in past.cells]
            if new and len(past):
                past = cutoffs.from_sample(recent, new, past, X, sample.even_rows(), plan.outputs)
            pieces = [past] if len(past) else []
            n_rows = len(past)
        if n_rows < min(room, len(sample)) / 2:
            rows = dated_rows(sample, context)
            at = cutoffs.cutoffs_within(rows, recent.clock.ticks(rows.X))
            lacking = (at >= 0) & ~np.isin(rows.keys, pieces[0].keys if pieces else ())
            chosen = np.flatnonzero(lacking)[: room - n_rows]
            if len(chosen):
                blank = PastCells(rows.keys[chosen], at[chosen], {})
                lattices = recent.lattices
                X, every = rows.X[chosen], sample.even_rows()
                pieces.append(cutoffs.from_sample(recent, lattices, blank, X, every, plan.outputs))
        if not pieces:
            cells = {lattice.label: np.empty((0, width), np.float32) for lattice in recent.lattices}
            return PastCells(np.empty(0, np.uint64), np.empty(0, np.int64), cells)
        past = PastCells.join(pieces)
        return past.take(random_order(past.keys))


def _held(past: PastCells, sample: Sample) -> tuple[PastCells, Floats2]:
    """The rows that the sample still has, once each, and their columns."""
    firsts = np.unique(past.keys, return_index=True)[1]
    past = past.take(firsts[sample.table.find(past.keys[firsts]) >= 0])
    return past, np.asarray(sample.at(past.keys).X)
