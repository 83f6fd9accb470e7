"""How a new plan takes over from one whose cells hold more than the sample does.

Keyed lattices go on. A new ensemble of nested lattices joins the old ones, and knows the past by
the sample.
"""

from dataclasses import replace

import numpy as np

from dill_learn._engine.batch import Batch
from dill_learn._pyramid.lattices.keyed.linear import Factors, KeyedLinearLattice
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice, value_keys
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.rarity import events_in
from dill_learn._pyramid.planning.sample_split import SampleSplit
from dill_learn._pyramid.sample import Sample

#: Every ensemble learns every new row, so each adds its time and memory.
MOST_ENSEMBLES = 3
_SKILL_POWER = 8  # Merit is skill to this power, so that a slightly better ensemble leads clearly.
_ABLE_SKILL = 0.5  # The oldest ensemble with this share of the best skill stays, for its past.
_KEPT_MERIT = 0.3  # Any other needs this share of the best merit to be worth its cost.


def lasting_parts(old: PyramidPlan, sample: Sample, clean: bool) -> PyramidPlan:
    """The parts whose cells go on. If `clean`, only those whose rules name no row that has gone."""
    if not clean:
        # Under a window the oldest ensemble goes in its turn, since its rows have expired.
        ensembles = old.ensembles[1 - MOST_ENSEMBLES :] if old.window else old.ensembles
        return old.only(Nested(ensembles), old.keyed)
    if old.keyed is None:
        return old.only()
    rows = sample.rows()
    lattices = tuple(_naming_only(lattice, rows) for lattice in old.keyed.lattices)
    return old.only(replace(old.keyed, lattices=lattices))


def _naming_only(lattice: KeyedLattice, rows: Batch) -> KeyedLattice:
    """Without the factors of values that none of these rows has."""
    if not isinstance(lattice, KeyedLinearLattice) or lattice.factors is None:
        return lattice
    factors = lattice.factors
    present = np.isin(factors.keys, value_keys(rows.X, np.array([factors.column])))
    values = factors.values[np.append(present, True)]
    return replace(lattice, factors=Factors(factors.column, factors.keys[present], values))


def succeeding(
    kept: PyramidPlan, new: PyramidPlan, split: SampleSplit, seed: Batch | None, rate: float
) -> tuple[PyramidPlan, PyramidPlan, Batch | None]:
    """The plan with the ensembles that stay, the plan of its new cells, and the rows that those are
    to learn: the `seed`, which holds a row of the past with the chance `rate`."""
    missed = float(seed.weight.sum() * (1 / rate - 1)) if seed else 0.0
    ensembles = _shared(split, (*kept.ensembles, replace(new.ensembles[0], missed=missed)))
    plan = new.having(Nested(ensembles))
    keyed = plan.keyed and plan.keyed.without(kept.keyed)
    if seed is not None and events_in(split.sample):
        # It holds the rare events themselves, so at full weight it tells all that the past did.
        whole = replace(seed, weight=seed.weight / rate)
        return plan, plan.having(Nested(ensembles[-1:]), keyed), whole
    return plan, plan.having(Nested(ensembles[-1:], 1 / rate), keyed), seed


def _shared(split: SampleSplit, ensembles: tuple[Ensemble, ...]) -> tuple[Ensemble, ...]:
    """Share the output by how well each ensemble's lattices suit the rows, and how many of the
    rows it has learned. The one that knows the most of the past stays while it is any good."""
    if len(ensembles) == 1:
        return ensembles
    skills = np.array([max(split.skill(ensemble), 1e-3) for ensemble in ensembles])
    skills /= skills.max()
    missed = np.array([ensemble.missed for ensemble in ensembles])
    merits = skills**_SKILL_POWER * (1 - missed / split.context.totals.sum()).clip(1e-6)
    chosen = {len(ensembles) - 1, int(np.flatnonzero(skills > _ABLE_SKILL)[0])}
    for k in np.argsort(-merits, kind="stable"):
        if len(chosen) < MOST_ENSEMBLES and merits[k] > _KEPT_MERIT * merits.max():
            chosen.add(int(k))
    for k, skill in enumerate(skills[:-1]):
        reason = f"On the sample it has {skill:.0%} of the best generation's skill."
        split.context.log.note(f"nested lattices of generation {k + 1}", k in chosen, reason)
    whole = merits[list(chosen)].sum()
    return tuple(replace(ensembles[k], share=float(merits[k] / whole)) for k in sorted(chosen))
