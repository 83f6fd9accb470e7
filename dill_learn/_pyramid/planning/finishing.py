"""The blend and the summed lattices' step that are kept: fitted once the cells hold every row."""

from dataclasses import replace
from typing import cast

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Fetch
from dill_learn._engine.planning_log import Gain
from dill_learn._engine.requests import Output
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.blend_sample import BlendSample
from dill_learn._pyramid.planning.blending import fit_blend
from dill_learn._pyramid.planning.boosting import Schedule
from dill_learn._pyramid.planning.effort import EFFORTS
from dill_learn._pyramid.planning.newton import stepped
from dill_learn._pyramid.planning.noise import fit_intervals
from dill_learn._pyramid.planning.responses import response_of
from dill_learn._pyramid.planning.sample_split import SampleSplit
from dill_learn._pyramid.sample import Marks

_BLEND_COST = 0.002  # Of the loss. Trees alone must gain this to be worth their time in predicting.
_ENOUGH_ROWS = 5000  # Under constraints, fewer rows still get as many trees as these would.
_MOST_PRIOR_SHARE = 0.1  # Of those rows: the most that a leaf is held back by.


def cells_for(plan: PyramidPlan, X: Floats2, fetch: Fetch) -> Shard:
    """Copies of the cells that these rows read."""
    return fetch({name: message.keys for name, message in plan.ask(X).items()})


def _without(plan: PyramidPlan, X: Floats2, rows: Batch, sample: BlendSample) -> Shard:
    """The cells for `X`, as they would be had they not learned these held-out rows."""
    split = sample.split
    shard = cells_for(plan, X, split.context.fetch)
    plan.learn(shard, replace(rows, weight=-rows.weight / split.shares(rows)), split.threads, 0)
    refill = sample.excess(split.train) * len(rows) / len(split.train)
    if refill.any():
        favoured = replace(split.train, weight=refill).take(refill > 0)
        plan.learn(shard, favoured, split.threads, 0)
    return shard


def _nested_means(plan: PyramidPlan, sample: BlendSample) -> list[Floats2]:
    """What the nested lattices would say of the held-out rows, had they not learned them."""
    split = sample.split
    nested = replace(plan.only(plan.nested), floor=plan.floor)
    asked = [X for X in (split.validation.X, sample.ahead) if X is not None]
    if split.has_copies or any(ensemble.missed for ensemble in plan.ensembles):
        # The cells hold these rows' near copies too, or learned them with weights that are not
        # kept.
        shard = Shard()
        nested.learn(shard, split.train, split.threads, 0)
    else:
        shard = _without(nested, np.vstack(asked), split.validation, sample)
    return [nested.query(shard, X, Output(), split.threads) for X in asked]


def _words_of_sample(keyed: Keyed, sample: BlendSample) -> dict[str, SumTable]:
    """Word cells of one row for each set of near copies. The real ones have the other rows' words,
    so taking that row out with the weight of all would leave some, and overdraw others."""
    words = replace(keyed, lattices=tuple(one for one in keyed.lattices if one.kind == "words"))
    tables = {name: SumTable(width) for name, width in words.widths(sample.outputs.n).items()}
    rows = replace(sample.rows, weight=sample.single_weight)
    words.learn(tables.__getitem__, rows, sample.outputs, sample.split.threads)
    return tables


def _mean(plan: PyramidPlan, row: Floats2, fetch: Fetch) -> Floats1 | None:
    """The mean target of all rows, from the root of a nested lattice."""
    ensemble = min(plan.ensembles, key=lambda one: one.missed)
    lattice = ensemble.lattices[0]
    root = lattice.geometry.keys(ensemble.encoding.view(row))[0]
    table = fetch({lattice.name: root}).tables.get(lattice.name)
    if not isinstance(table, SumTable) or not len(table):
        return None
    first, cell = lattice.width(0), table.values[0]
    return cell[first :: lattice.width(1) - first] / cell[0] * ensemble.scale + ensemble.centre


def _schedule(
    sample: BlendSample, effort: str, skill: float, clarity: float, budget: int
) -> Schedule:
    """Constrained trees answer alone, so they must learn from however few rows there are."""
    n_rows, n_scores = sample.n_train, sample.response.loss.n_scores
    if not sample.split.context.directions:
        return EFFORTS[effort].blend(n_rows, n_scores, skill, clarity, budget)
    schedule = EFFORTS[effort].blend(max(n_rows, _ENOUGH_ROWS), n_scores, skill, clarity, budget)
    most = _MOST_PRIOR_SHARE * n_rows
    return replace(
        schedule, ridge=min(schedule.ridge, most), least_rows=min(schedule.least_rows, most / 2)
    )


def with_final_blend(
    old: PyramidPlan, split: SampleSplit, effort: str, budget: int, seed: int, fitted: Marks | None
) -> tuple[PyramidPlan, Floats2 | None]:
    """The plan and, if it has changed, its prediction of the held-out rows.

    It has no blend if no part needs one, and trees add nothing to the nested lattices.

    fitted : the rows that the present blend was fitted on, if it may stay.
    """
    plan, context = old, split.context
    keyed, summed = plan.keyed, plan.summed
    response = response_of(split, keyed, bool(keyed and keyed.worded))
    if response is None:
        return plan, None
    sample = BlendSample(split, response, seed, from_sample=False)
    tables: dict[str, SumTable] = {}
    if keyed:
        only = plan.only(keyed)
        tables |= only.tables.read(cells_for(only, sample.rows.X, context.fetch))
        if split.has_copies and keyed.worded:
            tables |= _words_of_sample(keyed, sample)
    if summed and summed.learns:
        shard = _without(plan.only(summed), split.validation.X[:1], split.validation, sample)
        sums = summed.sums(cast(SumTable, shard.tables[summed.name]))
        summed = stepped(summed, sums, split.train, split.validation)
        plan = plan.having(summed)
        tables |= plan.only(summed).tables.read(shard)
    nested = _nested_means(plan, sample)
    means = response.covered(nested[0])
    skill = 1 - sample.held_loss(means) / (sample.spread + 1e-300)
    clarity = sample.signal_to_noise(response.loss.link(means))
    schedule = _schedule(sample, effort, skill, clarity, budget)
    mean = _mean(plan, split.validation.X[:1], context.fetch) if response.loss.positive else None
    new = fit_blend(sample, keyed, summed, tables, nested, schedule, mean=mean)
    gain = Gain(new.nested_loss - new.loss).over(new.nested_loss)
    needed = keyed or summed or context.directions or sample.has_few_events
    if needed or context.log.weigh("a blend of trees", gain, _BLEND_COST):
        plan, held = plan.having(new.blend), response.spread_over(new.held_means, plan.n_outputs)
    else:
        plan, held = plan.without(Blend), nested[0]
    if fitted is not None and _is_worse(old, sample, held, ~fitted.has(split.validation.keys)):
        return old, None
    plan = replace(plan, calibration=None)
    if plan.intervals is None:
        return plan, held
    intervals = fit_intervals(split.validation, held, context.schema.kinds, budget, seed)
    intervals = replace(intervals, clock=plan.intervals.clock, later=plan.intervals.later)
    return replace(plan, intervals=intervals), held


def _is_worse(old: PyramidPlan, sample: BlendSample, said: Floats2, recent: np.ndarray) -> bool:
    """Whether the `old` plan does better than what the new one `said` of the held-out rows, on the
    `recent` ones, which neither was fitted on."""
    split, response = sample.split, sample.response
    rows = split.validation.take(recent)
    y, weight = response.of(rows)
    if not weight.any() or split.has_copies:
        return False
    old = replace(old, calibration=None)
    before = old.query(_without(old, rows.X, rows, sample), rows.X, Output(), split.threads)
    losses = [
        response.loss.deviances(response.covered(means), y) for means in (before, said[recent])
    ]
    gain = Gain.of(losses[1] - losses[0], weight, errors=2.0)
    gain = gain.over(float(np.average(losses[1], weights=weight)))
    return split.context.log.weigh("the earlier blend, over a new one", gain, 0.0)
