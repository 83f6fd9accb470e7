"""The blend that is kept: fitted once the cells have learned every row."""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Fetch
from dill_learn._engine.requests import Output
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.blending import Blending, response_of
from dill_learn._pyramid.planning.constants import BLEND
from dill_learn._pyramid.planning.design import Design
from dill_learn._pyramid.planning.effort import EFFORTS
from dill_learn._pyramid.planning.noise import fit_intervals


def _cells(plan: PyramidPlan, X: Floats2, fetch: Fetch) -> Shard:
    return fetch({name: message.keys for name, message in plan.ask(X).items()})


def _without(plan: PyramidPlan, shard: Shard, rows: Batch, threads: int) -> Shard:
    plan.learn(shard, replace(rows, weight=-rows.weight), threads, 0)
    return shard


def _nested_means(plan: PyramidPlan, blending: Blending, fetch: Fetch) -> list[Floats2]:
    """What the nested lattices would say of the held-out rows, had they not learned them."""
    design, threads = blending.design, blending.design.situation.threads
    nested = replace(plan.only(plan.nested), floor=plan.floor)
    asked = [X for X in (design.held.X, blending.ahead) if X is not None]
    if any(ensemble.missed for ensemble in plan.ensembles):
        # These learned the past from a weighted sample, and which rows those were is not kept.
        shard = Shard()
        nested.learn(shard, design.learned, threads, 0)
    else:
        shard = _without(nested, _cells(nested, np.vstack(asked), fetch), design.held, threads)
    return [nested.query(shard, X, Output(), threads) for X in asked]


def _mean(plan: PyramidPlan, row: Floats2, fetch: Fetch) -> Floats1 | None:
    """The mean target of all rows, from the root of a nested lattice."""
    ensemble = min(plan.ensembles, key=lambda own: own.missed)
    lattice = ensemble.lattices[0]
    root = lattice.geometry.keys(ensemble.encoding.view(row))[0]
    table = fetch({lattice.name: root}).tables.get(lattice.name)
    if not isinstance(table, SumTable) or not len(table):
        return None
    first, cell = lattice.width(0), table.values[0]
    return cell[first :: lattice.width(1) - first] / cell[0] * ensemble.scale + ensemble.centre


def with_final_blend(
    plan: PyramidPlan, design: Design, effort: str, fetch: Fetch, budget: int, seed: int
) -> PyramidPlan:
    """It has no blend if no part needs one, and trees add nothing to the nested lattices."""
    keyed, summed = plan.keyed, plan.summed
    if (response := response_of(design, keyed, bool(keyed and keyed.worded))) is None:
        return plan
    blending = Blending(design, response, seed)
    tables: dict[str, SumTable] = {}
    if keyed:
        only = plan.only(keyed)
        tables |= only.tables.read(_cells(only, blending.rows.X, fetch))
    if summed and summed.learns:
        only = plan.only(replace(summed, deferring=False))
        shard = fetch({summed.name: summed.stored_keys})
        tables |= only.tables.read(_without(only, shard, design.held, design.situation.threads))
    nested = _nested_means(plan, blending, fetch)
    means = response.covered(nested[0])
    skill = 1 - blending.held_loss(means) / (blending.spread + 1e-300)
    clarity = blending.signal_to_noise(response.loss.link(means))
    schedule = EFFORTS[effort].blend(
        blending.n_learned, response.loss.n_scores, skill, clarity, budget
    )
    mean = _mean(plan, design.held.X[:1], fetch) if response.loss.positive else None
    fitted = blending.fit(keyed, summed, tables, nested, schedule, mean=mean)
    pays = fitted.loss < (1 - BLEND.least_gain) * fitted.nested_loss
    plan = plan.having(fitted.blend) if keyed or summed or pays else plan.without(Blend)
    plan = replace(plan, calibration=None)
    if plan.intervals is None:
        return plan
    held = response.spread_over(fitted.held_means, plan.n_outputs) if plan.blend else nested[0]
    intervals = fit_intervals(design.held, held, design.situation.schema.kinds, budget, seed)
    intervals = replace(intervals, clock=plan.intervals.clock, later=plan.intervals.later)
    return replace(plan, intervals=intervals)
