"""The contract of a cell model written in Python."""

import copy
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dill_learn._core.plugin import Plugin

__all__ = ["Cell"]


class Cell(Plugin):
    """Says how a cell learns and answers. A subclass writes `learn` and `answer`.

    One object serves every cell, and holds only settings. What a cell has learned is its state:
    arrays, numbers, or tuples, lists and dicts of them.
    """

    @abstractmethod
    def learn(
        self, state: Any, X: np.ndarray, targets: np.ndarray, weight: np.ndarray, seed: int
    ) -> Any:
        """The state after one step toward `targets`, (n, outputs). A new cell's `state` is None.

        It may be changed and returned. `seed` belongs to the cell.
        With each new class, `targets` gains a last column.
        """

    @abstractmethod
    def answer(self, state: Any, X: np.ndarray) -> ArrayLike:
        """The cell's outputs, (n, outputs). Missing last columns, of later classes, count as 0."""

    def _own(self, state: Any) -> Any:
        """A state that `learn` may change. The old one may be in a snapshot, or needed again."""
        return copy.deepcopy(state)
