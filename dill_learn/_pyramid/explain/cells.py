"""The reader behind `explain`: lines whose weights sum to 1, and that add up to the answer."""

from collections.abc import Sequence

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._engine.explanation import Share, by_row
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.explain.blend_cells import BlendCells
from dill_learn._pyramid.explain.nested_cells import nested_shares
from dill_learn._pyramid.graph.arithmetic import Bound
from dill_learn._pyramid.graph.base import Rows
from dill_learn._pyramid.graph.stage import Formula, PlanParts
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn._pyramid.lattices.part import Outputs


def explanations(graph: Formula, rows: Rows, plan: PlanParts) -> np.ndarray:
    each = (Rows(rows.X[i : i + 1], rows.tables) for i in range(len(rows)))
    return by_row([_lines(graph, row, plan) for row in each])


def _lines(graph: Formula, row: Rows, plan: PlanParts) -> list[Share]:
    """Each stage, and a bound that holds the answer back, ends with a line for what it changed."""
    lines: list[Share] = []
    number = 0
    nested = plan.get(Nested)
    if graph.first and nested:
        outputs = Outputs(plan.classify, plan.n_outputs)
        lines += nested_shares(nested.ensembles, graph.first, row, outputs)
        number = len(nested.lattices)
    for stage, answer in graph.stages:
        say = stage.say if lines else 1.0
        pulls = []
        if isinstance(stage, Blend):
            cells = BlendCells(stage, plan.get(Keyed), answer, row, plan.n_outputs)
            pulls = [pull._replace(lattice=number + pull.lattice) for pull in cells.shares()]
            say, number = cells.say, number + cells.n_lattices
        lines = [*_weighed(lines, 1 - say), *_weighed(pulls, say)]
        lines.append(_rest(lines, row[answer][0], number, type(stage).__name__.lower(), say))
        number += 1
    bound = graph.output
    if isinstance(bound, Bound) and (row[bound] != row[bound.source]).any():
        lines = _weighed(lines, 0.5)
        lines.append(_rest(lines, row[bound][0], number, "bound", 0.5))
    return lines


def _weighed(lines: Sequence[Share], factor: float) -> list[Share]:
    return [line._replace(weight=factor * line.weight) for line in lines if factor]


def _rest(lines: Sequence[Share], answer: Floats1, number: int, kind: str, weight: float) -> Share:
    """The line that brings the others to `answer`."""
    rest = answer - sum(line.weight * line.output for line in lines)
    return Share(number, 0, kind, np.nan, weight, rest / weight, ())
