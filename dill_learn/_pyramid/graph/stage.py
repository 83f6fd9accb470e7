"""The contract of a stage: a small fitted model that reads the parts and the answer so far."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from dill_learn._core.jit import Floats1


class Stage(ABC):
    """Frozen rules, and no cells.

    position : stages answer in this order, and the blend is at 0.
    """

    position: ClassVar[int] = 1

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    def planned_outputs(self) -> int:
        """How many classes the model must keep for its sake."""
        return 0

    def column_shares(self, before: Floats1) -> Floats1:
        """Each column's importance in its answer, given that in the answer `before` it."""
        return before

    def describe(self) -> dict[str, Any]:
        """As `Plan.describe`."""
        return {}
