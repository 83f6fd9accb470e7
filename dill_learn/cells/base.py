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

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.cells import Cell
    >>> class LastMean(Cell):
    ...     def learn(self, state, X, targets, weight, seed):
    ...         return targets.mean(axis=0, keepdims=True)
    ...     def answer(self, state, X):
    ...         return state.repeat(len(X), axis=0)
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(cell=LastMean(), layout=Grid())
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    @abstractmethod
    def learn(
        self, state: Any, X: np.ndarray, targets: np.ndarray, weight: np.ndarray, seed: int
    ) -> Any:
        """The state after one step toward `targets`, (n, outputs). A new cell's `state` is None.

        It may be changed and returned. `seed` belongs to the cell.
        With each new class, `targets` gains a last column.

        Parameters
        ----------
        state : object or None
        X : array, (n, features)
        targets : array, (n, outputs)
        weight : array, (n,)
        seed : int
        """

    @abstractmethod
    def answer(self, state: Any, X: np.ndarray) -> ArrayLike:
        """The cell's outputs, (n, outputs). Missing last columns, of later classes, count as 0.

        Parameters
        ----------
        state : object
            What `learn` last returned for this cell.
        X : array, (n, features)
        """

    def _own(self, state: Any) -> Any:
        """A state that `learn` may change. The old one may be in a snapshot, or needed again."""
        return copy.deepcopy(state)
