"""Giving up trees and the rules of lattices, which cannot be coarsened as cells can.

They were planned to fit, but generations add up, and `max_memory` can be lowered.
"""

from dataclasses import replace
from typing import TypeVar

from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.composition import Composition
from dill_learn._pyramid.forecast import Forecast
from dill_learn._pyramid.lattices.as_of import AsOf
from dill_learn._pyramid.lattices.recent import Recent

_TREE_SHARE = 0.5  # Of the memory for the plan and the cells.

P = TypeVar("P", bound=Composition)


def pruned(plan: P, room: int) -> tuple[P, str] | None:
    """A smaller plan and what it gave up, if its rules take too much of `room` bytes."""
    summed, n_outputs = plan.summed, plan.n_outputs
    size = 0
    if summed:
        size = summed.nbytes(n_outputs) + 16 * sum(summed.widths(n_outputs).values())
        if summed.learns and size > _TREE_SHARE * room:
            return plan.having(summed.without_cells()), "the summed lattices stopped learning"
    nested = plan.nested
    if nested and len(nested.ensembles) > 1 and nested.nbytes(n_outputs) > _TREE_SHARE * room:
        fewer = plan.having(nested.with_fewer_ensembles())
        return fewer, "an older generation of nested lattices was given up"
    size += sum(stage.nbytes for stage in plan.stages)
    if not (plan.nested and plan.stages) or size <= _TREE_SHARE * room:
        return None
    if plan.blend and plan.blend.monotone:
        return _with_fewer_trees(plan, plan.blend)
    bare = replace(plan, parts=(), stages=()).having(plan.nested)
    return bare, "all but the nested lattices were given up"


def _with_fewer_trees(plan: P, blend: Blend) -> tuple[P, str] | None:
    """For a plan whose blend must stay, since the nested lattices keep no constraint."""
    if plan.get(Forecast):
        return plan.without(Forecast, Recent, AsOf), "the forecast was given up"
    if not len(blend.trees):
        return None
    count = len(blend.trees) // 2
    return plan.having(blend.with_first_trees(count)), f"the blend was cut to {count} trees"
