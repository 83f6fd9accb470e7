"""A model: a small state that the coordinator keeps, and a store of cells."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dill_learn._core.extremes import magnitude
from dill_learn._core.jit import Floats1
from dill_learn._engine.classes import Classes
from dill_learn._engine.outliers import Bounds, Tails
from dill_learn._engine.plan import Plan
from dill_learn._engine.planner import Planner
from dill_learn._engine.planning_log import PlanningLog
from dill_learn._engine.reader import Reader
from dill_learn._engine.store import Store
from dill_learn._engine.timing import Timing

_ALLOWANCE = 2**13  # For the history and the objects themselves, and as much for a few names.


@dataclass(frozen=True)
class HistoryEntry:
    """A line of the history. `score` is on rows that had not been learned yet, or NaN."""

    rows: int
    seconds: float
    cells: int
    nbytes: int
    score: float


@dataclass(frozen=True)
class ModelState:
    """All of a model but its cells. It is replaced, in step with the store, after each round.

    plan : None until the first rows come.
    totals : the weight learned of each class; for regression, (1,): all weight.
    flat : whether a regressor's y has one dimension.
    coarsened : what has been given up to stay within `max_memory`.
    timing : None if the model does not follow time.
    log : the planner's latest choices.
    threshold : the probability from which a classifier flags its second class, once that is tuned.
    tails : None until rows come.
    """

    reader: Reader
    planner: Planner
    plan: Plan | None = None
    classes: Classes | None = None
    n_outputs: int = 0
    flat: bool = True
    totals: Floats1 = field(default_factory=lambda: np.zeros(0))
    n_rows: int = 0
    seconds: float = 0.0
    history: tuple[HistoryEntry, ...] = ()
    coarsened: tuple[str, ...] = ()
    tails: Tails | None = None
    timing: Timing | None = None
    log: PlanningLog = field(default_factory=PlanningLog)
    threshold: float | None = None

    @property
    def target_units(self) -> np.ndarray:
        """What to divide a regressor's targets by, so that their squares are neither 0 nor inf."""
        sizes = self.tails.targets.values[:, :, 0].max(axis=1) if self.tails else np.ones(1)
        return magnitude(sizes)

    @property
    def bounds(self) -> Bounds | None:
        """Of the usual targets and weights, if the model has learned outliers."""
        return self.tails.bounds(self.totals.sum()) if self.tails else None

    @property
    def clipping(self) -> Bounds | None:
        """A model that could never take an outlier out again learns it clipped to these."""
        if self.plan is None or self.plan.additive:
            return None
        return self.bounds


@dataclass
class Model:
    """`journal` records the batches that it holds. It is None until there is one."""

    state: ModelState
    store: Store
    journal: Any = None

    @property
    def plan(self) -> Plan:
        if self.state.plan is None:
            raise ValueError("The model has not learned any rows.")
        return self.state.plan

    @property
    def overhead(self) -> int:
        """The bytes of all but the cells, the plan and the planner."""
        state = self.state
        records = (
            state.reader.schema,
            state.classes,
            state.totals,
            state.tails,
            state.timing,
            self.journal,
        )
        nbytes = sum(record.nbytes for record in records if record is not None) + state.log.nbytes
        return _ALLOWANCE + max(_ALLOWANCE, nbytes)

    def size(self) -> tuple[int, int]:
        """Cells, and bytes with the state's."""
        loads, state = self.store.loads(), self.state
        rest = self.overhead + state.planner.nbytes + (state.plan.nbytes if state.plan else 0)
        return (
            sum(load.n_cells for load in loads),
            sum(load.nbytes for load in loads) + rest,
        )
