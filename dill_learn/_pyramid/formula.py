"""The formula of a prediction: how a plan's parts and stages are joined into one graph."""

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._pyramid.composition import Composition
from dill_learn._pyramid.graph.arithmetic import Bound, Calibrate, Given, WeightedSum
from dill_learn._pyramid.graph.base import Node
from dill_learn._pyramid.graph.fading import FadingAnswer, FadingCells
from dill_learn._pyramid.graph.nested import nested_answer
from dill_learn._pyramid.graph.stage import Formula
from dill_learn._pyramid.intervals import allowed_range

#: What hosted estimators answered, and the weight that it gets. The caller gives both.
HOSTED_OUTPUTS, HOSTED_WEIGHTS = Given(), Given()


def graph_of(plan: Composition) -> Formula:
    first: Node | None = None
    if plan.nested:
        first = nested_answer(plan.nested, plan.n_outputs)
    elif plan.fading:
        first = FadingAnswer(FadingCells(plan.fading, plan.outputs))
    answer, stages = first, []
    for stage in plan.stages:
        answer = stage.answer(answer, plan)
        stages.append((stage, answer))
    if answer is None:
        raise ValueError("This plan has no part or stage that gives an answer.")
    if plan.hosted:
        answer = WeightedSum((HOSTED_OUTPUTS, answer), HOSTED_WEIGHTS)
    if plan.calibration:
        answer = Calibrate(answer, plan.calibration)
    elif plan.limits is not None or plan.floor is not None:
        answer = Bound(answer, *_bounds(plan))
    return Formula(first, tuple(stages), answer)


def _bounds(plan: Composition) -> Floats2:
    """The least and the greatest prediction of each target, (2, targets)."""
    bounds = allowed_range(plan.limits, plan.n_outputs, moving=bool(plan.fading))
    if plan.floor is not None:
        bounds = np.array([plan.floor, np.maximum(bounds[1], plan.floor)])
    return bounds
