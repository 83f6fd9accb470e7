"""The contract between the engine and a layout.

A `Layout` is what the user asks for. It starts a `Planner`, which watches the rows go by and
makes `Plan`s. A plan holds all the mathematics and no cells; a store holds the cells and no
mathematics.

`Plan` is what every layout must give the engine. What only some plans can do, they hand out as an
object, such as `Plan.additive`, which is None for the others.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._engine.batch import Batch
from dill_learn._engine.messages import Messages
from dill_learn._engine.requests import Output, Request, Support
from dill_learn._engine.shard import Shard

Census = dict[str, np.ndarray]  # Sizes that add up over shards, name by name.

#: Copies of the cells that have these distinct keys, by table. Absent cells are left out.
Fetch = Callable[[dict[str, Keys1]], Shard]


class Plan(ABC):
    """Frozen rules for locating, teaching and asking cells. Plans are stored and pickled.

    To predict:            ask -> route -> answer -> route back -> combine
    To learn:              updates -> route -> add_updates
    To learn, if coupled:  ask -> route -> answer -> route back -> updates -> route -> add_updates

    Only `conform`, `add_updates` and `learn` change a shard, and they do so in place. Everything
    must be repeatable, since lost work is done again.
    """

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The size of the plan itself. It must be cheap to read."""

    @abstractmethod
    def ask(self, X: Floats2) -> Messages:
        """The questions that these rows put to cells."""

    @abstractmethod
    def answer(self, shard: Shard, questions: Messages) -> Messages:
        """An item for each item asked, in order, whether or not its cell exists."""

    @abstractmethod
    def combine(
        self, X: Floats2, asked: Messages, answers: Messages, request: Request
    ) -> np.ndarray:
        """A result for each row, from `asked = ask(X)` and its answers."""

    def answers(self, kind: type[Request]) -> bool:
        """Whether `combine` and `query` take this kind of request."""
        return kind in (Output, Support)

    @abstractmethod
    def updates(self, batch: Batch, asked: Messages, answers: Messages) -> tuple[Messages, float]:
        """What cells must learn from a batch, and the batch's mean squared error beforehand.

        Unless learning is coupled, the messages are empty and the error is not used. The batch
        may then be any run of rows. If it is coupled, the batch is one whole batch.
        """

    @abstractmethod
    def add_updates(self, shard: Shard, updates: Messages) -> None:
        """Teach the shard's cells, creating them as needed."""

    @abstractmethod
    def conform(self, shard: Shard) -> None:
        """Bring a shard from the model's previous plan to this one: more classes, fewer levels."""

    def same_tables(self, previous: "Plan") -> bool:
        """Whether cells learned by `previous` suit this plan as they are, without `conform`."""
        return previous is self

    @property
    def row_bytes(self) -> float:
        """The most that one row can add to those tables whose size the plan does not bound."""
        return 0.0

    @abstractmethod
    def census(self, shard: Shard) -> Census:
        """What `within` needs to know of one shard."""

    @abstractmethod
    def within(self, census: Census, budget: int) -> tuple["Plan", str]:
        """A plan whose cells fit in `budget` bytes (`self` if they do), and what was given up.

        A layout that cannot shrink raises MemoryError. The answer must not depend on how cells
        are sharded.
        """

    @abstractmethod
    def n_parameters(self, census: Census) -> int:
        """How many numbers the cells hold."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Plain facts for people: text and numbers by name."""

    def query(self, shard: Shard, X: Floats2, request: Request, threads: int) -> np.ndarray:
        """`combine`, when one shard holds every cell. Layouts may have a quicker way."""
        asked = self.ask(X)
        return self.combine(X, asked, self.answer(shard, asked), request)

    @abstractmethod
    def learn(self, shard: Shard, batch: Batch, threads: int, budget: int) -> None:
        """What `updates` and `add_updates` would do, when one shard holds every cell.

        A layout that can refuse rows at this stage, for `budget` or any other reason, must
        leave the shard as it was when it does.
        """

    # What only some plans have.

    @property
    def additive(self) -> "Additive | None":
        return None

    @property
    def coupling(self) -> "Coupling | None":
        return None

    @property
    def cache_headroom(self) -> float | None:
        """If cells fit a model when first asked, and keep it, then asking is slow and takes
        memory. They are sure to fit in a budget of this many times the bytes that they hold."""
        return None

    def spanning(self, ends: Floats2) -> "Plan":
        """The plan, once the targets have reached these least and greatest values, (2, outputs)."""
        return self

    def importances(self) -> Floats1 | None:
        """If the planner chose among the columns, a share for each. They sum to 1."""
        return None

    def token_importances(self, column: int, tokens: Keys1, fetch: Fetch) -> Floats1:
        """How much each of these distinct tokens of a column of words tells, in any unit."""
        return np.zeros(len(tokens))


class Coupling(Protocol):
    """What cells learn depends on the model's output, so rows are learned in order."""

    @property
    def batch_size(self) -> int:
        """Each call's rows are learned in consecutive batches of this many."""

    def repeats(self, errors: Sequence[float]) -> bool:
        """Whether a batch is taught once more, given the error before each round so far."""


class Additive(ABC):
    """Cells are plain sums: negative weights take rows out, and two models' shards add up."""

    @property
    @abstractmethod
    def planned_outputs(self) -> int:
        """How many classes there were when the plan was made."""

    @property
    @abstractmethod
    def knows_every_row(self) -> bool:
        """False if some cells know earlier rows only by a sample: subtraction is then inexact."""

    @abstractmethod
    def sums(self, batches: Iterable[Batch]) -> Messages:
        """The `updates` of all these rows together. Only one batch is held at a time."""

    @abstractmethod
    def sums_nbytes(self, n_rows: int) -> float:
        """A generous guess at the size of the `sums` of this many rows. It may be infinite."""

    @abstractmethod
    def with_outputs(self, n_outputs: int) -> Plan:
        """The same plan, with classes added or taken away at the end."""

    @abstractmethod
    def shared_with(self, other: Plan, n_outputs: int) -> Plan:
        """The plan that both models' cells can conform to. Raises ValueError if there is none."""

    @abstractmethod
    def taking_outputs(self, positions: np.ndarray) -> Plan:
        """A plan whose `conform` also moves a shard's class k to `positions[k]`."""
