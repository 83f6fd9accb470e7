"""Makes a grid's plan from the first rows, and keeps it in step with new classes and columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dill_learn._core.extremes import usual_ranges
from dill_learn._data.columns import EMPTY
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Plan
from dill_learn._engine.planner import FitContext, Intake, Planner, Revision
from dill_learn._grid.features import GridFeatures
from dill_learn._grid.plan import GridPlan
from dill_learn._grid.rules import Rules
from dill_learn._grid.space import Space
from dill_learn.cells._adaptor import Adaptor
from dill_learn.cells._compiled import CompiledCell
from dill_learn.projections import TransformerProjection

_FIRST_ROWS = 1000  # From these come the ranges for `scale`, and the means that fill gaps.
_FEW_ROWS = 100  # A transformer may refuse fewer. One cell stands in until it takes them.


def _first(batch: Batch, count: int) -> Batch:
    return batch.take(np.arange(min(count, len(batch))))  # A copy: the caller's memory is not kept.


def _tamed(rows: Batch, context: FitContext) -> Batch:
    """With outliers clipped, so that they set no range, mean or projection."""
    rows = context.bounds.clipped(rows) if context.bounds else rows
    return replace(rows, X=rows.X.clip(*usual_ranges(rows.X)))


@dataclass(frozen=True)
class GridPlanner(Planner):
    """held : every row so far, while there are too few to freeze the space.
    planned : how many rows the space was made from.
    watching : whether a column is still empty, and so has no range yet.
    """

    rules: Rules
    held: Batch | None = None
    planned: int = 0
    watching: bool = False

    @property
    def nbytes(self) -> int:
        return 0 if self.held is None else self.held.nbytes

    @cached_property
    def _awaited(self) -> int:
        """How many rows the space is frozen on."""
        projection = self.rules.projection
        return max(_FIRST_ROWS * self.rules.scale, 1 if projection is None else projection.n_rows)

    def picker(self, intake: Intake) -> Callable[[Batch], Batch]:
        wants = not self.planned or self.held is not None or self.watching
        return partial(_first, count=max(self._awaited, _FIRST_ROWS) if wants else 0)

    def revise(self, plan: Plan | None, picked: Batch, context: FitContext) -> Revision:
        assert plan is None or isinstance(plan, GridPlan)
        if plan is not None and self.held is None:
            return self._going_on(plan, picked, context)
        # Rows of a call that was interrupted are held, but were never learned.
        past = None if self.held is None else self.held.slice(0, context.rows_before)
        rows = picked if past is None else Batch.join([past, picked])
        waiting = context.streaming and len(rows) < self._awaited
        planner = replace(self, held=rows if waiting else None)
        if planner.nbytes > context.max_memory // 2:
            raise MemoryError(
                f"The first {self._awaited:,} rows are kept until the grid's projection and scale "
                f"are frozen, and would take over half of max_memory={context.max_memory:,}. "
                "Raise max_memory, lower the projection's n_rows, or begin with a larger call."
            )
        if plan is not None and waiting and len(rows) < 2 * self.planned:
            return planner._going_on(plan, picked, context)
        plan = self._plan(rows.slice(0, self._awaited) if self._awaited > 1 else rows, context)
        planner = replace(planner, planned=len(rows), watching=self._watches(context))
        return Revision(planner, plan, fresh=past is not None, seed=past)

    def _plan(self, rows: Batch, context: FitContext) -> GridPlan:
        rules = self.rules
        if isinstance(rules.cell, CompiledCell):
            rules = replace(rules, cell=rules.cell._for_task(context.classify))
        elif isinstance(rules.cell, Adaptor) and rules.cell.traits.classifies > context.classify:
            raise ValueError(
                f"The cell {rules.cell.estimator!r} is a classifier. Use a regressor as the cell, "
                "or LatticeClassifier."
            )
        rows = _tamed(rows, context)
        try:
            space = Space.of(rules, rows, context)
        except ValueError:
            few = context.streaming and len(rows) < min(self._awaited, _FEW_ROWS)
            if not (few and isinstance(rules.projection, TransformerProjection)):
                raise
            features = GridFeatures.of(context.schema.kinds, rows, rules.scale)
            space = Space(features, np.arange(0), None)
        return GridPlan(rules, space, context.classify, context.n_outputs)

    def _going_on(self, plan: GridPlan, picked: Batch, context: FitContext) -> Revision:
        planner, kinds = self, context.schema.kinds
        if kinds != plan.space.features.kinds:
            features = plan.space.features.settled(kinds, picked.X, self.rules.scale)
            plan = replace(plan, space=replace(plan.space, features=features))
            planner = replace(self, watching=self._watches(context))
        if context.n_outputs != plan.n_outputs:
            plan = replace(plan, n_outputs=context.n_outputs)
        return Revision(planner, plan)

    def _watches(self, context: FitContext) -> bool:
        return self.rules.scale and EMPTY in context.schema.kinds
