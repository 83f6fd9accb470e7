"""Planning a pyramid whose cells are the user's estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from dill_learn._core.table import Table
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Plan
from dill_learn._engine.planner import FitContext, Intake, Planner, Revision
from dill_learn._pyramid.lattices.hosted import POOL_SIZES, Hosted
from dill_learn._pyramid.lattices.nested.geometry import MOST_LEVELS, Geometry
from dill_learn._pyramid.lattices.pools import pool_bytes
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planner import PyramidPlanner
from dill_learn._pyramid.sample import Marks
from dill_learn.cells.base import Cell

_LEAST_SAMPLE_ROWS = 50  # A sample places a cell only if it has this many rows in it.
_CELL_ROWS = 10_000  # The most rows that a cell is planned to get, which bounds the time of a fit.
_LEAST_POOL = 1_000  # However many rows come, each cell has memory for this many of its own.
# Bytes of fitted estimators for each byte of rows, however large the budget.
_MOST_CACHE_RATIO = 4096
_POOLS = "pools"


@dataclass(frozen=True)
class HostingPlanner(Planner):
    """Plans the vector cells as ever, and hosts the estimators on one of their lattices."""

    vectors: PyramidPlanner
    cell: Cell

    @property
    def takes_columns(self) -> bool:
        return self.vectors.takes_columns

    @property
    def nbytes(self) -> int:
        return self.vectors.nbytes

    @property
    def reserved(self) -> int:
        return self.vectors.reserved

    def picker(self, intake: Intake) -> Callable[[Batch], Batch]:
        return self.vectors.picker(intake)

    def tables(self) -> Sequence[Table]:
        return self.vectors.tables()

    def interrupted(self) -> Planner:
        return replace(self, vectors=replace(self.vectors, broken=True))

    def asked_to_plan(self) -> Planner:
        return replace(self, vectors=cast(PyramidPlanner, self.vectors.asked_to_plan()))

    def revise(self, plan: Plan | None, picked: Batch, context: FitContext) -> Revision:
        # The planner of the vector cells reads only the nested part, and may drop the rest.
        revision = self.vectors.revise(plan, picked, context)
        planned = cast(PyramidPlan, revision.plan)
        vectors = cast(PyramidPlanner, revision.planner)
        if not vectors.replan:  # No blend is to come.
            vectors = replace(vectors, sample=None, fitted=Marks())
        planner = HostingPlanner(vectors, self.cell)
        if plan is None or revision.fresh:
            sample = Batch.join([picked, revision.seed] if revision.seed else [picked])
            hosted = self._hosted(planned, sample, context)
            # The vector cells' errors say little of the estimators'.
            return Revision(
                planner, replace(planned, hosted=hosted, intervals=None), True, revision.seed
            )
        if planned.hosted is None:
            planned = replace(planned, hosted=cast(PyramidPlan, plan).hosted, intervals=None)
        return replace(revision, planner=planner, plan=planned)

    def _hosted(self, vectors: PyramidPlan, sample: Batch, context: FitContext) -> Hosted:
        ensemble, seed = vectors.ensembles[0], self.vectors.seed
        encoding, room = ensemble.encoding, context.max_memory / 2
        n_rows = (context.rows_before + context.new_rows) * (2 if context.streaming else 1)
        row_bytes = pool_bytes(1, 0, len(encoding.signals.kinds) + 1)
        ratio = float(np.clip(room / (n_rows * row_bytes), 1, _MOST_CACHE_RATIO))
        # However many rows come, each cell must have memory for some of its own.
        share = max(
            _CELL_ROWS / n_rows,
            _LEAST_POOL * row_bytes / room,
            _LEAST_SAMPLE_ROWS / len(sample),
        )
        lattice = max(
            (lattice.geometry for lattice in ensemble.mixture.lattices), key=lambda g: g.depths[-1]
        )
        geometry = _finely_levelled(lattice, seed)
        keys, counts = np.unique(geometry.keys(encoding.view(sample.X)), return_counts=True)
        crowded, size = keys[counts > share * len(sample)], int(POOL_SIZES[0])
        return Hosted(self.cell, encoding, geometry, crowded, size, ratio, seed)


def _finely_levelled(lattice: Geometry, salt: int) -> Geometry:
    """The same steps, with a level for about each bit of depth."""
    depths = np.linspace(0, min(lattice.depths[-1], MOST_LEVELS - 1), MOST_LEVELS)
    steps, first = np.unique(np.interp(depths, lattice.depths, lattice.steps).astype(int), True)
    return Geometry(lattice.axes, lattice.bits, steps, depths[first], salt, MOST_LEVELS, False)
