"""The contract of a stage, a small fitted model that reads the parts and the answer so far."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from dill_learn._core.jit import Floats1
from dill_learn._pyramid.graph.base import Node

T = TypeVar("T")


class PlanParts(Protocol):
    """What a stage sees of its plan."""

    @property
    def classify(self) -> bool: ...

    @property
    def n_outputs(self) -> int: ...

    def get(self, kind: type[T]) -> T | None:
        """The part of this class."""


class Stage(ABC):
    """Frozen rules, and no cells.

    position : stages answer in this order, and the blend is at 0.
    """

    position: ClassVar[int] = 1

    @abstractmethod
    def answer(self, before: Node | None, plan: PlanParts) -> Node:
        """The node of its answer, (n, n_outputs): probabilities, or values in the units of y.

        `before` is the answer so far, or None if no part or earlier stage gives one.
        """

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    def planned_outputs(self) -> int:
        """How many classes the model must keep for its sake."""
        return 0

    @property
    def say(self) -> float:
        """The weight of its line in `explain`, above 0. The lines before it share the rest."""
        return 0.5

    def column_shares(self, before: Floats1) -> Floats1:
        """Each column's importance in its answer, given that in the answer `before` it."""
        return before

    def describe(self) -> dict[str, Any]:
        """As `Plan.describe`."""
        return {}


class Formula(NamedTuple):
    """first : the answer of the nested or the fading lattices, if there are any.
    stages : each with its answer, in turn.
    output : what `predict` gives.
    """

    first: Node | None
    stages: tuple[tuple[Stage, Node], ...]
    output: Node
