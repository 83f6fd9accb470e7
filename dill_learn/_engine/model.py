"""A model: a small head that the coordinator keeps, and a store of cells."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._engine.classes import Classes
from dill_learn._engine.plan import Plan
from dill_learn._engine.planner import Planner
from dill_learn._engine.reader import Reader
from dill_learn._engine.store import Store

HEAD_BYTES = 2**14  # An allowance for labels, names and history.


@dataclass(frozen=True)
class Moment:
    """A line of the history. `score` is on rows that had not been learned yet, or NaN."""

    rows: int
    seconds: float
    cells: int
    nbytes: int
    score: float


@dataclass(frozen=True)
class Head:
    """All of a model but its cells. It is replaced, in step with the store, after each round.

    plan : None until the first rows come.
    totals : the weight learned of each class; for regression, (1,): all weight.
    flat : whether a regressor's y has one dimension.
    coarsened : what has been given up to stay within `max_memory`.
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
    history: tuple[Moment, ...] = ()
    coarsened: tuple[str, ...] = ()

    @property
    def nbytes(self) -> int:
        return HEAD_BYTES + self.planner.nbytes + (self.plan.nbytes if self.plan else 0)


@dataclass
class Model:
    """`journal` is for checkpoints: it records which calls the model has learned, and how far."""

    head: Head
    store: Store
    journal: Any = None

    @property
    def plan(self) -> Plan:
        if self.head.plan is None:
            raise ValueError("The model has not learned any rows.")
        return self.head.plan

    def size(self) -> tuple[int, int]:
        """Cells, and bytes with the head's."""
        loads = self.store.loads()
        return (
            sum(load.n_cells for load in loads),
            sum(load.nbytes for load in loads) + self.head.nbytes,
        )
