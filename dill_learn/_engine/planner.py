"""How plans come to be: a `Layout` starts a `Planner`, which watches the rows go by."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.lasting import Lasting
from dill_learn._core.table import Table
from dill_learn._data import Schema
from dill_learn._engine.batch import Batch
from dill_learn._engine.outliers import Bounds
from dill_learn._engine.periods import Window
from dill_learn._engine.plan import Fetch, Plan
from dill_learn._engine.planning_log import Log
from dill_learn._engine.timing import Timing, column_name


class Intake(NamedTuple):
    """What a planner is told about a call before its rows are read.

    class_codes : the code that rows have for each of the model's classes, as they are read.
    times : the columns that may turn out to order the rows.
    window : the periods whose rows may be learned.
    """

    schema: Schema
    classify: bool
    class_codes: Floats1
    n_features: int
    max_memory: int
    times: tuple[int, ...] = ()
    window: Window | None = None


@dataclass(frozen=True)
class FitContext:
    """What a planner is told about a call, after its rows are surveyed and before any is learned.

    totals : the weight of each class, with this call's rows; for regression, (1,): all weight.
    streaming : whether more calls are expected (`partial_fit`).
    fetch : gives copies of cells, as they are when it is called.
    query : gives a plan's output for some rows, from the cells as they then are.
    timing : with this call's rows, if the model follows time.
    log : takes the planner's choices.
    loss : a regressor's.
    bounds : of the usual targets and weights, if there are outliers. Plans should ignore those.
    directions : by column, 1 if scores must never fall as it rises, and -1 if they must never rise.
    """

    schema: Schema
    classify: bool
    n_outputs: int
    totals: Floats1
    rows_before: int
    new_rows: int
    streaming: bool
    max_memory: int
    threads: int
    fetch: Fetch
    query: Callable[[Plan, Floats2], Floats2]
    log: Log
    loss: str = "squared"
    bounds: Bounds | None = None
    directions: dict[int, int] = field(default_factory=dict)
    timing: Timing | None = None

    @property
    def window(self) -> Window | None:
        return self.timing.window if self.timing else None

    def column_name(self, column: int) -> str:
        """For the log."""
        return column_name(self.schema, column)


@dataclass(frozen=True)
class Revision:
    """A planner's decision: how the model goes on.

    fresh : forget every cell first.
    seed : rows from the past, learned by `seed_plan` (by default `plan`) ahead of the call's.
    schema : the one to read later rows by, if the plan has no use for some columns' words.
    """

    planner: "Planner"
    plan: Plan
    fresh: bool = False
    seed: Batch | None = None
    seed_plan: Plan | None = None
    schema: Schema | None = None


class Planner(ABC):
    """The rows and counts from which a model's plans are made. Planners are stored."""

    @property
    def takes_columns(self) -> bool:
        """Whether `revise` can be given rows with more columns, at the end, than it had before."""
        return False

    @property
    def kernels(self) -> Sequence[str]:
        """Those that a first fit is likely to need, as for `precompile.expect`."""
        return ()

    @property
    def reads_words(self) -> bool:
        """Whether its plans learn from words and from wide sparse input."""
        return False

    @property
    def watched_words(self) -> tuple[int, ...]:
        """Columns that the plan reads as categories, and whose words its picks must carry."""
        return ()

    @property
    def forgets(self) -> bool:
        """Whether it was asked to follow a stream that drifts."""
        return False

    @property
    def follows_time(self) -> bool:
        """Whether it takes a `timing`. Its picks must then include a call's latest rows."""
        return False

    @property
    def keeps_constraints(self) -> bool:
        """Whether its plans are sure to follow `FitContext.directions`."""
        return False

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """What it holds now."""

    @property
    def reserved(self) -> int:
        """The bytes of `max_memory` that cells may not use."""
        return self.nbytes

    @abstractmethod
    def picker(self, intake: Intake) -> Callable[[Batch], Batch]:
        """A small, picklable function that keeps the rows of a batch that the planner wants.

        It runs on each part, and again on joined picks, in order. Its result is bounded, and
        the same however the rows were divided. To save copying, it may have two methods.
        `narrowed(picks)` drops from each pick the rows that joining them would. `after(picks)` is
        a picker for further parts, which passes over the rows that these picks rule out.
        """

    @abstractmethod
    def revise(self, plan: Plan | None, picked: Batch, context: FitContext) -> Revision:
        """Decide on the plan for a call. Of `self`, only `tables()` may be changed."""

    def tables(self) -> Sequence[Table]:
        """What it changes in place, as a sample too large to copy. A failed call restores them."""
        return ()

    def finish(self, plan: Plan, context: FitContext) -> tuple["Planner", Plan]:
        """The planner and the plan to keep, once every row of a call is in the cells.

        This is the place for work that must see the sums of all rows. It runs on every call,
        so it should return at once when nothing is due. It must not change `self`.
        """
        return self, plan

    def interrupted(self) -> "Planner":
        """The planner, once it is known that some rows of the last call will never be learned."""
        return self

    def without(self, picked: Batch) -> "Planner":
        """The planner after rows are unlearned. Raises ValueError if it knows they never came."""
        return self

    def sampled_rows(self, even: bool) -> Batch | None:
        """Its sample of the rows that were learned, if it has one; or the `even` part of that."""
        return None

    def every_row(self) -> Batch | None:
        """All the rows that the model has learned, if it holds them."""
        return None

    def without_outliers(self) -> "Planner":
        """The planner after outliers are unlearned. Whatever they misled is due again, in the
        `revise` and `finish` that follow."""
        return self

    def asked_to_plan(self) -> "Planner":
        """A planner whose next `revise` makes a new plan. Raises ValueError if it cannot."""
        raise ValueError(
            "This model cannot plan again on request. That takes a Pyramid, without forgetting."
        )

    def emptied(self) -> "Planner":
        """For a model with no rows, which keeps to the present plan until it is merged."""
        return self

    def merged(self, other: "Planner", positions: np.ndarray | None) -> "Planner":
        """For the rows of both. The other's class k becomes `positions[k]`."""
        return self


class Layout(Lasting, BaseEstimator, ABC):
    """Base of `Pyramid` and `Grid`."""

    @abstractmethod
    def _start(self, cell: Any, forgetting: float | str | None, seed: int) -> Planner:
        """Check the settings, and return the planner for a new model."""
