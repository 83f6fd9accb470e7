"""Fitting the forecast again on the current sample, and deciding whether to take it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._engine.planning_log import Gain
from dill_learn._pyramid.forecast import Forecast, Term
from dill_learn._pyramid.lattices.recent import TICKS, Recent
from dill_learn._pyramid.losses import LOG
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.planning.time.columns import DatedRows
from dill_learn._pyramid.planning.time.forecasting import (
    TreeCounts,
    final_count,
    first_trees,
    fit_forecast,
    next_count,
    scores_of,
)
from dill_learn._pyramid.planning.time.history import PastCells, Scored
from dill_learn._pyramid.planning.time.keys import tuned_terms
from dill_learn._pyramid.sample import Sample

#: From rows to learn and later rows to predict, to what a quick pyramid says of those.
Rehearsal = Callable[[Batch, Floats2], Floats2]

# Of a training row's weight, in spans of the clock. Seasons need the old rows too.
_HALF_LIFE = 0.5
_VALIDATION_SHARE = 0.15  # The latest of the rows, by which trees are counted.
_MOST_SCORED = 6000  # Of those, for the pool and the intervals.
_GUARD_EVERY = 10  # One new row in so many is held out, to compare two forecasts on.
_LEAST_NEW_ROWS = 200  # With fewer, the comparison and the count of trees would be noise.
_LEAST_ROWS, _LEAST_CLASS_ROWS = 50, 5
_BUDGET_DIVISOR = 16


def response_for(recent: Recent, rows: Batch, context: FitContext) -> Response | None:
    """None if there are not two classes to tell apart."""
    if not context.classify:
        return Response(context.loss, np.arange(context.n_outputs), recent.centre, recent.scale)
    classes = np.flatnonzero(np.bincount(rows.y[:, 0].astype(np.intp)) >= _LEAST_CLASS_ROWS)
    return Response(LOG, classes, np.zeros(1), np.ones(1)) if len(classes) > 1 else None


def for_training(rows: Batch, sample: Sample, recent: Recent) -> Batch:
    """Rows of the sample, with weights that undo its lean to rare rows and favour recent ones."""
    ticks = np.minimum(recent.clock.ticks(rows.X), recent.peak)
    recency = np.exp2((ticks - recent.now) / (TICKS * _HALF_LIFE))
    # The sample's own lean to recent rows is only half undone, or they would count for nothing.
    lean = np.sqrt(np.maximum(sample.priority.recent_chances(rows) / sample.rate, 1.0))
    weight = rows.weight * sample.shares(rows) * recency * (1.0 if sample.complete else lean)
    return replace(rows, weight=weight / weight.mean())


class Tuned(NamedTuple):
    """What is chosen now and then, on the latest rows, and kept from one forecast to the next."""

    terms: list[Term]
    counts: TreeCounts
    scored: Scored | None


@dataclass(frozen=True)
class Refit:
    """rows : in random order, weighted `for_training`. `past` has their cells, in the same
    order."""

    rows: Batch
    past: PastCells
    recent: Recent
    response: Response
    codes: tuple[int, ...]
    sample: Sample
    context: FitContext
    seed: int

    @classmethod
    def of(
        cls,
        past: PastCells,
        sample: Sample,
        recent: Recent,
        codes: tuple[int, ...],
        context: FitContext,
        seed: int,
    ) -> "Refit | None":
        """None if the rows in `past` are too few to learn from."""
        if len(past) < _LEAST_ROWS:
            return None
        rows = sample.at(past.keys)
        if context.bounds:
            usual = np.flatnonzero(np.isin(rows.keys, context.bounds.usual(rows).keys))
            rows, past = context.bounds.clipped(rows.take(usual)), past.take(usual)
        response = response_for(recent, rows, context)
        if response is None:
            return None
        rows = for_training(rows, sample, recent)
        return cls(rows, past, recent, response, codes, sample, context, seed)

    @property
    def _budget(self) -> int:
        return self.context.max_memory // _BUDGET_DIVISOR

    @cached_property
    def _times(self) -> np.ndarray:
        return self.rows.X[:, self.recent.clock.column]

    def _split(self, held: np.ndarray) -> tuple[DatedRows, PastCells]:
        order, kinds = np.argsort(held, kind="stable"), self.context.schema.kinds
        rows, n_train = self.rows.take(order), int(np.count_nonzero(~held))
        clock, directions = self.recent.clock, self.context.directions
        dated = DatedRows(rows, n_train, self.response, clock, kinds, self.codes, directions)
        return dated, self.past.take(order)

    def tuned(self, untried: set[str], rehearse: Rehearsal | None) -> Tuned:
        """By a forecast of the latest rows from the others. With `rehearse`, those are scored."""
        late = self._times >= np.quantile(self._times, 1 - _VALIDATION_SHARE, method="higher")
        if late.mean() > 0.6:  # Most rows have one time.
            late = np.arange(len(late)) % 5 == 0
        (dated, past), context = self._split(late), self.context
        first = first_trees(dated, None, self._budget, self.seed)
        terms = tuned_terms(self.recent.lattices, past.cells, dated, first.scores, context, untried)
        forecast, scores = fit_forecast(dated, past, first, terms, None, self._budget, self.seed)
        second = final_count(len(forecast.second.trees), len(self.rows), scores.shape[1])
        counts, n = TreeCounts(len(first.trees), second), dated.n_train
        if rehearse is None:
            return Tuned(terms, counts, None)
        latest = dated.rows.slice(n, n + _MOST_SCORED)
        means = self.response.loss.mean(scores[n : n + _MOST_SCORED])
        so_far = rehearse(dated.rows.slice(0, n), latest.X)
        weight = self.sample.at(latest.keys).weight * self.sample.shares(latest) / self.sample.rate
        weight *= (len(dated.rows) - n) / len(latest)  # They stand for all the rows of their time.
        latest = replace(latest, X=np.asarray(latest.X), weight=weight)
        scored = Scored(latest, so_far, self.response.spread_over(means, context.n_outputs))
        return Tuned(terms, counts, scored)

    def counted(self, old: Forecast, counts: TreeCounts, fitted_until: float) -> TreeCounts:
        """The counts, by how the `old` forecast's trees served the rows that came after it."""
        new = np.flatnonzero(self._times > fitted_until)[: 2 * _MOST_SCORED]
        if len(new) < _LEAST_NEW_ROWS:
            return counts
        best = next_count(old, self.rows.take(new), self.past.take(new))
        return counts._replace(second=final_count(best, len(self.rows), old.response.loss.n_scores))

    def forecast(
        self, terms: list[Term], counts: TreeCounts, old: Forecast | None, fitted_until: float
    ) -> Forecast:
        """A new one; or the `old` one, if that does clearly better on rows that neither has
        seen."""
        new = self._times > fitted_until
        held = new & (np.arange(len(new)) % _GUARD_EVERY == 0)
        held &= old is not None and np.count_nonzero(new) >= _LEAST_NEW_ROWS
        dated, past = self._split(held)
        first = first_trees(dated, counts.first, self._budget, self.seed)
        forecast, scores = fit_forecast(
            dated, past, first, terms, counts.second, self._budget, self.seed
        )
        n, loss = dated.n_train, self.response.loss
        y, weight = (values[n:] for values in dated.targets)
        if (
            old is None
            or not weight.any()
            or not np.array_equal(old.response.outputs, self.response.outputs)
        ):
            return forecast
        before = scores_of(old, dated.rows.X[n:], past.take(np.arange(n, len(past))))
        losses = [loss.deviances(loss.mean(said), y) for said in (before, scores[n:])]
        gain = Gain.of(losses[1] - losses[0], weight, errors=2.0)
        gain = gain.over(float(np.average(losses[1], weights=weight)))
        keeps = self.context.log.weigh("the earlier forecast, over a new one", gain, 0.0)
        return old if keeps else forecast
