"""Rows as the engine sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dill_learn._core.bags import bags_of
from dill_learn._core.jit import Floats1, Floats2, Keys1


@dataclass(frozen=True)
class Batch:
    """Training rows.

    X : (n, d), as `Schema.read` gives it: NaN for missing, hashes for categories. If it
        has texts, it carries their tokens, as `_core.bags` describes.
    y : (n, outputs) for regression. For classification (n, 1): the label's code as read,
        and its position among the model's classes by the time a plan or planner sees it.
    weight : (n,), never zero. Negative weights take rows back out.
    keys : (n,), a hash of each row's content, without its weight.
    start : how many rows the model had learned before the first of these.
    """

    X: Floats2
    y: Floats2
    weight: Floats1
    keys: Keys1
    start: int = 0

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def nbytes(self) -> int:
        dense = self.X.nbytes + self.y.nbytes + self.weight.nbytes + self.keys.nbytes
        bags = bags_of(self.X)
        return dense + (bags.nbytes if bags else 0)

    def __sizeof__(self) -> int:
        return self.nbytes

    def take(self, rows: np.ndarray) -> "Batch":
        """The rows at these positions, or where this mask is true."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        X, y = self.X.take(rows, axis=0), self.y.take(rows, axis=0)
        return Batch(X, y, self.weight[rows], self.keys[rows], self.start)

    def slice(self, start: int, stop: int) -> "Batch":
        rows = slice(start, stop)
        return Batch(
            self.X[rows], self.y[rows], self.weight[rows], self.keys[rows], self.start + start
        )

    def chunks(self, size: int) -> list["Batch"]:
        return [self.slice(start, start + size) for start in range(0, len(self), size)]

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return Batch(
            np.concatenate([batch.X for batch in batches]),
            np.concatenate([batch.y for batch in batches]),
            np.concatenate([batch.weight for batch in batches]),
            np.concatenate([batch.keys for batch in batches]),
            batches[0].start,
        )
